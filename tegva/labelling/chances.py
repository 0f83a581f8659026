"""The chance of each piece of random evidence, given the truth. The exact posterior and the filter share them."""

from functools import lru_cache

from tegva.jit.elementary import portable_exp, portable_log
from tegva.recipe import Recipe
from tegva.vocabulary import Report
from tegva.world.rules import verdict_accuracy

UP, DOWN, BACKUP = range(3)  # the modes of a link
SQRT_TWO_PI = 2.5066282746310002


def normal_cdf(z: float) -> float:
    """Return the standard normal distribution function. Its power series gives the same bits on every machine."""
    if abs(z) > 8.0:
        return float(z > 0)
    term = series = z
    order = 1
    while abs(term) > 1e-17 * abs(series):
        order += 2
        term *= z * z / order
        series += term
    return min(max(0.5 + series * portable_exp(-0.5 * z * z) / SQRT_TWO_PI, 0.0), 1.0)


def report_term(recipe: Recipe, mode: int, finding: int | None, age: float) -> float:
    """Return the chance of one window's link report, given the link's mode.

    If `finding` is None, return the chance that no report has arrived `age` seconds after the window closed.
    """
    reports = recipe.link_reports
    issued = (reports.when_up, reports.when_down, 1.0)[mode]
    if finding is not None:
        return issued if (finding == Report.BACKUP) == (mode == BACKUP) else 0.0
    return 1.0 - issued * _arrives_within(age, reports.delay, reports.spread)


@lru_cache(maxsize=4096)
def _arrives_within(age: float, delay: float, spread: float) -> float:
    """Return the chance that a log-normal delay with this median and spread is at most `age`."""
    return float(age >= delay) if spread == 0 or age <= 0 else normal_cdf(portable_log(age / delay) / spread)


def intrusion_term(recipe: Recipe, attacked: bool, reported: bool, age: float) -> float:
    """Return the chance of one window's intrusion report, or that none has arrived `age` seconds after its close."""
    issued = recipe.attacks.report_when_present if attacked else recipe.attacks.report_when_absent
    if reported:
        return issued
    return 1 - issued * _arrives_within(age, recipe.link_reports.delay, recipe.link_reports.spread)


def verdict_chance(recipe: Recipe, tool: str, finding: int, to_find: bool) -> float:
    """Return the chance of a tool's verdict, which is 1 for healthy, given whether there was something to find."""
    accuracy = verdict_accuracy(recipe, tool, to_find)
    return accuracy if finding != to_find else 1 - accuracy


def diagnosis_chance(recipe: Recipe, causes: int, is_right: bool) -> float:
    """Return the chance that the operator, who chooses among this many causes, names a particular one."""
    accuracy = recipe.results.operator_accuracy
    return accuracy if is_right else (1 - accuracy) / (causes - 1)


def with_forgery(forgery: float, if_forged: float, if_true: float) -> float:
    """Return the chance of an item that an attacker forges with the chance `forgery`."""
    return forgery * if_forged + (1 - forgery) * if_true
