"""Decoding a user's text file whose encoding is not known."""


def decoded(data: bytes) -> str:
    """Detect the encoding of `data` and return its text. Raise `UnicodeError` if it is not text."""
    import chardet  # most runs read no file of the user's

    encoding = chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
    if encoding is None:
        raise UnicodeError("it is not text")
    return data.decode(encoding)
