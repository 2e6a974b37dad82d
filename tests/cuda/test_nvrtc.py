"""NVRTC compiles every instantiation of every kernel, and none spills registers."""

import re

import pytest

from raggedpc._backends.cuda import launcher
from tests.cuda import nvrtc
from tests.cuda.cuda_kernels import package_kernels, source_files

_KERNEL_NAME = re.compile(
    r"__global__\s+(?:__launch_bounds__\(.*?\)\s+)?void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\s*\("
)


@pytest.mark.nvrtc
@pytest.mark.parametrize("file", source_files())
@pytest.mark.parametrize(
    "architecture",
    [pytest.param(sm, marks=[] if sm == 90 else pytest.mark.slow) for sm in nvrtc.ARCHITECTURES],
)
def test_compiles_without_spills(file, architecture):
    kernels = [kernel for kernel in package_kernels() if kernel.file == file]
    instantiations = sorted({name for kernel in kernels for name in kernel.instantiations})
    assert instantiations, f"no module of the CUDA back end declares a kernel of {file}"
    nvrtc.check(launcher.load_source(file), instantiations, [architecture])


@pytest.mark.parametrize("file", source_files())
def test_every_kernel_is_declared(file):
    """A kernel that nobody declares is dead code, and no gate would see it."""
    defined = set(_KERNEL_NAME.findall((launcher.source_folder() / file).read_text()))
    assert defined <= {kernel.name for kernel in package_kernels() if kernel.file == file}
