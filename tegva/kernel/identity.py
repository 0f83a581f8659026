"""The hashes of the kernel's two files, and the check that a user's copy matches them."""

import hashlib
from typing import NamedTuple

from tegva.errors import InputError


class KnownFile(NamedTuple):
    name: str
    sha256: str  # as distributed: Latin-1 with CRLF line ends
    stripped_sha256: str  # without carriage returns and non-ASCII bytes


SOURCE = KnownFile(
    "temexd_mod.c",
    "eff57b75700e7472005785150c21f82b0c3d178ebceebe37e532794f23785aba",
    "8323c1c0f3b652d83a08ae89dc7218848dea2eed52edcaa32a21055e1f456cb4",
)
HEADER = KnownFile(
    "teprob_mod.h",
    "fa3782a07c11e5c149ad0f44ec332c45ed998edb7ef8241fade9b1d395577363",
    "e8d07857030a837443ce947361335f2e6f2ade5d2fa54a85bcc5c4a6d9afe939",
)
WHERE_TO_GET_IT = (
    "`tegva kernel fetch` downloads the right kernel (version 1.3.3) and prints its path. "
    "It is also in temexd_mod.zip of N. L. Ricker's Tennessee Eastman Challenge Archive."
)

# Converting line ends or encodings changes only these bytes. The kernel has non-ASCII ones only in its comments.
_DROPPED_BYTES = b"\r" + bytes(range(128, 256))


def checked(content: bytes, known: KnownFile, origin: str) -> bytes:
    """Return the text to compile: `content` without carriage returns and non-ASCII bytes.

    Raises `InputError` if that is not the text of the known file. `origin` names the copy in the message.
    """
    stripped = content.translate(None, _DROPPED_BYTES)
    if hashlib.sha256(stripped).hexdigest() != known.stripped_sha256:
        raise InputError(
            f"{origin} is not the {known.name} that tegva knows. It differs in more than line ends and encoding.\n"
            f"  its sha256: {hashlib.sha256(content).hexdigest()}\n"
            f"  expected:   {known.sha256}\n{WHERE_TO_GET_IT}"
        )
    return stripped
