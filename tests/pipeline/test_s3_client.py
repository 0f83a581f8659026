"""What a real S3 server cannot be made to do: scripted ones on loopback, and for missing keys a stand-in client."""

import os
import pickle
import socket
import struct
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from obstore.exceptions import GenericError

import tegva
from tegva.errors import InputError
from tegva.store import s3
from tegva.store.storage import StorageError, open_storage
from tests.pipeline.helpers import reserved_port
from tests.pipeline.s3_server import KEYS

SILENCE, RESET = None, "reset"
DRIVERS_KEYS = {s3.KEY_ID: "DRIVER", s3.SECRET: "drivers-secret", s3.TOKEN: "drivers-token"}
EXPIRED = b"<Error><Code>ExpiredToken</Code></Error>"
TIMED_OUT = (400, b"<Error><Code>RequestTimeout</Code></Error>")
DENIED = (403, b"<Error><Code>AccessDenied</Code></Error>")
DELETED = (200, b"<DeleteResult><Deleted><Key>set/a</Key></Deleted></DeleteResult>")


class Scripted(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {self.path}")
        self.server.signatures.append(self.headers.get("Authorization"))
        status = self.server.script.pop(0) if self.server.script else self.server.answer(self.path)
        if status == RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        if status is SILENCE:
            self.rfile.read()  # until the client gives up
            return
        status, body = status if isinstance(status, tuple) else (status, EXPIRED if status == 400 else b"")
        self.send_response(status)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = do_PUT

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Answers with the statuses in `server.script`, and after those by `server.answer(path)`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.script, server.requests, server.signatures = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name, value in (KEYS | {"AWS_ENDPOINT_URL": server.url}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(s3, "RETRY_PAUSE_SECONDS", 0)
        monkeypatch.setattr(s3, "_refused_tokens", set())
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def stand_in(monkeypatch):
    """Takes the client's place, so that nothing is asked for a role. It fails for the key ids in `failures`."""

    class Client:
        def __init__(self, bucket, prefix, variables, patience):
            self.key = dict(variables).get(s3.KEY_ID)
            Client.made.append((self.key, patience))

        def put(self, *_, **__):
            if self.key in Client.failures:
                raise GenericError(Client.failures[self.key])

        get = list = put

    Client.made, Client.failures = [], {}
    monkeypatch.setattr(s3, "_client", Client)
    for name in KEYS:
        monkeypatch.delenv(name)
    return Client


def test_the_timeout_is_the_users(server, monkeypatch, capsys):
    monkeypatch.setenv("AWS_TIMEOUT", "300ms")
    monkeypatch.setattr("tegva.support.waiting.SILENT_SECONDS", 0)
    monkeypatch.setattr(s3, "PATIENCE", timedelta(seconds=20))  # less than the client's own timeout
    server.script = [SILENCE, 200]
    open_storage("s3://bucket/set").write("a", b"slow")
    assert "Waiting for s3://bucket/set" in capsys.readouterr().err
    monkeypatch.setattr(s3, "PATIENCE", timedelta(seconds=0.1))
    server.script = [SILENCE]
    with pytest.raises(InputError, match="AWS_TIMEOUT=10min"):
        open_storage("s3://bucket/set").write("a", b"slow")


def test_requests_go_through_the_users_proxy(server, monkeypatch):
    monkeypatch.setattr(s3, "PATIENCE", timedelta(seconds=0.2))
    with reserved_port() as holder:
        endpoint = f"http://127.0.0.1:{holder.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        monkeypatch.setenv("AWS_PROXY_URL", server.url)
        server.script = [200]
        open_storage("s3://bucket/set").write("a", b"")
    assert server.requests == [f"PUT {endpoint}/bucket/set/a"]


@pytest.mark.parametrize(
    ("method", "script", "outcome"),
    [
        ("create", [409, 404, 409, 404, 200], True),
        ("create", [409, 404, 412, 200], False),
        ("write", [409, 409, 200], None),
    ],
)
def test_a_conflict_is_tried_again(server, method, script, outcome):
    server.script = list(script)
    assert getattr(open_storage("s3://bucket/set"), method)("a", b"") is outcome
    assert not server.script


def listing(name):
    entry = f"<Contents><Key>set/{name}</Key><Size>1</Size><LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
    return 200, f"<ListBucketResult>{entry}</ListBucketResult>".encode()


@pytest.mark.parametrize("failure", [RESET, TIMED_OUT], ids=["reset", "timed out"])
def test_every_kind_of_request_outlasts_one_failure(server, failure):
    storage = open_storage("s3://bucket/set")
    for request, answers, expected in [
        (lambda: storage.create("a", b"1"), [failure, 200], True),
        (lambda: storage.write("a", b"1"), [failure, 200], None),
        (lambda: storage.read("a"), [failure, (200, b"1")], b"1"),
        (lambda: storage.delete("a"), [failure, DELETED], None),
        (storage.sizes, [failure, listing("a")], {"a": 1}),
    ]:
        server.script = answers
        assert (request(), server.script) == (expected, [])


@pytest.mark.parametrize("kind", ["npz", "parquet", "hdf5"])
def test_an_export_opens_in_a_bucket_that_may_only_be_read(server, quick_build, tmp_path, cli, kind):
    def only_get_object(path):
        file = tmp_path / path.removeprefix("/bucket/")
        return (200, file.read_bytes()) if "?" not in path and file.is_file() else DENIED

    assert cli("export", quick_build, tmp_path / "set", "--format", kind)[0] == 0
    server.answer = only_get_object
    assert (tegva.open("s3://bucket/set").train.array("y_J") == tegva.open(quick_build).train.array("y_J")).all()
    with pytest.raises(InputError, match=r"holds no build.*403"):
        tegva.open("s3://bucket/elsewhere")


@pytest.mark.parametrize(
    "script", [[DENIED, listing("a")], [(403, b"<Error><Code>SignatureDoesNotMatch</Code></Error>")]]
)
def test_a_forbidden_file_or_a_wrong_key_is_not_taken_for_a_missing_file(server, script):
    server.script = list(script)
    with pytest.raises(InputError, match="Cannot read s3://bucket/set/a"):
        open_storage("s3://bucket/set").read_if_present("a")


def test_a_public_bucket_is_read_unsigned(server, monkeypatch):
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    server.script = [200]
    assert (open_storage("s3://bucket/set").read("a"), server.signatures) == (b"", [None])


def test_expired_keys_are_named_and_not_shown(server, monkeypatch):
    monkeypatch.setenv(s3.TOKEN, "a-token")
    storage, server.script = open_storage("s3://bucket/set"), [200, 400]
    storage.write("a", b"")
    with pytest.raises(StorageError, match="temporary keys have run out") as error:
        storage.write("a", b"")
    assert "a-token" not in str(error.value)


@pytest.mark.parametrize("command", ["build", "status", "stats"])
def test_without_keys_the_wait_is_short_and_the_ways_out_are_named(stand_in, cli, command):
    stand_in.failures[None] = "Error performing token request"
    code, _, err = cli(command, "s3://bucket/set")
    assert (code, stand_in.made) == (2, [(None, s3.ROLE_PATIENCE)])
    assert all(word in err for word in (s3.KEY_ID, "Profiles", "export-credentials", "AWS_SKIP_SIGNATURE=true"))


def sent_to_a_worker(keys):
    with pytest.MonkeyPatch.context() as driver:
        for name, value in keys.items():
            driver.setenv(name, value)
        return pickle.loads(pickle.dumps(open_storage("s3://bucket/set")))


@pytest.mark.parametrize(
    ("drivers", "workers", "used"),
    [
        (DRIVERS_KEYS, {"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}, None),
        (DRIVERS_KEYS, {s3.KEY_ID: "WORKER"}, "WORKER"),
        (DRIVERS_KEYS, {}, "DRIVER"),
        ({s3.KEY_ID: "LASTING"}, {s3.KEY_ID: "WORKER"}, "LASTING"),
        ({s3.KEY_ID: "LASTING"}, {s3.KEY_ID: "WORKER", s3.TOKEN: "workers-token"}, "WORKER"),
    ],
)
def test_temporary_keys_give_way_to_a_workers_own_identity(stand_in, monkeypatch, drivers, workers, used):
    storage = sent_to_a_worker(drivers)
    for name, value in workers.items():
        monkeypatch.setenv(name, value)
    storage.write("a", b"")
    assert [key for key, _ in stand_in.made] == [used]


def test_a_worker_writes_to_the_drivers_server(server, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    storage, server.script = sent_to_a_worker({"AWS_ENDPOINT": server.url}), [200]
    monkeypatch.setattr(s3, "PATIENCE", timedelta(seconds=0.2))
    with reserved_port() as holder:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{holder.getsockname()[1]}")
        storage.write("a", b"")
    assert server.requests == ["PUT /bucket/set/a"]


def test_a_workers_role_takes_over_from_keys_that_have_expired(stand_in):
    stand_in.failures["DRIVER"] = EXPIRED.decode()
    for _ in range(2):
        sent_to_a_worker(DRIVERS_KEYS).write("a", b"")
    assert [key for key, _ in stand_in.made] == ["DRIVER", None, None]
    stand_in.failures[None] = "Error performing token request"
    with pytest.raises(InputError, match="temporary keys have run out"):
        sent_to_a_worker(DRIVERS_KEYS).write("a", b"")
