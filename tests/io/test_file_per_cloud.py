import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud
from tests.io.support import assert_same, cloud, folder_of_sweeps, listing, needs_io_extra, sweep

pytestmark = needs_io_extra


@pytest.mark.parametrize("format", ["ply", ".PARQUET"])
def test_files_are_named_after_their_sources(format, tmp_path):
    pc = raggedpc.read(folder_of_sweeps(tmp_path / "in"))
    raggedpc.write(tmp_path / "new" / "out", pc, format=format)
    assert listing(tmp_path / "new") == [f"out/{n}.{format.lower().strip('.')}" for n in "abc"]
    assert_same(raggedpc.read(tmp_path / "new" / "out"), pc)


def test_a_url_is_a_folder_too():
    pc = RaggedPointCloud.concatenate([sweep(3), sweep(4)])
    raggedpc.write("memory://file-per-cloud/", pc, format="npy", overwrite=True)
    assert_same(raggedpc.read("memory://file-per-cloud"), pc)


@pytest.mark.parametrize("source", ["b/S0.laz", "a/..", ".hidden.ply", "c:d.ply", None])
def test_names_that_clash_or_are_unfit_become_numbers_in_order(source, tmp_path):
    sources = [f"a/s{number}.ply" for number in range(10)] + [source]
    clouds = [cloud(at + 1, metadata={"source": name}) for at, name in enumerate(sources)]
    raggedpc.write(tmp_path, RaggedPointCloud.concatenate(clouds), format="npy")
    assert listing(tmp_path) == [f"{number:02}.npy" for number in range(11)]
    assert raggedpc.read(tmp_path).counts.tolist() == list(range(1, 12))


def test_no_file_appears_unless_all_can(tmp_path):
    with pytest.raises(ValueError, match=r"1\.bin.*empty"):
        raggedpc.write(tmp_path, RaggedPointCloud.concatenate([sweep(3), sweep(0)]), format="bin")
    assert listing(tmp_path) == []
    np.save(tmp_path / "1.npy", np.zeros((1, 3)))
    pc = RaggedPointCloud.concatenate([sweep(3), sweep(4)])
    with pytest.raises(FileExistsError, match=r"1\.npy"):
        raggedpc.write(tmp_path, pc, format="npy")
    assert listing(tmp_path) == ["1.npy"]
    raggedpc.write(tmp_path, pc, format="npy", overwrite=True)
    assert_same(raggedpc.read(tmp_path), pc)


@pytest.mark.parametrize(
    ("name", "format", "message"),
    [("out/", None, "pass a format"), ("out", "obj", "one of"), ("a.laz", "laz", "for a folder")],
)
def test_a_folder_and_a_format_go_together(name, format, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        raggedpc.write(f"{tmp_path}/{name}", sweep(), format=format)
    assert listing(tmp_path) == []
