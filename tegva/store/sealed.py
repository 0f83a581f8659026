"""Sealed JSON: a record that carries its own checksum. Plans and manifests use it, since no other file lists them."""

import json
from typing import Any

from tegva.errors import InputError
from tegva.store.storage import checksum

FORMAT = 2  # the version of the stored layout. Format 1 has no error bars, and equal replicates for all decisions
CHECKSUM_FIELD = "sha256"


def seal(fields: dict[str, Any], *, large: bool = False) -> bytes:
    """Return the fields as JSON, with the format and a checksum added.

    large: put each field on one line. Indenting takes several times as long, which matters for a list of every file.
    """
    record = {"format": FORMAT, **fields}
    if not large:
        return json.dumps({**record, CHECKSUM_FIELD: _checksum_of(record)}, indent=1).encode() + b"\n"
    lines = [json.dumps({name: value})[1:-1].encode() for name, value in record.items()]
    own_checksum = checksum(b"{%b}" % b", ".join(lines))  # that of `_checksum_of`, without encoding all again
    return b"{\n %b\n}\n" % b",\n ".join([*lines, f'"{CHECKSUM_FIELD}": "{own_checksum}"'.encode()])


def unseal(data: bytes | None, *, checksum_required: bool = True) -> dict[str, Any] | None:
    """Return the record, or None if it is missing or damaged. Changed white space or line ends do not matter.

    checksum_required: False also accepts a record that was stored without a checksum.
    """
    try:
        record = json.loads(data or b"")
    except ValueError:
        return None
    if not isinstance(record, dict):
        return None
    if (checksum_required or CHECKSUM_FIELD in record) and record.pop(CHECKSUM_FIELD, None) != _checksum_of(record):
        return None
    if (stored_format := record.get("format", FORMAT)) not in range(1, FORMAT + 1):
        raise InputError(f"This folder has format {stored_format}, and this tegva reads up to {FORMAT}. Upgrade tegva.")
    return record


def _checksum_of(record: dict[str, Any]) -> str:
    return checksum(json.dumps(record).encode())
