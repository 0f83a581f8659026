"""Write a member of a zip file from pieces that were compressed apart from each other, as pigz does for gzip."""

import zipfile
import zlib
from collections.abc import Iterable
from typing import NamedTuple


class Deflated(NamedTuple):
    """A piece of a deflate stream, with the size and the CRC-32 of what it holds."""

    data: bytes
    size: int
    crc: int


def deflated(content: bytes | memoryview) -> Deflated:
    """Compress some bytes so that another piece can follow them."""
    compressor = _compressor()
    data = compressor.compress(content) + compressor.flush(zlib.Z_SYNC_FLUSH)
    return Deflated(data, len(content), zlib.crc32(content))


def write_member(archive: zipfile.ZipFile, name: str, pieces: Iterable[Deflated]) -> None:
    """Add a member that holds these pieces. `zipfile` stores them as they are, and is then told what they are."""
    info, size, crc = zipfile.ZipInfo(name), 0, 0
    with archive.open(info, "w", force_zip64=True) as member:
        for piece in pieces:
            member.write(piece.data)
            size, crc = size + piece.size, _joined_crc(crc, piece)
        member.write(_compressor().flush())  # an empty last block
    info.compress_type, info.file_size, info.CRC = zipfile.ZIP_DEFLATED, size, crc
    assert archive.fp is not None
    end = archive.fp.tell()
    archive.fp.seek(info.header_offset)
    archive.fp.write(info.FileHeader(zip64=True))
    archive.fp.seek(end)


def _compressor() -> "zlib._Compress":
    return zlib.compressobj(1, wbits=-zlib.MAX_WBITS)


def _joined_crc(earlier: int, piece: Deflated) -> int:
    """Return the CRC-32 of what came earlier followed by the piece. A CRC is linear, so zeros can stand in for that."""
    return zlib.crc32(bytes(piece.size), earlier ^ 0xFFFFFFFF) ^ 0xFFFFFFFF ^ piece.crc
