"""`tegva.explain`, which picks a decision of a build, plays its episode again, and tells its story."""

import numpy as np

from tegva.dataset.menus import Menus
from tegva.dataset.reading.reader import Dataset, Location
from tegva.dataset.split_rule import split_of
from tegva.errors import InputError, TegvaError
from tegva.report.explain.story import Story, story_of
from tegva.report.plant_plots import PICTURE_SUFFIXES, checked_file, save_figure
from tegva.simulation.live import replay_episode
from tegva.simulation.settings import File, Settings
from tegva.statistics.pool import DEVELOPMENT, build_of, open_for_statistics
from tegva.vocabulary.candidates import WHOLE_MOVES


def explain(
    data: Dataset | Location,
    seed: int | None = None,
    decision: int | None = None,
    *,
    plot: File | None = None,
    kernel: File | None = None,
    follow_up: File | None = None,
) -> Story:
    """Return one decision of a build as plain JSON: its incident, evidence, posterior and candidates.

    seed: the episode. Without it, the training or validation decision at which gathering gains the most.
    decision: which of that episode's decisions, from 0. Without it, the one at which gathering gains the most.
    plot: also replay the leading candidates' rollouts and draw them to this .png, .svg or .pdf file.
    kernel: the kernel's file, for a build that used it and no longer finds it.
    follow_up: the build's follow-up file, if it has one and `plot` is asked for.
    """
    picture = None if plot is None else checked_file(plot, PICTURE_SUFFIXES)
    data = open_for_statistics(data, test_labels=True)
    build = build_of(data, "an explanation")
    seed, number = _chosen(data, seed, decision)
    stored = data.decision(seed, number)
    settings = Settings.of_build(build, kernel, follow_up, rollouts=plot is not None)
    run = replay_episode(settings, seed, stored.step, keep_trajectory=plot is not None)
    actions = [each.action for each in stored.candidates if each.action not in WHOLE_MOVES.values()]
    if list(run.view().candidates) != actions:
        raise TegvaError(
            f"The episode with seed {seed} does not play as it was stored. Run `tegva check` on the build."
        )
    story = story_of(data, stored, number, run)
    if picture is not None:
        from tegva.report.explain.plot import story_figure

        save_figure(story_figure(story, run), picture)
    return story


def _chosen(data: Dataset, seed: int | None, number: int | None) -> tuple[int, int]:
    """Return the seed and number of the decision to explain. What the user left open is chosen by interest."""
    if seed is None and number is not None:
        raise InputError("--decision counts within one episode. Name that episode with --seed.")
    if seed is not None:
        data.decision(seed, number or 0)  # refuses what the build does not have
        if number is not None:
            return seed, number
    splits = DEVELOPMENT if seed is None else (split_of(seed),)
    options = [option for split in splits for option in _by_interest(data, split) if seed in (None, option[1])]
    if not options:
        raise InputError(f"{data.path} has no training or validation decision. Build more episodes, or give --seed.")
    return max(options, key=lambda option: option[0])[1:]


def _by_interest(data: Dataset, name: str) -> list[tuple[tuple[float, bool, float], int, int]]:
    """Return (interest, seed, number) for each decision of a split.

    Interest is a tuple to sort by: what gathering gains, then whether the decision has a twin, then the range of its
    costs.
    """
    split = data[name]
    if not len(split):
        return []
    seeds, costs = split.array("dec_episode_seed"), split.array("y_J_belief")
    menus = Menus(split.array("cand_decision"))
    gain = -menus.lowest(-np.nan_to_num(split.array("y_voi_belief")))
    stakes = -menus.lowest(-costs) - menus.lowest(costs)
    interest = zip(np.maximum(gain, 0).tolist(), split.array("dec_family").tolist(), stakes.tolist(), strict=True)
    numbers = np.arange(len(seeds)) - np.searchsorted(seeds, seeds)
    return list(zip(interest, seeds.tolist(), numbers.tolist(), strict=True))
