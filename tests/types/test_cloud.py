import numpy as np
import pytest

from raggedpc import RaggedArray, RaggedPointCloud
from tests.backends import as_xyz, host

FILES = [{"file": "a"}, {"file": "b"}, {"file": "c"}]


@pytest.fixture
def pc(backend):
    """Each point's x and label are its row."""
    labels = {"label": np.arange(5, dtype=np.uint8)}
    points = as_xyz(np.arange(5), np.float32)
    batch = RaggedPointCloud(points, [0, 2, 2, 5], attributes=labels, metadata=FILES)
    return batch.to(backend.device)


def contents(batch):
    """Each cloud's x, after checking that labels have followed their points."""
    assert batch.attributes["label"].dtype == np.uint8
    assert host(batch.attributes["label"]).tolist() == host(batch.points)[:, 0].tolist()
    return [host(cloud)[:, 0].tolist() for cloud in batch.to_list()]


def files(batch):
    return "".join(entry.get("file", "-") for entry in batch.metadata)


def test_layout(backend, pc):
    assert (len(pc), pc.num_points, pc.device, pc.source_indices) == (3, 5, backend.device, None)
    assert host(pc.counts).tolist() == [2, 0, 3]
    assert host(pc.cloud_ids).tolist() == [0, 0, 2, 2, 2]
    assert [contents(cloud) for cloud in pc] == [[[0, 1]], [[]], [[2, 3, 4]]]


@pytest.mark.parametrize(
    ("given", "held"),
    [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), (">f4", "f4"), (">f8", "f8"), ("i2", "f8")],
)
def test_points_are_never_narrowed(given, held):
    pc = RaggedPointCloud(np.arange(6).reshape(2, 3).astype(given))
    assert (pc.points.dtype, pc.points.tolist()) == (held, [[0, 1, 2], [3, 4, 5]])


def test_lists_and_mixed_precisions_become_float64():
    assert RaggedPointCloud([[0, 0, 0]]).points.dtype == np.float64
    pc = RaggedPointCloud.from_list([np.zeros((1, 3), np.float32), [[5e6 + 0.1, 0, 0]]])
    assert pc.points[1, 0] == 5e6 + 0.1


def test_odd_arrays_work_and_stay_unchanged(backend):
    points = np.random.default_rng(0).random((40, 3))
    locked = points.copy()
    locked.setflags(write=False)
    unaligned = np.frombuffer(b"\0" + points.tobytes(), offset=1).reshape(-1, 3)
    backwards = points[::-1].copy()[::-1]
    expected = RaggedPointCloud(points.copy()).radius_search(0.3).indices
    for odd in (locked, unaligned, backwards, np.asfortranarray(points), points.astype(">f8")):
        pc = RaggedPointCloud(odd, np.array([0, 9, 40])[::2]).to(backend.device)
        pc.poisson_sample(0.3)
        assert np.array_equal(host(pc.radius_search(0.3).indices), expected)
        assert np.array_equal(odd, points)


def test_contiguous_input_is_shared():
    points, colors = np.zeros((2, 3), np.float32), np.zeros((2, 3), np.uint8)
    pc = RaggedPointCloud(points, attributes={"colors": colors})
    assert np.shares_memory(pc.points, points)
    assert np.shares_memory(pc[0].attributes["colors"], colors)


def test_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.rand(4, 3)
    assert RaggedPointCloud(tensor).points.ctypes.data == tensor.data_ptr()
    assert RaggedPointCloud(tensor.bfloat16()).points.dtype == np.float32
    with pytest.raises(ValueError, match=r"requires a gradient.*raggedpc\.torch"):
        RaggedPointCloud(tensor.requires_grad_())


def test_from_batch_ids(pc):
    batch = RaggedPointCloud.from_batch_ids(
        pc.points, [2, 0, 2, 0, 0], num_clouds=4, attributes=pc.attributes
    )
    assert contents(batch) == [[1, 3, 4], [], [0, 2], []]
    assert host(batch.source_indices).tolist() == [1, 3, 4, 0, 2]
    for ids in ([0, 0, 0, 0, -1], [0, 0, 0, 0, 4]):
        with pytest.raises(ValueError, match=r"batch_ids holds .* out of range"):
            RaggedPointCloud.from_batch_ids(pc.points, ids, num_clouds=4)


def test_padding_goes_both_ways(pc):
    labels = {"label": RaggedArray(pc.attributes["label"], pc.row_splits).to_padded(9, 4)}
    padded = pc.to_padded(np.nan, 4)
    assert contents(RaggedPointCloud.from_padded(padded, pc.counts, attributes=labels)) == contents(
        pc
    )
    with pytest.raises(ValueError, match="counts"):
        RaggedPointCloud.from_padded(padded, [2, 0, 5])


@pytest.mark.parametrize(
    ("key", "clouds", "names"),
    [
        (-1, [[2, 3, 4]], "c"),
        (slice(1, None), [[], [2, 3, 4]], "bc"),
        ([2, 0, 0], [[2, 3, 4], [0, 1], [0, 1]], "caa"),
        ([True, True, False], [[0, 1], []], "ab"),
        ([], [], ""),
    ],
)
def test_picking_clouds(pc, key, clouds, names):
    picked = pc[key]
    assert (contents(picked), files(picked)) == (clouds, names)
    assert host(picked.source_indices).tolist() == [row for cloud in clouds for row in cloud]


def test_select_keeps_the_clouds(pc):
    picked = pc.select([4, 1, 2, 4])
    assert (contents(picked), files(picked)) == ([[1], [], [4, 2, 4]], "abc")
    again = picked.select([False, False, True, False])
    assert contents(again) == [[], [], [2]]
    assert host(again.source_indices).tolist() == [2]  # in its immediate parent


@pytest.mark.parametrize("key", [[5], [-1], [True], [0.5], [[0]]])
def test_bad_selections(pc, key):
    with pytest.raises((TypeError, ValueError), match="mask"):
        pc.select(key)


def test_group(backend, pc):
    grouped = pc.group(pc.radius_search(1))
    assert contents(grouped) == [[0, 1], [0, 1], [2, 3], [2, 3, 4], [3, 4]]
    assert files(grouped) == "aaccc"
    mixed = pc.group(RaggedArray.from_list([[4, 0], [], [3]]).to(backend.device))
    assert (contents(mixed), files(mixed)) == ([[4, 0], [], [3]], "--c")
    with pytest.raises(ValueError, match="rows holds 5"):
        pc.group(RaggedArray([5], [0, 1]).to(backend.device))


def test_concatenate(pc):
    bare = RaggedPointCloud(pc.points, attributes=pc.attributes)
    joined = RaggedPointCloud.concatenate([pc[1:], RaggedPointCloud.from_list([]), bare])
    assert (contents(joined), files(joined)) == ([[], [2, 3, 4], [0, 1, 2, 3, 4]], "bc-")
    with pytest.raises(ValueError, match="same attributes"):
        RaggedPointCloud.concatenate([pc, pc.with_attributes(label=None)])


def test_changes_make_a_new_batch(backend, pc):
    labels = backend.array([1, 2, 3, 4, 5], np.uint8)
    changed = pc.with_points(backend.array(host(pc.points) + 1)).with_attributes(label=labels)
    assert (contents(changed), files(changed)) == ([[1, 2], [], [3, 4, 5]], "abc")
    assert contents(pc) == [[0, 1], [], [2, 3, 4]]
    for mapping in (pc.attributes, pc.metadata[0]):
        with pytest.raises(TypeError, match="read-only"):
            mapping["label"] = None


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_non_finite_points_are_named(backend, bad):
    points = backend.array(as_xyz([*range(100), bad]))
    with pytest.raises(ValueError, match="cloud 0, row 100"):
        RaggedPointCloud(points)
    with pytest.raises(ValueError, match=r"cloud 2, row 40 \(row 100 of the batch\)"):
        RaggedPointCloud(points, [0, 60, 60, 101])


def test_a_fourth_column_is_sent_to_attributes(backend):
    with pytest.raises(ValueError, match=r"got \(2, 4\).*go in attributes"):
        RaggedPointCloud(backend.array(np.zeros((2, 4))))


@pytest.mark.parametrize(
    ("points", "options", "error", "message"),
    [
        ([0, 0, 0], {}, ValueError, "A single point is"),
        (np.zeros((2, 2, 3)), {}, ValueError, "from_list or from_padded"),
        ([[0, 0, 0], [0]], {}, ValueError, "rectangular"),
        (np.zeros((1, 3), complex), {}, TypeError, "float32, float64 or integers"),
        (np.zeros((1, 3), bool), {}, TypeError, "float32, float64 or integers"),
        (np.ma.masked_equal([[0, 1, 1]], 0), {}, ValueError, "masked"),
        ([[0, 0, 0]], {"attributes": {"a": [1, 2]}}, ValueError, "'a'.*one row per point"),
        ([[0, 0, 0]], {"attributes": {"points": [1]}}, ValueError, "cannot be named"),
        ([[0, 0, 0]], {"attributes": [[1]]}, TypeError, "map names to arrays"),
        ([[0, 0, 0]], {"metadata": [{}, {}]}, ValueError, "one mapping per cloud"),
    ],
)
def test_bad_input(points, options, error, message):
    with pytest.raises(error, match=message):
        RaggedPointCloud(points, **options)


def test_attributes_must_split_as_the_clouds_do():
    with pytest.raises(ValueError, match="one array per cloud"):
        RaggedPointCloud.from_list([as_xyz([0]), as_xyz([1, 2])], attributes={"a": [[0, 1], [2]]})


def test_only_to_moves_data(emulated):
    on_host = np.zeros((1, 3))
    on_gpu = emulated.array(on_host)
    for mixed in (
        lambda: RaggedPointCloud(on_gpu, np.array([0, 1])),
        lambda: RaggedPointCloud(on_gpu, attributes={"a": on_host}),
        lambda: RaggedPointCloud.from_list([on_host, on_gpu]),
        lambda: RaggedPointCloud(on_gpu).select(np.array([0])),
        lambda: RaggedPointCloud(on_gpu).to("cuda:0").with_points(on_gpu),
    ):
        with pytest.raises(ValueError, match="Nothing moves by itself"):
            mixed()
    for device, message in (("gpu", "device must be"), ("cuda:7", "does not exist")):
        with pytest.raises(ValueError, match=message):
            RaggedPointCloud(on_host).to(device)


def test_a_nan_among_batch_ids_is_named_by_its_input_row():
    with pytest.raises(ValueError, match=r"cloud 0, row 0 \(row 1 of points\)"):
        RaggedPointCloud.from_batch_ids([[0, 0, 0], [np.nan, 0, 0]], [1, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda pc: RaggedPointCloud([[[0, 0, 0]], []]), "use from_list"),
        (lambda pc: RaggedPointCloud(pc.points, [1, 1]), r"cumsum\(counts\)"),
        (lambda pc: pc.radius_search([[1], [1, 2]]), "radius must be one rect(?!.*from_list)"),
        (lambda pc: pc.with_points(pc), r"use \.points(?!.*from_list)"),
        (lambda pc: pc.knn(1, queries=np.ones((2, 4))), r"\(2, 4\)\. Pass the coordinates alone"),
        (lambda pc: pc.knn(1, queries=np.ones((1, 2, 3))), r"got \(1, 2, 3\)\.$"),
        (lambda pc: pc.voxelize(None), "voxel_size must be .* got None"),
        (lambda pc: pc.with_attributes(a=np.array(["car"], object)), r"astype\(str\)"),
        (lambda pc: pc.trilinear_splat([1], [[1], 2, 3]), "each entry of shape"),
    ],
)
def test_advice_fits_the_call(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(RaggedPointCloud([[0, 0, 0]]))
