"""Closed-loop scores: every policy plays the same episodes, on the same noise."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from joblib import Parallel, delayed

from tegva.benchmark.fitting import fit_baselines
from tegva.benchmark.rules import FittedRule, Rule
from tegva.benchmark.sample import Sample
from tegva.benchmark.saving import load_rule, rule_files
from tegva.benchmark.user_models import Model, scaling_of
from tegva.clock import seconds
from tegva.dataset.labels import Arrays
from tegva.dataset.reader import Dataset, Location, open_dataset
from tegva.dataset.scaler import Scaler
from tegva.environment import players
from tegva.environment.incident_response import IncidentResponseEnv
from tegva.environment.tables import results_table
from tegva.errors import InputError
from tegva.kernel import Kernel
from tegva.recipe import Recipe, load_recipe, names
from tegva.recipe.loading import NAMED_RECIPES, RecipeSource
from tegva.simulation import Simulation
from tegva.simulation.moves import Move, whole_number
from tegva.simulation.settings import File, without_own_follow_up
from tegva.statistics.bootstrap import FEWEST_EPISODES, TOO_FEW, episode_mean
from tegva.statistics.formatting import plain_json
from tegva.statistics.pool import build_of
from tegva.tabular import Results
from tegva.vocabulary import ACTIONS, MODES

Policy: TypeAlias = Callable[[Arrays, IncidentResponseEnv], Move]
Outcome: TypeAlias = dict[str, float]
Contestant: TypeAlias = Callable[[IncidentResponseEnv, list[int]], list[Outcome]]
Notify: TypeAlias = Callable[[str], None]

MEASURES = ("cost", "trip_rate", "repaired_share", "time_to_repair", "actions")
FITTED = ("action_prior", "threshold_estimated", "gbm_hindsight_trained", "gbm_belief_trained", "gbm_margin")
SIDE_BY_SIDE = 32  # episodes; each takes a few megabytes
MARGIN = 1.0  # as `tegva evaluate` has it by default


def play(
    source: Dataset | Location | RecipeSource = "natural",
    *,
    rules: str | Rule | Sequence[str | Rule] | None = None,
    load: File | Iterable[File] = (),
    models: Mapping[str, Model] | None = None,
    scaler: Scaler | Dataset | Location | None = None,
    policies: Mapping[str, Policy] | None = None,
    episodes: int = 200,
    first_seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    hand_over: int | None = None,
    kernel: Kernel | File | None = None,
    workers: int = 1,
    notify: Notify = lambda text: None,
) -> Results:
    """Scores policies on whole episodes, and gives plain JSON. The arguments are the options of `tegva play`.

    source: a build, whose recipe is played and whose training split the baselines are fitted on; or a recipe.
    rules: names or `Rule` objects. By default all but the oracles; the two playbooks always play.
    models: by name, callables from a batch to its candidates' costs, as `evaluate` takes them.
    scaler: the set that the models were trained on, whose scaling they then get. By default the source.
    policies: by name, callables from (observation, environment) to a move. A `reset` method starts each episode.
    first_seed: by default the first seed after the recipe's own, so that no rule has seen the episodes.
    """
    data, recipe = _opened(source)
    env = IncidentResponseEnv(load_recipe(recipe, overrides), kernel=kernel)
    first = recipe.seeds.stop if first_seed is None else whole_number("first seed", first_seed, 0, 2**41)
    seeds = list(range(first, first + whole_number("number of episodes", episodes, 1, 10**7)))
    workers = whole_number("number of workers", workers, 1, 10**4)
    hand_over = None if hand_over is None else whole_number("hand-over", hand_over, 0, 10**6)

    rules = [rules] if isinstance(rules, str | Rule) else rules
    field = _rule_players(rules, list(map(load_rule, rule_files(load))), data, hand_over, notify)
    _require_unseen(field, seeds)
    contestants: list[tuple[str, Contestant]] = [(name, partial(_side_by_side, player)) for name, player, _ in field]
    notices = [TOO_FEW] * (len(seeds) < FEWEST_EPISODES)
    if models or scaler is not None:
        scaling = scaling_of(data, scaler, models or ())
        notices.append(scaling.notice(models or ()))
    for name, model in (models or {}).items():
        player = players.Asking(partial(players.by_model, name, model, scaling.scaler), hand_over)
        contestants.append((name, partial(_side_by_side, player)))
    contestants += [(name, partial(_one_by_one, policy)) for name, policy in (policies or {}).items()]
    if len(dict(contestants)) < len(contestants):
        raise InputError(f"Two policies have the same name: {', '.join(name for name, _ in contestants)}. Rename one.")

    outcomes, batches = {}, [seeds[start : start + SIDE_BY_SIDE] for start in range(0, len(seeds), SIDE_BY_SIDE)]
    with Parallel(workers) as parallel:
        for name, contestant in contestants:
            notify(f"Playing {name} on {len(seeds):,} episodes")
            rows = [row for batch in parallel(delayed(contestant)(env, batch) for batch in batches) for row in batch]
            outcomes[name] = {key: np.array([row[key] for row in rows], float) for key in rows[0]}
    about = {"first_seed": first, "episodes": len(seeds), "hand_over": hand_over, "notices": notices}
    return Results(about | _results(outcomes, seeds), results_table)


def _opened(source: Any) -> tuple[Dataset | None, Recipe]:
    is_named = isinstance(source, str) and names.find(source, NAMED_RECIPES)
    if not isinstance(source, Dataset):
        if is_named or isinstance(source, Recipe | Mapping) or str(source).lower().endswith(".toml"):
            return None, load_recipe(source)
        source = open_dataset(source)
    return source, without_own_follow_up(build_of(source, "playing episodes").recipe)


def _rule_players(
    wanted: Sequence[str | Rule] | None,
    loaded: list[FittedRule],
    data: Dataset | None,
    hand_over: int | None,
    notify: Notify,
) -> list[tuple[str, players.Player, Rule | None]]:
    fixed = players.fixed_players(hand_over)
    fittable = FITTED if data is not None and not loaded else ()
    known = [*fixed, *fittable, *(rule.name for rule in loaded)]
    wanted = [name for name in known if name not in players.ORACLES] if wanted is None else wanted
    chosen = list(dict.fromkeys([*MODES, *(_known(each, known) for each in wanted if isinstance(each, str))]))
    if data is not None and set(chosen) & set(fittable):
        loaded = list(fit_baselines(Sample(data, "train"), None, MARGIN, notify))
    rules = [rule for rule in loaded if rule.name in chosen] + [each for each in wanted if not isinstance(each, str)]
    return [
        *((name, fixed[name], None) for name in chosen if name in fixed),
        *((rule.name, players.Asking(partial(players.by_rule, rule), hand_over), rule) for rule in rules),
    ]


def _known(name: str, known: list[str]) -> str:
    if match := names.find(name, known):
        return match
    advice = " A learned rule needs a build to be fitted on, or --load." if names.find(name, FITTED) else ""
    raise InputError(f"Cannot play the {names.unknown('rule', name, known)}.{advice}")


def _require_unseen(field: list[tuple[str, players.Player, Rule | None]], seeds: list[int]) -> None:
    for name, _, rule in field:
        seen = np.union1d(rule.trained_on, rule.tuned_on) if isinstance(rule, FittedRule) else np.empty(0)
        if count := np.isin(seeds, seen).sum():
            raise InputError(
                f"{name} was fitted on {count:,} of these episodes. Play others, with --first-seed {seen.max() + 1}."
            )


def _side_by_side(player: players.Player, env: IncidentResponseEnv, seeds: list[int]) -> list[Outcome]:
    runs = [Simulation(env._settings, seed=seed) for seed in seeds]
    decisions = dict.fromkeys(runs, 0)
    while running := [run for run in runs if run.advance()]:
        played = [decisions[run] for run in running]
        for run in running:
            decisions[run] += run.view().is_decision
        player(running, played)
    return list(map(_outcome, runs))


def _one_by_one(policy: Policy, env: IncidentResponseEnv, seeds: list[int]) -> list[Outcome]:
    """A policy may keep a memory, so its episodes cannot take turns."""
    outcomes = []
    for seed in seeds:
        observation, _ = env.reset(seed=seed)
        if hasattr(policy, "reset"):
            policy.reset()
        terminated = truncated = False
        while not (terminated or truncated):
            observation, _, terminated, truncated, _ = env.step(policy(observation, env))
        outcomes.append(_outcome(env._started()))
    return outcomes


def _outcome(run: Simulation) -> Outcome:
    """An attack ends when the attacker is thrown out. A disturbance has nothing to repair."""
    incident, submissions, tools = run.hidden.incident, run.submissions, run.recipe.vocabulary.tools
    attacked = incident.attack != "none"
    has_fault = attacked or incident.target is not None
    end = incident.secured_step if attacked else incident.repaired_step
    delay = run.recipe.incidents.duration if end is None else seconds(end) - incident.onset
    accepted = Counter(tools[ACTIONS[each.action].tool] for each in submissions if each.accepted)
    return {
        "cost": run.hidden.cost,
        "trip_rate": run.trip is not None,
        "repaired_share": end is not None if has_fault else math.nan,
        "time_to_repair": delay if has_fault else math.nan,
        "actions": len(submissions),
        **{tool: accepted[tool] for tool in tools},
    }


def _results(outcomes: dict[str, Arrays], seeds: list[int]) -> dict[str, Any]:
    def estimates(own: Arrays, minus: str | None = None) -> dict[str, Any]:
        values = {measure: own[measure] - (outcomes[minus][measure] if minus else 0) for measure in MEASURES}
        return {measure: plain_json(episode_mean(each, seeds)) for measure, each in values.items()}

    return {
        "scores": {name: estimates(own) for name, own in outcomes.items()},
        "difference": {
            name: {mode: estimates(own, mode) for mode in MODES if mode != name} for name, own in outcomes.items()
        },
        "tool_use": {
            name: {tool: float(own[tool].mean()) for tool in own if tool not in MEASURES}
            for name, own in outcomes.items()
        },
        "episode_costs": {name: own["cost"].tolist() for name, own in outcomes.items()},
        "episode_trips": {name: own["trip_rate"].astype(bool).tolist() for name, own in outcomes.items()},
    }
