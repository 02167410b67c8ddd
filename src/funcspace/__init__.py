"""What does a random network or circuit compute, and does it suit my data?"""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, to start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

__version__ = "0.1.0"
