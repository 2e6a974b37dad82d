"""CUDA sources, installed as ``raggedpc.kernels`` and compiled at run time."""
