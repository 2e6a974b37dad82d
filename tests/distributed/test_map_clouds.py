import os
import pickle
import signal

import numpy as np
import pytest

import raggedpc
from raggedpc.distributed import FailedFilesError, map_clouds
from tests.distributed.support import assert_holds, in_files, terrain


def flagged(pc):
    return pc.select(pc.attributes["flag"])


@pytest.fixture
def folder(tmp_path):
    return in_files(terrain(100), tmp_path / "in")


def test_each_file_gets_an_output_with_its_attributes_and_metadata(client, folder, tmp_path):
    dataset = raggedpc.open_dataset(folder, attributes=["flag", "colors"])
    outputs = map_clouds(flagged, dataset, tmp_path / "out", client=client.scheduler.address)
    assert outputs == [tmp_path / "out" / path.name for path in dataset.paths]
    for output, pc in zip(outputs, dataset, strict=True):
        assert_holds(output, flagged(pc))
        assert raggedpc.read(output).metadata == pc.metadata


def test_bad_files_are_reported_at_the_end_and_a_recipe_resumes(client, folder, tmp_path):
    def run(**options):
        return map_clouds(flagged, folder, tmp_path / "out", client=client, **options)

    (folder / "0.parquet").write_text("damaged")
    np.save(folder / "no_flag.npy", np.zeros((1, 3)))
    with pytest.raises(FailedFilesError, match=r"(?s)2 of 5 files.*0\.parquet.*KeyError") as caught:
        run(recipe="flagged")
    error = pickle.loads(pickle.dumps(caught.value))
    assert list(error.failures) == [folder / "0.parquet", folder / "no_flag.npy"]
    assert error.outputs == sorted((tmp_path / "out").glob("*.parquet"))
    written = [output.stat().st_ino for output in error.outputs]

    (folder / "no_flag.npy").unlink()
    raggedpc.write(folder / "0.parquet", terrain(5), overwrite=True)
    with pytest.raises(FileExistsError):
        run()
    first, *others = run(recipe="flagged")
    assert_holds(first, flagged(terrain(5)))
    assert [output.stat().st_ino for output in others] == written
    assert len(run(overwrite=True)) == 4


def test_a_file_that_kills_its_workers_fails_alone(client, tmp_path):
    def deadly(pc):
        if pc.num_points == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return pc

    def allow_failures(count, dask_scheduler):
        before, dask_scheduler.allowed_failures = dask_scheduler.allowed_failures, count
        return before

    for count in range(1, 9):
        np.save(tmp_path / f"{count}.npy", np.zeros((count, 3)))
    # With no second chance, Dask gives up on all that waited for the worker.
    usual = client.run_on_scheduler(allow_failures, 0)
    try:
        with pytest.raises(FailedFilesError, match="KilledWorker") as caught:
            map_clouds(deadly, tmp_path, tmp_path / "out", client=client)
    finally:
        client.run_on_scheduler(allow_failures, usual)
    assert list(caught.value.failures) == [tmp_path / "1.npy"]
    assert raggedpc.read(tmp_path / "out").counts.tolist() == list(range(2, 9))


def test_format_subfolders_and_warnings(client, tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "scan.npy", [[0, 0, 0], [np.inf, 0, 0]])
    paths, out = tmp_path / "*" / "scan.npy", tmp_path / "out"
    with pytest.warns(UserWarning, match="dropped 1 rows"):
        outputs = map_clouds(
            lambda pc: pc, paths, out, client=client, suffix=".csv", relative_to=tmp_path
        )
    assert outputs == [out / "a" / "scan.csv", out / "b" / "scan.csv"]


@pytest.mark.parametrize("name", ["function", "output", "recipe", "overwrite", "suffix", "client"])
def test_bad_arguments(client, folder, tmp_path, name):
    good = {"function": flagged, "dataset": folder, "output": tmp_path / "out", "client": client}
    with pytest.raises((TypeError, ValueError), match=f"{name} must"):
        map_clouds(**good | {name: 3})
    assert not (tmp_path / "out").exists()
