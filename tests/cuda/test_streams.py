"""Input that is filled late on another stream, or lies on a GPU that is not current."""

import numpy as np
import pytest

from raggedpc import RaggedArray, RaggedPointCloud
from tests import backends
from tests.backends import host

POINTS = np.random.default_rng(0).random((90, 3), np.float32)
ROW_SPLITS = [0, 50, 50, 90]
BOXES = [[[0.5, 0.5, 0.5, 0.6, 0.6, 0.6, 0.3]]] * 3

OPERATIONS = {
    "radius_search": lambda cloud: cloud.radius_search(0.3).indices,
    "count_neighbors": lambda cloud: cloud.count_neighbors(0.3),
    "poisson_sample": lambda cloud: cloud.poisson_sample(0.3).points,
    "points_in_boxes": lambda cloud: cloud.points_in_boxes(BOXES).indices,
    "roi_pool": lambda cloud: cloud.roi_pool(BOXES, 8).points,
    "knn": lambda cloud: cloud.knn(4).indices,
    "farthest_point_sample": lambda cloud: cloud.farthest_point_sample(5).points,
    "voxel_downsample": lambda cloud: cloud.voxel_downsample(0.3).points,
    "cluster": lambda cloud: cloud.cluster(0.2, min_points=3),
    "estimate_normals": lambda cloud: cloud.estimate_normals(radius=0.4, viewpoint=[0, 0, 0]),
    "row_maximum": lambda cloud: RaggedArray(cloud.points, cloud.row_splits).max(),
}
each_operation = pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS.keys())

DELAY = """
__global__ void delay(volatile int* counter, long long steps) {
  for (long long step = 0; step < steps; ++step) *counter = *counter + 1;
}
"""
# On a GPU each step is a round trip to memory, so the host gets far ahead. The emulator reports
# unordered streams whatever the timing.
DELAY_STEPS = 200_000


@pytest.fixture(params=[backends.EMULATED, backends.CUDA])
def gpu(request):
    with backends.activated(request.param) as active:
        yield active


def synchronous_result(gpu, operation):
    """This also compiles the kernels, which would otherwise give the late input time to arrive."""
    import cupy

    points = gpu.array(POINTS)
    with points.device:
        result = host(operation(RaggedPointCloud(points, ROW_SPLITS)))
        cupy.cuda.Device().synchronize()
    assert result.size > 0
    return result


def fill_late(points, source):
    """Queue a long wait on the current stream, and then the copy."""
    import cupy

    delay = cupy.RawModule(code=DELAY, name_expressions=["delay"]).get_function("delay")
    delay((1,), (1,), (cupy.zeros(1, np.int32), np.int64(DELAY_STEPS)))
    points[...] = source


class ForeignTensor:
    """Like a PyTorch tensor, it has a current stream of its own and shares through DLPack."""

    def __init__(self, array, stream):
        self._array, self._stream = array, stream

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, **keywords):
        with self._array.device, self._stream:
            return self._array.__dlpack__(**keywords)


@each_operation
def test_input_filled_late_on_the_current_stream(gpu, operation):
    import cupy

    expected = synchronous_result(gpu, operation)
    source, points = gpu.array(POINTS), gpu.array(np.zeros_like(POINTS))
    with points.device:
        cloud = RaggedPointCloud(points, ROW_SPLITS)  # Its validation would wait for the input.
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True):
            fill_late(cloud.points, source)
            result = host(operation(cloud))
    np.testing.assert_array_equal(result, expected)


def test_input_filled_late_on_another_library_s_stream(gpu):
    import cupy

    operation = OPERATIONS["radius_search"]
    expected = synchronous_result(gpu, operation)
    source, points = gpu.array(POINTS), gpu.array(np.zeros_like(POINTS))
    with points.device:
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            fill_late(points, source)
    cloud = RaggedPointCloud(ForeignTensor(points, stream), ROW_SPLITS)
    assert cloud.points.data.ptr == points.data.ptr
    np.testing.assert_array_equal(host(operation(cloud)), expected)


@each_operation
def test_arrays_on_a_gpu_that_is_not_current(gpu, operation):
    """The data is on the last GPU, so real hardware needs two for this to mean much."""
    import cupy

    expected = synchronous_result(gpu, operation)
    points = gpu.array(POINTS)
    with cupy.cuda.Device(0):
        result = operation(RaggedPointCloud(points, ROW_SPLITS))
        assert cupy.cuda.runtime.getDevice() == 0
    assert result.device.id == points.device.id
    np.testing.assert_array_equal(host(result), expected)


def test_a_stream_that_was_set_with_use_stays_current(gpu):
    import cupy

    points = gpu.array(POINTS)
    with points.device:
        stream = cupy.cuda.Stream().use()
        try:
            np.testing.assert_array_equal(host(points[:, 0]), POINTS[:, 0])
            assert cupy.cuda.get_current_stream() == stream
        finally:
            cupy.cuda.Stream.null.use()
