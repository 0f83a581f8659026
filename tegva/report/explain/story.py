"""The facts of one decision. Costs are the stored labels; the rest comes from playing its episode again."""

import math
from typing import Any

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.labels import rollout_cost
from tegva.dataset.reading.decision import Decision
from tegva.dataset.reading.reader import Dataset
from tegva.dataset.reading.sources import BuildSource
from tegva.recipe import Recipe
from tegva.report.explain.wording import finding_words, move_words, name_of, telling_items
from tegva.simulation import Simulation
from tegva.statistics.choices import TOLERANCE
from tegva.statistics.label_noise import NoisyLabels, noisy_labels
from tegva.statistics.pool import build_of
from tegva.store.parts import Tables
from tegva.store.versions import notices_for
from tegva.vocabulary.clock import seconds

Story = dict[str, Any]


def story_of(data: Dataset, stored: Decision, number: int, run: Simulation) -> Story:
    """Return the story of the `stored` decision, which has this `number` in its episode and at which `run` stands."""
    build, seed = build_of(data, "an explanation"), stored.seed
    records = _records(build, seed, stored.step)
    replicates = int(records["rollouts"]["replicate"].max()) + 1
    outcomes = _outcomes(records["rollouts"].reshape(-1, len(stored.candidates), replicates), build.recipe)
    noise = {labels: _noise(each) for labels, each in noisy_labels(records, replicates, build.recipe).items()}
    deadline = stored.hidden["oracle_tts"]
    return {
        "seed": seed,
        "decision": number,
        "decisions": int(np.count_nonzero(data[stored.split].array("dec_episode_seed") == seed)),
        "split": stored.split,
        "step": stored.step,
        "time": stored.time,
        "horizon": stored.candidates[0].labels["horizon"][0],
        "replicates": replicates,
        "follow_up": build.recipe.follow_up,
        **_follow_up_move(records["decisions"][0], data.vocabulary),
        "incident": _incident(run) | {"deadline": None if math.isnan(deadline) else deadline},
        "earlier_actions": [
            {"time": seconds(step), "action": v.ACTION_NAMES[action]}
            for step, action in records["submissions"][["step", "action"]].tolist()
            if step < stored.step
        ],
        "evidence": _evidence(run, data.vocabulary),
        "worlds": _worlds(run, records["worlds"]),
        "posterior": _posterior(run, data.vocabulary),
        "observer": _observer(run),
        "notices": notices_for(build.manifest.plan),
        "playbook": stored.baselines,
        "candidates": _ranked(
            [
                {"action": each.action, "family": each.family, "worlds": worlds}
                | {"hindsight": each.labels["J"], "belief": each.labels["J_belief"]}
                | {"belief_error": None if replicates == 1 else each.labels["J_belief_error"]}
                | ({"observer": each.labels["J_observer"]} if "J_observer" in each.labels else {})
                | {f"{labels}_{name}": values[row] for labels in noise for name, values in noise[labels].items()}
                for row, (each, worlds) in enumerate(zip(stored.candidates, outcomes, strict=True))
            ]
        ),
    }


def _records(build: BuildSource, seed: int, step: int) -> Tables:
    """Return the decision's own rows of the tables that labels come from, and all the submissions of its episode."""
    of_decision = ("decisions", "candidates", "worlds", "rollouts")
    own = {name: build.episode_records(name)(seed) for name in (*of_decision, "submissions")}
    return own | {name: own[name][own[name]["step"] == step] for name in of_decision}


def _noise(labels: NoisyLabels) -> dict[str, list[Any]]:
    """Return the standard error of each candidate's excess over the best, and whether it is within the errors."""
    rows = np.arange(len(labels.means))
    errors = labels.difference(rows, labels.best[labels.menus.decision])[1].tolist()
    return {"excess_error": [None if math.isnan(each) else each for each in errors], "rival": labels.rivals().tolist()}


def _follow_up_move(decision: np.void, vocabulary: v.Vocabulary) -> Story:
    """Return the follow-up's move and the decision's chance, if the build stores them."""
    if not vocabulary.has_follow_up_columns:
        return {}
    move = [v.ACTION_NAMES[action] for action in decision["follow_up_move"] if action >= 0]
    return {"follow_up_move": move, "chance": float(decision["chance"])}


def _incident(run: Simulation) -> Story:
    incident = run.hidden.incident
    return {
        **{name: getattr(incident, name) for name in ("cause", "cover", "attack", "what", "onset", "repaired")},
        "returns": [seconds(step) for step in incident.return_steps],
        "secured": None if incident.secured_step is None else seconds(incident.secured_step),
        "background": ", ".join(incident.background) or None,
        "backup_available": run.view().backup_available,
        "operating_mode": run.view().operating_mode,
    }


def _evidence(run: Simulation, vocabulary: v.Vocabulary) -> list[Story]:
    return [
        {
            "identifier": name_of(item, vocabulary),
            "kind": v.KINDS[v.SOURCE_KIND[item["source"]]],
            "what": finding_words(item),
            "arrival_time": float(item["arrival_time"]),
            "valid_until": float(item["valid_until"]) if np.isfinite(item["valid_until"]) else None,
            "forged": forged,
        }
        for item, forged in zip(run.view().valid_items, run.hidden.forged().tolist(), strict=True)
    ]


def _worlds(run: Simulation, stored: np.ndarray) -> list[Story]:
    return [
        {"cause": world.cause, "cover": world.cover, "what": world.incident.what}
        | {name: row[name].item() for name in ("weight", "excluded", "reached")}
        for world, row in zip(run.hidden.worlds, stored, strict=True)
    ]


def _posterior(run: Simulation, vocabulary: v.Vocabulary) -> list[Story]:
    worlds = run.hidden.worlds
    causes, links = [world.cause for world in worlds], [world.cover == "link_fault" for world in worlds]
    return [
        {
            "time": seconds(move.step),
            "items": [name_of(item, vocabulary) for item in telling_items(move)],
            "what": move_words(move, "link_attack" in causes),
            "p_link": float(np.dot(links, move.weights)),
            "weights": move.weights,
        }
        for move in (run.hidden.history() if len(causes) > 1 else ())
    ]


def _observer(run: Simulation) -> Story | None:
    """Return what the defender can infer from its own evidence, or None in a world that gives no belief."""
    if run.recipe.why_no_belief:
        return None
    belief = run.view().belief()
    chances = [
        {"cause": cause, "target": target, "chance": each} for (cause, target), each in belief.probabilities.items()
    ]
    return {"probabilities": chances, "backgrounds": belief.backgrounds, "table": str(belief).splitlines()}


def _outcomes(grid: np.ndarray, recipe: Recipe) -> list[list[Story]]:
    """Return each candidate's mean cost and trips in each world, from rollouts by world, candidate and replicate."""
    return [
        [
            {
                "world": int(replicates["world"][0]),
                "cost": float(rollout_cost(replicates, recipe.costs).mean()),
                "trips": [
                    {"replicate": replicate, "after": seconds(steps), "reason": v.TRIP_REASONS[code]}
                    for replicate, steps, code in replicates[["replicate", "steps", "trip_code"]].tolist()
                    if code
                ],
            }
            for replicates in worlds
        ]
        for worlds in grid.swapaxes(0, 1)
    ]


def _ranked(candidates: list[Story]) -> list[Story]:
    """Give each candidate its ranks, and return them cheapest under belief first. Equal costs share a rank."""
    for labels in ("belief", "hindsight"):
        for candidate in candidates:
            cheaper = sum(other[labels] < candidate[labels] - TOLERANCE for other in candidates)
            candidate[f"{labels}_rank"] = 1 + cheaper
    return sorted(candidates, key=lambda candidate: candidate["belief_rank"])


def best_of(story: Story, labels: str, gathers: bool) -> Story | None:
    """Return the cheapest observation if `gathers`, else the cheapest other candidate, or None if there is none.

    `labels` is `belief` or `hindsight`.
    """
    offered = [each for each in story["candidates"] if (each["family"] == "observe") == gathers]
    return min(offered, key=lambda candidate: candidate[labels], default=None)
