"""The facts of one decision. Costs are the stored labels; the rest comes from playing its episode again."""

import math
from typing import Any

import numpy as np

from tegva import vocabulary as v
from tegva.clock import seconds
from tegva.dataset.labels import rollout_cost
from tegva.dataset.menus import Menus
from tegva.dataset.reader import Dataset, Location
from tegva.dataset.split_rule import split_of
from tegva.errors import InputError, TegvaError
from tegva.labelling.simulation import play_to_decision
from tegva.labelling.twin import TwinnedEpisode
from tegva.recipe import Recipe
from tegva.report.explain.belief import Belief
from tegva.report.explain.findings import disturbance_words, finding_words, incident_words, name_of
from tegva.report.plant_plots import PICTURE_SUFFIXES, checked_file, save_figure
from tegva.report.replay import File, engine_of
from tegva.statistics.choices import TOLERANCE
from tegva.statistics.pool import DEVELOPMENT, build_of, open_for_statistics
from tegva.store.parts import Tables
from tegva.world.episode import Episode

Story = dict[str, Any]


def explain(
    data: Dataset | Location,
    seed: int | None = None,
    decision: int | None = None,
    *,
    plot: File | None = None,
    kernel: File | None = None,
    follow_up: File | None = None,
) -> Story:
    """One decision of a build, as plain JSON: its incident, evidence, posterior and candidates.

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
    engine = engine_of(data, kernel, follow_up, rollouts=plot is not None)
    run, point = play_to_decision(engine, seed, stored.step, keep_trajectory=plot is not None)
    if [v.ACTION_NAMES[action] for action in point.candidates] != [each.action for each in stored.candidates]:
        raise TegvaError(
            f"The episode with seed {seed} does not play as it was stored. Run `tegva check` on the build."
        )

    episode, twin, records = run.episode, run.pair.caught_up_twin(), _records(data, seed, stored.step)
    outcomes = _outcomes(records["rollouts"], build.recipe, len(stored.candidates))
    deadline = stored.hidden["oracle_tts"]
    story = {
        "seed": seed,
        "decision": number,
        "decisions": int(np.count_nonzero(data[stored.split].array("dec_episode_seed") == seed)),
        "split": stored.split,
        "step": stored.step,
        "time": stored.time,
        "horizon": stored.candidates[0].labels["horizon"][0],
        "replicates": build.recipe.replicates,
        "follow_up": build.recipe.follow_up,
        "incident": _incident(episode) | {"deadline": None if math.isnan(deadline) else deadline},
        "earlier_actions": [
            {"time": seconds(step), "action": v.ACTION_NAMES[action]}
            for step, action in records["submissions"][["step", "action"]].tolist()
            if step < stored.step
        ],
        "evidence": _evidence(episode),
        "worlds": _worlds(run.pair, records["worlds"]),
        "posterior": [] if twin is None else Belief(episode, twin, point).moves(),
        "playbook": stored.baselines,
        "candidates": _ranked(
            [
                {"action": each.action, "family": each.family, "worlds": worlds}
                | {"hindsight": each.labels["J"], "belief": each.labels["J_belief"]}
                for each, worlds in zip(stored.candidates, outcomes, strict=True)
            ]
        ),
    }
    if picture is not None:
        from tegva.report.explain.plot import story_figure

        save_figure(story_figure(story, run.pair, point), picture)
    return story


def _chosen(data: Dataset, seed: int | None, number: int | None) -> tuple[int, int]:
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
    """Each decision's (interest, seed, number): what gathering gains; else whether it has a twin, and the stakes."""
    split = data[name]
    if not len(split):
        return []
    seeds, costs, menus = (
        split.array("dec_episode_seed"),
        split.array("y_J_belief"),
        Menus(split.array("cand_decision")),
    )
    gain = -menus.lowest(-np.nan_to_num(split.array("y_voi_belief")))
    stakes = -menus.lowest(-costs) - menus.lowest(costs)
    interest = zip(np.maximum(gain, 0).tolist(), split.array("dec_family").tolist(), stakes.tolist(), strict=True)
    numbers = np.arange(len(seeds)) - np.searchsorted(seeds, seeds)
    return list(zip(interest, seeds.tolist(), numbers.tolist(), strict=True))


def _records(data: Dataset, seed: int, step: int) -> Tables:
    blocks = data[split_of(seed)].record_blocks("worlds", "rollouts", "submissions")
    block = next(block for block in blocks if seed in block["worlds"]["seed"])
    own = {name: table[table["seed"] == seed] for name, table in block.items()}
    return own | {name: own[name][own[name]["step"] == step] for name in ("worlds", "rollouts")}


def _incident(episode: Episode) -> Story:
    scenario, repaired = episode.scenario, int(episode.desk["repaired_step"])
    return {
        "cause": v.CAUSES[scenario.cause],
        "what": incident_words(scenario),
        "onset": scenario.onset,
        "repaired": seconds(repaired) if repaired >= 0 else None,
        "background": disturbance_words(scenario.background) if scenario.background else None,
        "backup_available": bool(scenario.backup_available),
    }


def _evidence(episode: Episode) -> list[Story]:
    items = episode.items[episode.valid_rows()]
    return [
        {
            "identifier": name_of(item),
            "kind": v.KINDS[v.SOURCE_KIND[item["source"]]],
            "what": finding_words(item),
            "arrival_time": float(item["arrival_time"]),
            "valid_until": float(item["valid_until"]) if np.isfinite(item["valid_until"]) else None,
        }
        for item in items[np.argsort(items["arrival_time"], kind="stable")]
    ]


def _worlds(pair: TwinnedEpisode, stored: np.ndarray) -> list[Story]:
    scenarios = [world.scenario for world in (pair.episode, pair.twin) if world is not None]
    return [
        {"cause": v.CAUSES[scenario.cause], "what": incident_words(scenario)}
        | {name: row[name].item() for name in ("weight", "excluded", "reached")}
        for scenario, row in zip(scenarios, stored, strict=True)
    ]


def _outcomes(rollouts: np.ndarray, recipe: Recipe, candidates: int) -> list[list[Story]]:
    """By candidate, and by world for those that have rollouts."""
    grid = rollouts.reshape(-1, candidates, recipe.replicates).swapaxes(0, 1)
    return [
        [
            {
                "cost": float(rollout_cost(replicates, recipe.costs).mean()),
                "trips": [
                    {"replicate": replicate, "after": seconds(steps), "reason": v.TRIP_REASONS[code]}
                    for replicate, steps, code in replicates[["replicate", "steps", "trip_code"]].tolist()
                    if code
                ],
            }
            for replicates in worlds
        ]
        for worlds in grid
    ]


def _ranked(candidates: list[Story]) -> list[Story]:
    """Cheapest under belief first. Equal costs share a rank."""
    for labels in ("belief", "hindsight"):
        for candidate in candidates:
            cheaper = sum(other[labels] < candidate[labels] - TOLERANCE for other in candidates)
            candidate[f"{labels}_rank"] = 1 + cheaper
    return sorted(candidates, key=lambda candidate: candidate["belief_rank"])


def best_of(story: Story, labels: str, gathers: bool) -> Story | None:
    """The cheapest observation, or the cheapest other candidate."""
    offered = [each for each in story["candidates"] if (each["family"] == "observe") == gathers]
    return min(offered, key=lambda candidate: candidate[labels], default=None)
