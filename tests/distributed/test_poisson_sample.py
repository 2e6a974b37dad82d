import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud
from raggedpc._basics.priorities import default_priorities
from raggedpc.distributed import _shuffle, poisson_sample
from raggedpc.distributed._workers import Workers
from tests import scans
from tests.distributed.support import (
    as_one_cloud,
    assert_holds,
    die_once,
    in_files,
    names_in,
    terrain,
)


@pytest.fixture
def rounds(monkeypatch):
    """The number of tasks in each round."""
    sizes, run = [], Workers.run

    def counting(self, stage, calls, on_done=None):
        results = run(self, stage, calls, on_done)
        if stage == "round":
            sizes.append(len(results))
        return results

    monkeypatch.setattr(Workers, "run", counting)
    return sizes


def check(pc, tmp_path, client, radius, *, seed=0, **options):
    folder, output = in_files(pc, tmp_path / "in"), tmp_path / "out.parquet"
    expected = pc.poisson_sample(radius, seed=seed)
    assert poisson_sample(folder, output, radius, seed=seed, client=client, **options) == output
    assert_holds(output, expected)
    assert names_in(tmp_path) == ["in", "out.parquet"]


@pytest.mark.parametrize(
    ("dtype", "tile_size", "seed"), [(np.float64, 3, 0), (np.float32, 2, 2**64 - 1)]
)
def test_narrow_tiles_give_the_sample_of_one_machine(
    client, tmp_path, rounds, dtype, tile_size, seed
):
    check(terrain(6000, dtype=dtype), tmp_path, client, 1.0, seed=seed, tile_size=tile_size)
    assert rounds[0] == (12 // tile_size) ** 2
    assert len(rounds) > 2


def test_tiles_may_be_narrower_than_the_radius(client, tmp_path):
    check(terrain(300, side=2.4), tmp_path, client, 1.0, tile_size=0.6)


def test_a_chain_of_decisions_crosses_every_tile(client, tmp_path, rounds):
    # Priorities fall along the line, so the last point's fate hangs on the first.
    points = np.zeros((40, 3))
    points[np.argsort(~default_priorities(np.arange(40), 0)), 0] = 0.6 * np.arange(40)
    check(RaggedPointCloud(points), tmp_path, client, 1.0, tile_size=3)
    assert len(rounds) >= 7


def test_points_exactly_a_radius_apart_on_the_borders_are_all_kept(client, tmp_path):
    lattice = np.indices((8, 8, 2)).reshape(3, -1).T * 0.5 + [500_000, 4_000_000, 0]
    check(RaggedPointCloud(np.tile(lattice, (2, 1))), tmp_path, client, 0.5, tile_size=1.5)
    assert raggedpc.read(tmp_path / "out.parquet").num_points == len(lattice)


def test_default_tiles_follow_the_density(client, tmp_path, rounds, monkeypatch):
    monkeypatch.setattr(_shuffle, "_MOST_TILE_POINTS", 10_000)
    pc = terrain(60_000, side=4)
    points = pc.points**3
    points[17] = 1e12
    check(pc.with_points(points), tmp_path, client, 0.01)
    assert rounds[0] == 6


@pytest.mark.parametrize("count", [0, 1])
def test_a_survey_of_next_to_nothing(client, tmp_path, count):
    check(terrain(count), tmp_path, client, 1.0)
    assert raggedpc.read(tmp_path / "out.parquet").metadata[0]["crs"] == "x"


def test_a_crowd_within_one_radius_at_the_corner_of_four_tiles(client, tmp_path):
    pc = RaggedPointCloud(terrain(100_000, side=0.5).points)
    check(pc, tmp_path, client, 1.0, tile_size=4)


def test_a_killed_worker_changes_nothing(client, tmp_path, monkeypatch, tmp_path_factory):
    marker, run = tmp_path_factory.mktemp("marker") / "killed", Workers.run

    def dying_after(call):
        # Its files are written by then, and its report is lost.
        return lambda: (call(), die_once(marker))[0]

    def with_a_kill(self, stage, calls, on_done=None):
        return run(self, stage, map(dying_after, calls) if stage == "round" else calls, on_done)

    monkeypatch.setattr(Workers, "run", with_a_kill)
    check(terrain(3000), tmp_path, client, 1.0, tile_size=3)
    assert marker.exists()


def test_a_real_laz_file_keeps_its_fields_and_header(client, tmp_path):
    pytest.importorskip("lazrs")
    source = scans.path("aerial/autzen_trim.laz")
    output = poisson_sample(source, tmp_path / "out.laz", 10.0, tile_size=300, client=client)
    assert_holds(output, as_one_cloud(source).poisson_sample(10.0))
    before, after = (raggedpc.read(path).metadata[0] for path in (source, output))
    assert {**after, "source": ""} == {**before, "source": ""}
    assert "crs" in after
