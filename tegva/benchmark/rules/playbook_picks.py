"""The choices that a build does not store, of playbooks and of the planner. Its episodes are played again for them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tegva import simulation
from tegva.benchmark.sample import Sample
from tegva.dataset.reading.reader import Dataset
from tegva.errors import InputError
from tegva.recipe import Recipe, load_recipe
from tegva.recipe.value_types import split_follow_up
from tegva.simulation.settings import Settings, needs_own_follow_up, without_own_follow_up
from tegva.statistics.pool import build_of
from tegva.work.progress import lines_of_progress
from tegva.work.runners import open_runner

REPLAYED_PLAYBOOKS = ("frugal", "vigilant")
PLANNED_AT_ONCE = 4  # episodes in a worker's task


def replayed_picks(sample: Sample) -> dict[str, np.ndarray]:
    """Return the place of each playbook's candidate at each of a sample's decisions, or -1 where it picks none.

    Raise `InputError` if the episodes cannot be played again, for instance without the kernel that made them.
    """
    picks = simulation.playbook_picks(_settings_of(sample.data), sample.episodes.tolist(), REPLAYED_PLAYBOOKS)
    return dict(zip(REPLAYED_PLAYBOOKS, _in_order(picks, sample).T, strict=True))


def planned_picks(sample: Sample, workers: int | None, notify: Callable[[str], None]) -> np.ndarray:
    """Return the place of the planner's candidate at each of a sample's decisions."""
    recipe, seeds = _recipe_of(sample.data), sample.episodes.tolist()
    if recipe.why_no_belief:
        raise InputError(f"The planner cannot be scored on this set: {recipe.why_no_belief}.")
    if split_follow_up(recipe.follow_up):
        raise InputError(
            "The planner would have to run this set's follow-up file, which `evaluate` never does. "
            "Score it with: tegva play OUT --rule planner --set follow_up=FILE.py:FUNCTION"
        )
    batches = [seeds[start : start + PLANNED_AT_ONCE] for start in range(0, len(seeds), PLANNED_AT_ONCE)]
    picks: dict[tuple[int, int], int] = {}
    with (
        open_runner(workers, None) as runner,
        lines_of_progress(notify, "Planned", len(seeds), "episode", runner) as advance,
    ):
        for batch, planned in runner.completed(partial(_plan, sample.data), batches):
            picks |= planned
            advance(len(batch))
    return _in_order(picks, sample)


def _recipe_of(data: Dataset) -> Recipe:
    """Return the recipe of a set's labels, with the costs and the horizon that it may have been relabelled to."""
    if (recipe := data._source.recorded_recipe) is None:
        raise InputError(f"{data.path} does not say which recipe made it, so its episodes cannot be played again.")
    return recipe


def _plan(data: Dataset, seeds: list[int]) -> dict[tuple[int, int], int]:
    return simulation.planner_picks(replace(_settings_of(data), recipe=_recipe_of(data)), seeds)


def _in_order(picks: Mapping[tuple[int, int], Any], sample: Sample) -> np.ndarray:
    """Return the entry for each of a sample's decisions, from entries by seed and step."""
    keys = list(zip(sample.seed.tolist(), sample.step.tolist(), strict=True))
    if picks.keys() != set(keys):
        raise InputError(f"The episodes of {sample.data.path} do not play as they were stored. Run `tegva check`.")
    return np.array([picks[key] for key in keys])


def _settings_of(data: Dataset) -> Settings:
    """Return the settings under which a build's episodes play again, or an export's if its recipe alone gives them."""
    provenance = data.provenance
    if data.manifest is None and "recipe" in provenance and not (provenance.get("kernel_sha256") or data.notices):
        recipe = load_recipe(provenance["recipe"])
        if not (recipe.own_behaviour or needs_own_follow_up(recipe)):
            return Settings.of(without_own_follow_up(recipe))
    return Settings.of_build(build_of(data, "playing these episodes again"), None)
