import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud
from raggedpc._basics.settings import cpu_backend
from raggedpc.distributed import map_tiles
from tests.distributed.support import assert_holds, die_once, in_files, names_in, terrain


def without_outliers(pc):
    return pc.remove_radius_outliers(0.5, 12)


def with_normals(pc):
    return pc.with_attributes(normals=pc.estimate_normals(radius=0.5))


@pytest.fixture
def run(client, tmp_path):
    def tiled(function, pc, tile_size=6, halo=0.5):
        folder, output = in_files(pc, tmp_path / "in"), tmp_path / "out.parquet"
        return map_tiles(function, folder, output, tile_size=tile_size, halo=halo, client=client)

    return tiled


def test_radius_outliers_equal_the_untiled_ones(run):
    pc = terrain(3000)
    expected = without_outliers(pc)
    assert 500 < expected.num_points < 2500
    assert_holds(run(without_outliers, pc, tile_size=1.5), expected)


def test_normals_equal_the_untiled_ones(run):
    pc = terrain(3000)
    expected = with_normals(pc)  # First, so that the workers find the kernels compiled.
    assert_holds(run(with_normals, pc, tile_size=1.5), expected)


def test_steps_in_a_chain_need_the_sum_of_their_radii(run):
    def chain(pc):
        return with_normals(without_outliers(pc))

    pc = terrain(3000)
    assert_holds(run(chain, pc, tile_size=3, halo=1.0), chain(pc))


def test_a_killed_worker_changes_nothing(run, tmp_path):
    def dying(tile):
        if tile.points[:, 0].min() > 0:
            die_once(tmp_path / "killed")
        return without_outliers(tile)

    pc = terrain(3000)
    assert_holds(run(dying, pc, tile_size=2), without_outliers(pc))
    assert names_in(tmp_path) == ["in", "killed", "out.parquet"]


def test_points_that_move_repeat_or_change_order_stay_with_their_source(run):
    def shuffled(pc):
        twice = pc.select(np.repeat(np.arange(pc.num_points)[::-1], 2))
        return twice.with_points(twice.points + 100)

    pc = terrain(500)
    expected = pc.select(np.repeat(np.arange(500), 2))
    assert_holds(run(shuffled, pc), expected.with_points(expected.points + 100))


def test_voxels_across_borders_come_once_and_whole(run):
    pc = RaggedPointCloud(terrain(3000).points)
    expected = pc.voxel_downsample(0.7)
    found = raggedpc.read(run(lambda tile: tile.voxel_downsample(0.7), pc, tile_size=3, halo=0.7))
    assert sorted(found.points.tolist()) == sorted(expected.points.tolist())


def test_a_new_cloud_without_indices_is_matched_by_position(run):
    def rebuilt(pc):
        return RaggedPointCloud(pc.points[pc.attributes["flag"]])

    pc = terrain(500)
    with raggedpc.use_backend("numpy"):  # Spares the workers the compiling of a kNN search.
        output = run(rebuilt, pc)
    assert_holds(output, rebuilt(pc))
    assert raggedpc.read(output).metadata[0]["crs"] == "x"


def test_a_function_sees_its_square_the_indices_the_metadata_and_the_back_end(run):
    def describe(tile):
        seen = f"{tile.num_points} {tile.metadata[0]['crs']} {cpu_backend()}"
        index = tile.attributes["survey_index"]
        return tile.with_attributes(index=index, seen=np.array([seen] * tile.num_points))

    points = [[0, 0, 0], [-0.1, 0, 0], [5.9, 0, 99]] + [[6, 0, 0]] * 10
    with raggedpc.use_backend("numpy"):
        output = run(describe, RaggedPointCloud(points, metadata=[{"crs": "x"}]), halo=0)
    found = raggedpc.read(output).attributes
    assert found["index"].tolist() == list(range(13))
    assert found["seen"].tolist() == [f"{count} x numpy" for count in [2, 1, 2] + [10] * 10]


@pytest.mark.parametrize("count", [0, 50])
def test_an_empty_output_has_the_attributes_of_the_function(run, count):
    def nothing(pc):
        return pc.with_attributes(height=pc.points[:, 2]).select([])

    assert_holds(run(nothing, terrain(count)), nothing(terrain(count)))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda pc: 1 / 0, ZeroDivisionError, "In the tile with x from"),
        (lambda pc: pc.points, TypeError, "must return a RaggedPointCloud, got ndarray"),
        (lambda pc: pc[[0, 0]], ValueError, "one cloud, got 2"),
        (lambda pc: RaggedPointCloud(pc.points + 100), ValueError, "farther than halo"),
        (
            lambda pc: pc.with_attributes(survey_index=pc.attributes["survey_index"] + 1),
            ValueError,
            "must not change",
        ),
        (
            lambda pc: pc.with_attributes(flag=None) if pc.points[:, 0].max() < 1 else pc,
            ValueError,
            "like attributes",
        ),
    ],
)
def test_a_faulty_function_leaves_nothing_behind(run, client, tmp_path, function, error, message):
    with pytest.raises(error, match=message), raggedpc.use_backend("numpy"):
        run(function, terrain(200))
    assert names_in(tmp_path) == ["in"]
    client.nthreads()  # A round trip, as releasing goes through the same event loop.
    assert not [key for key in client.futures if key.startswith("raggedpc-")]


def test_an_attribute_named_like_the_index_is_refused(run):
    with pytest.raises(ValueError, match="survey_index"):
        run(without_outliers, terrain(9).with_attributes(survey_index=np.zeros(9)))


def test_strings_of_any_length_keep_their_values_across_tiles(run):
    def name(pc):
        names = ["a" * int(x) for x in pc.points[:, 0]]
        return pc.with_attributes(name=np.array(names, np.dtypes.StringDType()))

    with raggedpc.use_backend("numpy"):
        output = run(name, RaggedPointCloud([[1, 0, 0], [30, 0, 0]]), halo=0)
    assert raggedpc.read(output).attributes["name"].tolist() == ["a", "a" * 30]
