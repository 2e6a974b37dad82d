"""Empty, truncated, lying and randomly damaged files."""

import os
import pickle
import random
import re
import struct
import tracemalloc

import numpy as np
import pytest

import raggedpc
from raggedpc import _io
from tests.io.samples import CALIBRATION, LABELS, TEXTS
from tests.io.support import needs_io_extra, refusal, rich_cloud, saved, sweep

pytestmark = needs_io_extra
BINARY = ["b.ply", "b.pcd", "compressed.pcd", "b.npy", "b.bin", "b.las", "b.laz", "b.parquet"]
FOREIGN = ["b.npz", "deflated.npz", "b.h5", "b.feather", "zstd.feather", "table.parquet"]
TRILLION = 10**12
FUZZ_ROUNDS = int(os.environ.get("RAGGEDPC_EXAMPLES", "25")) * 8


def save_as_other_programs_do(folder):
    import h5py
    import pyarrow as pa
    import pyarrow.parquet as pq

    arrays = {"data": rich_cloud(36).points.reshape(3, 12, 3), "label": np.arange(3)}
    np.savez(folder / "b.npz", **arrays)
    np.savez_compressed(folder / "deflated.npz", **arrays)
    with h5py.File(folder / "b.h5", "w") as file:
        file.create_dataset("data", data=arrays["data"], compression="gzip")
        file["label"] = arrays["label"]
    table = rich_cloud(37, kind=np.full(37, "wall")).to_table()
    pq.write_table(table, folder / "table.parquet")
    for name, codec in [("b.feather", None), ("zstd.feather", "zstd")]:
        options = pa.ipc.IpcWriteOptions(compression=codec)
        with pa.ipc.new_file(folder / name, table.schema, options=options) as writer:
            writer.write_table(table)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The bytes of a small, sound file of each kind."""
    folder = tmp_path_factory.mktemp("sound")
    for name in BINARY:
        metadata = {"pcd_data": "binary_compressed" if "compressed" in name else "binary"}
        pc = sweep(37) if name == "b.bin" else rich_cloud(37, metadata=metadata)
        raggedpc.write(folder / name, pc)
    save_as_other_programs_do(folder)
    faces_first = (
        b"ply\nformat binary_big_endian 1.0\nelement face 2\nproperty list uchar int index\n"
        b"element vertex 1\nproperty short x\nproperty short y\nproperty short z\nend_header\n"
    ) + struct.pack(">BiB2i3h", 1, 0, 2, 0, 0, 1, 2, 3)
    return (
        {name: (folder / name).read_bytes() for name in BINARY + FOREIGN}
        | {name: text.encode() for name, text in TEXTS.items()}
        | {"faces.ply": faces_first, "labels": LABELS.encode(), "calibration": CALIBRATION.encode()}
    )


@pytest.mark.parametrize("suffix", _io.READ_SUFFIXES)
def test_empty_and_foreign_files(suffix, tmp_path):
    assert "empty" in refusal(saved(tmp_path / f"a{suffix}", b""))
    refusal(saved(tmp_path / f"a{suffix}", b"<html>404 Not Found</html>\n" * 33))


@pytest.mark.parametrize("name", [*BINARY, *FOREIGN, "faces.ply"])
def test_truncated_files(name, files, tmp_path):
    data = files[name]
    for length in {*range(1, len(data), max(len(data) // 40, 1)), len(data) - 1}:
        # Cut between two rows, a file without a header is a sound, shorter one.
        if name != "b.bin" or length % 4:
            refusal(saved(tmp_path / name, data[:length]))


@pytest.mark.parametrize("name", ["a.pts", "a.ply", "a.pcd", "a.off"])
def test_text_that_stops_short_of_its_count(name, tmp_path):
    assert "truncated" in refusal(saved(tmp_path / name, TEXTS[name].partition("-7.25")[0]))


def patched(position, layout, value):
    def patch(data):
        at = position(data) if callable(position) else position
        return data[:at] + struct.pack(layout, value) + data[at + struct.calcsize(layout) :]

    return patch


def replaced(pattern, text):
    return lambda data: re.sub(pattern.encode(), text.encode(), data)


def points_start(las):
    return struct.unpack_from("<I", las, 96)[0]


def chunk_count(laz):
    return struct.unpack_from("<q", laz, points_start(laz))[0] + 4


def chunk_size(laz):
    return laz.index(b"laszip encoded") + 52 + 12


def first_layer_size(laz):
    return points_start(laz) + 8 + struct.unpack_from("<H", laz, 105)[0] + 4


def compressed_sizes(pcd):
    return pcd.index(b"binary_compressed\n") + 18


LIES = [
    ("a.pts", replaced("^3", f"{TRILLION}")),
    ("a.off", replaced("\n3 1", f"\n{TRILLION} 1")),
    ("a.ply", replaced("vertex 3", f"vertex {TRILLION}")),
    ("a.ply", replaced("camera 1", f"camera {TRILLION}")),
    ("b.ply", replaced("vertex 37", f"vertex {TRILLION}")),
    ("b.ply", replaced("vertex 37", "vertex 30")),
    ("b.ply", replaced("vertex 37", "vertex -1")),
    ("faces.ply", replaced("face 2", f"face {TRILLION}")),
    ("a.pcd", replaced("(WIDTH|POINTS) 3", rf"\1 {TRILLION}")),
    ("a.pcd", replaced("COUNT 1 1 1 1", f"COUNT 1 1 1 {TRILLION}")),
    ("b.pcd", replaced("(WIDTH|POINTS) 37", rf"\1 {TRILLION}")),
    ("compressed.pcd", replaced("(WIDTH|POINTS) 37", rf"\1 {TRILLION}")),
    ("compressed.pcd", patched(compressed_sizes, "<I", 2**32 - 1)),
    ("compressed.pcd", patched(lambda data: compressed_sizes(data) + 4, "<I", 2**32 - 1)),
    ("b.npy", replaced(r"\(37,\), \} {11}", f"({TRILLION},), }}")),
    *((name, patched(247, "<Q", TRILLION)) for name in ("b.las", "b.laz")),
    *((name, patched(247, "<Q", 0)) for name in ("b.las", "b.laz")),
    ("b.pcd", replaced("(WIDTH|POINTS) 37", r"\1 30")),
    ("b.npz", replaced(r"\(3, 12, 3\), \} {12}", f"(3, {TRILLION}, 3), }} ")),
    ("zstd.feather", patched(lambda data: data.index(b"\x28\xb5\x2f\xfd") - 8, "<q", TRILLION)),
    ("b.las", patched(96, "<I", 2**32 - 1)),
    ("b.las", patched(100, "<I", 2**32 - 1)),
    ("b.las", patched(243, "<I", 2**32 - 1)),
    ("b.laz", patched(247, "<Q", 40_000)),
    ("b.laz", patched(first_layer_size, "<I", 2**32 - 1)),
    ("b.laz", patched(chunk_count, "<I", 2**32 - 1)),
    ("b.laz", lambda data: patched(247, "<Q", 2**31)(patched(chunk_size, "<I", 2**31)(data))),
]


@pytest.mark.parametrize(("name", "lie"), LIES)
def test_lying_headers_are_refused_without_a_large_allocation(name, lie, files, tmp_path):
    raggedpc.read(saved(tmp_path / name, files[name]))
    path = saved(tmp_path / name, lie(files[name]))
    tracemalloc.start()
    try:
        refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 32e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["b.ply", "b.pcd", "b.las"])
def test_padding_after_the_points_is_no_lie(name, files, tmp_path):
    assert raggedpc.read(saved(tmp_path / name, files[name] + bytes(4096))).num_points == 37


class Marker:
    """Makes a folder if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_nothing_is_unpickled(tmp_path):
    marker = Marker(tmp_path / "unpickled")
    np.save(tmp_path / "objects.npy", np.array([[marker] * 3]), allow_pickle=True)
    refusal(tmp_path / "objects.npy")
    refusal(saved(tmp_path / "pickle.npy", pickle.dumps(marker)))
    np.savez(tmp_path / "objects.npz", points=np.array([[marker] * 3]))
    refusal(tmp_path / "objects.npz")
    np.savez(tmp_path / "beside.npz", points=np.zeros((1, 3)), extra=np.array([marker]))
    with pytest.warns(UserWarning, match="left out the arrays"):
        raggedpc.read(tmp_path / "beside.npz")
    assert not marker.path.exists()


WORDS = [
    b"0",
    b"-1",
    b"9" * 13,
    b"9" * 5000,
    b"nan",
    b"1e999",
    b"\n",
    b" ",
    b'"',
    b",",
    b"#",
    b"\0",
    b"x",
    b"_",
]


def mutated(data, generator):
    data = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        # Half of the changes go to the header.
        at = generator.randrange(min(len(data), generator.choice([400, len(data)])) or 1)
        kind = generator.randrange(6)
        if kind == 0:
            data[at : at + 1] = generator.randbytes(1)
        elif kind == 1:
            data[at : at + 4] = generator.choice([b"\xff" * 4, b"\0" * 4, b"\xff\xff\xff\x7f"])
        elif kind == 2:
            del data[at : at + generator.choice([1, 8, len(data)])]
        elif kind == 3:
            data[at:at] = generator.choice(WORDS)
        else:
            pieces = re.split(rb"([ ,\n])" if kind == 4 else rb"(\n)", bytes(data))
            at = generator.randrange(min(len(pieces), 120))
            pieces[at] = generator.choice([*WORDS, b"", *generator.choices(pieces, k=8)])
            data = bytearray(b"".join(pieces))
    return bytes(data)


@pytest.mark.parametrize("name", [*TEXTS, *BINARY, *FOREIGN, "faces.ply", "labels", "calibration"])
@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
def test_fuzzed_files_read_or_raise_value_error(name, files, tmp_path):
    readers = {"labels": raggedpc.read_kitti_boxes, "calibration": raggedpc.read_kitti_calibration}
    generator, refused = random.Random(name), 0
    for _ in range(FUZZ_ROUNDS):
        path = saved(tmp_path / name, mutated(files[name], generator))
        try:
            readers.get(name, raggedpc.read)(path)
        except ValueError as error:
            assert str(path) in str(error)
            refused += 1
    assert refused > FUZZ_ROUNDS // 10
