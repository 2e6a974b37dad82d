"""What both tiled operations share: how files become one cloud, the output, and the arguments."""

import threading
from pathlib import Path

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud
from raggedpc.distributed import _output, _survey, map_tiles, poisson_sample
from tests.distributed.support import as_one_cloud, assert_holds, in_files, names_in, terrain


def copy(paths, output, client, **options):
    options = {"tile_size": 50, "halo": 0} | options
    return map_tiles(lambda pc: pc, paths, output, client=client, **options)


def thin(paths, output, client, **options):
    return poisson_sample(paths, output, **{"radius": 1.0} | options, client=client)


both = pytest.mark.parametrize("operation", [copy, thin])


def test_indices_count_finite_rows_in_the_order_given_and_dtypes_widen(client, tmp_path):
    first = terrain(300, dtype=np.float32).points.copy()
    first[[0, 7]] = np.nan
    np.save(tmp_path / "z.npy", first)
    batch = RaggedPointCloud.from_list([terrain(200, seed=1).points, [], terrain(99).points])
    raggedpc.write(tmp_path / "a.parquet", batch)
    paths = [tmp_path / "z.npy", tmp_path / "a.parquet"]
    with pytest.warns(UserWarning, match=r"dropped 2 rows .*z\.npy"):
        output = thin(paths, tmp_path / "out.parquet", client, tile_size=6)
    whole = RaggedPointCloud(np.concatenate([np.delete(first, [0, 7], axis=0), batch.points]))
    assert_holds(output, whole.poisson_sample(1.0))


@pytest.fixture
def small_blocks(client):
    def swap(sizes):
        before = _survey._CHUNK_POINTS, _survey._BLOCK_BYTES
        _survey._CHUNK_POINTS, _survey._BLOCK_BYTES = sizes
        return before

    usual, _ = client.run(swap, (30, 3000)).values()
    yield
    client.run(swap, usual)


@both
def test_a_file_of_many_blocks(client, tmp_path, operation, small_blocks):
    pc = terrain(500)
    raggedpc.write(tmp_path / "in.parquet", pc)
    output = operation(tmp_path / "in.parquet", tmp_path / "out.parquet", client)
    assert_holds(output, pc if operation is copy else pc.poisson_sample(1.0))


def test_a_dataset_names_columns_and_any_format_is_written(client, tmp_path):
    np.savetxt(tmp_path / "in.xyz", np.arange(50).reshape(10, 5))
    columns = ["x", "y", "z", "kept", "other"]
    dataset = raggedpc.open_dataset(tmp_path / "in.xyz", columns=columns, attributes=["kept"])
    assert_holds(copy(dataset, tmp_path / "out.ply", client), dataset[0])


def test_las_files_share_the_finest_scale(client, tmp_path):
    pytest.importorskip("laspy")
    for name, scale in (("a.las", 0.5), ("b.las", 0.125)):
        points = np.round(terrain(20).points / scale) * scale
        metadata = {"las_scale": scale, "las_offset": 0, "crs": 'LOCAL_CS["site"]'}
        raggedpc.write(tmp_path / name, RaggedPointCloud(points, metadata=[metadata]))
    expected = as_one_cloud(tmp_path)
    output = copy(tmp_path, tmp_path / "out.las", client)
    assert_holds(output, expected)
    assert raggedpc.read(output).metadata[0]["crs"] == 'LOCAL_CS["site"]'


def test_systems_are_compared_by_meaning_and_kinds_of_time_too(client, tmp_path):
    pyproj, data = pytest.importorskip("pyproj"), Path(__file__).parents[1] / "io/data/las"
    with pytest.raises(ValueError, match=r"one CRS.*custom_crs_a\.las.*custom_crs_b\.las"):
        copy(data / "custom_crs_?.las", tmp_path / "out.las", client)
    paths = [tmp_path / "a.las", tmp_path / "b.las"]
    for path, version, time in zip(paths, ["WKT1_ESRI", "WKT2_2019"], [4e5, 3e8], strict=True):
        metadata = [{"crs": pyproj.CRS(32633).to_wkt(version)}]
        pc = RaggedPointCloud([[0, 0, 0]], attributes={"gps_time": [time]}, metadata=metadata)
        raggedpc.write(path, pc)
    with pytest.raises(ValueError, match=r"a\.las has seconds of the week and .*b\.las has adj"):
        copy(paths, tmp_path / "out.las", client)
    timeless = raggedpc.open_dataset(paths, attributes=[])
    assert raggedpc.read(copy(timeless, tmp_path / "out.las", client)).num_points == 2


def write_two(folder, first, second):
    for name, options in (("a", first), ("b", second)):
        raggedpc.write(folder / f"{name}.parquet", RaggedPointCloud([[0, 0, 0]], **options))


def test_metadata_is_merged_and_a_difference_reported(client, tmp_path):
    write_two(tmp_path, {"metadata": [{"day": 1}]}, {"metadata": [{"day": 2, "crs": "x"}]})
    with pytest.warns(UserWarning, match=r"differ in the metadata \['day'\]"):
        output = copy(tmp_path, tmp_path / "out.parquet", client)
    assert raggedpc.read(output).metadata[0] == {"day": 1, "crs": "x", "source": str(tmp_path)}


@pytest.mark.parametrize(
    ("second", "message"),
    [({"metadata": [{"crs": "y"}]}, "one CRS"), ({"attributes": {"a": [1]}}, "open_dataset")],
)
def test_files_that_are_not_one_survey_are_named(client, tmp_path, second, message):
    write_two(tmp_path, {"metadata": [{"crs": "x"}]}, second)
    with pytest.raises(ValueError, match=message) as caught:
        thin(tmp_path, tmp_path / "out.parquet", client)
    assert "a.parquet" in str(caught.value) and "b.parquet" in str(caught.value)


@both
def test_an_output_is_replaced_only_when_asked_and_only_by_a_whole_one(client, tmp_path, operation):
    folder, output = in_files(terrain(9), tmp_path / "in"), tmp_path / "out.parquet"
    output.write_text("precious")
    (folder / "bad.parquet").write_text("damaged")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        operation(folder, output, client)
    with pytest.raises(ValueError, match=r"bad\.parquet"):
        operation(folder, output, client, overwrite=True)
    assert output.read_text() == "precious"
    (folder / "bad.parquet").unlink()
    assert raggedpc.read(operation(folder, output, client, overwrite=True)).num_points
    assert names_in(tmp_path) == ["in", "out.parquet"]


def test_scratch_files_go_as_soon_as_they_are_used(client, tmp_path, monkeypatch):
    left, write = [], _output.Output.write

    def looking(*args):
        output = write(*args)
        left.append(names_in(*tmp_path.glob(".*/scratch")))
        return output

    monkeypatch.setattr(_output.Output, "write", looking)
    folder = in_files(terrain(99), tmp_path / "in", cuts=[0.5])
    copy(folder, tmp_path / "out.parquet", client, halo=1)
    assert left == [[]]


def test_scratch_files_go_where_asked_and_paths_are_the_callers(client, tmp_path, monkeypatch):
    def look(tile):
        assert names_in(tmp_path / "fast")
        return tile

    monkeypatch.chdir(tmp_path)
    in_files(terrain(9), tmp_path / "in")
    (tmp_path / "fast").mkdir()
    map_tiles(look, "in", "out.parquet", tile_size=50, halo=0, client=client, scratch="fast")
    assert names_in("fast") == []
    assert_holds("out.parquet", terrain(9))


@pytest.mark.parametrize(
    ("operation", "options", "error", "message"),
    [
        (thin, {"radius": 0}, ValueError, "radius must be finite and > 0"),
        (thin, {"radius": [1, 2]}, TypeError, "radius must be a number"),
        (thin, {"seed": -1}, ValueError, "seed"),
        (thin, {"tile_size": 0.1}, ValueError, "tile_size must be at least radius / 4"),
        (copy, {"tile_size": float("nan")}, ValueError, "tile_size must be finite"),
        (copy, {"tile_size": 1e-20}, ValueError, "too small for a coordinate"),
        (copy, {"halo": -1}, ValueError, "halo must be finite and >= 0"),
        (copy, {"halo": 1000}, ValueError, "tile_size must be at least halo / 4"),
        (copy, {"overwrite": "yes"}, TypeError, "overwrite"),
        (copy, {"scratch": "nowhere"}, FileNotFoundError, "scratch must be a folder"),
        (copy, {"output": "folder"}, ValueError, "output must be a file that ends in"),
        (copy, {"output": "nowhere/out.las"}, FileNotFoundError, "nowhere"),
        (copy, {"output": None}, TypeError, "output must be a str"),
        (copy, {"paths": "*.laz"}, FileNotFoundError, "laz"),
        (copy, {"client": 4}, TypeError, "client must be a dask.distributed.Client"),
        (copy, {"client": ""}, ValueError, "empty address"),
    ],
)
def test_bad_arguments(client, tmp_path, monkeypatch, operation, options, error, message):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", np.ones((1, 3)))
    with pytest.raises(error, match=message):
        operation(**{"paths": "in.npy", "output": "out.parquet", "client": client} | options)
    assert names_in(tmp_path) == ["in.npy"]


def test_a_function_that_cannot_reach_the_workers(client):
    lock = threading.Lock()
    for function, message in (("thin", "cannot be called"), (lambda pc: lock, "picklable")):
        with pytest.raises(TypeError, match=message):
            map_tiles(function, "in", "out.parquet", tile_size=1, halo=0, client=client)
