"""The CUDA back end: CuPy arrays in and out, with the kernels of ``kernels/`` in between."""
