"""Tiles in, the same tiles out: `process --survey`, `map_tiles` into a folder, merge and tile."""

import os
import pickle
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud
from raggedpc.distributed import FailedFilesError, _journal, _shuffle, _survey, map_tiles
from raggedpc.distributed._cluster import Task
from raggedpc.distributed._workers import Workers
from tests.distributed.support import assert_holds, in_files, names_in, terrain

laspy = pytest.importorskip("laspy")
pytest.importorskip("lazrs")
pytest.importorskip("click")
from tests.cli.support import invoke, report, start, statuses  # noqa: E402

ORIGIN = np.array([500_000, 4_100_000, 0])
STEPS = "--radius-outliers 6,2 --poisson 3,seed=1 --ground --height --normals k=12,radius=9"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_tiles(count=12_000, formats=(1, 1, 1, 1)):
    """Four adjacent LAZ tiles of hills and trees, each with a header of its own, from laspy."""
    Path("tiles").mkdir()
    rng = np.random.default_rng(0)
    for number, point_format in enumerate(formats):
        size = count // 4
        x, y = rng.uniform(0, 150, size) + 150 * number, rng.uniform(0, 110, size)
        z = 5 * np.sin(x / 40) + y / 30 + rng.uniform(2, 15, size) * (rng.random(size) < 0.3)
        las = laspy.create(point_format=point_format)
        las.header.scales, las.header.offsets = [1 / 64] * 3, np.add(ORIGIN, [150 * number, 0, 0])
        las.header.file_source_id = 70 + number
        las.header.vlrs.append(laspy.VLR("surveyor", 1, "", bytes([number])))
        las.x, las.y, las.z = (np.c_[x, y, z] + ORIGIN).T
        las.intensity, las.classification = np.arange(size), rng.choice([0, 2, 5], size)
        las.point_source_id = np.full(size, number)
        las.write(f"tiles/{number}.laz")


def in_memory():
    pc = raggedpc.read("tiles").merge().remove_radius_outliers(6, 2).poisson_sample(3, seed=1)
    ground, old = pc.classify_ground(), pc.attributes["classification"]
    assert 0.5 < ground.mean() < 0.9
    return pc.with_attributes(
        classification=np.where(ground, 2, np.where(old == 2, 1, old)).astype(np.uint8),
        normals=pc.estimate_normals(k=12, radius=9),
        height=pc.height_above_ground(ground),
    )


def assert_tiles_hold(folder, expected, names=("0.laz", "1.laz", "2.laz", "3.laz")):
    assert names_in(folder) == [".raggedpc", *names]
    assert names_in(f"{folder}/.raggedpc") == [f"{name}.json" for name in names]
    found, expected = raggedpc.read(folder), expected.split_by("point_source_id")
    np.testing.assert_equal(found.to_list(), expected.to_list())
    np.testing.assert_equal(dict(found.attributes), dict(expected.attributes))


def assert_headers_kept(folder):
    for number in range(4):
        ours, theirs = (laspy.read(f"{each}/{number}.laz").header for each in (folder, "tiles"))
        for header in (ours, theirs):
            assert header.file_source_id == 70 + number
            assert header.vlrs.get_by_id("surveyor")[0].record_data == bytes([number])
        assert (ours.point_format.id, ours.version) == (theirs.point_format.id, theirs.version)
        assert [*ours.scales, *ours.offsets] == [*theirs.scales, *theirs.offsets]


def test_one_command_equals_the_whole_survey_also_after_a_kill(client, monkeypatch):
    write_tiles()
    line = f"process tiles --survey {STEPS} --tile-size 150 --scheduler {client.scheduler.address}"
    totals, expected = report(f"{line} -o out")["totals"], in_memory()
    assert (totals["points_in"], totals["points_out"]) == (12_000, expected.num_points)
    assert_tiles_hold("out", expected)
    assert_headers_kept("out")
    assert statuses(f"{line} -o out") == ["skipped"] * 4

    with start(f"{line} -o again", stdout=subprocess.DEVNULL) as run:
        while run.poll() is None and not any(Path("again").glob(".*/.*/scratch/*round*")):
            time.sleep(0.005)
        run.kill()
    assert run.returncode == -signal.SIGKILL
    stages, submit = Counter(), Workers._submit

    def counting(self, stage, tasks):
        stages[stage] += len(tasks)
        return submit(self, stage, tasks)

    monkeypatch.setattr(Workers, "_submit", counting)
    invoke(f"{line} -o again")
    assert stages["read"] == 0 < stages["tile"]
    assert_tiles_hold("again", expected)


@pytest.fixture
def tasks(monkeypatch):
    """Counts the tasks that run in this process, and presses Ctrl-C when `left` is used up."""
    count, run = Counter(left=10**9), Task.run

    def limited(self):
        if count["left"] == 0:
            raise KeyboardInterrupt
        count.update(left=-1, run=1)
        return run(self)

    monkeypatch.setattr(Task, "run", limited)
    return count


SMALL = "process in --survey --tile-size 7 --radius-outliers 0.5,1 --poisson 0.6 --voxel 1"


@pytest.mark.parametrize("output", ["out", "out.parquet"])
def test_a_run_that_is_stopped_anywhere_does_no_task_twice(tasks, output):
    in_files(terrain(400), Path("in"))
    invoke(f"{SMALL} -o whole_{output}")
    needed = tasks.pop("run")
    for code in [1] * (needed - 1) + [0]:
        tasks["left"] = 1
        invoke(f"{SMALL} -o {output}", code)
    assert tasks["run"] == needed
    assert_holds(output, raggedpc.read(f"whole_{output}"))
    assert not list(Path().rglob("*.staging"))


def test_progress_is_dropped_after_a_reboot_or_if_it_is_not_ours(tasks, monkeypatch):
    class Foreign:
        def __reduce__(self):
            return os.mkdir, ("made by a pickle",)

    def foreign():
        next(Path("out").rglob("0-read-0.answer")).write_bytes(pickle.dumps(Foreign()))

    def reboot():
        monkeypatch.setattr(_journal.psutil, "boot_time", lambda: 0.0)

    in_files(terrain(200), Path("in"))
    invoke(f"{SMALL} -o whole")
    needed = tasks["run"]
    for spoil in (foreign, reboot):
        tasks["left"] = 9
        invoke(f"{SMALL} -o out", code=1)
        spoil()
        tasks["left"], tasks["run"] = 999, 0
        invoke(f"{SMALL} -o out")
        assert tasks["run"] == needed
        assert_holds("out", raggedpc.read("whole"))
        for file in Path("out").glob("*.parquet"):
            file.unlink()
    assert names_in(".") == ["in", "out", "whole"]


def test_an_output_depends_on_every_input():
    in_files(terrain(200), Path("in"))
    line = "process in -o out --survey --poisson 0.6"
    invoke(line)
    first = raggedpc.read("out")
    Path("out/2.parquet").unlink()
    assert statuses(line) == ["skipped", "skipped", "written", "skipped"]
    assert_holds("out", first)
    raggedpc.write("in/3.parquet", terrain(50, seed=3), overwrite=True)
    assert "0.parquet was made before another file of the survey" in invoke(line, 1).stderr
    assert statuses(f"{line} --overwrite") == ["written"] * 4
    invoke("process in -o alone --poisson 0.6")
    assert "from its file alone" in invoke(line.replace("out", "alone"), 1).stderr


TURN = [[0, -3, 0, 1], [0.25, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
CHAINS = {
    "--poisson 0.3 --radius-outliers 0.5,2 --poisson 0.7,seed=2": lambda pc: (
        pc.poisson_sample(0.3).remove_radius_outliers(0.5, 2).poisson_sample(0.7, seed=2)
    ),
    "--poisson 0.8,priority=flag --drop name": lambda pc: pc.poisson_sample(
        0.8, priority=pc.attributes["flag"]
    ).with_attributes(name=None),
    "--crop -5,-5,-1,5,5,1 --transform 0,-3,0,1,0.25,0,0,0,0,0,1,0 --radius-outliers 0.4,2 "
    "--radius-outliers 0.6,4": lambda pc: (
        pc.crop([-5, -5, -1], [5, 5, 1])
        .transform(TURN)
        .remove_radius_outliers(0.4, 2)
        .remove_radius_outliers(0.6, 4)
    ),
    "--voxel 0.4,origin=0.1 --poisson 0.6": lambda pc: pc.voxel_downsample(
        0.4, origin=0.1
    ).poisson_sample(0.6),
    "--crop 90,90,90,99,99,99 --voxel 1 --poisson 1 --radius-outliers 1,1": lambda pc: pc.crop(
        90, 99
    ),
}


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(_shuffle, "_MOST_TILE_POINTS", 300)
    monkeypatch.setattr("raggedpc.distributed._blocks._SAMPLE_STEP", 10)
    monkeypatch.setattr(_survey, "_CHUNK_POINTS", 200)
    monkeypatch.setattr(_survey, "_BLOCK_BYTES", 1)


@pytest.mark.parametrize("steps", CHAINS)
def test_any_chain_is_exact(steps, small_pieces):
    pc = terrain(1500)
    in_files(pc, Path("in"))
    expected = CHAINS[steps](pc)
    invoke(f"process in -o one.parquet --survey {steps}")
    assert_holds("one.parquet", expected)
    invoke(f"process in -o out --survey {steps}")
    # A voxel's `row` is that of its first point.
    expected = expected.select(np.argsort(expected.attributes["row"]))
    splits = np.searchsorted(expected.attributes["row"], [0, 450, 450, 1050, 1500])
    assert_holds("out", RaggedPointCloud(expected.points, splits, attributes=expected.attributes))


def test_a_picked_point_of_a_voxel_stays_in_its_file():
    write_tiles(800)
    invoke("process tiles -o out --survey --voxel 70,position=nearest")
    for number in range(4):
        ours, theirs = (raggedpc.read(f"{each}/{number}.laz").points for each in ("out", "tiles"))
        assert {*map(tuple, ours)} < {*map(tuple, theirs)}
    assert raggedpc.read("out").num_points == len(raggedpc.read("tiles").merge().voxelize(70))


def counted(pc):
    return pc.with_attributes(near=pc.count_neighbors(20.0))


def test_tiles_of_several_point_formats_keep_them(client):
    write_tiles(800, formats=(0, 3, 6, 7))
    near = raggedpc.read("tiles", attributes=[]).merge().count_neighbors(20.0).reshape(4, -1)
    outputs = map_tiles(counted, "tiles", "out/", halo=20, tile_size=200, client=client)
    assert outputs == [Path(f"out/{number}.laz").absolute() for number in range(4)]
    assert_headers_kept("out")
    for number, output in enumerate(outputs):
        own = raggedpc.read(f"tiles/{number}.laz")
        assert_holds(output, own.with_attributes(near=near[number]))
    message = invoke("process tiles -o other --survey --drop colors", code=1).stderr
    assert "uses the attribute 'colors' of" in message and "--attributes intensity," in message


def test_map_tiles_resumes_by_recipe_and_spares_the_other_files(client):
    def renamed(pc):
        return RaggedPointCloud(pc.points, attributes=pc.attributes, metadata=[{"crs": "new"}])

    Path("in").mkdir()
    for day, name in enumerate("ab"):
        pc = RaggedPointCloud([[day, 0, 0]], metadata=[{"crs": "old"}])
        raggedpc.write(f"in/{name}.parquet", pc.with_attributes(**{"kind": ["oak"]} if day else {}))
    options = {"halo": 0, "client": client, "recipe": "v1"}
    outputs = map_tiles(renamed, "in", "out", suffix=".parquet", **options)
    assert [entry["crs"] for path in outputs for entry in raggedpc.read(path).metadata] == [
        "new"
    ] * 2
    assert map_tiles(lambda pc: 1 / 0, "in", "out", **options) == outputs
    with pytest.raises(FileExistsError, match="other steps"):
        map_tiles(renamed, "in", "out", **options | {"halo": 1})
    failing = pytest.raises(FailedFilesError, match=r"b\.parquet.*kind")
    with failing as caught, pytest.warns(UserWarning, match=r"a\.las.*crs"):
        map_tiles(lambda pc: pc, "in", "las", suffix=".las", **options)
    assert [path.name for path in caught.value.outputs] == ["a.las"]
    with pytest.raises(ValueError, match="suffix and relative_to are for a folder"):
        map_tiles(renamed, "in", "out.laz", suffix=".laz", **options)


def test_each_file_s_own_viewpoint_moves():
    Path("in").mkdir()
    for x in (1, 2):
        raggedpc.write(
            f"in/{x}.parquet", RaggedPointCloud([[0, 0, 0]], metadata=[{"viewpoint": [x, 0, 0]}])
        )
    invoke("process in -o out --survey --transform 1,0,0,10,0,1,0,0,0,0,1,0")
    assert [entry["viewpoint"][0] for entry in raggedpc.read("out").metadata] == [11, 12]


def test_what_would_spoil_the_result_stops_the_run_early(tasks):
    in_files(terrain(99), Path("in"))
    message = invoke("process in -o out --survey --poisson 1 --height", code=1).stderr
    assert "put --ground before it" in message
    assert tasks["run"] == 4  # The files were only read.
    Path("in/bad.parquet").write_text("damaged")
    assert "bad.parquet" in invoke("process in -o out --survey --poisson 1", code=1).stderr
    assert [path.name for path in Path("out").rglob("*")] == [".raggedpc"]


def test_a_terminal_shows_each_stage():
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    in_files(terrain(99), Path("in"))
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with open(terminal, "w") as stream, pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stderr", stream)
        line = "process in -o out --survey --poisson 1 --drop name"
        raggedpc._cli.main(line.split(), standalone_mode=False)
        shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    assert all(each in shown for each in ("read:", "1/2 --poisson: round", "2/2 --drop", "write:"))


def test_merge(small_pieces):
    write_tiles(1200)
    assert "1,200 points in, 1,200 out" in invoke("merge tiles -o all/one.laz").stdout
    assert_holds("all/one.laz", raggedpc.read("tiles").merge())
    assert names_in("all") == ["one.laz"]
    assert laspy.read("all/one.laz").header.file_source_id == 70
    assert "--overwrite" in invoke("merge tiles -o all/one.laz", code=1).stderr
    assert "is an input" in invoke("merge tiles -o tiles/0.laz --overwrite", code=1).stderr
    assert "must be one file" in invoke("merge tiles -o all", code=2).stderr


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--size 250", {"size": 250}),
        (
            "--size 200,80 --stride 100 --min-points 99",
            {"size": [200, 80], "stride": 100, "min_points": 99},
        ),
    ],
)
def test_tile(small_pieces, options, arguments):
    write_tiles(1200)
    line = f"tile tiles -o cut {options}"
    expected = raggedpc.read("tiles").merge().blocks(**arguments)
    totals = report(line)["totals"]
    assert (totals["points_in"], totals["points_out"]) == (1200, expected.num_points)
    assert_holds("cut", expected)
    assert laspy.read("cut/x500000_y4100000.laz").header.point_format.id == 1
    Path("cut/x500000_y4100000.laz").unlink()
    assert Counter(statuses(line)) == {"written": 1, "skipped": len(expected) - 1}
    assert_holds("cut", expected)


def test_tile_refuses_what_it_cannot_do():
    write_tiles(40)
    assert "above 0" in invoke("tile tiles -o cut --size 0", code=2).stderr
    assert "must be a folder" in invoke("tile tiles -o cut.laz --size 9", code=2).stderr
    invoke("tile tiles -o cut --size 500")
    assert "--overwrite" in invoke("tile tiles -o cut --size 1000", code=1).stderr
    assert "is an input" in invoke("tile cut -o cut --size 1000 --overwrite", code=1).stderr
