"""The errors whose message is meant for the user. Each message names the cause and the next step."""


class TegvaError(Exception):
    """Work failed or is unfinished, such as a failed check or a build that stopped. The command exits with 1."""

    exit_code = 1


class InputError(TegvaError, ValueError):
    """Something that the user gave cannot be used, and nothing was written. The command exits with 2."""

    exit_code = 2


def require(condition: bool, message: str) -> None:
    """Raise an `InputError` with this message unless the condition holds."""
    if not condition:
        raise InputError(message)
