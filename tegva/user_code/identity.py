"""The identity of a user's policy or model: a hash of all that its answers depend on.

That is its code, and every value that the code can reach: the globals that it names, its closure and defaults, and
the state of its objects. Weights that it has loaded are among those values.

Code that may read a file, the network or the clock while it answers has no identity, and neither has code that holds
what cannot be inspected. Stored results are never reused for it, unless its author names a version.
"""

import hashlib
import random
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from tegva.user_code.libraries import Obstacle
from tegva.user_code.parts import Inspector
from tegva.user_code.wrappers import attribute_of

VERSION_ATTRIBUTE = "policy_version"
_PLAIN_TYPES = (type(None), type(...), bool, int, float, complex, bytes, range, str)
_GLOBAL_GENERATORS = [id(getattr(draw, "__self__", None)) for draw in (random.random, np.random.rand)]


class Identity(NamedTuple):
    """Two hashes, or else the reason why there are none."""

    digest: str | None
    # This one ignores what differs between processes that load the same code: the state of the global random
    # generators, and the order within lists and dicts, which may have been made from sets.
    portable_digest: str | None = None
    obstacle: str = ""  # It completes the sentence "The code ...".

    def advice(self, name: str) -> str:
        """Return what to tell the user when there is no hash."""
        return (
            f"{name} {self.obstacle}, so tegva cannot tell whether it has changed, and trusts none of its stored work. "
            f'To vouch for it, give it the attribute {VERSION_ATTRIBUTE} = "1", and change that whenever it changes.'
        )


class _Hashes(NamedTuple):
    ordered: bytes
    unordered: bytes


def identify(code: Any, hashed_module: str | None = None) -> Identity:
    """Return the identity of a callable or of another object.

    hashed_module: a module whose text the caller has hashed already. Its bytecode is left out, which keeps the
        identity the same under every version of Python.
    """
    version = attribute_of(code, VERSION_ATTRIBUTE)
    value = code if version is None else (VERSION_ATTRIBUTE, repr(version))
    inspector = Inspector(hashed_module)
    try:
        hashes = _Hasher(inspector).hash(value)
        if inspector.may_construct:  # It has only now turned out that the constructors count too.
            hashes = _Hasher(inspector).hash(value)
    except Obstacle as obstacle:
        return Identity(None, obstacle=str(obstacle))
    except RecursionError:
        return Identity(None, obstacle="holds values that are nested too deeply")
    return Identity(hashes.ordered.hex(), hashes.unordered.hex())


class _Hasher:
    """Hashes a value together with all that can be reached from it."""

    def __init__(self, inspector: Inspector) -> None:
        self._inspector = inspector
        self._known: dict[int, tuple[_Hashes, Any]] = {}  # It keeps the values alive, so that no id is used twice.

    def hash(self, value: Any) -> _Hashes:
        kind = type(value)
        if kind in _PLAIN_TYPES or isinstance(value, PurePath):
            digest = _sha256([repr(value).encode(errors="backslashreplace"), _hash_of_named_file(value)])
            return _Hashes(digest, digest)
        if id(value) in self._known:
            return self._known[id(value)][0]
        self._known[id(value)] = _Hashes(b"itself", b"itself"), value  # This is what a cycle finds.
        if kind is dict:
            parts = value.items()
        else:
            parts = value if kind in (tuple, list, set, frozenset) else self._inspector.parts_of(value)
        children = list(map(self.hash, parts))
        ordered, unordered = [each.ordered for each in children], [each.unordered for each in children]
        if kind in (set, frozenset):
            ordered.sort()
        if kind in (set, frozenset, list, dict):
            unordered.sort()
        if id(value) in _GLOBAL_GENERATORS:
            unordered = []
        label = kind.__name__.encode() if kind.__module__ == "builtins" else b"object"
        hashes = _Hashes(_sha256([label, *ordered]), _sha256([label, *unordered]))
        self._known[id(value)] = hashes, value
        return hashes


def _sha256(parts: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


def _hash_of_named_file(value: Any) -> bytes:
    """Return the hash of the file that a string or path names, if there is one. A library may be asked to read it."""
    try:
        if isinstance(value, str | PurePath) and "." in str(value) and Path(value).is_file():
            with Path(value).open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # The text is too long for a name, or the code could not read the file either.
        pass
    return b""
