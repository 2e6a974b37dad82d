import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import raggedpc
from raggedpc._cli.steps import KINDS, parse_step
from tests.cli.support import invoke, start, statuses
from tests.io.support import assert_same, listing, needs_io_extra, sweep

pytestmark = needs_io_extra

TURN = [[0, -1, 0, 5], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
CALLS = {
    "--features k=4": lambda pc: pc.with_attributes(
        **{
            name: getattr(pc.local_geometry(k=4), name)
            for name in ("linearity", "planarity", "sphericity", "verticality")
        }
    ),
    "--ground --height max_distance=900": lambda pc: pc.with_attributes(
        classification=pc.classify_ground() + np.uint8(1),
        height=pc.height_above_ground(pc.classify_ground(), max_distance=900),
    ),
    "--ground cell=40,window=200": lambda pc: pc.with_attributes(
        classification=pc.classify_ground(cell=40, window=200) + np.uint8(1)
    ),
    "--crop -50,-inf,0,50,inf,90": lambda pc: pc.crop([-50, -np.inf, 0], [50, np.inf, 90]),
    "--transform 0,-1,0,5,1,0,0,0,0,0,1,0": lambda pc: pc.transform(TURN),
    "--voxel 90": lambda pc: pc.voxel_downsample(90),
    "--voxel 90,position=random,seed=3": lambda pc: pc.voxel_downsample(
        90, position="random", seed=3
    ),
    "--voxel 90,80,200,origin=1,2,30,position=nearest": lambda pc: pc.voxel_downsample(
        [90, 80, 200], origin=[1, 2, 30], position="nearest"
    ),
    "--poisson=70,seed=3": lambda pc: pc.poisson_sample(70, seed=3),
    "--poisson 'radius=0.4, relative=true, priority=intensity'": lambda pc: pc.poisson_sample(
        0.4, relative=True, priority=pc.attributes["intensity"]
    ),
    "--farthest 4": lambda pc: pc.farthest_point_sample(4),
    "--random 4,seed=2": lambda pc: pc.random_sample(4, seed=2),
    "--radius-outliers 70,2": lambda pc: pc.remove_radius_outliers(70, 2),
    "--statistical-outliers 3,0.5": lambda pc: pc.remove_statistical_outliers(3, 0.5),
    "--normals k=5,viewpoint=0,0,-900": lambda pc: pc.with_attributes(
        normals=pc.estimate_normals(k=5, viewpoint=[0, 0, -900])
    ),
    "--cluster 60,min-points=2": lambda pc: pc.with_attributes(
        cluster=pc.cluster(60, min_points=2)
    ),
    "--drop intensity": lambda pc: pc.with_attributes(intensity=None),
    "--random 15 --farthest 8 --random 3": lambda pc: (
        pc.random_sample(15).farthest_point_sample(8).random_sample(3)
    ),
    "--farthest 8 --random 15 --random 3": lambda pc: pc.farthest_point_sample(8).random_sample(3),
}


def test_every_flag_is_tested_and_has_help():
    text = invoke("process --help").stdout
    for flag in KINDS:
        assert any(f"--{flag}" in line for line in CALLS)
        assert f"--{flag} " in text.partition("Steps:")[2].partition("Options:")[0]


@pytest.mark.parametrize("steps", CALLS)
def test_steps_are_the_methods_in_the_order_given(steps):
    with raggedpc.use_backend("numpy"):
        invoke(f"process {steps} scans -o out")
        assert_same(raggedpc.read("out"), CALLS[steps](raggedpc.read("scans")))


def test_every_device_gives_the_same_files(backend):
    invoke(f"process scans -o out --device {backend.device} --poisson 70 --farthest 4")
    with raggedpc.use_backend("numpy"):
        expected = raggedpc.read("scans").poisson_sample(70).farthest_point_sample(4)
    assert_same(raggedpc.read("out"), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "give a step"),
        ("--voxel 0,05", "voxel_size must be 1 or 3 numbers, got '0,05'"),
        ("--voxel 0", "voxel_size"),
        ("--voxel 1,position=middle", "'middle'"),
        ("--poisson nan", "radius"),
        ("--poisson 1,sed=2", "no setting 'sed', only radius, seed"),
        ("--poisson 1,seed=1,seed=2", "seed is given twice"),
        ("--poisson 1,radius=2", "it takes RADIUS"),
        ("--poisson 1,relative=maybe", "true or false"),
        ("--poisson 1,priority=", "priority must be a name"),
        ("--random 1.5", "whole number"),
        ("--random -1", "num_samples"),
        ("--crop 1,1,1,0,0,0", "low must not be above high"),
        ("--radius-outliers 0.5", "it takes RADIUS,MIN_NEIGHBORS"),
        ("--radius-outliers 0,5,3", "it takes RADIUS,MIN_NEIGHBORS"),
        ("--normals 16", "it takes k=K|radius=R"),
        ("--normals viewpoint=0,0,0", "radius"),
        ("--ground more_scans", "takes nothing or cell=, slope=, window=, threshold=, scalar="),
        ("--ground cell=0", "cell must be"),
        ("--height max_distance=-1", "max_distance must be"),
        ("--random 1 --tile-size 9", "are for a --survey"),
        ("--survey --normals k=8", "--normals cannot be part of a --survey: the k nearest"),
        ("--survey --features k=8", "as in k=16,radius=2"),
        ("--survey --farthest 8", "use --poisson"),
        ("--survey --random 8", "use --poisson"),
        ("--survey --cluster 1", "a cluster may reach any distance"),
        ("--survey --statistical-outliers 8,2", "use --radius-outliers"),
        ("--survey --poisson 0.1,relative=true", "give a length"),
        ("--survey --ground --tile-size 9", "--tile-size must be at least the halo / 4"),
        ("--survey --voxel 1 --tile-size nan", "--tile-size must be finite"),
        ("--random 1 --device gpu", "cpu, cuda or cuda:N"),
    ],
)
def test_mistakes_are_found_before_any_file_is_read(options, message):
    assert message in invoke(f"process scans -o out {options}", code=2).stderr
    assert not Path("out").exists()


def test_a_gpu_that_is_not_there_is_one_error():
    result = invoke("process scans -o out --random 1 --device cuda:99", code=1)
    assert result.stderr.startswith("Error:")
    assert not Path("out").exists()


def test_a_step_that_fails_is_named():
    result = invoke("process scans/a.bin -o out --drop label", code=1)
    assert "--drop: there is no attribute 'label', only ['intensity']" in result.stderr


def test_changed_steps_are_noticed_but_not_their_spelling():
    line, crop = "process scans -o out", "--crop -90,-90,-90,90,90,90"
    invoke(f"{line} --random 5,seed=1 {crop}")
    assert statuses(f"{line} --random seed=1,num_samples=05 {crop}.0") == ["skipped"] * 3
    for steps in (f"--random 5,seed=2 {crop}", f"{crop} --random 5,seed=1", crop):
        refusal = invoke(f"{line} {steps}", code=1).stderr
        assert "pass --overwrite" in refusal
        assert "a.parquet was made with other steps" in refusal
    assert statuses(f"{line} {crop} --overwrite") == ["written"] * 3


def test_the_spelling_in_records_never_changes():
    step = parse_step("voxel", "1,2,.5,position=center,origin=0")
    assert str(step) == "--voxel origin=0.0,position=center,voxel_size=1.0,2.0,0.5"


def test_a_killed_run_resumes():
    for index in range(40):
        raggedpc.write(f"scans/{index:02}.bin", sweep(5000, seed=index))
    line = "process scans -o out --format csv --crop -90,-90,-90,90,90,90"
    with start(line) as process:
        while len(list(Path().glob("out/*.csv"))) < 3 and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    finished = {path: os.stat(path) for path in Path("out").glob("*.csv")}
    resumed = statuses(line)
    assert resumed == ["skipped"] * len(finished) + ["written"] * (43 - len(finished))
    assert all(os.stat(path).st_mtime_ns == before.st_mtime_ns for path, before in finished.items())
    names = [f"{path.stem}.csv" for path in sorted(Path("scans").iterdir())]
    assert listing(Path("out")) == [f".raggedpc/{name}.json" for name in names] + names
    assert_same(raggedpc.read("out"), raggedpc.read("scans").crop(-90, 90), dtypes=False)
