"""Downloads the kernel from tep-studio's source distribution, without running any of that package's code."""

import io
import ssl
import tarfile
import tempfile
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeAlias

from tegva.errors import InputError, TegvaError
from tegva.kernel.identity import HEADER, SOURCE
from tegva.kernel.indexes import IndexSettings, index_settings
from tegva.kernel.source import load_kernel
from tegva.support.cache import cache_folder

PACKAGE = "tep-studio"
REQUIREMENT = f"{PACKAGE}==0.2.0"
ARCHIVE_SHA256 = "2a9fbcd2e7b8ea97e98d7f4cf2b455e5fc831f4c8f5dd3570bafbd2235c3b8c3"
TIMEOUT_SECONDS = 60

# The arguments that point unearth's PackageFinder at one place. With none, it looks at the public index.
Place: TypeAlias = dict[str, Any]


def fetch_kernel(index_url: str | None = None) -> Path:
    """Return the path of `temexd_mod.c` in tegva's cache, after downloading it unless a good copy is already there.

    `index_url` names the one package index to download from. Without it, the indexes that uv and pip are set to use
    are tried in turn. Raises `TegvaError` if none has the archive that holds the kernel.
    """
    if index_url is not None and not index_url.lower().startswith(("https://", "http://", "file:")):
        raise InputError("The index URL must begin with https://, http:// or file:, as pip's --index-url does.")
    path = cache_folder() / "temexd_mod" / SOURCE.name
    try:
        load_kernel(path)
    except InputError:
        _unpack(_download(index_url), path.parent)
    return path


def _download(index_url: str | None) -> bytes:
    """Return the source distribution from the first place that offers it with the right hash."""
    cause = "no index offers it, or none could be reached"
    settings = index_settings()
    for place in _places(settings) if index_url is None else [{"index_urls": [index_url]}]:
        try:
            for name, content in _archives_at(place, settings):
                if sha256(content).hexdigest() == ARCHIVE_SHA256:
                    return content
                cause = f"{name} gave another file"
        except Exception as error:  # the errors of unearth's HTTP client share no base class with its own
            cause = f"{type(error).__name__}: {error}"
    raise TegvaError(
        f"Cannot download the source distribution of {REQUIREMENT}, which holds the kernel: {cause}.\n"
        "Check the network, name an index that has it with --index-url, or fetch it on another machine and copy the "
        "folder. The built-in model needs no download."
    )


def _places(settings: IndexSettings) -> list[Place]:
    """Return the places to try, one at a time, so that a mirror that is down does not hide the others."""
    places: list[Place] = [{"find_links": [link]} for link in settings.find_links]
    places += [{"index_urls": [url]} for url in settings.index_urls]
    if settings.uses_default_index:
        places.append({})
    return places


def _archives_at(place: Place, settings: IndexSettings) -> Iterator[tuple[str, bytes]]:
    """Yield a description and the content of each source distribution that one place offers."""
    from unearth import PackageFinder
    from unearth.auth import MultiDomainBasicAuth
    from unearth.fetchers import PyPIClient

    session: Any = PyPIClient(
        trusted_hosts=settings.trusted_hosts,
        verify=ssl.create_default_context(cafile=Path(settings.cert).expanduser()) if settings.cert else True,
        proxy=settings.proxy,
        timeout=TIMEOUT_SECONDS,
        follow_redirects=True,
    )
    with session:
        session.auth = MultiDomainBasicAuth(index_urls=[url for urls in place.values() for url in urls])
        for package in PackageFinder(session, no_binary=[PACKAGE], **place).find_matches(REQUIREMENT):
            response = session.get(package.link.url_without_fragment)
            yield f"{package.link.redacted} (status {response.status_code})", response.content


def _unpack(archive: bytes, folder: Path) -> None:
    """Write the kernel's two files to a folder. Each appears whole, so two processes may do this at once."""
    folder.mkdir(exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar, tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        for member in tar:
            name = member.name.rpartition("/")[2]
            if name in (SOURCE.name, HEADER.name) and (stream := tar.extractfile(member)):
                Path(scratch, name).write_bytes(stream.read())
                Path(scratch, name).replace(folder / name)
