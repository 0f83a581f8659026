"""Test hosts: Linux namespaces with their own network, processes, name and disk, on a bridge with no route out.

The bridge is in a namespace too, so this machine's own network is untouched. Every command runs under strace, which
records the addresses that it aims at. A namespace ends with all its processes when this process does.
"""

import itertools
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.pipeline.helpers import REPOSITORY, wait_for

ADDRESSES = {"head": "10.77.0.1", "north": "10.77.0.2", "south": "10.77.0.3", "store": "10.77.0.4"}
PATIENCE = 900  # seconds
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin", "/sbin"])
UNSHARE = ("unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc")
# strace stops a new thread at every call until it has made a traced one. The last two are what a thread begins with.
TRACED = "connect,sendto,sendmsg,sendmmsg,set_robust_list,sigaltstack"
STRACE = ("strace", "-f", "-qq", "-s0", "--seccomp-bpf", "--signal=none", f"--trace={TRACED}")
# A host gets only these variables, so that no proxy or cloud setting of this machine reaches it.
VARIABLES = {
    "PATH": PATH,
    "PYTHONPATH": os.pathsep.join([str(Path(__file__).with_name("site")), str(REPOSITORY)]),
    "LANG": "C.UTF-8",
    "OMP_NUM_THREADS": "1",
}


def missing(*programs):
    """Return why test hosts with these programs cannot run here, or None if they can."""
    if absent := [
        name for name in ("unshare", "nsenter", "ip", "strace", *programs) if not shutil.which(name, path=PATH)
    ]:
        return f"the trials need {', '.join(absent)}: see docs/development.md"
    tried = subprocess.run([*UNSHARE, "ip", "link", "add", "type", "bridge"], env=VARIABLES, capture_output=True)
    return f"the trials need root's right to make namespaces: {tried.stderr.decode()}" if tried.returncode else None


class Namespace:
    """A set of namespaces. When its first process loses its standard input, the kernel kills all the others."""

    def __init__(self):
        # The shell stays as the first process, and reaps orphans.
        command = [*UNSHARE, "bash", "-c", "echo; cat; exit"]
        self._unshare = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=VARIABLES)
        self._unshare.stdout.readline()
        (self.first,) = psutil.Process(self._unshare.pid).children()
        self.enter = ["nsenter", f"--target={self.first.pid}", "--net", "--mount", "--uts", "--ipc", "--pid"]
        self._id = Path(f"/proc/{self.first.pid}/ns/pid").readlink()

    def shell(self, script):
        subprocess.run([*self.enter, "sh", "-ec", script], check=True, env=VARIABLES, stdin=subprocess.DEVNULL)

    def processes(self):
        """Return the command line of each process that was started here, by process."""
        found = {}
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if Path(f"/proc/{process.pid}/ns/pid").readlink() == self._id and process.cmdline():
                    found[process] = " ".join(process.cmdline())
        return {process: line for process, line in found.items() if process != self.first and line != "cat"}

    def end(self):
        self._unshare.communicate()


class Command(subprocess.Popen):
    """A command on a host. Its output goes to a file."""

    def __init__(self, words, log, variables):
        self.log = log
        with log.open("w") as file:
            super().__init__(words, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.STDOUT, env=variables)

    @property
    def output(self):
        return self.log.read_text()

    def runs_until(self, condition, pause=0.02):
        """Wait for a condition, and fail if the command ends first."""

        def checked():
            running, value = self.poll() is None, condition()
            assert value or running, f"it ended too soon:\n{self.output}"
            return value

        return wait_for(checked, seconds=PATIENCE, pause=pause)

    def succeeds(self):
        assert self.wait(PATIENCE) == 0, self.output
        return self.output


class Host:
    """A machine on the network. At the path `network.folder` it sees its own disk, which is `disk` from outside."""

    def __init__(self, network, name):
        self.network, self.name, self.address = network, name, ADDRESSES[name]
        self.disk = network.folder / name
        for folder in ("tmp", "cache", "traces", "logs"):
            (self.disk / folder).mkdir(parents=True)
        names = "".join(f"{address} {host}\n" for host, address in ADDRESSES.items())
        (self.disk / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
        (self.disk / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        own = {"HOME": network.folder, "TMPDIR": network.folder / "tmp", "TEGVA_CACHE": network.folder / "cache"}
        self.variables = VARIABLES | own | {"HOST_ADDRESS": self.address}
        self._numbers = itertools.count()
        self._boot()

    def _boot(self):
        self.namespace = Namespace()
        mac = f"02:00:00:00:00:0{self.address[-1]}"
        link = f"ip link add {self.name} type veth peer name eth0 address {mac} netns {self.namespace.first.pid}"
        in_switch = ["nsenter", f"--target={self.network.switch.first.pid}", "--net"]  # with this machine's process ids
        subprocess.run([*in_switch, *link.split()], check=True, env=VARIABLES)
        self.network.switch.shell(f"ip link set {self.name} master switch up")
        self.namespace.shell(
            f"""echo {self.name} > /proc/sys/kernel/hostname
            ip link set lo up; ip address add {self.address}/24 dev eth0; ip link set eth0 up
            mount --bind {self.disk}/hosts /etc/hosts; mount --bind {self.disk}/resolv.conf /etc/resolv.conf
            mount -t tmpfs tmpfs /dev/shm; mount --bind {self.disk} {self.network.folder}"""
        )

    def start(self, *words, **variables):
        name = f"{next(self._numbers)}-{Path(words[0]).name}"
        traced = [*STRACE, f"--output=traces/{name}", *words]
        command = [*self.namespace.enter, "env", f"--chdir={self.network.folder}", *traced]
        return Command(command, self.disk / "logs" / name, self.variables | variables)

    def run(self, *words, **variables):
        return self.start(*words, **variables).succeeds()

    def processes(self, pattern=""):
        return [process for process, line in self.namespace.processes().items() if re.search(pattern, line)]

    def crash(self):
        """Lose power without a word to the other hosts, and come up again with the same disk and no processes."""
        self.network.switch.shell(f"ip link delete {self.name}")
        self.namespace.end()
        self._boot()

    @contextmanager
    def cut_off(self):
        """Drop every packet to and from this host during a `with` block."""
        self.network.switch.shell(f"ip link set {self.name} nomaster")
        try:
            yield
        finally:
            self.network.switch.shell(f"ip link set {self.name} master switch")

    @contextmanager
    def bad_link(self, round_trip_ms, loss_percent):
        """Delay packets, and lose some each way, during a `with` block. Unlike netem, wirefilter needs no module."""
        switch, hub = self.network.switch, self.network.folder / "hub"
        switch.shell(
            f"""ip link add detour up type bridge
            ip tuntap add near mode tap; ip link set near master detour up
            ip tuntap add far mode tap; ip link set far master switch up
            vde_switch --daemon --hub --tap near --sock {hub}
            (sleep infinity | wirefilter -v {hub}:tap://far -d {round_trip_ms / 2} -l {loss_percent}) >{hub}.log 2>&1 &
            ip link set {self.name} master detour"""
        )
        try:
            yield
        finally:
            switch.shell(f"ip link set {self.name} master switch; ip link delete detour")
            for process in switch.processes():
                with suppress(psutil.NoSuchProcess):
                    process.terminate()
            switch.shell("ip link delete near; ip link delete far")

    def addresses_aimed_at(self):
        found = set()
        for trace in (self.disk / "traces").iterdir():
            found.update(re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', trace.read_text()))
        return found


class Network:
    """A bridge with the hosts of `ADDRESSES` on it. `folder` must have a short path, since it will hold sockets."""

    def __init__(self, folder):
        self.folder = folder
        self.switch = Namespace()
        self.switch.shell("ip link add name switch up type bridge")
        self.hosts = {name: Host(self, name) for name in ADDRESSES}

    def close(self):
        for host in self.hosts.values():
            host.namespace.end()
        self.switch.end()
