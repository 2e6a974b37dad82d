import os

import pytest

import raggedpc
from raggedpc.distributed import FailedFilesError, map_clouds, map_tiles, poisson_sample
from raggedpc.distributed._journal import Journal
from tests import object_store
from tests.distributed.support import assert_holds, in_files, names_in, terrain
from tests.object_store import assert_no_credentials

bucket, s3_server = object_store.bucket, object_store.s3_server


def set_environment(variables):
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    return before


@pytest.fixture
def options(client, bucket):
    """The arguments for two workers that share nothing with the caller but the bucket."""
    before = client.run(set_environment, dict(os.environ))
    yield {"client": client, "storage_options": bucket.options}
    for worker, variables in before.items():
        client.run(set_environment, variables, workers=[worker])


def counted(pc):
    return pc.with_attributes(near=pc.count_neighbors(0.5))


def test_a_tiled_run_keeps_its_scratch_files_in_the_bucket(bucket, options, tmp_path):
    survey = terrain(600)
    inputs = bucket.put(in_files(survey, tmp_path / "in"))
    with raggedpc.use_backend("numpy"):
        output = map_tiles(
            counted, inputs, f"{bucket.url}/out/a.parquet", tile_size=6, halo=0.5, **options
        )
        assert_holds(output, counted(survey))
    assert str(output) == f"{bucket.url}/out/a.parquet"
    assert raggedpc.read(output).metadata[0]["source"] == inputs
    assert any(method == "GET" and ".staging/" in path for method, path in bucket.server.requests)
    assert (bucket.keys("out"), names_in(tmp_path)) == (["a.parquet"], ["in"])


def test_a_poisson_sample_with_only_its_scratch_files_in_the_bucket(bucket, options, tmp_path):
    survey, scratch = terrain(600), f"{bucket.url}/scratch"
    inputs = in_files(survey, tmp_path / "in", cuts=[0.5])
    with raggedpc.use_backend("numpy"):
        poisson_sample(inputs, "thin.parquet", 0.5, tile_size=6, scratch=scratch, **options)
        assert_holds("thin.parquet", survey.poisson_sample(0.5))
    assert any(method == "GET" and "/scratch/" in path for method, path in bucket.server.requests)
    assert bucket.keys() == []


def test_a_tiled_run_that_loses_its_connection_leaves_nothing(bucket, options, tmp_path):
    inputs, output = in_files(terrain(9), tmp_path / "in", cuts=[]), f"{bucket.url}/a.parquet"
    bucket.server.drops = lambda method, path: method == "GET" and ".staging/" in path
    with pytest.raises(OSError, match=bucket.url):
        map_tiles(lambda pc: pc, inputs, output, tile_size=99, halo=0, **options)
    assert bucket.keys() == []
    with pytest.raises(FileNotFoundError, match="the bucket s3://no-such-bucket does not exist"):
        poisson_sample(inputs, output, 1, scratch="s3://no-such-bucket/scratch", **options)


def test_map_clouds_from_bucket_to_bucket(bucket, options, tmp_path):
    inputs = bucket.put(in_files(terrain(9), tmp_path / "in", cuts=[]))
    bucket.files.pipe(f"{inputs}/bad.ply", b"ply")
    with pytest.raises(FailedFilesError, match=f"{inputs}/bad.ply") as raised:
        map_clouds(lambda pc: pc, inputs, f"{bucket.url}/out", **options)
    assert_no_credentials(repr([raised.value, raised.value.__notes__]))
    assert_holds(raised.value.outputs, terrain(9))


def test_a_survey_from_bucket_to_bucket_goes_on_after_ctrl_c(
    bucket, options, tmp_path, monkeypatch
):
    survey, add = terrain(300), Journal.add
    inputs = bucket.put(in_files(survey, tmp_path / "in", cuts=[0.5]))
    options = options | {"halo": 0.5, "tile_size": 99, "recipe": "count"}

    def interrupted(self, name, answer):
        add(self, name, answer)
        if "tile" in name:
            raise KeyboardInterrupt

    with raggedpc.use_backend("numpy"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Journal, "add", interrupted)
            map_tiles(counted, inputs, f"{bucket.url}/out/", **options)
        answers = [key for key in bucket.keys("out") if key.endswith(".answer")]
        assert answers
        for key in answers:
            assert_no_credentials(str(bucket.files.cat(f"{bucket.url}/out/{key}")))
        bucket.server.requests.clear()
        outputs = map_tiles(counted, inputs, f"{bucket.url}/out/", **options)
        assert not any(verb == "GET" and "/in/0" in path for verb, path in bucket.server.requests)
        expected = counted(survey)
    assert_holds(outputs, expected.split_by(expected.attributes["row"] >= 150))
    assert len(bucket.keys("out")) == 4  # the outputs and their records
