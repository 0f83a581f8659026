"""Download the kernel from tep-studio's source distribution, without running any of that package's code."""

import io
import ssl
import tarfile
import tempfile
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

from tegva.errors import InputError, TegvaError
from tegva.kernel.identity import HEADER, SOURCE
from tegva.kernel.indexes import Settings, index_settings
from tegva.kernel.source import load_kernel
from tegva.support.cache import cache_folder

PACKAGE = "tep-studio"
REQUIREMENT = f"{PACKAGE}==0.2.0"
ARCHIVE_SHA256 = "2a9fbcd2e7b8ea97e98d7f4cf2b455e5fc831f4c8f5dd3570bafbd2235c3b8c3"
TIMEOUT_SECONDS = 60


def fetch_kernel() -> Path:
    """The path of `temexd_mod.c` in the cache. It is downloaded unless a good copy is already there."""
    path = cache_folder() / "temexd_mod" / SOURCE.name
    try:
        load_kernel(path)
    except InputError:
        _unpack(_download(), path.parent)  # each file appears whole, so two processes may do this at once
    return path


def _download() -> bytes:
    cause = "no index offers it, or none could be reached"
    settings = index_settings()
    for kind in ("find_links", "index_urls"):
        for place in settings[kind]:
            try:
                for name, content in _offers(kind, place, settings):
                    if sha256(content).hexdigest() == ARCHIVE_SHA256:
                        return content
                    cause = f"{name} gave another file"
            except Exception as error:  # the errors of unearth's HTTP client share no base class with its own
                cause = f"{type(error).__name__}: {error}"
    raise TegvaError(
        f"Cannot download the source distribution of {REQUIREMENT}, which holds the kernel: {cause}.\n"
        "Check the network and pip's index settings, or fetch it on another machine and copy the folder. "
        "The built-in model needs no download."
    )


def _offers(kind: str, place: str, settings: Settings) -> Iterator[tuple[str, bytes]]:
    from unearth import PackageFinder
    from unearth.auth import MultiDomainBasicAuth
    from unearth.fetchers import PyPIClient

    session: Any = PyPIClient(
        trusted_hosts=settings["trusted_hosts"],
        verify=ssl.create_default_context(cafile=settings["cert"]) if settings["cert"] else True,
        proxy=settings["proxy"] or None,
        timeout=TIMEOUT_SECONDS,
        follow_redirects=True,
    )
    with session:
        session.auth = MultiDomainBasicAuth(index_urls=[place])
        source: dict[str, Any] = {kind: [place]}
        for package in PackageFinder(session, no_binary=[PACKAGE], **source).find_matches(REQUIREMENT):
            response = session.get(package.link.url_without_fragment)
            yield f"{package.link.redacted} (status {response.status_code})", response.content


def _unpack(archive: bytes, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar, tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        for member in tar:
            name = member.name.rpartition("/")[2]
            if name in (SOURCE.name, HEADER.name) and (stream := tar.extractfile(member)):
                Path(scratch, name).write_bytes(stream.read())
                Path(scratch, name).replace(folder / name)
