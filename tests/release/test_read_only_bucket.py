"""A dataset opens from a bucket that grants only GetObject, played here by a server on loopback."""

import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

import tegva
from tegva.errors import InputError
from tests.pipeline.s3_server import KEYS


class GetObjectOnly(SimpleHTTPRequestHandler):
    """As S3 does without ListBucket, it answers 403 to a listing and to a key that is missing."""

    def do_GET(self):
        if Path(self.translate_path(self.path)).is_file():
            super().do_GET()
        else:
            body = b"<Error><Code>AccessDenied</Code></Error>"
            self.send_response(403)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def end_headers(self):
        self.send_header("ETag", '"1"')
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(GetObjectOnly, directory=tmp_path)) as server:
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name, value in (KEYS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}).items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("format", ["npz", "parquet", "hdf5", "build"])
def test_every_format_opens(server, small_build, tmp_path, format):
    if format == "build":
        shutil.copytree(small_build, tmp_path / "bucket/set")
    else:
        tegva.export(small_build, tmp_path / "bucket/set", format)
    remote, local = tegva.open("s3://bucket/set").train, tegva.open(small_build).train
    np.testing.assert_array_equal(remote.array("y_J"), local.array("y_J"))
    assert [item.identifier for item in remote[0].evidence] == [item.identifier for item in local[0].evidence]


def test_a_wrong_path_or_key_is_explained(server):
    with pytest.raises(InputError, match=r"Check the path.*403"):
        tegva.open("s3://bucket/nothing")
