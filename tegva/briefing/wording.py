"""Numbers and lists as the briefing writes them."""

from collections.abc import Mapping


def number(value: float) -> str:
    """Return a recipe's value in full, without the error that arithmetic leaves in its last digits."""
    return f"{value:.12g}"


def percent(share: float) -> str:
    return f"{number(100 * share)} %"


def shares(weights: Mapping[str, float]) -> dict[str, str]:
    """Return each name that has weight, with its share of the total in percent."""
    total = sum(weights.values())
    return {name: f"{100 * weight / total:.4g} %" for name, weight in weights.items() if weight}


def odds(weights: Mapping[str, float]) -> str:
    """Return a table of weights as a list, such as "frozen 75 %, drift 25 %"."""
    return ", ".join(f"{name} {share}" for name, share in shares(weights).items())


def by_name(seconds: Mapping[str, float]) -> str:
    """Return a table of times as a list, such as "feeds 20 s, reactor 10 s"."""
    return ", ".join(f"{name} {number(value)} s" for name, value in seconds.items())
