import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raggedpc
from raggedpc import RaggedPointCloud
from tests import scans
from tests.backends import host, rows


def reduced(backend, name, values, how=None):
    """The attribute's value in a cloud that is one voxel."""
    pc = backend.cloud([np.zeros(len(values))], attributes={name: [np.asarray(values)]})
    return host(pc.voxel_downsample(1, reduce=how and {name: how}).attributes[name])[0]


def most_frequent(values):
    return max(values, key=values.count)


@given(
    counts=st.lists(st.sampled_from([0, 1, 5, 120]), min_size=1, max_size=4),
    dtype=st.sampled_from([np.float32, np.float64]),
    size=st.sampled_from([0.2, 1.0, 50.0]),
)
def test_matches_a_loop_over_voxels(backend, counts, dtype, size):
    rng = np.random.default_rng(len(counts))
    labels = [rng.integers(-1, 3, (n, 2), np.int16) for n in counts]
    clouds = [rng.normal(size=(n, 3)).round(1) for n in counts]
    pc = backend.cloud(clouds, dtype, {"labels": labels})
    points, labels, voxels = host(pc.points), np.concatenate(labels), pc.voxelize(size, origin=0.05)
    mean, nearest, center = (
        pc.voxel_downsample(size, origin=0.05, position=position)
        for position in ("mean", "nearest", "center")
    )
    means, picks, modes = [], [], []
    for row in rows(voxels):
        means.append((sum(points[row].astype(float)) / len(row)).astype(dtype))
        dx, dy, dz = (points[row] - means[-1]).T
        picks.append(row[np.argmin((dx * dx + dy * dy) + dz * dz)])
        modes.append([most_frequent(column) for column in labels[row].T.tolist()])
    centers = (0.05 + (host(voxels.coords) + 0.5) * size).astype(dtype)
    assert host(nearest.source_indices).tolist() == picks
    assert mean.source_indices is center.source_indices is None
    for result, expected in ((mean, means), (nearest, points[picks]), (center, centers)):
        assert result.points.dtype == dtype
        assert host(result.points).tolist() == np.asarray(expected).tolist()
        assert host(result.row_splits).tolist() == host(voxels.voxel_row_splits).tolist()
        assert host(result.attributes["labels"]).tolist() == modes


@pytest.mark.parametrize(("load", "size"), [(scans.sweep, 4.0), (scans.aerial, 300.0)])
@pytest.mark.parametrize("position", ["mean", "nearest"])
def test_real_scans_give_the_same_bits_everywhere(backend, load, size, position):
    points = load()[::10, :3]
    normals = np.random.default_rng(0).normal(size=points.shape)
    pc = RaggedPointCloud(points, attributes={"normals": normals})
    with raggedpc.use_backend("numpy"):
        expected = pc.voxel_downsample(size, position=position)
    result = pc.to(backend.device).voxel_downsample(size, position=position).to("cpu")
    assert result.points.tobytes() == expected.points.tobytes()
    assert result.attributes["normals"].tobytes() == expected.attributes["normals"].tobytes()


def test_means_match_open3d():
    open3d = pytest.importorskip("open3d")
    points = scans.aerial()
    theirs = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    theirs = RaggedPointCloud(np.asarray(theirs.voxel_down_sample(8.0).points))
    origin = points.min(axis=0) - 4.0
    ours = RaggedPointCloud(points).voxel_downsample(8.0, origin=origin)
    order = theirs.voxelize(8.0, origin=origin).indices
    np.testing.assert_allclose(ours.points, theirs.points[order], rtol=1e-14)


def test_does_not_snap_to_the_grid(backend):
    small = backend.cloud([[0.1, 0.3]], attributes={"f": [[2.0, 4.0]]}).voxel_downsample(1)
    assert host(small.points).tolist() == [[0.2, 0, 0]]
    assert host(small.attributes["f"]).tolist() == [3]


@pytest.mark.parametrize(
    ("name", "values", "how", "expected"),
    [
        ("f", np.float32([-2, -1]), "max", np.float32(-1)),
        ("f", np.float32([2, 1]), "min", np.float32(1)),
        ("f", np.float16([2, 1]), None, np.float16(1.5)),
        ("f", [3.0, 1.0, 1.0], "first", np.float64(3)),
        ("f", [3.0, 0.0, -0.0], "mode", np.float64(0)),
        ("f", [3.0, np.nan, -np.nan], "mode", np.float64(np.nan)),
        ("n", np.uint8([200, 200]), "sum", np.uint64(400)),
        ("n", np.int8([1, 2, 2, 9]), "mean", np.int8(4)),
        ("n", np.int64([2**63 - 1]), "mean", np.int64(2**63 - 1024)),
        ("labels", np.uint8([9, 1, 1, 9, 5]), None, np.uint8(9)),
        ("labels", np.uint64([2**64 - 2, 2**64 - 1, 2**64 - 1]), None, np.uint64(2**64 - 1)),
        ("flags", [False, True, True], None, np.True_),
        ("flags", [False, True, True], "mean", np.True_),
        ("intensity", np.uint16([1, 1, 9]), None, np.uint16(4)),
        ("colors", np.uint8([[255, 0, 1], [255, 1, 2]]), None, np.uint8([255, 0, 2])),
        ("normals", np.float32([[3, 0, 0], [0, 4, 0]]), None, np.float32([0.6, 0.8, 0])),
        ("normals", [[1.0, 0, 0], [-1, 0, 0]], None, np.zeros(3)),
        ("normals", [[1.0, 0, 0], [0, 1, 0]], "mean", np.array([0.5, 0.5, 0])),
        ("phase", np.complex64([1j, 2]), None, np.complex64(1j)),
    ],
)
def test_reductions(backend, name, values, how, expected):
    np.testing.assert_array_equal(reduced(backend, name, values, how), expected, strict=True)


def test_strings_take_the_mode_and_metadata_follows():
    names = {"kind": ["car", "tree", "tree"]}
    pc = RaggedPointCloud(np.zeros((3, 3)), attributes=names, metadata=[{"crs": "local"}])
    small = pc.voxel_downsample(1)
    assert small.attributes["kind"].tolist() == ["tree"]
    assert small.metadata == pc.metadata


@pytest.mark.parametrize("position", ["mean", "nearest", "center", "random"])
def test_no_clouds(backend, position):
    small = backend.cloud([]).voxel_downsample(1, position=position)
    assert (len(small), small.points.shape) == (0, (0, 3))


def test_positions_that_overflow_are_errors(backend):
    with pytest.raises(ValueError, match="overflows float64"):
        backend.cloud([[1.7e308, 1.7e308]]).voxel_downsample(1e300)
    with pytest.raises(ValueError, match="overflows float32"):
        backend.cloud([[1]], np.float32).voxel_downsample(1e300, position="center")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"position": "middle"}, ValueError, "position must be one of"),
        ({"reduce": "mean"}, TypeError, "reduce must map attribute names"),
        ({"reduce": {"other": "mean"}}, ValueError, r"'other', but the attributes are \['kind'\]"),
        ({"reduce": {"kind": "median"}}, ValueError, r"reduce\['kind'\] must be one of"),
        ({"reduce": {"kind": "mean"}}, TypeError, "needs real numbers"),
        ({"reduce": "picked"}, ValueError, "position='mean' picks no point"),
        ({"reduce": {"kind": "picked"}, "position": "center"}, ValueError, "picks no point"),
        ({"position": "random", "seed": -1}, ValueError, "seed must be at least 0"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        RaggedPointCloud([[0, 0, 0]], attributes={"kind": ["car"]}).voxel_downsample(1, **arguments)


def test_strings_of_any_length_take_the_mode_like_other_strings():
    names = np.array(["tree", "car", "car"], np.dtypes.StringDType())
    pc = RaggedPointCloud(np.zeros((3, 3)), attributes={"names": names})
    with raggedpc.use_backend("numpy"):
        assert pc.voxel_downsample(1.0).attributes["names"].tolist() == ["car"]


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_a_random_point_is_the_one_that_poisson_sampling_visits_first(backend, seed):
    rng = np.random.default_rng(0)
    # Equal points, in voxels far apart: each has one point in a Poisson sample.
    pc = backend.cloud(
        [rng.integers(0, 3, (n, 3)) * 10.0 for n in (0, 300, 1, 0, 40)] + [np.zeros((600, 3))]
    )
    small = pc.voxel_downsample(1, position="random", seed=seed)
    with raggedpc.use_backend("numpy"):
        expected = pc.to("cpu").poisson_sample(1, seed=seed)
    picks = host(small.source_indices)
    assert sorted(picks) == expected.source_indices.tolist()
    assert host(pc.voxelize(1).inverse)[picks].tolist() == list(range(len(picks)))
    assert host(small.points).tolist() == host(pc.points)[picks].tolist()
    assert host(small.counts).tolist() == expected.counts.tolist()


@pytest.mark.parametrize("position", ["nearest", "random"])
def test_picked_attributes_make_a_real_record(backend, position):
    numbers = np.random.default_rng(0).random((90, 6))
    attributes = {"row": [np.arange(90)], "normals": [numbers[:, 3:]]}
    pc = backend.cloud([numbers[:, :3]], attributes=attributes)
    small = pc.voxel_downsample(0.5, position=position, reduce="picked").to("cpu")
    assert small.attributes["row"].tolist() == small.source_indices.tolist()
    assert (
        np.c_[small.points, small.attributes["normals"]].tolist()
        == numbers[small.source_indices].tolist()
    )
    mixed = pc.voxel_downsample(0.5, position=position, reduce={"row": "picked"}).to("cpu")
    assert mixed.attributes["row"].tolist() == small.source_indices.tolist()
    np.testing.assert_allclose(np.linalg.norm(mixed.attributes["normals"], axis=1), 1)
