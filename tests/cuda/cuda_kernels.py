"""Finds the kernels that the CUDA back end declares."""

import importlib
import pkgutil

from raggedpc._backends import cuda
from raggedpc._backends.cuda import launcher


def package_kernels():
    for module in pkgutil.walk_packages(cuda.__path__, f"{cuda.__name__}."):
        importlib.import_module(module.name)
    files = source_files()  # Tests declare kernels too, in sources of their own.
    return [kernel for kernel in launcher.declared_kernels() if kernel.file in files]


def source_files():
    return sorted(path.name for path in launcher.source_folder().glob("*.cu"))
