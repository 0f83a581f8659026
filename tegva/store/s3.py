"""Storage under an s3:// prefix, through obstore."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from datetime import timedelta
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from tegva.errors import InputError
from tegva.store.base import Storage, StorageError
from tegva.support.waiting import notice_if_slow

if TYPE_CHECKING:
    from obstore.store import S3Store

Answer = TypeVar("Answer")

PATIENCE = timedelta(seconds=60)  # for which a failed request is retried: long enough for a server to restart
ROLE_PATIENCE = timedelta(seconds=2)  # the same without keys. A machine that has a role says so at once
LONGEST_PAUSE = timedelta(seconds=3)
RETRY_PAUSE_SECONDS = 0.2
FEW_FILES = 10_000
LISTINGS_AT_ONCE = 32
KEY_ID, SECRET, TOKEN = KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
ROLES = ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI")
REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
# Once it is given one HTTP option, the client no longer reads any of these from the environment.
HTTP_OPTIONS = re.compile(
    r"AWS_((CONNECT_|READ_)?TIMEOUT|PROXY_(URL|EXCLUDES|CA_CERTIFICATE)|ALLOW_(HTTP|INVALID_CERTIFICATES)"
    r"|HTTP[12]_ONLY|POOL_(IDLE_TIMEOUT|MAX_IDLE_PER_HOST)|USER_AGENT)"
)
_refused_tokens: set[str] = set()


class S3Storage(Storage):
    """The files under s3://BUCKET/PREFIX. Keys, region and endpoint come from the AWS_ environment variables."""

    def __init__(self, location: str) -> None:
        self.location = "s3://" + location[len("s3://") :].rstrip("/")
        self._bucket, _, self._prefix = self.location.removeprefix("s3://").partition("/")
        if not re.fullmatch(r"[\w.-]+", self._bucket, re.ASCII):
            raise InputError("An S3 address looks like s3://BUCKET/PREFIX. Keys and endpoint go in the AWS_ variables.")
        self._answered = False  # whether any request has succeeded
        self._listing_is_denied = False
        # These are pickled with the object, so that a cluster's workers need no settings of their own.
        shared = (*KEYS, *REGIONS, *ENDPOINTS)
        self._drivers_settings = {name: value for name, value in _own_settings().items() if name in shared}

    def read(self, name: str) -> bytes:
        return self._request("read", name, lambda store: store.get(name).bytes().to_bytes())

    def write(self, name: str, data: bytes) -> None:
        # A killed multipart upload would linger unseen.
        self._request("write", name, lambda store: store.put(name, data, use_multipart=False))

    def create(self, name: str, data: bytes) -> bool:
        from obstore.exceptions import AlreadyExistsError, PreconditionError

        def attempt(store: S3Store) -> bool:
            try:
                store.put(name, data, mode="create")
            except (AlreadyExistsError, PreconditionError):
                if self.read_if_present(name) is None:  # it conflicted with a write that has stored nothing
                    raise
                return False
            return True

        return self._request("write", name, attempt)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._request("delete", name, lambda store: store.delete(name))

    def walk(self, folder: str = "") -> Iterator[tuple[str, int]]:
        pages: Iterator[Any] | None = None
        last_name = None

        def next_page(store: S3Store) -> Any:
            nonlocal pages
            listing, pages = pages, None  # if this request fails, the next one starts a new listing after `last_name`
            if listing is None:
                listing = iter(store.list(folder or None, offset=last_name, chunk_size=1000))
            page = next(listing, None)
            pages = listing
            return page

        while page := self._request("list", folder, next_page):
            last_name = page[-1]["path"]
            yield from ((entry["path"], entry["size"]) for entry in page if entry["path"])

    def sizes(self, folder: str = "") -> dict[str, int]:
        """Return the size of each file under a folder, by name.

        A listing gives a thousand files at a time, one request after another. So a large folder is listed by its
        subfolders, side by side.
        """
        sizes = dict(islice(self.walk(folder), FEW_FILES))
        if len(sizes) < FEW_FILES:
            return sizes
        sizes, folders = {}, [folder]
        with ThreadPoolExecutor(LISTINGS_AT_ONCE) as threads:
            while folders:
                listings, folders = threads.map(self._files_and_subfolders, folders), []
                for files, subfolders in listings:
                    sizes |= files
                    folders += subfolders
        return sizes

    def _files_and_subfolders(self, folder: str) -> tuple[dict[str, int], list[str]]:
        found = self._request("list", folder, lambda store: store.list_with_delimiter(folder or None))
        return {entry["path"]: entry["size"] for entry in found["objects"] if entry["path"]}, [
            *found["common_prefixes"]
        ]

    def holds(self, name: str) -> bool:
        try:
            self._request("read", name, lambda store: store.get(name).meta)  # the content is not fetched
        except FileNotFoundError:
            return False
        return True

    @property
    def missing_file_caveat(self) -> str:
        if not self._listing_is_denied:
            return ""
        return " This bucket answers 403 for a missing file and for a forbidden one alike, so check your access too."

    def _request(self, verb: str, name: str, send: Callable[[S3Store], Answer]) -> Answer:
        """Return what `send` gives for the client. Try again after a passing failure, and explain any other."""
        from obstore import exceptions

        if _first_s3_process() != os.getpid():
            raise StorageError(
                f"{self.location} cannot be used in a forked process. Start workers with spawn, as in "
                'DataLoader(..., multiprocessing_context="spawn").'
            )
        started = time.monotonic()
        while True:
            settings = self._settings()
            patience = PATIENCE if self._answered or _names_identity(settings) else ROLE_PATIENCE
            client = partial(_client, self._bucket, self._prefix, tuple(settings.items()), patience)
            try:
                with nullcontext() if self._answered else notice_if_slow(f"Waiting for {self.location} to answer."):
                    answer = send(client())
                self._answered = True
                return answer
            except (exceptions.BaseError, OSError, ValueError) as error:
                missing = isinstance(error, exceptions.NotFoundError | FileNotFoundError)
                refused = isinstance(error, exceptions.PermissionDeniedError) or _has_expired(error)
                if missing and verb in ("read", "delete"):
                    raise FileNotFoundError(f"{self.location}/{name}") from None
                if _may_pass(error) and time.monotonic() - started < patience.total_seconds():
                    time.sleep(RETRY_PAUSE_SECONDS)
                elif refused and TOKEN in settings and not os.environ.get(TOKEN):
                    _refused_tokens.add(settings[TOKEN])  # the driver's token; this machine's role takes over
                elif verb == "read" and _is_denied(error) and self._denies_listing(client()):
                    raise FileNotFoundError(f"{self.location}/{name}") from None
                else:
                    raise self._explained(verb, name, error) from None  # the cause may quote a key

    def _denies_listing(self, store: S3Store) -> bool:
        """Return whether the bucket may not be listed. S3 then answers 403 for a missing file, in place of 404."""
        from obstore.exceptions import BaseError

        if not self._listing_is_denied:
            try:
                next(iter(store.list(chunk_size=1)), None)
            except (BaseError, OSError) as error:
                self._listing_is_denied = _is_denied(error)
        return self._listing_is_denied

    def _settings(self) -> dict[str, str]:
        """Return the AWS_ variables to use in this process.

        The driver's win over this machine's. But temporary keys can run out, so where either side has those, this
        machine's own identity is used if it names one.
        """
        own, drivers = _own_settings(), self._drivers_settings
        temporary = TOKEN in drivers or TOKEN in own
        if (temporary and _names_identity(own)) or drivers.get(TOKEN) in _refused_tokens:
            drivers = {name: value for name, value in drivers.items() if name not in KEYS}
        outranked = [name for group in (REGIONS, ENDPOINTS) if drivers.keys() & group for name in group]
        return {name: own[name] for name in sorted(own) if name not in outranked} | drivers

    def _explained(self, verb: str, name: str, error: Exception) -> Exception:
        """Return an error that gives the cause, without any key, and the next step."""
        settings = self._settings()
        cause = re.sub(r"(?<=://)[^/ ]*@", "", " ".join(str(error).partition("Debug source:")[0].split()))
        for variable in KEYS:
            cause = cause.replace(settings[variable], f"${variable}") if variable in settings else cause
        # A failure before the server's first answer most likely comes from the user's settings.
        kind = StorageError if self._answered else InputError
        return kind(f"Cannot {verb} {self.location}/{name}: {cause}. {self._advice(settings, error)}")

    def _advice(self, settings: Mapping[str, str], error: Exception) -> str:
        export = 'eval "$(aws configure export-credentials --format env)"'
        if _has_expired(error) or self._drivers_settings.get(TOKEN) in _refused_tokens:
            return f"The temporary keys have run out or were refused. Renew them with {export}, or use a role."
        if not (self._answered or _names_identity(settings)):
            return (
                f"No keys are set, so the machine's role was tried. Set {KEY_ID} and {SECRET}. Profiles in ~/.aws are "
                f"not read: export one with {export}. For a public bucket, set AWS_SKIP_SIGNATURE=true."
            )
        if re.search(r"(?i)timed ?out", str(error)):
            return "Check AWS_ENDPOINT_URL and AWS_PROXY_URL. On a slow line, allow more time: AWS_TIMEOUT=10min."
        return f"Check that the bucket exists, and AWS_ENDPOINT_URL, AWS_REGION, {KEY_ID} and {SECRET}."


def _own_settings() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if name.startswith("AWS_") and os.environ[name]}


def _names_identity(settings: Mapping[str, str]) -> bool:
    """Return whether the settings say who asks. If not, the client asks the cloud for the machine's role."""
    unsigned = settings.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "on", "yes", "y")
    return unsigned or any(name in settings for name in (KEY_ID, *ROLES))


def _may_pass(error: Exception) -> bool:
    """Return whether another try may succeed: after a conflicting write, a lost connection or a RequestTimeout.

    The client retries a lost connection only for requests that it knows are safe to repeat. All of tegva's are.
    """
    from obstore.exceptions import AlreadyExistsError, PreconditionError

    conflict = isinstance(error, AlreadyExistsError | PreconditionError)
    return conflict or bool(re.search("HTTP error: (?!builder)|<Code>RequestTimeout</Code>", str(error)))


def _is_denied(error: Exception) -> bool:
    """Return whether the server knows who asks and forbids the request. Wrong keys have other error codes."""
    return "<Code>AccessDenied</Code>" in str(error)


def _has_expired(error: Exception) -> bool:
    return bool(re.search("ExpiredToken|TokenRefreshRequired", str(error)))


@cache
def _first_s3_process() -> int:
    """Return the id of the process that first used S3. The client's threads do not survive a fork from it."""
    return os.getpid()


@cache
def _client(bucket: str, prefix: str, variables: tuple[tuple[str, str], ...], patience: timedelta) -> S3Store:
    """Return this process's client, which keeps its connections. It reads any other AWS_ variable by itself."""
    from obstore.store import S3Store

    settings = dict(variables)
    config: dict[str, Any] = {name.lower(): settings[name] for name in KEYS if name in settings}
    for key, names in (("aws_region", REGIONS), ("aws_endpoint", ENDPOINTS)):
        if value := next(filter(None, map(settings.get, names)), None):
            config[key] = value
    options: Any = {"allow_http": config.get("aws_endpoint", "").startswith("http://")}
    options |= {match[1].lower(): settings[name] for name in settings if (match := HTTP_OPTIONS.fullmatch(name))}
    retries: Any = {"max_retries": 100, "retry_timeout": patience, "backoff": {"max_backoff": LONGEST_PAUSE}}
    return S3Store(bucket, prefix=prefix or None, client_options=options, retry_config=retries, **config)
