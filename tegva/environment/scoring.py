"""Closed-loop scores: every policy plays the same episodes, on the same noise."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import joblib
import numpy as np
from joblib import Parallel, delayed

from tegva.benchmark.rules.base import FittedRule, Rule
from tegva.benchmark.rules.fitting import fit_baselines
from tegva.benchmark.rules.saving import load_rule, rule_files
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.user_models import Model, scaling_of
from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.dataset.scaler import Scaler
from tegva.environment import players
from tegva.environment.incident_response import IncidentResponseEnv
from tegva.environment.keeping import Kept, open_kept, version_of
from tegva.environment.outcomes import BASELINES, SEER, Outcome, outcome_of, scores_of
from tegva.environment.seat import Policy, Remarks, play_episode
from tegva.environment.tables import results_table
from tegva.errors import InputError
from tegva.kernel import Kernel
from tegva.learning.policy import LearnedPolicy, load_policy, policy_file
from tegva.recipe import Recipe, load_recipe, names
from tegva.recipe.loading import NAMED_RECIPES, RecipeSource, refuse_unused
from tegva.simulation.moves import whole_number
from tegva.simulation.settings import File, without_own_follow_up
from tegva.simulation.together import SIDE_BY_SIDE, start_together
from tegva.statistics.bootstrap import FEWEST_EPISODES, TOO_FEW
from tegva.statistics.pool import build_of
from tegva.store.result_tables import Results
from tegva.store.versions import RESULTS_VERSION

Contestant: TypeAlias = Callable[[IncidentResponseEnv, list[int]], Iterator[tuple[int, Outcome]]]
Entry: TypeAlias = tuple[str, players.Player, Rule | LearnedPolicy | None]
Notify: TypeAlias = Callable[[str], None]

FITTED = ("action_prior", "threshold_estimated", "gbm_hindsight_trained", "gbm_belief_trained", "gbm_margin")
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
    keep: File | None = None,
    strict: bool = False,
    notify: Notify = lambda text: None,
) -> Results:
    """Scores policies on whole episodes, and gives plain JSON. The arguments are the options of `tegva play`.

    source: a build, whose recipe is played and whose training split the baselines are fitted on; or a recipe.
    rules: names or `Rule` objects. By default all but the oracles; the paper's playbooks, `frugal` and `seer`
        always play.
    models: by name, callables from a batch to its candidates' costs, as `evaluate` takes them.
    scaler: the set that the models were trained on, whose scaling they then get. By default the source.
    policies: by name, callables of a view, or of (observation, environment). A `reset` method starts each episode.
    first_seed: by default the first seed after the recipe's own, so that no rule has seen the episodes.
    keep: a folder in which each finished episode is stored, and from which the next call resumes.
    strict: stop at a policy's first unusable answer, which otherwise counts as doing nothing.
    """
    data, recipe = _opened(source)
    env = IncidentResponseEnv(load_recipe(recipe, overrides), kernel=kernel)
    first = recipe.seeds.stop if first_seed is None else whole_number("first seed", first_seed, 0, 2**41)
    seeds = list(range(first, first + whole_number("number of episodes", episodes, 1, 10**7)))
    workers = whole_number("number of workers", workers, 1, 10**4)
    hand_over = None if hand_over is None else whole_number("hand-over", hand_over, 0, 10**6)

    rules = [rules] if isinstance(rules, str | Rule) else rules
    paths = [load] if isinstance(load, str | os.PathLike) else list(load)
    learned = [path for path in paths if policy_file(path)]
    saved = list(map(load_rule, rule_files([path for path in paths if path not in learned])))
    field = _rule_players(rules, saved, _learned_by_name(learned), data, hand_over, notify)
    _require_unseen(field, seeds)
    contestants: list[tuple[str, Contestant]] = [(name, partial(_side_by_side, player)) for name, player, _ in field]
    notices = [TOO_FEW] * (len(seeds) < FEWEST_EPISODES)
    try:
        refuse_unused(overrides, "play")
    except InputError as error:  # a build's overrides may be given as they are
        notices.append(str(error))
    if models or scaler is not None:
        scaling = scaling_of(data, scaler, models or ())
        notices.append(scaling.notice(models or ()))
    for name, model in (models or {}).items():
        player = players.asking(partial(players.by_model, name, model, scaling.scaler), hand_over)
        contestants.append((name, partial(_side_by_side, player)))
    contestants += [(name, partial(_one_by_one, name, policy, strict)) for name, policy in (policies or {}).items()]
    if len(dict(contestants)) < len(contestants):
        raise InputError(f"Two policies have the same name: {', '.join(name for name, _ in contestants)}. Rename one.")

    kept: dict[str, Kept] = {}
    if keep is not None:
        kernel_hash = env._settings.kernel and env._settings.kernel.sha256
        world = {"hand_over": hand_over, "kernel": kernel_hash, "results_version": RESULTS_VERSION}
        versions = {name: joblib.hash(made) for name, _, made in field}
        versions |= {name: version_of(each) + joblib.hash(scaling.scaler) for name, each in (models or {}).items()}
        versions |= {name: version_of(each) for name, each in (policies or {}).items()}
        kept = open_kept(os.fspath(keep), env.recipe, world, versions)

    outcomes = {}
    with Parallel(workers) as parallel:
        for name, contestant in contestants:
            rows = kept[name].outcomes(seeds) if kept else {}
            left = [seed for seed in seeds if seed not in rows]
            notify(f"Playing {name} on {len(left):,} episodes" + f"; {len(rows):,} are kept" * bool(rows))
            size = min(SIDE_BY_SIDE, -(-len(left) // workers)) or 1
            batches = [left[start : start + size] for start in range(0, len(left), size)]
            for played in parallel(delayed(_play_batch)(contestant, env, each, kept.get(name)) for each in batches):
                rows |= played
            outcomes[name] = [rows[seed] for seed in seeds]
    references = [
        name
        for name, rows in outcomes.items()
        if name in (SEER, *players.ORACLES) or any(row["asked_for_hidden"] for row in rows)
    ]
    about = {"first_seed": first, "episodes": len(seeds), "hand_over": hand_over, "notices": notices}
    return Results(about | {"reads_hidden": references} | scores_of(outcomes, seeds), results_table)


def _play_batch(
    contestant: Contestant, env: IncidentResponseEnv, seeds: list[int], kept: Kept | None
) -> dict[int, Outcome]:
    outcomes = {}
    for seed, outcome in contestant(env, seeds):
        outcomes[seed] = outcome
        if kept:
            kept.store(seed, outcome)
    return outcomes


def _learned_by_name(paths: list[File]) -> dict[str, LearnedPolicy]:
    return {"learned" if len(paths) == 1 else f"learned:{os.fspath(path)}": load_policy(path) for path in paths}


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
    learned: dict[str, LearnedPolicy],
    data: Dataset | None,
    hand_over: int | None,
    notify: Notify,
) -> list[Entry]:
    fixed = players.fixed_players(hand_over)
    fittable = FITTED if data is not None and not loaded and (wanted or not learned) else ()
    known = [*fixed, *fittable, *(rule.name for rule in loaded), *learned]
    wanted = [name for name in known if name not in players.ORACLES] if wanted is None else wanted
    chosen = list(dict.fromkeys([*BASELINES, SEER, *(_known(each, known) for each in wanted if isinstance(each, str))]))
    if data is not None and set(chosen) & set(fittable):
        loaded = list(fit_baselines(Sample(data, "train"), None, MARGIN, notify))
    rules = [rule for rule in loaded if rule.name in chosen] + [each for each in wanted if not isinstance(each, str)]
    return [
        *((name, fixed[name], None) for name in chosen if name in fixed),
        *((rule.name, players.asking(partial(players.by_rule, rule), hand_over), rule) for rule in rules),
        *((name, players.following(policy.playbook, policy.departures), policy) for name, policy in learned.items()),
    ]


def _known(name: str, known: list[str]) -> str:
    if match := names.find(name, known):
        return match
    advice = " A learned rule needs a build to be fitted on, or --load." if names.find(name, FITTED) else ""
    raise InputError(f"Cannot play the {names.unknown('rule', name, known)}.{advice}")


def _require_unseen(field: list[Entry], seeds: list[int]) -> None:
    for name, _, rule in field:
        seen = np.union1d(rule.trained_on, rule.tuned_on) if isinstance(rule, FittedRule) else np.empty(0)
        seen = np.arange(*rule.seeds) if isinstance(rule, LearnedPolicy) else seen
        if count := np.isin(seeds, seen).sum():
            raise InputError(
                f"{name} was fitted on {count:,} of these episodes. Play others, with --first-seed {seen.max() + 1}."
            )


def _side_by_side(player: players.Player, env: IncidentResponseEnv, seeds: list[int]) -> Iterator[tuple[int, Outcome]]:
    runs = start_together(env._settings, seeds, labelled=player.reads_labels, summarised=player.reads_summaries)
    return ((run.hidden.seed, outcome_of(run)) for run in player.play(runs) or runs)


def _one_by_one(
    name: str, policy: Policy, strict: bool, env: IncidentResponseEnv, seeds: list[int]
) -> Iterator[tuple[int, Outcome]]:
    """A policy may keep a memory, so its episodes cannot take turns."""
    for seed in seeds:
        remarks = Remarks(name, strict)
        outcome = outcome_of(play_episode(policy, env, seed, remarks))
        yield seed, outcome | {"unusable": remarks.unusable, "asked_for_hidden": remarks.asked_for_hidden}
