"""E57 and PTX."""

import re
import struct
import tracemalloc

import numpy as np
import pytest

import raggedpc
from raggedpc import _io
from tests import scans
from tests.io.support import assert_same, needs_io_extra, refusal, saved

pye57 = pytest.importorskip("pye57")
pytestmark = [needs_io_extra, pytest.mark.filterwarnings("error")]
libe57 = pye57.libe57
HALF = 0.5**0.5
# A quarter turn about z, and 500 km along x.
PTX_POSE = "500000 0 2\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n500000 0 2 1\n"
PTX = f"2\n1\n{PTX_POSE}1.5 2 3 0.25 255 128 0\n4 5 6 1 1 2 3\n1\n1\n{PTX_POSE}0 0 1 0.5 7 8 9\n"
TURNED = [[499998, 1.5, 5], [499995, 4, 8]]


def e57_file(path, *scans):
    """Each scan maps a field to its values. All have the pose of `PTX_POSE`."""
    with pye57.E57(str(path), "w") as e57:
        file = e57.image_file
        file.extensionsAdd("nor", "http://www.libe57.org/E57_NOR_surface_normals.txt")
        for columns in scans:
            scan, prototype, pose = (libe57.StructureNode(file) for _ in range(3))
            parts = {
                "rotation": {"z": HALF, "w": HALF, "x": 0, "y": 0},
                "translation": {"x": 5e5, "y": 0, "z": 2},
            }
            for name, numbers in parts.items():
                part = libe57.StructureNode(file)
                for key, number in numbers.items():
                    part.set(key, libe57.FloatNode(file, float(number)))
                pose.set(name, part)
            scan.set("pose", pose)
            scan.set("name", libe57.StringNode(file, "Küche"))
            arrays, buffers = [], libe57.VectorSourceDestBuffer()
            for name, values in columns.items():
                is_whole = np.asarray(values).dtype.kind == "i"
                arrays.append(np.array([*values, 0], "q" if is_whole else "d"))
                top = 255 if max(values, default=0) < 256 else 2**40
                prototype.set(
                    name,
                    libe57.IntegerNode(file, 0, 0, top)
                    if is_whole
                    else libe57.FloatNode(file, 0.0),
                )
                buffers.append(
                    libe57.SourceDestBuffer(file, name, arrays[-1], len(arrays[-1]), True)
                )
            points = libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True))
            scan.set("points", points)
            e57.data3d.append(scan)
            writer = points.writer(buffers)
            writer.write(len(arrays[0]) - 1)
            writer.close()
    return path


def cartesian(points, **others):
    names = ["cartesianX", "cartesianY", "cartesianZ"]
    return dict(zip(names, np.array(points, float).reshape(-1, 3).T, strict=True)) | others


def with_checksums(logical):
    """Pages of 1,020 bytes, each with its CRC-32C."""
    pages = b""
    for start in range(0, len(logical), 1020):
        page, crc = logical[start : start + 1020], 0xFFFFFFFF
        for byte in page:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        pages += page + struct.pack(">I", crc ^ 0xFFFFFFFF)
    return pages


def quick_refusal(path):
    tracemalloc.start()
    try:
        message = refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 32e6
    finally:
        tracemalloc.stop()
    return message


@pytest.mark.parametrize(
    ("name", "counts", "low", "high"),
    [
        ("A4_moved.e57", [4], [-44.11944, 0.7053, -0.6077], [-43.46733, 1.1686, 0.3694]),
        ("A_B.e57", [2, 4], [-44.9522, -1.3493, -0.6077], [-42.6395, 2.0578, 0.6667]),
        (
            "multiple-and-transform.ptx",
            [4, 4],
            [636699.38, 848991.01, 425.39],
            [637012.24, 849106.66, 446.39],
        ),
        ("no-color.ptx", [15], [635795.24, 848991.01, 408.6], [637012.24, 849390.78, 446.39]),
    ],
)
def test_real_files_have_the_bounds_that_other_readers_give(name, counts, low, high):
    path = scans.path(f"more/pdal_{name}")
    pc, dataset = raggedpc.read(path), raggedpc.open_dataset(path)
    assert pc.counts.tolist() == counts == list(_io.summarize(path).counts)
    box = [pc.points.min(axis=0), pc.points.max(axis=0)]
    np.testing.assert_allclose(box, [low, high], rtol=0, atol=1e-5)
    assert_same(dataset[-1], pc[-1:])
    assert_same(
        raggedpc.read(path, bounds=(pc.points[0], pc.points[0]))[:1],
        pc.select(np.arange(pc.num_points) == 0)[:1],
    )


def test_e57_poses_fields_and_points_without_a_return(tmp_path):
    others = {
        "cartesianInvalidState": [0, 2, 0],
        "colorRed": [255, 0, 1],
        "colorGreen": [128, 0, 2],
        "colorBlue": [0, 0, 3],
        "nor:normalX": [1.0] * 3,
        "nor:normalY": [0.0] * 3,
        "nor:normalZ": [0.0] * 3,
        "rowIndex": [2**39 + 1, 1, 2],
    }
    scan = cartesian([[1.5, 2, 3], [0, 0, 0], [4, 5, 6]], **others)
    path = e57_file(tmp_path / "ä.e57", scan, cartesian([]))
    with pytest.warns(UserWarning, match="dropped 1 rows"):
        pc = raggedpc.open_dataset(path)[0]
    np.testing.assert_allclose(pc.points, TURNED, rtol=0, atol=1e-9)
    np.testing.assert_allclose(pc.attributes["normals"], [[0, 1, 0]] * 2, atol=1e-15)
    colors = np.uint8([[255, 128, 0], [1, 2, 3]])
    np.testing.assert_array_equal(pc.attributes["colors"], colors, strict=True)
    assert pc.attributes["row_index"].tolist() == [2**39 + 1, 2]
    pose = [5e5, 0, 2, HALF, 0, 0, HALF]
    assert pc.metadata[0] == {"source": str(path), "name": "Küche", "viewpoint": pose}
    with pytest.warns(UserWarning, match="dropped 1 rows"):
        assert raggedpc.read(path).counts.tolist() == [2, 0]


def test_e57_in_spherical_coordinates_and_in_chunks(tmp_path):
    angles = {"sphericalAzimuth": [0, np.pi / 2, 0], "sphericalElevation": [0, 0, np.pi / 2]}
    path = e57_file(tmp_path / "a.e57", {"sphericalRange": [1.0, 2, 3], **angles})
    expected = [[5e5, 1, 2], [5e5 - 2, 0, 2], [5e5, 0, 5]]
    chunks = [chunk.points for chunk in _io.read_chunks(path, 2)]
    assert list(map(len, chunks)) == [2, 1]
    np.testing.assert_allclose(np.concatenate(chunks), expected, rtol=0, atol=1e-9)
    assert raggedpc.read(e57_file(tmp_path / "none.e57")).counts.tolist() == []


def test_truncated_damaged_and_lying_e57(tmp_path):
    path = e57_file(tmp_path / "a.e57", cartesian(np.arange(300)))
    data = path.read_bytes()
    for length in range(1, len(data), 256):
        quick_refusal(saved(path, data[:length]))
    for length in range(1024, len(data), 1024):
        quick_refusal(saved(path, data[:length]))
    quick_refusal(saved(path, data[:500] + b"x" + data[501:]))
    logical = b"".join(data[start : start + 1020] for start in range(0, len(data), 1024))
    assert with_checksums(logical) == data
    counted = re.search(rb'recordCount="100">\s+', logical)[0]
    lies = [
        *((counted, (b'recordCount="%d">' % n).ljust(len(counted))) for n in (10**10, 101, -1)),
        (b"cartesianX", b"cartesianW"),
        (b"points", b"pointz"),
        (b'fileOffset="48"', b'fileOffset="99"'),
        (logical[:40], logical[:32] + struct.pack("<Q", 2**60)),
    ]
    for truth, lie in lies:
        assert truth in logical and len(truth) == len(lie)
        quick_refusal(saved(path, with_checksums(logical.replace(truth, lie))))


@pytest.mark.parametrize(
    "content",
    [PTX, PTX.replace(".", ","), "\ufeff" + PTX.replace("\n", " \r\n\r\n").replace(" ", "\t")],
)
def test_ptx_poses_and_colors(content, tmp_path):
    pc = raggedpc.read(saved(tmp_path / "a.ptx", content))
    assert (pc.counts.tolist(), pc.points.tolist()) == ([2, 1], [*TURNED, [5e5, 0, 3]])
    assert pc.attributes["intensity"].tolist() == [0.25, 1, 0.5]
    colors = np.uint8([[255, 128, 0], [1, 2, 3], [7, 8, 9]])
    np.testing.assert_array_equal(pc.attributes["colors"], colors, strict=True)
    np.testing.assert_allclose(pc.metadata[1]["viewpoint"], [5e5, 0, 2, HALF, 0, 0, HALF])


@pytest.mark.parametrize("cell", ["0 0 0 0.5 0 0 0", "0.000000 0.000000 0.000000 0.500000"])
def test_ptx_cells_without_a_return_are_no_points_at_the_scanner(cell, tmp_path):
    path = saved(tmp_path / "a.ptx", PTX.replace("1.5 2 3 0.25 255 128 0", cell))
    with pytest.warns(UserWarning, match="dropped 1 rows"):
        assert raggedpc.read(path).points.tolist() == [TURNED[1], [5e5, 0, 3]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PTX.replace("2\n1\n", "999999999\n999999999\n", 1), "truncated"),
        (PTX.replace("2\n1\n", "1\n1\n", 1), "line 12"),
        (PTX.replace("2\n1\n", "-2\n1\n", 1), "line 1,"),
        (PTX.replace("4 5 6 1", "4 five 6 1"), "line 12, column 2"),
        (PTX.replace("0 1 0 0", "0 1 0 500000"), "translation in the last line"),
        (PTX.replace("0 1 0 0", "0 0 0 0"), "invertible"),
        (PTX.partition(" 1 2 3\n")[0], "line 12"),
        *(("\n".join(PTX.split("\n")[:lines]), "truncated") for lines in (1, 5, 11, 13, 22)),
    ],
)
def test_truncated_and_lying_ptx(content, message, tmp_path):
    assert message in quick_refusal(saved(tmp_path / "a.ptx", content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_ptx_is_the_same_wherever_its_pieces_end(encoding, tmp_path, monkeypatch):
    from raggedpc._io.formats.scanners import ptx

    path = saved(tmp_path / "a.ptx", PTX.replace("\n", "\r\n").encode(encoding))
    bad = saved(
        tmp_path / "b.ptx", PTX.replace("\n", "\r\n").replace("7 8", "7 x").encode(encoding)
    )
    whole = raggedpc.read(path)
    for size in range(25, 45):
        monkeypatch.setattr(ptx, "_PIECE_BYTES", size)
        assert_same(raggedpc.read(path), whole)
        assert "line 23, column 6" in refusal(bad)
