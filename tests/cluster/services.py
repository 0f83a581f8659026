"""What runs on the test hosts: SeaweedFS, Ray with its token and job server, and Slurm."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from tests.pipeline import s3_server
from tests.pipeline.helpers import REPOSITORY, environment

RAY_VARIABLES = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "the-token-of-these-trials",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # one report is sent even with the statistics off
    "RAY_health_check_failure_threshold": "2",  # a silent node counts as dead after half a minute, not a whole one
}
LIST_COMPILED_CODE = """
from tegva.jit.cache_key import module_files
from tegva.jit.compiler import compiled_folder
from tegva.simulation import warm_up
warm_up()
print(*{compiled_folder(module) for module in module_files()}, sep="\\n")
"""


def copy_compiled_code(host, python=sys.executable):
    """Fill a host's cache from this machine's, so that each run of the trials need not compile on every host."""
    variables = environment() | {name: value for name, value in host.variables.items() if name == "TEGVA_LANES"}
    folders = subprocess.check_output([python, "-c", LIST_COMPILED_CODE], env=variables, text=True).splitlines()
    for folder in filter(Path.exists, {*map(Path, folders), Path(folders[0]).with_name("sources")}):
        shutil.copytree(folder, host.disk.joinpath("cache", *folder.parts[-3:]), dirs_exist_ok=True)


class Store:
    """SeaweedFS on a host. The trials look into it from outside the network, through its socket file.

    Its parts talk through sockets in `/tmp` that are named by port, so only one can run at a time on a machine.
    Do not spread the trials over several pytest workers.
    """

    def __init__(self, host):
        self.host = host
        self.variables = s3_server.KEYS | {"AWS_ENDPOINT_URL": f"http://{host.address}:8333", "AWS_REGION": "us-east-1"}
        server = host.start("weed", "server", *s3_server.prepare(host.disk, host.address))
        server.runs_until(lambda: (host.disk / "s3.sock").exists() and self._ask("POST", "") is not None, pause=0.5)

    def _ask(self, method, path):
        with suppress(OSError), closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(self.host.disk / "filer.sock"))
            url = quote(f"/buckets/{s3_server.BUCKET}/{path}")
            connection.request(method, url, headers={"Accept": "application/json"})
            answer = connection.getresponse()
            return answer.read() if answer.status < 300 else None

    def read(self, name):
        return self._ask("GET", name)

    def count(self, folder):
        return len(json.loads(self._ask("GET", f"{folder}/") or "{}").get("Entries") or ())


class RayCluster:
    """A head that only drives, and hosts with one CPU each. Only the head has the keys of S3."""

    def __init__(self, network, store):
        self.head, self._submitter = network.hosts["head"], network.hosts["store"]
        self.address, self.job_server = f"{self.head.address}:6379", f"http://{self.head.address}:8265"
        for host in network.hosts.values():
            host.variables |= RAY_VARIABLES | {"RAY_TMPDIR": host.variables["TMPDIR"]}
        self.head.variables |= store.variables
        (self.head.disk / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks three clouds' metadata services

    def start_head(self):
        self._start(self.head, "--head", "--port=6379", "--num-cpus=0", f"--dashboard-host={self.head.address}")

    def join(self, host):
        """Start Ray on a host, unless it runs there."""
        if not host.processes("raylet/raylet"):
            self._start(host, f"--address={self.address}", "--num-cpus=1")

    def _start(self, host, *options):
        common = ("--block", f"--node-ip-address={host.address}", "--num-gpus=0", f"--object-store-memory={100 << 20}")
        node = host.start("ray", "start", *common, *options, PYTHONUNBUFFERED="1")
        node.runs_until(lambda: "Ray runtime started" in node.output, pause=0.5)

    def submit(self, out, *options):
        """Submit a build from another host than the head. The command's output is the job's log."""
        script = REPOSITORY / "pipelines" / "ray_job.sh"
        return self._submitter.start(script, self.job_server, out, *options, PYTHONUNBUFFERED="1")


SLURM_CONF = """
ClusterName=trials
SlurmctldHost={name}({address})
NodeName={name} NodeAddr={address} CPUs=2 RealMemory=4096
PartitionName=all Nodes={name} Default=YES
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/slurmctld
SlurmdSpoolDir={folder}/slurmd
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
TaskProlog={folder}/prolog
MinJobAge=3600
"""


class Slurm:
    """Slurm on one host with two CPUs. `prolog` is a shell script whose `export` lines set a task's variables."""

    def __init__(self, host, prolog):
        self.host, folder = host, host.network.folder
        (host.disk / "slurm.conf").write_text(SLURM_CONF.format(name=host.name, address=host.address, folder=folder))
        write_script(host.disk / "prolog", prolog)
        (host.disk / "munge.key").touch(0o600)
        (host.disk / "munge.key").write_bytes(os.urandom(128))
        host.variables |= {"SLURM_CONF": folder / "slurm.conf"}
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munge = host.start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        munge.runs_until((host.disk / "munge.socket").exists)
        host.start("slurmctld", "-D")
        host.start("slurmd", "-D").runs_until(lambda: "idle" in host.run("sinfo"), pause=1)

    def states(self):
        """Return the state of each job, by its id as `squeue` gives it."""
        return dict(re.findall(r"(\S+) (\S+)", self.host.run("squeue", "-h", "--array", "-t", "all", "-o", "%i %T")))


def write_script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
