"""HDF5, NPZ and NPY files of clouds of one size, and SemanticKITTI's labels."""

import io
import os
import zipfile

import numpy as np
import pytest

import raggedpc
from raggedpc import _io
from tests.io.support import assert_same, needs_io_extra, refusal, saved, sweep

h5py = pytest.importorskip("h5py")
pytestmark = [needs_io_extra, pytest.mark.filterwarnings("error::UserWarning")]
GENERATOR = np.random.default_rng(0)
MODELNET = {
    "data": GENERATOR.random((7, 20, 3), np.float32),
    "normal": GENERATOR.random((7, 20, 3), np.float32),
    "faceId": GENERATOR.integers(0, 99, (7, 20), np.int32),
    "label": np.arange(7, dtype=np.uint8)[:, None] + 30,
}


def save_hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            chunks = (3, *np.shape(values)[1:]) if options and np.ndim(values) > 1 else None
            file.create_dataset(
                name, data=values, **({"chunks": chunks, **options} if chunks else {})
            )


SAVERS = {
    "plain.h5": save_hdf5,
    "gzip.hdf5": lambda path, arrays: save_hdf5(path, arrays, compression="gzip"),
    "plain.npz": lambda path, arrays: np.savez(path, **arrays),
    "deflated.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
}


@pytest.fixture(params=SAVERS)
def save(request, tmp_path):
    def to_file(arrays):
        SAVERS[request.param](tmp_path / request.param, arrays)
        os.utime(tmp_path / request.param, (0, 0))  # Nothing is kept of a file just written.
        return tmp_path / request.param

    return to_file


def test_modelnet_has_a_cloud_for_each_shape(save):
    path = save(MODELNET)
    pc = raggedpc.read(path)
    assert pc.counts.tolist() == [20] * 7
    np.testing.assert_array_equal(pc.points, MODELNET["data"].reshape(-1, 3), strict=True)
    np.testing.assert_array_equal(pc.attributes["normals"], MODELNET["normal"].reshape(-1, 3))
    np.testing.assert_array_equal(pc.attributes["faceId"], MODELNET["faceId"].ravel(), strict=True)
    assert [dict(each) for each in pc.metadata] == [
        {"source": str(path), "label": label} for label in range(30, 37)
    ]
    dataset = raggedpc.open_dataset(path)
    for index in (4, 2, 4, 6, slice(1, 7), slice(None, None, -3)):
        found = dataset[index]
        assert_same(found, pc[index])
        assert found.metadata == pc[index].metadata
        found.points[:] = 0
    assert sum(chunk.num_points for chunk in _io.read_chunks(path, 8)) == 140


def test_scanobjectnn_has_flat_labels_and_a_mask(save):
    arrays = {"data": MODELNET["data"], "label": np.arange(7), "mask": MODELNET["faceId"] - 1.0}
    pc = raggedpc.read(save({**arrays, "name": np.array([b"bag"] * 7)}), attributes=["mask"])
    assert [(each["label"], each["name"]) for each in pc.metadata] == [(n, "bag") for n in range(7)]
    np.testing.assert_array_equal(pc.attributes["mask"], arrays["mask"].ravel())


def test_one_cloud_with_small_arrays_as_metadata(save):
    points = MODELNET["data"][0]
    arrays = {"points": points, "Intensity": np.arange(20), "scale": 2.5, "pose": np.eye(4)}
    with pytest.warns(UserWarning, match=r"left out the arrays \['faces'\]"):
        pc = raggedpc.read(save({**arrays, "faces": np.zeros((900, 3))}))
    assert (pc.points.tolist(), list(pc.attributes)) == (points.tolist(), ["intensity"])
    assert (pc.metadata[0]["scale"], pc.metadata[0]["pose"].tolist()) == (2.5, np.eye(4).tolist())
    by_axis = raggedpc.read(save(dict(zip("XYZ", points.T, strict=True))))
    assert by_axis.points.tolist() == points.tolist()


def test_more_columns_are_never_guessed(save):
    path = save({"data": np.arange(48.0).reshape(4, 2, 6)})
    assert "6 columns" in refusal(path)
    pc = raggedpc.read(path, columns=["x", "y", "z", "nx", "ny", "nz"])
    assert pc[3].attributes["normals"].tolist() == [[39, 40, 41], [45, 46, 47]]
    assert "points must be in" in refusal(save({"a": np.zeros((4, 3)), "b": np.zeros((4, 3))}))
    assert "shape (5,)" in refusal(save({"points": np.zeros(5)}))


@pytest.mark.parametrize("order", "CF")
def test_npy_with_three_axes(order, tmp_path):
    np.save(tmp_path / "a.npy", np.asarray(MODELNET["data"], ">f4", order=order))
    np.save(tmp_path / "b.npy", MODELNET["data"][0])
    saved(tmp_path / "c.npy", "damaged")
    assert raggedpc.read(tmp_path / "a.npy").to_padded(0).tolist() == MODELNET["data"].tolist()
    dataset = raggedpc.open_dataset(tmp_path)
    assert (len(dataset), dataset[5].points.tolist()) == (9, MODELNET["data"][5].tolist())
    assert dataset[7].points.tolist() == MODELNET["data"][0].tolist()


def npy_header(shape):
    stream = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


@pytest.mark.parametrize("shape", [(10**12, 3), (10**6, 10**6, 3), (10**12, 0, 3), (-1, 3)])
def test_numpy_headers_that_lie(shape, tmp_path):
    refusal(saved(tmp_path / "a.npy", npy_header(shape) + bytes(48)))
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("points.npy", npy_header(shape) + bytes(48))
        archive.infolist()[0].file_size = 10**14
    refusal(tmp_path / "a.npz")


@pytest.mark.parametrize("chunks", [None, (1, 64, 3)])
def test_hdf5_values_that_were_never_written(chunks, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (10**10, 64, 3), "f4", chunks=chunks)
    assert "does not hold all its values" in refusal(tmp_path / "a.h5")
    with pytest.raises(ValueError, match=r"a\.h5"):
        len(raggedpc.open_dataset(tmp_path / "a.h5"))


def test_hdf5_reads_no_other_file(tmp_path):
    other = saved(tmp_path / "other", bytes(48))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (4, 3), "f4", external=[(str(other), 0, 48)])
    assert "other files" in refusal(tmp_path / "a.h5")


@pytest.fixture
def sequence(tmp_path):
    for name in ("velodyne", "labels"):
        (tmp_path / name).mkdir()
    raggedpc.write(tmp_path / "velodyne" / "000001.bin", sweep(3))
    np.array([40, 10 + (7 << 16), 259 + (65535 << 16)], "<u4").tofile(
        tmp_path / "labels/000001.label"
    )
    return tmp_path


def test_semantic_kitti_labels_come_with_their_sweep(sequence, monkeypatch):
    monkeypatch.chdir(sequence / "labels")
    labels = {"semantic": np.uint16([40, 10, 259]), "instance": np.uint16([0, 7, 65535])}
    for path in (sequence / "labels", "000001.label"):
        assert_same(raggedpc.read(path), sweep(3).with_attributes(**labels))
    assert list(raggedpc.read(".", attributes=["semantic"]).attributes) == ["semantic"]


def test_labels_of_another_sweep_or_of_none(sequence):
    assert "another sweep" in refusal(saved(sequence / "labels" / "000001.label", bytes(16)))
    assert "000002.bin" in refusal(saved(sequence / "labels" / "000002.label", bytes(12)))


def test_a_folder_of_scans_leaves_out_the_files_beside_them(sequence):
    np.savez(sequence / "velodyne" / "poses.npz", np.eye(4))
    with pytest.warns(UserWarning, match=r"left out the files that end in \.npz"):
        assert_same(raggedpc.read(sequence / "velodyne"), sweep(3))
