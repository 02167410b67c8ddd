"""Importing this lets GPU kernels call activations' methods, as compiled CPU loops do."""

from numba import config

import funcspace.runtime.cuda  # noqa: F401  # it prepares numba-cuda
from funcspace.machines.activations.builtin import expose_methods

if not config.ENABLE_CUDASIM:  # the simulator runs plain Python
    from numba.cuda.extending import overload_method

    expose_methods(overload_method)
