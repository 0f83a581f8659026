"""`tegva.benchmark.play`: every policy plays the same episodes, with the same incidents, noise and tool draws."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from tegva.benchmark.rules.base import Rule
from tegva.benchmark.rules.margins import HOW_TO_OFFER, require_margin
from tegva.benchmark.scoring.user_models import Model, scaling_of
from tegva.dataset.reading.reader import Dataset, Location
from tegva.dataset.reading.subsets import Where
from tegva.dataset.scaler import Scaler
from tegva.errors import InputError
from tegva.kernel import Kernel
from tegva.playing import LATEST_HAND_OVER
from tegva.playing.candidate_rules import by_model
from tegva.playing.keeping import keep_secret, kept_folder, kept_secret, open_kept
from tegva.playing.lineup import line_up
from tegva.playing.outcomes import Outcome
from tegva.playing.players import ORACLES, PLANNER, Player, choosing_player, view_player
from tegva.playing.scores import breakdown, scores_of
from tegva.playing.seeds import choose_episodes, secret_first_seed
from tegva.playing.source import describe_world, open_source, require_named_follow_up
from tegva.playing.tables import results_table
from tegva.playing.view_players import refuse_unusable
from tegva.recipe import Recipe, names
from tegva.recipe.effects import BELIEF_KEYS, LABELLING_KEYS, ROLLOUT_KEYS
from tegva.recipe.loading import RecipeSource, refuse_unused
from tegva.simulation.moves import whole_number
from tegva.simulation.settings import File, Settings
from tegva.simulation.view_policies import Policy, in_flight_for, require_policy, reset
from tegva.statistics.bootstrap import FEWEST_EPISODES, TOO_FEW
from tegva.statistics.pool import build_of
from tegva.store.result_tables import Results
from tegva.store.versions import require_current_rules
from tegva.user_code.awaiting import MOST_IN_FLIGHT
from tegva.work.folder import StoredResults
from tegva.work.progress import Advance, lines_of_progress
from tegva.work.runners import Runner, check_workers, open_runner

NO_MARGIN = (
    "Without --margin, a model departs from the follow-up for any predicted saving. "
    "`tegva evaluate OUT --model ...` names the margin that does best on the validation split."
)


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
    secret_seeds: bool = False,
    where: Where = (),
    by: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    hand_over: int | None = None,
    margin: float | None = None,
    kernel: Kernel | File | None = None,
    workers: int | None = None,
    ray: str | None = None,
    concurrency: int | None = None,
    keep: File | None = None,
    strict: bool = False,
    notify: Callable[[str], None] = lambda text: None,
) -> Results:
    """Score policies on whole episodes, and return what `tegva play --json` prints. The result has `.table()`.

    source: a recipe; or a build, whose recipe is played and on whose training split the baselines are fitted.
    rules: names or `Rule` objects; by default all but the oracles and `planner`. The paper's two playbooks,
        `frugal` and `seer` always play.
    load: saved rules, or folders of them or of `tegva.learn`.
    models: callables from a batch to its candidates' costs, by name, as `evaluate` takes them.
    scaler: the set that the models were trained on, whose scaling they then get. By default it is the source.
    policies: functions of a view, by name. A `reset` method is called before each episode. They may be async, and
        one with the attribute `policy_batched` answers a list of views.
    episodes, first_seed: the seeds to play. By default they follow the recipe's own, so no rule has seen them.
    secret_seeds: draw a first seed that no policy can know, and report it in the result. A `keep` folder keeps it.
    where: play only those of the episodes that meet these conditions, as in `Dataset.where`.
    by: an episode field to break the scores down by.
    overrides: dotted keys that change the recipe.
    hand_over: let the recipe's follow-up take over from each rule and model after this many decisions.
    margin: in a world that offers `follow_up`, each of the `models` takes that unless it predicts that another
        candidate saves more than this many points. By default it is 0.
    kernel: run the process on the authors' kernel, in this file.
    workers, ray: where to play, as for `tegva.build`. By default it is this process alone.
    concurrency: how many episodes an async policy has in flight, by default 1, or a batched one, by default 64.
    keep: a folder in which each finished episode is stored with its moves, for `tegva.review` and for the next
        call to resume from.
    strict: stop at a policy's first unusable answer, which otherwise counts as doing nothing.
    notify: is called with each line of progress.
    """
    data, recipe = open_source(source, overrides)
    if secret_seeds and first_seed is not None:
        raise InputError("--secret-seeds draws the first seed itself. Leave out that option or --first-seed.")
    earlier_secret = kept_secret(keep) if secret_seeds and keep is not None else None
    if secret_seeds:
        first_seed = earlier_secret or secret_first_seed()
    chosen = choose_episodes(recipe, first_seed, episodes, where, by)
    seeds = chosen.seeds
    hand_over = None if hand_over is None else whole_number("hand-over", hand_over, 0, LATEST_HAND_OVER)
    concurrency = None if concurrency is None else whole_number("concurrency", concurrency, 1, MOST_IN_FLIGHT)
    workers = 1 if workers is None and ray is None else workers
    check_workers(workers, ray)
    rules = [rules] if isinstance(rules, str | Rule) else rules
    has_oracle = any(isinstance(each, str) and names.find(each, ORACLES) for each in rules or ())
    follow_up_plays = hand_over is not None or recipe.decisions.asks_follow_up
    has_planner = any(isinstance(each, str) and names.find(each, [PLANNER]) for each in rules or ())
    used = [*(BELIEF_KEYS if has_planner or policies else ()), *["follow_up"] * follow_up_plays]
    refuse_unused(
        overrides, "play", (*LABELLING_KEYS, *(key for key in ROLLOUT_KEYS if not (has_oracle or key in used)))
    )
    if has_planner and recipe.why_no_belief:
        raise InputError(f"The planner cannot play here: {recipe.why_no_belief}.")
    if (follow_up_plays or has_planner) and data is not None:
        require_named_follow_up(data, overrides)
    _check_margin(margin, bool(models), recipe)
    if data is not None:
        require_current_rules(build_of(data, "playing episodes").manifest.plan, data.path)
    if keep is not None:
        recipe = kept_folder(keep).recipe_to_go_on(recipe, overrides)
    settings = Settings.of(recipe, kernel)
    settings.warn_if_unsuited(seeds[0])
    settings.warn_if_unsuited(seeds[-1])

    notices = [TOO_FEW] if len(seeds) < FEWEST_EPISODES else []
    notices += () if data is None else data.notices
    if secret_seeds:
        drawn_by = f"An earlier run in {keep} drew these secret seeds" if earlier_secret else "These seeds were secret"
        notices.append(f"{drawn_by}. To play them again, give --first-seed {first_seed}.")

    def tell(notice: str) -> None:
        notices.append(notice)
        notify(notice)

    own = []
    if models or scaler is not None:
        scaling = scaling_of(data, scaler, models or ())
        notices.append(scaling.notice(models or ()))
        for name, model in (models or {}).items():
            choose = partial(by_model, name, model, scaling.scaler, margin or 0.0)
            depends_on = (model, scaling.scaler, *([margin] if margin else []))
            own.append((name, choosing_player(choose, hand_over, *depends_on)))
        if margin is None and recipe.decisions.follow_up_candidates:
            notices.append(NO_MARGIN)
    for name, policy in (policies or {}).items():
        require_policy(name, policy)
        if keep is not None:
            reset(policy)  # What it remembers of an earlier episode is no part of its identity.
        in_flight, notice = in_flight_for(name, policy, concurrency, "episode")
        if notice:
            tell(notice)
        own.append((name, view_player(name, policy, strict, keep is not None, in_flight)))
    paths = [load] if isinstance(load, str | os.PathLike) else load
    players = _by_name([*line_up(rules, paths, data, recipe, seeds, hand_over, notify), *own])

    kept = {} if keep is None else open_kept(keep, settings, hand_over, players, tell)
    if secret_seeds and keep is not None and not earlier_secret:
        keep_secret(keep, chosen.drawn.start)
    outcomes = {}
    with open_runner(workers, ray) as runner:
        for name, player in players.items():
            done = _kept_outcomes(name, kept.get(name), seeds, strict)
            left = [seed for seed in seeds if seed not in done]
            notify(f"Playing {name} on {len(left):,} episodes" + (f"; {len(done):,} are kept" if done else ""))
            done |= _play_on(runner, player, settings, left, kept.get(name), notify)
            outcomes[name] = [done[seed] for seed in seeds]
    about = {
        "world": describe_world(data, recipe, settings.kernel is not None),
        "first_seed": chosen.drawn.start,
        "episodes": len(seeds),
        "seeds": seeds,
        "where": {"conditions": chosen.where, "among": len(chosen.drawn)} if chosen.where else None,
        "hand_over": hand_over,
        "follow_up": recipe.without_folders().follow_up,
        "notices": notices,
        "reads_hidden": [name for name, player in players.items() if player.reads_hidden],
    }
    by_field = {} if chosen.by is None else {"by": breakdown(outcomes, chosen.by, chosen.groups)}
    return Results(about | scores_of(outcomes, seeds) | by_field, results_table)


def _check_margin(margin: float | None, has_models: bool, recipe: Recipe) -> None:
    if margin is None:
        return
    require_margin(margin)
    if not has_models:
        raise InputError("--margin is for a --model, and none is given. A fitted rule has its own margin.")
    if not recipe.decisions.follow_up_candidates:
        raise InputError(
            "--margin is for departing from the candidate follow_up, which this world does not offer. "
            f"Leave it out, or build and play with {HOW_TO_OFFER}."
        )


def _by_name(players: list[tuple[str, Player]]) -> dict[str, Player]:
    if len(dict(players)) < len(players):
        raise InputError(f"Two policies have the same name: {', '.join(name for name, _ in players)}. Rename one.")
    return dict(players)


def _kept_outcomes(name: str, kept: StoredResults | None, seeds: list[int], strict: bool) -> dict[int, Outcome]:
    outcomes = {seed: _without_moves(json.loads(data)) for seed, data in kept.load_all(seeds).items()} if kept else {}
    for seed, outcome in outcomes.items():
        if strict and outcome["unusable"]:
            raise refuse_unusable(name, seed, *outcome["unusable"][0])
    return outcomes


def _without_moves(outcome: Outcome) -> Outcome:
    """Return what the scores need of an outcome. The moves of many episodes would fill the memory."""
    return {part: value for part, value in outcome.items() if part != "moves"}


def _play_on(
    runner: Runner,
    player: Player,
    settings: Settings,
    seeds: list[int],
    kept: StoredResults | None,
    notify: Callable[[str], None],
) -> dict[int, Outcome]:
    """Share the seeds out among the runner's workers, and return the outcomes by seed."""
    if player.is_async and seeds:  # It plays in this process, and mostly waits.
        with lines_of_progress(notify, "Played", len(seeds), "episode") as advance:
            return _play_batch(player.play, settings, kept, seeds, advance)
    size = max(1, -(-len(seeds) // runner.workers))
    if player.in_flight == 1:  # Otherwise a new episode begins whenever one ends, and batches would only hold that up.
        size = min(size, player.most_in_batch)
    batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    task = partial(_play_batch, player.play, settings, kept and kept.for_workers(runner))
    outcomes: dict[int, Outcome] = {}
    with lines_of_progress(notify, "Played", len(seeds), "episode", runner) as advance:
        for played in runner.map(task, batches):
            outcomes |= played
            advance(len(played))
    return outcomes


def _play_batch(
    play: Callable[[Settings, list[int]], Iterable[tuple[int, Outcome]]],
    settings: Settings,
    kept: StoredResults | None,
    seeds: list[int],
    advance: Advance = lambda count: None,
) -> dict[int, Outcome]:
    outcomes = {}
    for seed, outcome in play(settings, seeds):
        outcomes[seed] = _without_moves(outcome)
        if kept:
            kept.store(seed, json.dumps(outcome).encode())
        advance(1)
    return outcomes
