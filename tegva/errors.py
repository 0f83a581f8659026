"""Errors whose message is meant for the user: it names the cause and the next step."""


class TegvaError(Exception):
    """A failed check or an unfinished build."""

    exit_code = 1


class InputError(TegvaError, ValueError):
    """Something the user gave cannot be used. Nothing was written."""

    exit_code = 2


def require(condition: bool, message: str) -> None:
    """Raise an `InputError` with this message unless the condition holds."""
    if not condition:
        raise InputError(message)
