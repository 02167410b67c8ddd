"""One module per command, named after it.

Each has a one-line docstring, which is its help, `add_arguments(parser)` and `run(args)`, which
returns an `Output`. All are imported for `--help`, so none imports NumPy at module level.
"""
