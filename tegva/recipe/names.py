"""Matching a name as a user typed it to its canonical spelling, and saying so if there is none."""

import difflib
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from tegva.vocabulary import MEASUREMENTS, VALVES

_XMEAS = {f"xmeas{number}": name for number, name in enumerate(MEASUREMENTS, start=1)}
_XMV = {f"xmv{number}": name for number, name in enumerate(VALVES, start=1)}


@lru_cache(maxsize=4096)  # Loading one recipe folds the same few hundred names thousands of times.
def _fold(name: str) -> str:
    return re.sub(r"[\s_()-]", "", name).casefold()


def find(name: str, choices: Collection[str]) -> str | None:
    """Return the choice that `name` spells, or None. `idv(6)` spells `IDV6`, and `XMEAS 9` `reactor_temperature`."""
    folded = _fold(_XMEAS.get(_fold(name)) or _XMV.get(_fold(name)) or name)
    return next((choice for choice in choices if _fold(choice) == folded), None)


def nearest(name: str, choices: Collection[str]) -> str | None:
    """Return the choice that is most like `name`, or None if none is close."""
    by_folded = {_fold(choice): choice for choice in choices}
    close = difflib.get_close_matches(_fold(name), by_folded, n=1)
    return by_folded[close[0]] if close else None


def unknown(noun: str, name: object, choices: Collection[str], guess: str | None = None) -> str:
    """Return the message for an unknown name, with the nearest spelling and all the choices."""
    guess = guess or nearest(str(name), choices)
    hint = f" Did you mean {guess}?" if guess else ""
    return f"unknown {noun} {name!r}.{hint} The choices are: {', '.join(choices)}"


def canonical(noun: str, name: object, choices: Collection[str]) -> str:
    """Return the choice that `name` spells. Raise `ValueError` if there is none; `noun` says what was wanted."""
    match = find(name, choices) if isinstance(name, str) else None
    if match is None:
        raise ValueError(unknown(noun, name, choices))
    return match


def canonical_keys(noun: str, table: Mapping[Any, Any], choices: Collection[str]) -> dict[str, Any]:
    """Return `table` with each key in its canonical spelling. Raise `ValueError` for an unknown or repeated key."""
    respelled: dict[str, Any] = {}
    for key, value in table.items():
        name = canonical(noun, key, choices)
        if name in respelled:
            raise ValueError(f"{name} is given twice, the second time as {key!r}. Keep one")
        respelled[name] = value
    return respelled
