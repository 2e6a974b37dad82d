import json
import os
import signal
import threading

import pytest

import raggedpc
from tests import object_store
from tests.cli.support import invoke, report, start, statuses
from tests.io.support import assert_same, needs_io_extra
from tests.object_store import KEY, assert_no_credentials

pytestmark = needs_io_extra
bucket, s3_server = object_store.bucket, object_store.s3_server


def finished(suffix):
    return [f".raggedpc/{name}.{suffix}.json" for name in "abc"] + [f"{n}.{suffix}" for n in "abc"]


def test_convert_into_a_bucket_within_it_and_out_of_it(bucket, scans):
    url, flag = bucket.url, bucket.flag
    files = report(f"convert scans -o {url}/ply/ --format ply {flag}")["files"]
    assert [entry["output"] for entry in files] == [f"{url}/ply/{name}.ply" for name in "abc"]
    assert bucket.keys("ply") == finished("ply")
    invoke(f"convert '{url}/*/*.ply' -o {url}/all.parquet {flag}")
    assert bucket.keys() == ["all.parquet", *(f"ply/{key}" for key in finished("ply"))]
    assert_same(raggedpc.read(url, storage_options=bucket.options), raggedpc.read(scans))
    for status in ("written", "skipped"):
        assert statuses(f"convert {url}/ply -o back --relative-to {url} {flag}") == [status] * 3
    assert_same(raggedpc.read("back/ply"), raggedpc.read(scans))
    assert report(f"info {url}/ply {flag}")["totals"]["points"] == 60
    assert_no_credentials(str(bucket.files.cat(url, recursive=True, on_error="omit")))
    with open("back/.raggedpc/ply/a.parquet.json") as record:
        assert json.load(record)["input"]["path"] == f"{url}/ply/a.ply"


def test_view_reads_and_writes_urls(bucket, scans):
    pytest.importorskip("k3d")
    invoke(f"view {bucket.put(scans)} -o {bucket.url}/page.html {bucket.flag}")
    page = bucket.files.cat(f"{bucket.url}/page.html").decode()
    assert "a.bin" in page
    assert KEY not in page


def test_a_killed_run_resumes(bucket, scans):
    line = f"process {bucket.put(scans)} -o {bucket.url}/out --format npy --drop intensity"
    line += f" {bucket.flag}"
    published, killed = threading.Event(), threading.Event()

    def stall(method, path):
        """The run hears neither that a.npy is published nor what b.bin holds."""
        if method == "PUT" and path.endswith("/out/a.npy"):
            published.set()
            killed.wait(120)
        elif method == "GET" and path.endswith("/b.bin"):
            killed.wait(120)

    bucket.server.after = stall
    with start(line) as process:
        published.wait(120)
        process.kill()
    killed.set()
    assert process.returncode == -signal.SIGKILL
    assert any(".staging/" in key for key in bucket.keys("out"))
    assert statuses(line) == ["skipped", "written", "written"]
    assert bucket.keys("out") == finished("npy")
    found = raggedpc.read(f"{bucket.url}/out", storage_options=bucket.options)
    assert_same(found, raggedpc.read(scans, attributes=[]))


@pytest.mark.parametrize("line", ["scans -o {}/out", "scans/a.bin -o {}/a.ply", "{}/*.bin -o out"])
@pytest.mark.parametrize("fault", ["no bucket", "wrong key", "no connection"])
def test_a_store_that_fails_is_named_and_nothing_is_left(bucket, fault, line):
    url = "s3://no-such-bucket" if fault == "no bucket" else bucket.url
    flag = bucket.flag.replace(KEY, "dummy-wrong") if fault == "wrong key" else bucket.flag
    bucket.server.drops = lambda method, path: fault == "no connection"
    message = invoke(f"convert {line.format(url)} {flag}", code=1).stderr
    assert url in message
    assert_no_credentials(message)
    bucket.server.reset()
    assert (bucket.keys(), os.listdir()) == ([], ["scans"])
    assert not bucket.files.exists("no-such-bucket")


@pytest.mark.parametrize("cut", [".partial", "/a.ply"])
def test_a_dropped_upload_fails_its_file_and_leaves_no_output(bucket, cut):
    bucket.server.drops = lambda method, path: method == "PUT" and path.endswith(cut)
    message = invoke(f"convert scans/a.bin -o {bucket.url}/a.ply {bucket.flag}", code=1).stderr
    assert f"{bucket.url}/a.ply" in message
    assert bucket.keys() == []


def test_options_that_are_no_json_object_are_not_repeated():
    message = invoke("info scans --storage-options secret=dummy", code=2).stderr
    assert "must be a JSON object" in message
    assert_no_credentials(message)
