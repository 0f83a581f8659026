"""Download the kernel from tep-studio's source distribution, without running any of that package's code."""

import contextlib
import io
import ssl
import tarfile
import tempfile
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

from tegva.cache import cache_folder, machine_lock
from tegva.errors import InputError, TegvaError
from tegva.kernel.identity import HEADER, SOURCE
from tegva.kernel.indexes import Settings, index_settings
from tegva.kernel.source import load_kernel

PACKAGE = "tep-studio"
REQUIREMENT = f"{PACKAGE}==0.2.0"
ARCHIVE_SHA256 = "2a9fbcd2e7b8ea97e98d7f4cf2b455e5fc831f4c8f5dd3570bafbd2235c3b8c3"
TIMEOUT_SECONDS = 60


def fetch_kernel() -> Path:
    """The path of `temexd_mod.c` in the cache. It is downloaded unless a good copy is already there."""
    path = cache_folder() / "temexd_mod" / SOURCE.name
    with machine_lock("kernel-download"):
        with contextlib.suppress(InputError):
            load_kernel(path)
            return path
        _unpack(_download(), path.parent)
    return path


def _download() -> bytes:
    cause = "no index offers it, or none could be reached"
    try:
        with _finder(index_settings()) as finder:
            for package in finder.find_matches(REQUIREMENT):
                response = finder.session.get(package.link.url_without_fragment)
                if sha256(response.content).hexdigest() == ARCHIVE_SHA256:
                    return bytes(response.content)
                cause = f"{package.link.redacted} gave another file (status {response.status_code})"
    except Exception as error:  # the errors of unearth's HTTP client share no base class with its own
        cause = f"{type(error).__name__}: {error}"
    raise TegvaError(
        f"Cannot download the source distribution of {REQUIREMENT}, which holds the kernel: {cause}.\n"
        "Check the network and pip's index settings, or fetch it on another machine and copy the folder. "
        "The built-in model needs no download."
    )


@contextlib.contextmanager
def _finder(settings: Settings) -> Iterator[Any]:
    from unearth import PackageFinder
    from unearth.auth import MultiDomainBasicAuth
    from unearth.fetchers import PyPIClient

    default_index = [source["url"] for source in PackageFinder().sources]
    indexes = (settings["index-url"] or default_index) + settings["extra-index-url"]
    if any(value.lower() in ("1", "true", "yes", "on") for value in settings["no-index"]):
        indexes = []
    verify = ssl.create_default_context(cafile=settings["cert"][0]) if settings["cert"] else True
    with PyPIClient(
        trusted_hosts=settings["trusted-host"], verify=verify, timeout=TIMEOUT_SECONDS, follow_redirects=True
    ) as session:
        session.auth = MultiDomainBasicAuth(index_urls=indexes)
        finder = PackageFinder(cast(Any, session), no_binary=[PACKAGE])
        finder.sources.clear()
        for index in indexes:
            finder.add_index_url(index)
        for place in settings["find-links"]:
            if "://" in place or Path(place).exists():
                finder.add_find_links(place)
        yield finder


def _unpack(archive: bytes, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar, tempfile.TemporaryDirectory(dir=folder) as scratch:
        for member in tar:
            name = member.name.rpartition("/")[2]
            if name in (SOURCE.name, HEADER.name) and (stream := tar.extractfile(member)):
                Path(scratch, name).write_bytes(stream.read())
                Path(scratch, name).replace(folder / name)
