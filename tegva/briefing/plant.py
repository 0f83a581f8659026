"""The briefing on the plant: what it makes, its links, its normal readings and its trip limits."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from tegva import vocabulary as v
from tegva.briefing.wording import number
from tegva.recipe import Recipe

FIGURES_FILE = "plant_figures.json"  # scripts/upkeep/write_plant_figures.py writes it from the simulator.


@cache
def _figures() -> dict[str, dict[str, dict[str, float]]]:
    return json.loads((files(__package__) / FIGURES_FILE).read_text(encoding="utf-8"))


def normal_readings(mode: str) -> dict[str, float]:
    """Return each measurement's reading at the start of an episode in an operating mode."""
    return dict(_figures()["normal"][mode])


def plant_section(recipe: Recipe, mode: str) -> Iterator[str]:
    yield (
        "This is the Tennessee Eastman process. The gases A, C, D and E react to the liquids G and H in a water-cooled "
        "reactor, whose reactions give off heat. A condenser and a separator part the liquid from the gas, which is "
        "recycled or purged, and a stripper purifies the product, whose flow is stripper_underflow. An automatic "
        "controller moves the valves, and you cannot. It trusts whatever readings reach it, so a frozen or false "
        "reading, or a command that is not passed on, can drive the plant to a trip."
    )
    holds = "holds" if recipe.plant.controller == "ricker" else "does not hold"
    yield f"The operating mode is {mode}: {v.MODE_WORDS[mode]}. The controller {holds} the product's share of G."
    yield (
        "The readings are in six groups. A group's sensors feed its I/O module (source:GROUP), which sends over its "
        "sensor link (sensor:GROUP) to the controller and to you. Commands reach its valves over its actuator link "
        f"(actuator:GROUP); the analyzers have none. The readings' noise has the scale "
        f"{number(recipe.plant.noise_scale)}, where 1 is standard. The plant starts at the normal values below. Even "
        "while it is healthy, some flows and levels can wander from them by a fifth."
    )
    normal = normal_readings(mode)
    for group, channels in zip(v.GROUPS, v.GROUP_CHANNELS, strict=True):
        names = (v.MEASUREMENTS[channel] for channel in channels)
        yield f"- {group}: {', '.join(f'{name} {normal[name]:.5g} {v.MEASUREMENT_UNITS[name]}' for name in names)}"
    limits = (
        f"{name} {' or '.join(f'{side} {limit:g}' for side, limit in sides.items())} {v.MEASUREMENT_UNITS[name]}"
        for name, sides in _figures()["trips"].items()
    )
    yield f"The plant trips, whatever the readings show, when in truth it has: {'; '.join(limits)}."
