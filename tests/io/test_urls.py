import functools
import http.server
import os
import pickle
import tempfile
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pytest

import raggedpc
from raggedpc._io import process_files, summarize
from raggedpc._io.storage import as_location, atomic_write, common_folder, name_below
from tests import object_store
from tests.io.support import assert_same, cloud, folder_of_sweeps, needs_io_extra, sweep
from tests.object_store import assert_no_credentials

pytestmark = needs_io_extra
bucket, s3_server = object_store.bucket, object_store.s3_server

SUFFIXES = [".bin", ".csv", ".las", ".laz", ".npy", ".parquet", ".pcd", ".ply"]


def assert_fails(kind, url, call):
    with pytest.raises(kind) as raised:
        call()
    assert url in str(raised.value)
    assert_no_credentials("".join(traceback.format_exception(raised.value, limit=0)))


def run(bucket, inputs, function=lambda pc: pc, *, output="out", recipe=1, **options):
    dataset = raggedpc.open_dataset(inputs, storage_options=bucket.options)
    folder = as_location(f"{bucket.url}/{output}", bucket.options)
    outcomes = process_files(function, dataset, folder, suffix=".npy", recipe=recipe, **options)
    return [outcome.status for outcome in outcomes]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_url_holds_what_a_file_does_and_a_cut_download_is_no_damaged_file(bucket, suffix):
    url, options = f"{bucket.url}/a [1]/é #{suffix}", {"storage_options": bucket.options}
    pc = sweep(4000) if suffix == ".bin" else cloud(4000)
    raggedpc.write(url, pc, **options)
    bucket.files.get_file(url, f"a{suffix}")
    found = raggedpc.read(url, **options)
    np.testing.assert_array_equal(found.points, pc.points)
    assert_same(found, raggedpc.read(f"a{suffix}"))
    assert suffix == ".parquet" or found.metadata[0]["source"] == url
    assert_fails(FileExistsError, url, lambda: raggedpc.write(url, pc, **options))
    bucket.server.reset()
    raggedpc.read(url, **options)
    last = sum(method == "GET" for method, _ in bucket.server.requests)
    gets = iter(range(1, 99))
    bucket.server.drops = lambda method, path: method == "GET" and next(gets) >= last
    assert_fails(OSError, url, lambda: raggedpc.read(url, **options))


def test_a_header_costs_a_small_part_of_the_file(bucket, monkeypatch):
    url = as_location(f"{bucket.url}/a.ply", bucket.options)
    raggedpc.write(url, cloud(100_000))
    fetched, read = [], pytest.importorskip("s3fs").S3File.read
    monkeypatch.setattr("s3fs.S3File.read", lambda file, n: fetched.append(n) or read(file, n))
    assert summarize(url).counts == (100_000,)
    assert 0 < sum(fetched) < url.stat().st_size / 10


def test_globs_and_folders_find_what_they_would_on_a_disk(bucket):
    for name in ["b.bin", "a.bin", ".hidden.bin", "notes.md", "x/c.bin", "x/y/d.bin", "x-1/e.bin"]:
        bucket.files.pipe(f"{bucket.name}/in/{name}", b"")
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).touch()
    for pattern in ["in", "in/", "in/*.bin", "in/**/*.bin", "in/x*/?.bin", "in/[b-z].bin"]:
        remote = raggedpc.open_dataset(f"{bucket.url}/{pattern}", storage_options=bucket.options)
        local = [os.path.relpath(path) for path in raggedpc.open_dataset(pattern).paths]
        assert list(map(str, remote.paths)) == [f"{bucket.url}/{name}" for name in local]
    for url in (f"{bucket.url}/in/*.laz", f"{bucket.url}/none"):
        with pytest.raises(FileNotFoundError, match=bucket.url):
            raggedpc.read(url, storage_options=bucket.options)


def test_a_dataset_pickles_with_its_options_and_shows_none(bucket, tmp_path):
    scans = folder_of_sweeps(tmp_path / "scans")
    dataset = raggedpc.open_dataset(bucket.put(scans), storage_options=bucket.options)
    copy = pickle.loads(pickle.dumps(dataset))
    assert_same(copy[1:], raggedpc.read(scans)[1:])
    url = copy.paths[0]
    assert_no_credentials(repr([copy, vars(copy), vars(url), copy[0].metadata]))
    assert b"dummy" not in pickle.dumps(copy[0])


def test_the_kitti_readers_take_urls_and_globs(bucket):
    calibration = b"R0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 7"
    for name, lines in (("0", 1), ("1", 2)):
        bucket.files.pipe(f"{bucket.name}/calib/{name}.txt", calibration)
        label = b"Car 0 0 0 0 0 9 9 1.5 1.6 3.9 2 1.7 20 0.1\n"
        bucket.files.pipe(f"{bucket.name}/label/{name}.txt", label * lines)
    options = {"storage_options": bucket.options}
    assert raggedpc.read_kitti_boxes(f"{bucket.url}/label/1.txt", **options)[0].shape == (2, 7)
    boxes, _ = raggedpc.read_kitti_boxes(f"{bucket.url}/label/*.txt", **options)
    assert boxes.counts.tolist() == [1, 2]
    matrices = raggedpc.read_kitti_calibration(f"{bucket.url}/calib/0*", **options)
    assert matrices[:, 2, 3].tolist() == [7]


def test_a_web_address_loses_its_signature_and_mixes_with_a_bucket(bucket):
    url = f"{bucket.url}/a.ply"
    raggedpc.write(url, cloud(), storage_options=bucket.options)
    bucket.files.chmod(url, "public-read")
    plain = f"{bucket.server.endpoint}/{bucket.name}/a.ply"
    signed = f"{plain}?token=dummy-signature"
    found = raggedpc.read([signed, url], storage_options={"s3": bucket.options})
    assert [entry["source"] for entry in found.metadata] == [plain, url]
    assert_same(found[:1], cloud())
    missing = signed.replace("a.ply", "b.ply")
    assert_fails(OSError, plain.replace("a.ply", "b.ply"), lambda: raggedpc.read(missing))
    assert_fails(OSError, plain, lambda: raggedpc.write(signed, cloud(), overwrite=True))


def test_a_web_server_without_ranges_is_read_through_a_cache(tmp_path, monkeypatch):
    pytest.importorskip("aiohttp")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    raggedpc.write(tmp_path / "a.ply", cloud(20_000))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.ply"
        try:
            with pytest.raises(OSError, match=f"range requests.*{url}"):
                raggedpc.read(url)
            assert_same(raggedpc.read(f"simplecache::{url}"), cloud(20_000))
        finally:
            server.shutdown()


def test_a_file_that_appears_during_a_write_is_kept(bucket):
    url = f"{bucket.url}/a.bin"
    with pytest.raises(FileExistsError, match=url):  # noqa: SIM117
        with atomic_write(as_location(url, bucket.options)) as stream:
            stream.write(b"mine")
            bucket.files.pipe(url, b"theirs")
    assert bucket.files.cat(url) == b"theirs"


def test_a_batch_goes_into_a_folder_of_a_bucket(bucket, tmp_path):
    pc = raggedpc.read(folder_of_sweeps(tmp_path / "scans"))
    raggedpc.write(f"{bucket.url}/out/", pc, format="ply", storage_options=bucket.options)
    assert bucket.keys("out") == ["a.ply", "b.ply", "c.ply"]
    assert_same(raggedpc.read(f"{bucket.url}/out", storage_options=bucket.options), pc)


def test_what_only_looks_like_a_url_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="give a URL as a str"):
        raggedpc.write(Path("s3://bucket/a.npy"), cloud())
    assert_fails(
        ValueError, "s4://b/a.npy", lambda: raggedpc.write("s4://me:dummy@b/a.npy", cloud())
    )
    with pytest.raises(TypeError, match="storage_options must be a dict"):
        raggedpc.read("a.npy", storage_options="anon")
    assert os.listdir() == []
    raggedpc.write(f"file://{tmp_path}/a.npy", cloud())
    assert os.listdir() == ["a.npy"]


def test_names_below_a_folder():
    a, b, other = map(as_location, ["s3://b/x/1/a.laz", "s3a://b/x/2/a.laz", "s3://c/x/a.laz"])
    assert str(common_folder([a, b])) == "s3://b/x"
    assert common_folder([a, other]) is common_folder([a, Path("/x/a.laz")]) is None
    assert str(name_below(b, as_location("s3://b/x/"))) == "2/a.laz"
    assert name_below(as_location("s3://b/x/../../a.laz"), as_location("s3://b/x")) is None


def test_outputs_in_a_bucket_are_up_to_date_until_either_file_changes(bucket, tmp_path):
    scans = bucket.put(folder_of_sweeps(tmp_path / "scans"))
    assert run(bucket, scans) == ["written"] * 3
    raggedpc.write(f"{scans}/a.bin", sweep(10, 9), overwrite=True, storage_options=bucket.options)
    same_size = bucket.files.cat(f"{bucket.url}/out/b.npy")[:-1] + b"?"
    bucket.files.pipe(f"{bucket.url}/out/b.npy", same_size)
    with pytest.raises(FileExistsError, match=r"a\.bin changed\n.*b\.npy has changed"):
        run(bucket, scans)
    assert run(bucket, scans, overwrite=True) == ["written", "written", "skipped"]
    bucket.server.drops = lambda method, path: path.endswith("c.npy.json")
    assert_fails(OSError, f"{bucket.url}/out", lambda: run(bucket, scans, overwrite=True))
    with pytest.raises(ValueError, match="is an input"):
        run(bucket, f"s3a://{bucket.name}/out", overwrite=True)


@pytest.mark.parametrize(("last", "resumed"), [("a.npy.json", "written"), ("a.npy", "skipped")])
def test_an_outage_while_an_output_is_replaced(bucket, tmp_path, last, resumed):
    scan = bucket.put(folder_of_sweeps(tmp_path / "scans")) + "/a.bin"
    run(bucket, scan)

    def fail_from_here(method, path):
        if method == "PUT" and path.endswith(last):
            bucket.server.drops = lambda method, path: True

    def moved(pc):
        return pc.with_points(pc.points + 1)

    bucket.server.after = fail_from_here
    run(bucket, scan, moved, recipe=2, overwrite=True)
    bucket.server.reset()
    assert run(bucket, scan, moved, recipe=2, overwrite=True) == [resumed]
    found = raggedpc.read(f"{bucket.url}/out", storage_options=bucket.options)
    np.testing.assert_array_equal(found.points, sweep(10).points + 1)
    assert bucket.keys("out") == [".raggedpc/a.npy.json", "a.npy"]


def test_only_abandoned_staging_folders_are_removed(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    scans = folder_of_sweeps(tmp_path / "scans")
    old, recent = (f".raggedpc-{int(time.time() - days * 86400)}-ab.staging/x" for days in (8, 6))
    bucket.files.pipe({f"{bucket.name}/out/{name}": b"" for name in (old, recent)})

    def after_another_run(pc):
        assert run(bucket, scans / "b.bin") == ["written"]
        return pc

    assert run(bucket, scans / "a.bin", after_another_run) == ["written"]
    assert [key for key in bucket.keys("out") if "staging" in key] == [recent]
    assert os.listdir(tmp_path) == ["scans"]


def test_a_store_with_folders(tmp_path):
    scans, folder = folder_of_sweeps(tmp_path / "scans"), f"memory://{tmp_path.name}"
    for status in ("written", "skipped"):
        outcomes = process_files(lambda pc: pc, scans, folder, recipe=1, relative_to=tmp_path)
        assert [outcome.status for outcome in outcomes] == [status] * 3
    assert_same(raggedpc.read(f"{folder}/**/*.parquet"), raggedpc.read(scans))
