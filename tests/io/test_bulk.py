"""One function over many files: names, resuming, kills and failures."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import raggedpc
from raggedpc._io import WRITE_SUFFIXES, process_files, process_into_file
from raggedpc._io.bulk import jobs
from raggedpc._io.bulk.naming import jobs_in_folder
from raggedpc._io.scan import Source
from tests.io.support import assert_same, folder_of_sweeps, listing, needs_io_extra, sweep

FINISHED = [".raggedpc/a.npy.json", ".raggedpc/b.npy.json", ".raggedpc/c.npy.json"]
FINISHED += ["a.npy", "b.npy", "c.npy"]


@pytest.fixture
def scans(tmp_path):
    return folder_of_sweeps(tmp_path / "scans")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def first_five(pc):
    return pc.select(np.arange(5))


def run(inputs, out, function=first_five, **options):
    outcomes = process_files(function, inputs, out, **{"suffix": ".npy", "recipe": 5, **options})
    return [outcome.status for outcome in outcomes]


def test_a_second_run_does_only_what_is_missing(scans, out):
    assert run(scans, out) == ["written"] * 3
    assert listing(out) == FINISHED
    (out / "b.npy").unlink()
    seen = []
    assert run(scans, out, on_outcome=seen.append) == ["skipped", "written", "skipped"]
    assert [(each.points_in, each.points_out) for each in seen] == [(10, 5), (30, 5), (20, 5)]
    assert_same(raggedpc.read(out / "b.npy"), first_five(raggedpc.read(scans / "b.bin")))


@needs_io_extra
@pytest.mark.parametrize("suffix", WRITE_SUFFIXES)
def test_every_format_can_be_the_output(suffix, scans, out):
    assert run(scans / "a.bin", out, suffix=suffix) == ["written"]
    assert raggedpc.read(out).points.tolist() == sweep(10, seed=0).points[:5].tolist()


def edit_record(out, **changes):
    record = out / ".raggedpc/b.npy.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), **changes}))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda scans, out: os.utime(scans / "b.bin", ns=(1, 1)), "before .*b.bin changed"),
        (lambda scans, out: (out / "b.npy").write_text("mine"), "has changed since"),
        (lambda scans, out: (out / ".raggedpc/b.npy.json").unlink(), "no record"),
        (lambda scans, out: (out / ".raggedpc/b.npy.json").write_text("[1"), "no record"),
        (lambda scans, out: edit_record(out, version=2), "version 2, from a newer"),
    ],
)
def test_a_stale_output_is_replaced_only_when_asked(change, reason, scans, out):
    run(scans, out)
    change(scans, out)
    (out / "c.npy").unlink()
    before = (out / "b.npy").read_bytes()
    with pytest.raises(FileExistsError, match=f"(?s)overwrite=True.*b.npy .*{reason}"):
        run(scans, out)
    assert (out / "b.npy").read_bytes() == before
    assert not (out / "c.npy").exists()
    assert run(scans, out, overwrite=True) == ["skipped", "written", "written"]


def test_other_steps_choices_or_files_are_noticed(scans, out, tmp_path):
    run(scans, out)
    twin = folder_of_sweeps(tmp_path / "twin") / "a.bin"
    os.utime(twin, ns=(0, (scans / "a.bin").stat().st_mtime_ns))
    for inputs, recipe, reason in [
        (scans, 6, "other steps"),
        (raggedpc.open_dataset(scans, attributes=[]), 5, "other columns or attributes"),
        (twin, 5, "another file"),
    ]:
        with pytest.raises(FileExistsError, match=reason):
            run(inputs, out, recipe=recipe)
    for _ in range(2):
        assert run(scans, out, recipe=None, overwrite=True) == ["written"] * 3


def test_an_input_that_changes_while_it_is_processed_is_stale(scans, out):
    run(scans / "a.bin", out, lambda pc: os.utime(scans / "a.bin", ns=(1, 1)) or pc)
    assert run(scans / "a.bin", out, overwrite=True) == ["written"]


def test_a_record_of_version_1_is_honoured_for_ever(scans, out):
    (out / ".raggedpc").mkdir(parents=True)
    (out / "a.npy").write_text("done")
    os.utime(out / "a.npy", (7, 7))
    os.utime(scans / "a.bin", (3, 3))
    record = {
        "version": 1,
        "input": {"path": str((scans / "a.bin").resolve()), "size": 160, "mtime_ns": 3 * 10**9},
        "columns": None,
        "attributes": None,
        "recipe": 5,
        "output": {"size": 4, "mtime_ns": 7 * 10**9},
        "points_in": 10,
        "points_out": 5,
        "warnings": [],
    }
    (out / ".raggedpc/a.npy.json").write_text(json.dumps(record))
    assert run(scans / "a.bin", out) == ["skipped"]


def test_shared_names_are_caught_before_any_work(scans, out, tmp_path):
    folder_of_sweeps(tmp_path / "more")
    with pytest.raises(ValueError, match=r"would both be written to .*a\.npy; pass relative_to"):
        run(tmp_path / "*/*.bin", out)
    raggedpc.write(scans / "A.npy", sweep())
    with pytest.raises(ValueError, match="rename one"):
        run(scans, out)
    with pytest.raises(ValueError, match="above every input"):
        run(tmp_path / "*/*.bin", out, relative_to=scans)
    assert not out.exists()
    for status in ("written", "skipped"):
        assert (
            run([tmp_path / "*/a.bin", scans / "a.bin"], out, relative_to=tmp_path) == [status] * 2
        )
    assert listing(out)[2:] == ["more/a.npy", "scans/a.npy"]


def test_the_output_of_a_copc_file_is_not_named_copc(out):
    sources = [Source(Path("a.COPC.laz"))]
    for suffix, name in ((".laz", "a.laz"), (".parquet", "a.COPC.parquet")):
        assert jobs_in_folder(sources, out, suffix, None)[0].output == out / name


def test_an_input_is_never_replaced(scans, out):
    out.symlink_to(scans)
    with pytest.raises(ValueError, match="is an input"):
        run(scans, out, suffix=".bin", overwrite=True)
    with pytest.raises(ValueError, match="is an input"):
        process_into_file(first_five, scans / "a.bin", out / "a.bin", overwrite=True)


def test_failures_and_warnings_stay_with_their_files(scans, out, monkeypatch):
    monkeypatch.setattr(jobs, "_MOST_SUBMITTED", 2)
    (scans / "d.bin").write_bytes(b"short")
    np.save(scans / "e.npy", [[0, 0, np.nan]] + [[0, 0, 0]] * 5)
    np.save(scans / "f.npy", np.zeros((7, 3)))
    dataset = raggedpc.open_dataset(scans)
    (scans / "f.npy").unlink()

    def function(pc):
        return {10: lambda: 1 / 0, 20: lambda: pc.points}.get(pc.num_points, lambda: pc)()

    with ThreadPoolExecutor(2) as executor:
        a, b, c, d, e, f = process_files(function, dataset, out, suffix=".npy", executor=executor)
    assert a.error == "ZeroDivisionError: division by zero"
    assert "1 / 0" in a.traceback
    assert b.error == "function must return a RaggedPointCloud, got ndarray"
    assert (c.status, c.warnings) == ("written", ())
    assert "d.bin" in d.error
    assert "dropped 1 row" in e.warnings[0]
    assert "No such file" in f.error
    assert listing(out) == [".raggedpc/c.npy.json", ".raggedpc/e.npy.json", "c.npy", "e.npy"]


def test_tasks_may_run_twice_or_be_lost(scans, out):
    class Unreliable(Executor):
        def submit(self, task, function, job, staging):
            future = Future()
            task(function, job, staging)
            if job.output.stem == "b":
                future.set_exception(RuntimeError("the worker died"))
            else:
                future.set_result(task(function, job, staging))
            return future

    assert run(scans, out, executor=Unreliable()) == ["written", "failed", "written"]
    assert listing(out) == [name for name in FINISHED if "b." not in name]


def test_runs_may_share_a_folder_and_keep_each_others_files(scans, out):
    def after_another_run(pc):
        assert run([scans / "b.bin", scans / "c.bin"], out) == ["written"] * 2
        return pc

    assert run(scans / "a.bin", out, after_another_run) == ["written"]
    assert listing(out) == FINISHED
    (out / "a.npy").unlink()
    assert run(scans / "a.bin", out, lambda pc: (out / "a.npy").write_text("x") and pc) == [
        "failed"
    ]
    assert (out / "a.npy").read_text() == "x"


def test_an_interrupted_run_tidies_up(scans, out):
    def interrupted(pc):
        if pc.num_points == 20:
            raise KeyboardInterrupt
        return pc

    with pytest.raises(KeyboardInterrupt):
        run(scans, out, interrupted)
    assert listing(out) == [".raggedpc/a.npy.json", "a.npy"]


def run_until_killed(call, after, count):
    """Make `call` in a process that gets SIGKILL once `os.<after>` has returned `count` times."""
    script = f"""
        import os, signal
        from raggedpc._io import process_files, process_into_file
        real, calls = os.{after}, []
        def fatal(*arguments):
            calls.append(real(*arguments))
            if len(calls) == {count}:
                os.kill(os.getpid(), signal.SIGKILL)
        import filelock
        os.{after} = fatal
        {call}
    """
    killed = subprocess.run([sys.executable, "-c", textwrap.dedent(script)])
    assert killed.returncode == -signal.SIGKILL


# The second file is staged, then has its record, then has its name.
@pytest.mark.parametrize(
    ("after", "count", "second"),
    [("fsync", 3, "written"), ("replace", 2, "written"), ("link", 2, "skipped")],
)
def test_a_kill_at_each_stage_of_a_file(after, count, second, scans, out):
    call = f"process_files(lambda pc: pc, {str(scans)!r}, {str(out)!r}, suffix='.npy', recipe=5)"
    run_until_killed(call, after, count)
    assert any(name.endswith(".partial") for name in listing(out))
    assert run(scans, out, lambda pc: pc) == ["skipped", second, "written"]
    assert listing(out) == FINISHED
    assert_same(raggedpc.read(out), raggedpc.read(scans))


@needs_io_extra
def test_a_killed_run_into_one_file_resumes(scans, out):
    target = out / "all.parquet"
    call = f"process_into_file(lambda pc: pc, {str(scans)!r}, {str(target)!r}, recipe=5)"
    run_until_killed(call, "fsync", 3)
    assert not target.exists()
    outcomes = process_into_file(lambda pc: pc, scans, target, recipe=5)
    assert [outcome.status for outcome in outcomes] == ["skipped", "written", "written"]
    assert os.listdir(out) == ["all.parquet"]
    assert_same(raggedpc.read(target), raggedpc.read(scans))
    assert raggedpc.read(target).metadata == raggedpc.read(scans).metadata


@needs_io_extra
def test_one_file_takes_the_inputs_that_work_if_they_fit_together(scans, out):
    (scans / "b.bin").write_bytes(b"short")
    outcomes = process_into_file(first_five, scans, out / "all.parquet")
    assert [outcome.status for outcome in outcomes] == ["written", "failed", "written"]
    assert raggedpc.read(out).counts.tolist() == [5, 5]
    with pytest.raises(FileExistsError):
        process_into_file(first_five, scans, out / "all.parquet")
    with pytest.raises(ValueError, match="holds one cloud, but there are 3 inputs"):
        process_into_file(first_five, scans, out / "all.ply")
    np.save(scans / "d.npy", np.zeros((9, 3)))
    with pytest.raises(ValueError, match=r"a\.bin and .*d\.npy differ in the attributes"):
        process_into_file(first_five, scans, out / "other.parquet")
    assert os.listdir(out) == ["all.parquet"]
