"""The types of a recipe's values, each with the pydantic validators that enforce its limits."""

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter
from pydantic_core import ErrorDetails

from tegva.recipe import names
from tegva.vocabulary import (
    CAUSES,
    CONTROLLERS,
    DISTURBANCES,
    GROUPS,
    LINKS,
    MEASUREMENTS,
    OPERATING_MODES,
    PLAYBOOKS,
    PUBLISHED,
    SENSOR_FAULTS,
    TOOL_ROWS,
    TOOLS,
    UNCOVERED_ATTACKS,
    VERDICT_TOOLS,
)

FOLLOW_UPS = PLAYBOOKS
CODE_KEYS = ("follow_up", "behaviour")  # these may name a user's file
NUMERICS = ("stable", "published")
SAMPLINGS = ("stratified", "independent")
RETIRED_NUMERICS = ("euler",)  # stored builds and exports may name it, but it can no longer be simulated
MAX_LIST_LENGTH = 1000

# For each table of weights under [incidents]: what messages call one of its keys, and the keys that it may have.
WEIGHT_TABLES = {
    "background": ("background", ("none", *DISTURBANCES)),
    "kind": ("incident kind", (*(name for name in CAUSES if name != "link_attack"), *UNCOVERED_ATTACKS)),
    "link": ("link", LINKS),
    "module": ("module", GROUPS),
    "sensor_fault": ("sensor fault", SENSOR_FAULTS[1:]),
}


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _without_negative_zero(value: float) -> float:
    return value + 0.0  # -0.0 equals 0.0 but would be written, and so hashed, differently


def _pair(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError(f"should be a range [low, high], not {value!r}")
    return value


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    low, high = bounds
    if low > high:
        raise ValueError(f"the low end {low:g} is above the high end {high:g}. Write [low, high]")
    return bounds


def _some_weight(weights: dict[str, float]) -> dict[str, float]:
    if not any(weights.values()):
        raise ValueError("at least one weight must be above 0")
    return weights


def _weights_of(table: str) -> BeforeValidator:
    noun, choices = WEIGHT_TABLES[table]

    def respell(value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise ValueError(f"should be a table of weights such as {{ {choices[0]!r} = 1 }}, not {value!r}")
        return names.canonical_keys(noun, value, choices)

    return BeforeValidator(respell)


def _list_of(noun: str, choices: Collection[str]) -> BeforeValidator:
    def respell(value: Any) -> tuple[str, ...]:
        listed = value if isinstance(value, list | tuple) else [value]
        if not 1 <= len(listed) <= MAX_LIST_LENGTH:
            raise ValueError(f"should list 1 to {MAX_LIST_LENGTH} names, not {len(listed)}")
        return tuple(names.canonical(noun, name, choices) for name in listed)

    return BeforeValidator(respell)


def one_for_each(noun: str, required: Collection[str], optional: Collection[str] = ()) -> AfterValidator:
    """Return a validator for a table that must have every `required` key. It puts the keys in the order given."""
    choices = dict.fromkeys((*required, *optional))

    def complete(table: dict[str, Any]) -> dict[str, Any]:
        table = names.canonical_keys(noun, table, choices)
        if missing := [choice for choice in required if choice not in table]:
            raise ValueError(f"needs a value for {', '.join(missing)}")
        return {choice: table[choice] for choice in choices if choice in table}

    return AfterValidator(complete)


def tool_keys(tool: str) -> tuple[str, ...]:
    """Return the keys that a tool's entry under [tools] must have."""
    keys = ["median", "spread", "units"]
    if tool in VERDICT_TOOLS and tool not in PUBLISHED.tools:
        keys += ["accuracy", "lifetime"]
    if TOOL_ROWS[TOOLS.index(tool)].finds_attacker:
        keys.append("false_alarm")
    return tuple(keys)


def split_follow_up(follow_up: str) -> tuple[str, str] | None:
    """Split a user's follow-up or behaviour, `FILE.py:FUNCTION`, into its two parts. Return None for other text."""
    file, _, function = follow_up.rpartition(":")
    return (file, function) if file.lower().endswith(".py") and function.isidentifier() else None


def without_folder(policy: str) -> str:
    """Return a user's `FILE.py:FUNCTION` without the file's folder, and a playbook's name as it is."""
    own = split_follow_up(policy)
    return f"{PureWindowsPath(own[0]).name}:{own[1]}" if own else policy  # Windows paths split at either slash.


def _follow_up(value: str) -> str:
    return value if split_follow_up(value) else names.canonical("follow-up", value, (*FOLLOW_UPS, "FILE.py:FUNCTION"))


def _behaviour(value: Any) -> Any:
    """Validate `behaviour`: a playbook, a list of playbooks, a table of their weights, or a user's function."""
    if isinstance(value, str) and split_follow_up(value):
        return value
    if isinstance(value, Mapping):
        return _WEIGHTS.validate_python(names.canonical_keys("playbook", value, PLAYBOOKS))
    if isinstance(value, str):
        return (names.canonical("behaviour", value, (*PLAYBOOKS, "FILE.py:FUNCTION")),)
    return _PLAYBOOK_LIST.validate_python(value)


def _operating_modes(value: Any) -> Any:
    """Validate `plant.mode`: an operating mode, a table of their weights, or a list, which becomes such a table."""
    if isinstance(value, list | tuple):
        value = Counter(map(operating_mode_named, value))
    if isinstance(value, Mapping):
        return _WEIGHTS.validate_python(names.canonical_keys("mode", value, OPERATING_MODES))
    return operating_mode_named(value)


def operating_mode_named(value: Any) -> str:
    """Return the operating mode with this name or number. Raise ValueError if there is none."""
    return names.canonical("mode", f"mode{value}" if str(value).isdecimal() else value, OPERATING_MODES)


def _controller(name: str) -> str:
    return names.canonical("controller", name, CONTROLLERS)


def _numerics(name: str) -> str:
    return names.find(name, RETIRED_NUMERICS) or names.canonical("numerics", name, NUMERICS)


def _sampling(name: str) -> str:
    return names.canonical("sampling", name, SAMPLINGS)


def _precision(value: Any) -> Any:
    """Validate `labels.precision`: a number of points above 0, or "none"."""
    if value is None or (isinstance(value, str) and names.find(value, ["none"])):
        return "none"
    try:
        return TypeAdapter(Annotated[Number, Field(gt=0, le=1_000_000_000)]).validate_python(value)
    except ValueError:
        raise ValueError(f'should be a number of points above 0, such as 1.5, or "none", not {value!r}') from None


def describe(problem: ErrorDetails) -> str:
    """Return one of pydantic's validation errors as a short line that starts with the dotted key."""
    where = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    else:
        message = f"{problem['msg'].removeprefix('Input ').partition(', ')[0]}, not {problem['input']!r}"
    return f"{where}: {message}" if where else message


Integer = Annotated[int, BeforeValidator(_not_boolean)]
Number = Annotated[float, BeforeValidator(_not_boolean), AfterValidator(_without_negative_zero)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Duration = Annotated[Number, Field(gt=0, le=604_800)]
Spread = Annotated[Number, Field(ge=0, le=3)]
Amount = Annotated[Number, Field(ge=0, le=1_000_000_000)]
Count = Annotated[Integer, Field(ge=1, le=100_000)]

_Onset = Annotated[Number, Field(ge=2, le=86_400)]  # a twin's fault starts a step earlier, and after the warm-up
OnsetRange = Annotated[tuple[_Onset, _Onset], BeforeValidator(_pair), AfterValidator(_ordered)]
ShareRange = Annotated[tuple[Probability, Probability], BeforeValidator(_pair), AfterValidator(_ordered)]
_Multiple = Annotated[Number, Field(ge=0, le=10)]
MultipleRange = Annotated[tuple[_Multiple, _Multiple], BeforeValidator(_pair), AfterValidator(_ordered)]

_Weights = Annotated[dict[str, Amount], AfterValidator(_some_weight)]
_WEIGHTS = TypeAdapter(_Weights)
_PLAYBOOK_LIST = TypeAdapter(Annotated[tuple[str, ...], _list_of("playbook", PLAYBOOKS)])
BackgroundWeights = Annotated[_Weights, _weights_of("background")]
KindWeights = Annotated[_Weights, _weights_of("kind")]
LinkWeights = Annotated[_Weights, _weights_of("link")]
ModuleWeights = Annotated[_Weights, _weights_of("module")]
SensorFaultWeights = Annotated[_Weights, _weights_of("sensor_fault")]

Sensors = Annotated[tuple[str, ...], _list_of("measurement", MEASUREMENTS)]
Disturbances = Annotated[tuple[str, ...], _list_of("disturbance", DISTURBANCES)]
Behaviour = Annotated[str | tuple[str, ...] | dict[str, float], BeforeValidator(_behaviour)]
SecondsByGroup = Annotated[dict[str, Duration], one_for_each("group", GROUPS)]
FollowUp = Annotated[str, AfterValidator(_follow_up)]
OperatingModes = Annotated[str | dict[str, float], BeforeValidator(_operating_modes)]
Controller = Annotated[str, AfterValidator(_controller)]
Numerics = Annotated[str, AfterValidator(_numerics)]
Sampling = Annotated[str, AfterValidator(_sampling)]
Precision = Annotated[float | Literal["none"], BeforeValidator(_precision)]
