"""The launcher and common.cuh, on the emulator and on hardware."""

import multiprocessing

import numpy as np
import pytest

from raggedpc._backends.cuda import launcher
from raggedpc._backends.cuda.launcher import INDICES, REALS, Kernel
from tests import backends
from tests.backends import host
from tests.cuda import nvrtc
from tests.cuda.sample_kernels import sample_sources

LIMITED = (np.int8, np.int64, np.uint16, np.uint64, np.float32, np.float64)
KERNELS = (
    add := Kernel("helpers.cu", "add", REALS),
    multiply_add := Kernel("helpers.cu", "multiply_add"),
    grid_shape := Kernel("helpers.cu", "grid_shape"),
    find_rows := Kernel("helpers.cu", "find_rows"),
    limits := Kernel("helpers.cu", "limits", LIMITED),
    collectives := Kernel("helpers.cu", "collectives"),
)


@pytest.fixture(autouse=True)
def sources():
    with sample_sources() as folder:
        yield folder


@pytest.fixture(params=[backends.EMULATED, backends.CUDA])
def gpu(request):
    with backends.activated(request.param) as active:
        yield active


def test_instantiations_are_the_product_of_the_choices():
    kernel = Kernel("none.cu", "pool", INDICES, [True], [np.uint8], [16])
    assert kernel.instantiations == ("pool<i32, true, u8, 16>", "pool<i64, true, u8, 16>")
    assert kernel in launcher.declared_kernels()
    with pytest.raises(TypeError, match="pool<i32, false, u8, 16> is not declared"):
        kernel[np.int32, False, np.uint8, 16]
    with pytest.raises(TypeError, match="not float16"):
        add[np.float16]


def test_headers_are_joined_once_with_line_marks(sources):
    (sources / "inner.cuh").write_text("#pragma once\ninner\n")
    (sources / "outer.cuh").write_text('#include "inner.cuh"\nouter\n')
    (sources / "main.cu").write_text('#include "outer.cuh"\n#include "inner.cuh"\nmain\n')
    assert launcher.load_source("main.cu").splitlines() == [
        *('#line 1 "main.cu"', '#line 1 "outer.cuh"', '#line 1 "inner.cuh"', "", "inner"),
        *('#line 2 "outer.cuh"', "outer", '#line 2 "main.cu"', '#line 3 "main.cu"', "main"),
    ]


def test_sources_come_from_the_first_folder_that_has_them(sources, tmp_path, monkeypatch):
    monkeypatch.setattr(launcher, "_SOURCE_FOLDERS", (tmp_path, sources))
    assert launcher.source_folder() == sources
    (tmp_path / "common.cuh").touch()
    assert launcher.source_folder() == tmp_path
    monkeypatch.setattr(launcher, "_SOURCE_FOLDERS", (tmp_path / "a", tmp_path / "b"))
    with pytest.raises(FileNotFoundError, match="reinstall"):
        launcher.source_folder()


@pytest.mark.parametrize("real", REALS)
def test_scalars_arrays_and_null_arrive(gpu, real):
    values, sums = gpu.array(np.arange(300), real), gpu.array(np.zeros(300), real)
    add[real](values, 300, real(0.1), True, sums, threads=300)
    np.testing.assert_array_equal(host(sums), -(np.arange(300, dtype=real) + real(0.1)))
    add[real](None, 300, real(2), False, sums, threads=300)
    assert (host(sums) == 2).all()


def test_multiply_add_is_not_fused(gpu):
    factor = np.float32(1 + 2**-12)  # Its square loses the last term, 2**-24, to rounding.
    result = gpu.array(1, np.float32)
    multiply_add(gpu.array([factor, factor, -(factor * factor)]), result, threads=1)
    assert host(result) == 0


@pytest.mark.parametrize(
    ("grid", "shape"),
    [
        ({"threads": 256}, [1, 256]),
        ({"threads": 257}, [2, 256]),
        ({"warps": 9}, [2, 256]),
        ({"warps": 9, "block_size": 64}, [5, 64]),
        ({"blocks": 3, "block_size": 1024}, [3, 1024]),
        ({"threads": 0}, [-1, -1]),
    ],
)
def test_grid_is_rounded_up_and_an_empty_one_is_not_launched(gpu, grid, shape):
    out = gpu.array([-1, -1])
    grid_shape(out, **grid)
    assert host(out).tolist() == shape


@pytest.mark.parametrize(
    ("grid", "error"),
    [
        ({}, TypeError),
        ({"threads": 1, "blocks": 1}, TypeError),
        ({"blocks": 2**31}, ValueError),
        ({"blocks": -1}, ValueError),
        ({"blocks": 1, "block_size": 48}, ValueError),
        ({"blocks": 1, "block_size": 2048}, ValueError),
    ],
)
def test_bad_grid_is_refused(gpu, grid, error):
    with pytest.raises(error, match="block"):
        grid_shape(gpu.array([0, 0]), **grid)


def test_strided_and_host_arrays_are_refused(gpu):
    with pytest.raises(ValueError, match="argument 0 of grid_shape is not C-contiguous"):
        grid_shape(gpu.array(np.arange(4))[::2], threads=1)
    with pytest.raises(TypeError, match="argument 0 of grid_shape is a host array"):
        grid_shape(np.arange(2), threads=1)


def test_arrays_on_two_devices_are_refused(emulated):
    import cupy

    with pytest.raises(ValueError, match=r"one device, but got devices \[0, 1\]"):
        multiply_add(cupy.ones(3, np.float32), emulated.array(0, np.float32), threads=1)


def test_each_instantiation_is_compiled_once(emulated):
    out = emulated.array([0, 0])
    grid_shape(out, threads=1)
    compiled = launcher._compile.cache_info().misses
    grid_shape(out, threads=1)
    assert launcher._compile.cache_info().misses == compiled


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_told_why_cuda_fails(gpu):
    out = gpu.array([0, 0])
    grid_shape(out, threads=1)

    cloud = gpu.cloud([[0, 1]])

    def child():
        for call in (
            lambda: grid_shape(out, threads=1),
            lambda: cloud.radius_search(1),
            lambda: cloud.to("cpu"),
            lambda: gpu.cloud([[0]]),
        ):
            with pytest.raises(RuntimeError, match=r"forked.*spawn"):
                call()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_row_of_index_skips_empty_rows(gpu):
    rows = gpu.array(np.zeros(6, np.int64))
    find_rows(gpu.array([0, 0, 2, 2, 2, 3, 6, 6]), 7, 6, rows, threads=6)
    assert host(rows).tolist() == [1, 1, 4, 5, 5, 5]


@pytest.mark.parametrize("dtype", LIMITED)
def test_limits(gpu, dtype):
    bounds = gpu.array([1, 1], dtype)
    limits[dtype](bounds, threads=1)
    expected = [-np.inf, np.inf] if dtype in REALS else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    assert host(bounds).tolist() == expected


def test_warp_and_block_collectives(gpu):
    values = np.random.default_rng(0).integers(-6, 7, (2, 2, 32))  # blocks, warps, lanes
    values[1, 1, 9] = 7
    results = gpu.array(np.zeros((*values.shape, 12), np.int64))
    collectives(gpu.array(values), results, blocks=2, block_size=64)

    odd, lanes = values & 1, np.arange(32)
    in_warp, in_block = {"axis": 2, "keepdims": True}, {"axis": (1, 2), "keepdims": True}
    expected = [
        values.sum(**in_warp),
        values.min(**in_warp),
        values.max(**in_warp),
        values.cumsum(axis=2),
        values[..., 5:6],
        odd.cumsum(axis=2) - odd,
        values[..., np.where(lanes % 8 < 5, lanes + 3, lanes)],
        (values[..., None] == values[..., None, :]).sum(axis=3),
        ((odd[..., None] == odd[..., None, :]) & (values[..., None, :] > 0)).sum(axis=3),
        odd.sum(**in_block),
        (values == 7).any(**in_block),
        (values != 7).all(**in_block),
    ]
    np.testing.assert_array_equal(host(results), np.stack(np.broadcast_arrays(*expected), axis=3))


@pytest.mark.nvrtc
def test_helpers_compile_under_nvrtc():
    instantiations = [name for kernel in KERNELS for name in kernel.instantiations]
    nvrtc.check(launcher.load_source("helpers.cu"), instantiations)
