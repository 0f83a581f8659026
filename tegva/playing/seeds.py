"""Which episodes `play` plays: a range of seeds, published or secret, narrowed by `--where` and grouped by `--by`."""

import secrets
from typing import NamedTuple

import numpy as np

from tegva.dataset.reading.subsets import (
    Where,
    conditions,
    field_to_group_by,
    fields_of,
    meeting,
    value_names,
)
from tegva.errors import InputError
from tegva.playing import MOST_EPISODES
from tegva.recipe import Recipe
from tegva.simulation.incidents import scenario_table
from tegva.simulation.moves import whole_number

# These lie beyond the seeds of builds and of unseeded environments, and JSON's numbers still hold them exactly.
SECRET_SEEDS = range(2**42, 2**52)


class Episodes(NamedTuple):
    """The episodes that are to be played."""

    drawn: range  # `where` chose among these seeds.
    seeds: list[int]
    where: str  # These are its conditions in words, or nothing.
    by: str | None
    groups: dict[str, np.ndarray]  # Each value of the field `by` has these indices into `seeds`.


def secret_first_seed() -> int:
    """Return a first seed that nobody can know beforehand."""
    return secrets.choice(SECRET_SEEDS)


def choose_episodes(recipe: Recipe, first_seed: int | None, episodes: int, where: Where, by: str | None) -> Episodes:
    """Return those of the `episodes` from `first_seed` on that meet the conditions. Nothing is simulated for it."""
    first = recipe.seeds.stop if first_seed is None else whole_number("first seed", first_seed, 0, SECRET_SEEDS.stop)
    drawn = range(first, first + whole_number("number of episodes", episodes, 1, MOST_EPISODES))
    wanted, by = conditions(where, recipe.vocabulary), None if by is None else field_to_group_by(by)
    if not wanted and by is None:
        return Episodes(drawn, list(drawn), "", None, {})
    fields, words = fields_of(scenario_table(recipe, drawn)), " and ".join(map(str, wanted))
    chosen = meeting(wanted, fields, recipe.vocabulary)
    if not chosen.any():
        raise InputError(f"None of the {len(drawn):,} episodes has {words}. Loosen --where, or raise --episodes.")
    groups = {}
    if by is not None:
        for code, value in enumerate(value_names(by, recipe.vocabulary)):
            if len(indices := np.flatnonzero(fields[by][chosen] == code)):
                groups[value] = indices
    return Episodes(drawn, fields["seed"][chosen].tolist(), words, by, groups)
