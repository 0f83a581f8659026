"""Actions as the tools of a chat API: their JSON schemas, and reading a model's calls of them."""

import json
import math
import reprlib
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

from tegva import vocabulary as v
from tegva.errors import InputError

NOTHING, WAIT = "nothing", "wait"
WAIT_WORDS = (
    "Skip your wake-ups until there is a new alert or report, one of your actions has ended, or this many seconds have "
    "passed. It is free, and can go with other calls."
)
LONGEST_WAIT = 1e18  # No episode lasts this long, and a larger whole number might not fit a float.
_ACTIONS = dict(zip(v.ACTION_NAMES, v.ACTIONS, strict=True))


class Calls(NamedTuple):
    """What a model's tool calls ask for."""

    actions: list[str]
    wait: float | None  # These are the seconds of its call of `wait`, if it made one.


def can_be_accepted(name: str) -> bool:
    """Return whether an action is ever accepted. Actuator links have no backup, and a cut to 0.8 is not permitted."""
    action = _ACTIONS[name]
    if v.TOOL_ROWS[action.tool].needs in (v.Needs.FREE_BACKUP, v.Needs.LINK_ON_BACKUP):
        return action.target < v.FIRST_ACTUATOR_LINK
    return name != "set_production(0.8)"


def tool_schemas(descriptions: Mapping[str, str], offered: Iterable[str], waits: bool) -> list[dict[str, Any]]:
    """Return a function tool for each described tool that has an offered action. `waits` adds the tool `wait`."""
    schemas = []
    for tool, (parameter, choices) in _choices(descriptions, offered).items():
        kind = "string" if parameter == "target" else "number"
        parameters = {parameter: {"type": kind, "enum": list(choices)}} if parameter else {}
        schemas.append(_schema(tool, descriptions[tool], parameters))
    if waits:
        schemas.append(_schema(WAIT, WAIT_WORDS, {"seconds": {"type": "number"}}))
    return schemas


def read_calls(calls: Iterable[Any] | None, descriptions: Mapping[str, str], offered: Collection[str]) -> Calls:
    """Return what tool calls ask for, or raise an `InputError` from which the model can correct them."""
    if isinstance(calls, str | Mapping) or not isinstance(calls, Iterable | None):
        raise InputError(f"Give a list of tool calls, such as a message's tool_calls, not {reprlib.repr(calls)}.")
    tools, actions, wait = _choices(descriptions, offered), [], None
    for name, arguments in map(_name_and_arguments, calls or ()):
        if name == WAIT:
            wait = seconds_to_wait(arguments.get("seconds", math.inf))
        elif name not in tools:
            problem = "cannot be used now" if name in descriptions else "is no tool"
            raise InputError(f"{reprlib.repr(name)} {problem}. Choose from: {', '.join(tools)}.")
        else:
            actions.append(_action(name, arguments, *tools[name]))
    return Calls(actions, wait)


def seconds_to_wait(seconds: Any) -> float:
    """Return the length of a wait, or refuse it."""
    is_number = isinstance(seconds, Real) and not isinstance(seconds, bool)
    if not (is_number and seconds >= 0):
        raise InputError(f"The time to wait is a number of seconds, 0 or more, not {reprlib.repr(seconds)}.")
    return float(min(seconds, LONGEST_WAIT))


def _choices(descriptions: Mapping[str, str], offered: Iterable[str]) -> dict[str, tuple[str, dict[Any, str]]]:
    """Return each offered tool's parameter, and the action that each of its values gives. `nothing` has none."""
    tools: dict[str, tuple[str, dict[Any, str]]] = {}
    for name in offered:
        if (action := _ACTIONS.get(name)) is None:
            tools[name] = ("", {})
        elif (row := v.TOOL_ROWS[action.tool]).name in descriptions:
            value = action.argument if row.argument else v.TARGETS[action.target]
            tools.setdefault(row.name, (row.argument or "target", {}))[1][value] = name
    return tools


def _schema(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    schema = {"type": "object", "properties": parameters, "required": list(parameters), "additionalProperties": False}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def _name_and_arguments(call: Any) -> tuple[str, Mapping[str, Any]]:
    """Read a call as a dict or as a client's object. Its arguments are a dict or JSON, under `arguments` or `input`."""

    def part(whole: Any, key: str) -> Any:
        return whole.get(key) if isinstance(whole, Mapping) else getattr(whole, key, None)

    function = part(call, "function") or call
    name, given = part(function, "name"), part(function, "arguments") or part(function, "input") or {}
    try:
        arguments = json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(name, str) or not isinstance(arguments, Mapping):
        raise InputError(
            f"A tool call needs a name, and a JSON object of arguments, not {reprlib.repr(name)} and "
            f"{reprlib.repr(given)}."
        )
    return name, arguments


def _action(tool: str, arguments: Mapping[str, Any], parameter: str, choices: dict[Any, str]) -> str:
    if not parameter:
        return tool
    given = arguments.get(parameter)
    for value, action in choices.items():
        if given == value and not isinstance(given, bool):
            return action
    raise InputError(
        f"{tool} cannot take the {parameter} {reprlib.repr(given)} now. Choose from: {', '.join(map(str, choices))}."
    )
