"""The choices of the playbooks that a build does not store. They are found by playing its episodes again."""

import numpy as np

from tegva import simulation
from tegva.benchmark.sample import Sample
from tegva.dataset.reading.reader import Dataset
from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.simulation.settings import Settings, needs_own_follow_up, without_own_follow_up
from tegva.statistics.pool import build_of

REPLAYED_PLAYBOOKS = ("frugal", "vigilant")


def replayed_picks(sample: Sample) -> dict[str, np.ndarray]:
    """Return the place of each playbook's candidate at each of a sample's decisions, or -1 where it picks none.

    Raise `InputError` if the episodes cannot be played again, for instance without the kernel that made them.
    """
    picks = simulation.playbook_picks(_settings_of(sample.data), sample.episodes.tolist(), REPLAYED_PLAYBOOKS)
    keys = list(zip(sample.seed.tolist(), sample.step.tolist(), strict=True))
    if picks.keys() != set(keys):
        raise InputError(f"The episodes of {sample.data.path} do not play as they were stored. Run `tegva check`.")
    return dict(zip(REPLAYED_PLAYBOOKS, np.array([picks[key] for key in keys]).T, strict=True))


def _settings_of(data: Dataset) -> Settings:
    """Return the settings under which a build's episodes play again, or an export's if its recipe alone gives them."""
    provenance = data.provenance
    if data.manifest is None and "recipe" in provenance and not (provenance.get("kernel_sha256") or data.notices):
        recipe = load_recipe(provenance["recipe"])
        if not (recipe.own_behaviour or needs_own_follow_up(recipe)):
            return Settings.of(without_own_follow_up(recipe))
    return Settings.of_build(build_of(data, "playing these episodes again"), None)
