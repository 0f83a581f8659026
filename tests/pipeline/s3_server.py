"""A real S3 server, SeaweedFS, on loopback and with keys of its own."""

import json
import subprocess
import urllib.request
from contextlib import ExitStack, suppress

from tests.pipeline.helpers import reserved_port, wait_for

BUCKET = "builds"
KEYS = {"AWS_ACCESS_KEY_ID": "TESTKEYID4TEGVA", "AWS_SECRET_ACCESS_KEY": "test-secret-never-to-be-seen"}
PORTS = [f"-{service}.port{kind}" for service in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def prepare(folder, address):
    """Store the keys in the server's working folder, and return options that keep the server to this address."""
    key = {"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "tests", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    return [
        *(f"-ip={address}", f"-ip.bind={address}", "-master.telemetry=false", "-master.peers=none"),
        *("-dir=.", "-master.volumeSizeLimitMB=200", "-volume.max=50", "-volume.preStopSeconds=0"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"),
        "-filer.localSocket=filer.sock",
    ]


class S3Server:
    def __init__(self, program, folder):
        with ExitStack() as held:
            self.ports = {flag: held.enter_context(reserved_port()).getsockname()[1] for flag in PORTS}
        self.program, self.folder = program, folder
        self.variables = KEYS | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['-s3.port']}",
            "AWS_REGION": "us-east-1",
        }

    def start(self):
        options = [*prepare(self.folder, "127.0.0.1"), *(f"{flag}={port}" for flag, port in self.ports.items())]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen([self.program, "server", *options], cwd=self.folder, stdout=log, stderr=log)
        wait_for(self._has_bucket, self.process, seconds=120)

    def _has_bucket(self):
        """To the filer behind the S3 port, a bucket is a folder."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        folder = f"http://127.0.0.1:{self.ports['-filer.port']}/buckets/{BUCKET}/"
        with suppress(OSError):
            direct.open(urllib.request.Request(folder, method="POST"), timeout=5).close()
        with suppress(OSError):
            direct.open(folder, timeout=5).close()
            direct.open(f"{self.variables['AWS_ENDPOINT_URL']}/status", timeout=5).close()
            return True

    def kill(self):
        self.process.kill()
        self.process.wait()
