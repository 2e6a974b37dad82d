import struct
import tracemalloc

import numpy as np
import pytest

import raggedpc
from raggedpc._io.storage.download import Download
from tests import scans
from tests.io.support import assert_same, cloud, needs_io_extra, refusal, saved, sweep

laspy = pytest.importorskip("laspy")
pytestmark = [needs_io_extra, pytest.mark.filterwarnings("error")]
EIGHTHS = {"las_scale": 0.125, "las_offset": 0}


def cropped(pc, low, high):
    return pc.crop([*low, -np.inf][:3], [*high, np.inf][:3])


@pytest.fixture(autouse=True)
def without_compiling():
    with raggedpc.use_backend("numpy"):
        yield


@pytest.fixture(scope="module")
def copc():
    from tests.io.copc import copc_bytes

    return copc_bytes(120_000)


@pytest.fixture
def remote(tmp_path, monkeypatch):
    """Puts bytes at a URL. `fetched` lists the size of each request."""
    import fsspec

    def put(name, data):
        files.pipe(f"{tmp_path}/{name}", data)
        return f"memory://{tmp_path}/{name}"

    def counted(stream, wanted):
        fetch(stream, wanted)
        put.fetched.append(len(stream._block))

    files, fetch, put.fetched = fsspec.filesystem("memory"), Download._fetch, []
    monkeypatch.setattr(Download, "_fetch", counted)
    yield put
    files.rm(str(tmp_path), recursive=True)


@pytest.mark.parametrize("suffix", ["las", "laz", "ply", "pcd", "bin", "npy", "csv", "parquet"])
def test_bounds_give_what_crop_gives(suffix, tmp_path):
    for seed in range(2):
        raggedpc.write(tmp_path / f"{seed}.{suffix}", sweep(99, seed))
    whole = raggedpc.read(tmp_path)
    point = whole.points[5].tolist()
    boxes = [([-50, 0], [50, np.inf]), ([-50] * 3, [60] * 3), (point, point), ([500] * 2,) * 2]
    for (low, high), is_empty in zip(boxes, [False, False, False, True], strict=True):
        found = raggedpc.read(tmp_path, bounds=(low, high))
        assert_same(found, cropped(whole, low, high))
        assert (found.metadata, found.num_points == 0) == (whole.metadata, is_empty)


@pytest.mark.parametrize(
    "bounds",
    [5, "ab", [0, 0, 1, 1], [[0], [1]], [[0, 0], [1] * 3], [[0, 2], [1, 1]], [[np.nan] * 2] * 2],
)
def test_bad_bounds(bounds):
    with pytest.raises(ValueError, match=r"bounds must be \(low, high\).*got"):
        raggedpc.read("a.laz", bounds=bounds)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_a_file_outside_the_bounds_is_skipped_by_its_header(name, remote, tmp_path):
    raggedpc.write(tmp_path / name, cloud(60_000, metadata=EIGHTHS))
    url = remote(name, (tmp_path / name).read_bytes())
    assert raggedpc.read(url, bounds=([101, 0], [200, 9])).counts.tolist() == [0]
    assert 0 < sum(remote.fetched) < (tmp_path / name).stat().st_size / 10


def test_a_header_without_a_box_skips_nothing(tmp_path):
    raggedpc.write(tmp_path / "a.las", cloud(metadata=EIGHTHS))
    data = (tmp_path / "a.las").read_bytes()
    path, box = saved(tmp_path / "a.las", data[:179] + bytes(48) + data[227:]), ([9, 9], [99, 99])
    assert raggedpc.read(path, bounds=box).num_points == cropped(cloud(), *box).num_points > 0


def test_a_small_window_of_copc_is_exact_and_fetches_few_bytes(copc, remote, tmp_path):
    path, url = saved(tmp_path / "a.copc.laz", copc), remote("a.copc.laz", copc)
    box, whole = ([150, 700], [200, 750]), raggedpc.read(path)
    found = raggedpc.read(url, bounds=box)
    assert_same(found, cropped(whole, *box))
    assert 0 < sum(remote.fetched) < len(copc) / 8
    with laspy.CopcReader.open(path) as reader:
        theirs = reader.query(laspy.copc.Bounds(*np.array(box, float)))
    assert sorted(theirs.gps_time) == sorted(found.attributes["gps_time"])
    for box in [([512, 0], [512, 1024]), ([0, 0, 0], [256, 128, 64]), ([-9] * 2, [2e3] * 2)]:
        assert_same(raggedpc.read(path, bounds=box), cropped(whole, *box))


def test_windows_of_pdals_copc_file():
    path = scans.path("more/pdal_1.2-with-color.copc.laz")
    whole = raggedpc.read(path)
    for point in whole.points[::40]:
        for reach in (0, 400):
            box = (point - reach, point + reach)
            assert_same(raggedpc.read(path, bounds=box), cropped(whole, *box))


@pytest.mark.parametrize("lie", ["loop", "size", "offset", "count", "level", "page", "cut"])
def test_a_lying_hierarchy_is_refused_without_a_large_allocation(lie, copc, tmp_path):
    data, info = bytearray(copc), 375 + 54 + 40
    root, size = struct.unpack_from("<QQ", data, info)
    position, layout, *values = {
        "loop": (root + 16, "<Qii", root, size, -1),
        "size": (root + 24, "<i", 2**31 - 1),
        "offset": (root + 16, "<Q", 2**63),
        "count": (root + 28, "<i", 2**31 - 1),
        "level": (root, "<i", -5000),
        "page": (info + 8, "<Q", 2**62),
        "cut": (info + 8, "<Q", size - 1),
    }[lie]
    struct.pack_into(layout, data, position, *values)
    tracemalloc.start()
    try:
        refusal(saved(tmp_path / "a.copc.laz", bytes(data)), bounds=([0, 0], [9, 9]))
        assert tracemalloc.get_traced_memory()[1] < 32e6
    finally:
        tracemalloc.stop()
