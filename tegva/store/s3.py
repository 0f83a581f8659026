"""Storage under an s3:// prefix."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from tegva.errors import InputError
from tegva.store.base import Storage, StorageError
from tegva.support.waiting import notice_if_slow

if TYPE_CHECKING:
    from obstore.store import S3Store

Answer = TypeVar("Answer")

PATIENCE = timedelta(seconds=60)  # long enough for a server to restart
ROLE_PATIENCE = timedelta(seconds=2)  # a machine that has a role says so at once
LONGEST_PAUSE = timedelta(seconds=3)
CONFLICT_PAUSE_SECONDS = 0.2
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
    def __init__(self, location: str) -> None:
        self.location = "s3://" + location[len("s3://") :].rstrip("/")
        self._bucket, _, self._prefix = self.location.removeprefix("s3://").partition("/")
        if not re.fullmatch(r"[\w.-]+", self._bucket, re.ASCII):
            raise InputError("An S3 address looks like s3://BUCKET/PREFIX. Keys and endpoint go in the AWS_ variables.")
        self._answered = False
        # Pickled with the object, so that a cluster's workers need no settings of their own.
        self._lent = {name: value for name, value in _own_settings().items() if name in (*KEYS, *REGIONS, *ENDPOINTS)}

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
                if self.read_if_present(name) is None:  # it only met another write, which may have failed too
                    raise
                return False
            return True

        return self._request("write", name, attempt)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._request("delete", name, lambda store: store.delete(name))

    def walk(self, folder: str = "") -> Iterator[tuple[str, int]]:
        def first_page(store: S3Store) -> tuple[Iterator[Any], Any]:
            pages = iter(store.list(folder or None, chunk_size=1000))
            return pages, next(pages, None)

        pages, page = self._request("list", folder, first_page)
        while page:
            yield from ((entry["path"], entry["size"]) for entry in page if entry["path"])
            try:
                page = next(pages, None)
            except Exception as error:
                raise self._explained("list", folder, error) from None

    def _request(self, verb: str, name: str, send: Callable[[S3Store], Answer]) -> Answer:
        from obstore import exceptions

        if _first_s3_process() != os.getpid():
            raise StorageError(
                f"{self.location} cannot be used in a forked process. Start workers with spawn, as in "
                'DataLoader(..., multiprocessing_context="spawn").'
            )
        deadline = time.monotonic() + PATIENCE.total_seconds()
        while True:
            settings = self._settings()
            patience = PATIENCE if self._answered or _names_identity(settings) else ROLE_PATIENCE
            try:
                with nullcontext() if self._answered else notice_if_slow(f"Waiting for {self.location} to answer."):
                    answer = send(_client(self._bucket, self._prefix, tuple(settings.items()), patience))
                self._answered = True
                return answer
            except (exceptions.BaseError, OSError, ValueError) as error:
                if isinstance(error, exceptions.NotFoundError | FileNotFoundError) and verb in ("read", "delete"):
                    raise FileNotFoundError(f"{self.location}/{name}") from None
                conflict = isinstance(error, exceptions.AlreadyExistsError | exceptions.PreconditionError)
                refused = isinstance(error, exceptions.PermissionDeniedError) or _has_expired(error)
                if conflict and time.monotonic() < deadline:  # status 409, which asks for another try
                    time.sleep(CONFLICT_PAUSE_SECONDS)
                elif refused and TOKEN in settings and not os.environ.get(TOKEN):
                    _refused_tokens.add(settings[TOKEN])  # this machine's role takes over
                else:
                    raise self._explained(verb, name, error) from None  # the cause may quote a key

    def _settings(self) -> dict[str, str]:
        """The lent ones win, except that temporary keys only stand in where this machine names no identity."""
        own, lent = _own_settings(), self._lent
        temporary = TOKEN in lent or TOKEN in own
        if (temporary and _names_identity(own)) or lent.get(TOKEN) in _refused_tokens:
            lent = {name: value for name, value in lent.items() if name not in KEYS}
        outranked = [name for group in (REGIONS, ENDPOINTS) if lent.keys() & group for name in group]
        return {name: own[name] for name in sorted(own) if name not in outranked} | lent

    def _explained(self, verb: str, name: str, error: Exception) -> Exception:
        settings = self._settings()
        cause = re.sub(r"(?<=://)[^/ ]*@", "", " ".join(str(error).partition("Debug source:")[0].split()))
        for variable in KEYS:
            cause = cause.replace(settings[variable], f"${variable}") if variable in settings else cause
        # Until the server has answered once, a failure is the user's to put right, not a mishap.
        kind = StorageError if self._answered else InputError
        return kind(f"Cannot {verb} {self.location}/{name}: {cause}. {self._advice(settings, error)}")

    def _advice(self, settings: Mapping[str, str], error: Exception) -> str:
        export = 'eval "$(aws configure export-credentials --format env)"'
        if _has_expired(error) or self._lent.get(TOKEN) in _refused_tokens:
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
    """Otherwise the client asks the cloud's metadata service for the machine's role."""
    unsigned = settings.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "on", "yes", "y")
    return unsigned or any(name in settings for name in (KEY_ID, *ROLES))


def _has_expired(error: Exception) -> bool:
    return bool(re.search("ExpiredToken|TokenRefreshRequired", str(error)))


@cache
def _first_s3_process() -> int:
    """The client's threads do not survive a fork, so a child would wait on them for ever."""
    return os.getpid()


@cache
def _client(bucket: str, prefix: str, variables: tuple[tuple[str, str], ...], patience: timedelta) -> S3Store:
    """One a process, which keeps its connections. It reads any other AWS_ variable by itself."""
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
