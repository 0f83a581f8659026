"""The briefing on the tools: what each does, takes, costs and tells. It follows from their rows and the recipe."""

from collections.abc import Iterator

from tegva import vocabulary as v
from tegva.briefing.wording import number, percent
from tegva.recipe import Recipe
from tegva.vocabulary.clock import WINDOW_STEPS, seconds
from tegva.vocabulary.tools import ToolRow

_TARGET_WORDS = {"link": "LINK", "source": "source:GROUP", "sensor": "MEASUREMENT", "incident": v.TARGETS[v.TICKET]}


def tool_descriptions(recipe: Recipe) -> dict[str, str]:
    """Return a description of each of the recipe's tools."""
    descriptions = {}
    for row in (row for row in v.TOOL_ROWS if row.name in recipe.tools):
        settings = recipe.tools[row.name]
        price = (
            f"Takes {number(settings.median)} s (spread {number(settings.spread)}) and costs "
            f"{number(settings.units * recipe.costs.effort)}."
        )
        descriptions[row.name] = " ".join(
            filter(None, (_cures(row, recipe), _effect(row, recipe), _result(row, recipe), price))
        )
    return descriptions


def tools_section(recipe: Recipe) -> Iterator[str]:
    executor = recipe.executor
    yield (
        f"An action starts {number(executor.latency)} s after you submit it, and takes effect or gives its result when "
        "it ends. It cannot be cancelled. Actions run side by side, even two of the same."
    )
    for name, description in tool_descriptions(recipe).items():
        yield f"- {name}({_argument_words(v.TOOL_ROWS[v.TOOLS.index(name)])}): {description}"
    if executor.crews:
        field_work = (row.name for row in v.TOOL_ROWS if row.name in recipe.tools and row.field_work)
        yield (
            f"Each of {', '.join(field_work)} takes a crew until it ends, and the number of crews is {executor.crews}. "
            "Without a free crew they cannot be used, and there is no queue."
        )
    responses = (row.name for row in v.TOOL_ROWS if row.name in recipe.tools and row.family == v.Family.RESPOND)
    yield (
        f"The remedies are {', '.join(responses)}. A remedy needs an alert, report or finding that will still be valid "
        f"{number(executor.citation_margin)} s after its start. The newest {recipe.decisions.citation_items} are cited "
        f"for you. A target takes at most {executor.rate_limit} remedies in {number(executor.rate_window)} s. An "
        "action is rejected at its start, free of charge, if a remedy has just ended on its target or on what it cites."
    )


def _argument_words(row: ToolRow) -> str:
    if row.argument:
        return row.argument.upper()
    kinds = dict.fromkeys(v.TARGET_KINDS[v.TARGET_KIND[v.TARGETS.index(target)]] for target in row.targets)
    return " or ".join(_TARGET_WORDS.get(kind, kind) for kind in kinds)


def _causes(recipe: Recipe, tool: str, relation: str) -> str:
    """Return the recipe's causes whose row names a tool in the field `relation`."""
    rows = (v.CAUSE_ROWS[v.CAUSES.index(name)] for name in recipe.causes)
    return " or ".join(row.words for row in rows if tool in getattr(row, relation))


def _cures(row: ToolRow, recipe: Recipe) -> str:
    cured = _causes(recipe, row.name, "cured_by")
    return f"Cures any {cured} of its target, and nothing else." if cured else ""


def _effect(row: ToolRow, recipe: Recipe) -> str:
    reminder = f"You are reminded of it after {number(recipe.executor.reminder)} s."
    match row.effect:
        case v.Effect.TO_BACKUP:
            return (
                "Moves a sensor link to its backup channel, if there is one. That bypasses a broken link without "
                f"repairing it, and delivers the module's values {seconds(WINDOW_STEPS):g} s late. {reminder}"
            )
        case v.Effect.TO_PRIMARY:
            return "Moves a sensor link back from its backup. If the link is still broken, its readings freeze again."
        case v.Effect.SET_PRODUCTION:
            # Ricker's controller keeps up with the set-point's ramp, which is the same flow in every mode.
            rate = "0.3 m3/h each hour" if recipe.plant.controller == "ricker" else "1 % an hour"
            return (
                "Sets the production target to 0.9 of normal, or back to 1. The controller follows by only about "
                f"{rate}. {reminder}"
            )
        case v.Effect.REMIND:
            return f"Changes nothing, and reminds you after {' or '.join(map(number, row.arguments))} s."
        case v.Effect.EVICT:
            return "Throws an attacker off a link for good, which undoes the attack. It does nothing against a fault."
    return ""


def _result(row: ToolRow, recipe: Recipe) -> str:
    results = recipe.results
    match row.result:
        case v.Result.VERDICT:
            words, lifetime = _verdict(row, recipe), recipe.tools[row.name].lifetime or results.trace_lifetime
        case v.Result.READINGS:
            words, lifetime = "Gives a group's readings as the controller now gets them", results.historian_lifetime
        case v.Result.FIELD_CHECK:
            words = (
                "Compares a group's true values with those that its module publishes, and names the wrong channels. It "
                "never errs, and finds a faulty sensor or a frozen module, but no broken link"
            )
            lifetime = results.field_check_lifetime
        case v.Result.DIAGNOSIS:
            words = (
                f"Asks the operator, who names the kind of incident, rightly {percent(results.operator_accuracy)} of "
                "the time, and changes nothing. It needs an alert to have come"
            )
            lifetime = results.operator_lifetime
        case _:
            return ""
    return f"{words}. The result is valid for {number(lifetime)} s."


def _verdict(row: ToolRow, recipe: Recipe) -> str:
    settings, (found, not_found) = recipe.tools[row.name], row.verdicts
    accuracy = recipe.results.trace_accuracy if settings.accuracy is None else settings.accuracy
    sought = "an attacker" if row.finds_attacker else f"any {_causes(recipe, row.name, 'found_by') or 'fault'}"
    words = f"Says {found} if its target has {sought}, and otherwise {not_found}"
    if settings.false_alarm is None:
        return f"{words}. Each verdict is right {percent(accuracy)} of the time"
    return f"{words}. It finds {percent(accuracy)} of those, and gives {percent(settings.false_alarm)} false alarms"
