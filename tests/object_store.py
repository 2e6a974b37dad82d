"""An S3 server on the loopback address, which checks keys and can drop connections."""

import json
import logging
import os
import socket
import threading
import uuid

import pytest

KEY, SECRET = "dummy-key-1234", "dummy/secret+5678"
_REFUSAL = "<Error><Code>InvalidAccessKeyId</Code><Message>Unknown key {}</Message></Error>"


class Server:
    def __init__(self):
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
        self._moto, self._one_at_a_time = create_backend_app("s3"), threading.Lock()
        self.http = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.http.port}"
        self.options = {"key": KEY, "secret": SECRET, "endpoint_url": self.endpoint}
        # A client that is not given the options still comes here, and is refused.
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_ACCESS_KEY_ID": "dummy-stranger",
            "AWS_SECRET_ACCESS_KEY": "dummy-stranger",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        self.reset()

    def reset(self):
        self.requests = []
        self.drops = lambda method, path: False
        self.after = lambda method, path: None

    def _answer(self, environ, start_response):
        from werkzeug import Request, Response

        request = Request(environ)
        self.requests.append((request.method, request.path))
        key = request.headers.get("Authorization", "").partition("Credential=")[2].split("/")[0]
        if key not in (KEY, ""):
            request.get_data()
            return Response(_REFUSAL.format(key), 403)(environ, start_response)
        dropped = self.drops(request.method, request.path)
        if dropped and request.method != "GET":
            return _hang_up(environ)
        with self._one_at_a_time:
            response = Response.from_app(self._moto, environ, buffered=True)
        self.after(request.method, request.path)
        body = response(environ, start_response)
        return _cut_short(b"".join(body), environ) if dropped else body


def _cut_short(body, environ):
    yield body[: len(body) // 2]
    _hang_up(environ)


def _hang_up(environ):
    environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
    raise ConnectionResetError


class Bucket:
    """A new bucket. `files` reaches it without raggedpc."""

    def __init__(self, server):
        import s3fs

        self.server, self.options = server, server.options
        self.flag = f"--storage-options '{json.dumps(self.options)}'"
        self.name = f"b{uuid.uuid4().hex[:8]}"
        self.url = f"s3://{self.name}"
        self.files = s3fs.S3FileSystem(**self.options, use_listings_cache=False)
        self.files.mkdir(self.name)

    def put(self, folder):
        for file in folder.iterdir():
            self.files.put_file(str(file), f"{self.name}/{folder.name}/{file.name}")
        return f"{self.url}/{folder.name}"

    def keys(self, folder=""):
        top = f"{self.name}/{folder}".rstrip("/")
        return sorted(key.removeprefix(f"{top}/") for key in self.files.find(top))


@pytest.fixture(scope="module")
def s3_server():
    for module in ("moto", "flask", "s3fs"):
        pytest.importorskip(module)
    server = Server()
    thread = threading.Thread(target=server.http.serve_forever, daemon=True)
    thread.start()
    try:
        yield server
    finally:
        server.http.shutdown()
        thread.join()


@pytest.fixture
def bucket(s3_server, monkeypatch, tmp_path):
    """An empty bucket. The test runs in `tmp_path`, where no URL may turn up as a folder."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    yield Bucket(s3_server)
    s3_server.reset()
    assert not list(tmp_path.glob("*:*"))


def assert_no_credentials(text):
    assert "dummy" not in text
