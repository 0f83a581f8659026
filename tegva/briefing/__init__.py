"""What the defender knows before an episode begins, in words for a language model or a person.

It is written from the recipe that the defender believes in, and needs no simulator, so a stored decision has it too.
"""

from typing import NamedTuple

from tegva.briefing.incidents import incidents_section
from tegva.briefing.plant import normal_readings, plant_section
from tegva.briefing.rules import answers_section, costs_section, evidence_section, task_section
from tegva.briefing.tools import tool_descriptions, tools_section
from tegva.recipe import Recipe


class Briefing(NamedTuple):
    """The briefing's text, and those of its facts that the text of a moment and the tools' schemas repeat."""

    text: str
    normal: dict[str, float]  # This is each measurement's normal value.
    tools: dict[str, str]  # This is each tool's description.


def briefing_of(recipe: Recipe, mode: str, *, monitor_silences: bool = False) -> Briefing:
    """Return the briefing for an episode of a recipe in an operating mode. `monitor_silences` is a `Simulation`'s."""
    believed = recipe.believed()
    sections = {
        "Task": task_section(believed),
        "Plant": plant_section(believed, mode),
        "Costs": costs_section(believed),
        "Incidents": incidents_section(believed, mode),
        "Evidence": evidence_section(believed),
        "Tools": tools_section(believed),
        "How to answer": answers_section(believed, monitor_silences),
    }
    text = "\n\n".join("\n".join([f"## {title}", *lines]) for title, lines in sections.items())
    return Briefing(text, normal_readings(mode), tool_descriptions(believed))
