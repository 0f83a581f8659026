"""A user's file as text."""


def decoded(data: bytes) -> str:
    """Raises `UnicodeError` for what is no text."""
    import chardet  # most runs read no file of the user's

    encoding = chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
    if encoding is None:
        raise UnicodeError("it is not text")
    return data.decode(encoding)
