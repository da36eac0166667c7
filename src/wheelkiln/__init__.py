"""Build and release Python packages with C, C++ and CUDA code.

The public Python API is `wheelkiln.sessions.register`, the hooks in `wheelkiln.backend` and
`__version__`. Every other module is private.
"""

__version__ = "0.1.0"
