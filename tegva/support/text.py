"""Showing a user's text as it is."""


def printable(text: str) -> str:
    """Return a user's text with line breaks and control characters spelt out, so that it cannot steer a terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
