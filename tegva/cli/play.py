"""`tegva play`."""

import json
import sys
from contextlib import redirect_stdout
from typing import Annotated

from cyclopts import Parameter

from tegva.cli.evaluate import _notify, _own_models
from tegva.cli.options import By, Flag, Json, Repeated, TableFile, Where
from tegva.errors import InputError


def play(
    source: str | None = None,
    /,
    *,
    recipe: str | None = None,
    rule: Repeated = (),
    load: Repeated = (),
    model: Repeated = (),
    scaler: str | None = None,
    policy: Repeated = (),
    episodes: int = 200,
    first_seed: int | None = None,
    secret_seeds: Flag = False,
    where: Where = (),
    by: By = None,
    assignments: Annotated[Repeated, Parameter(name="--set")] = (),
    hand_over: int | None = None,
    margin: float | None = None,
    kernel: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    concurrency: int | None = None,
    keep: str | None = None,
    strict: Flag = False,
    table: TableFile = None,
    as_json: Json = False,
) -> None:
    """Score rules and policies on whole episodes, all on the same seeds and noise.

    Parameters
    ----------
    source
        A build, whose recipe is played and on which the baselines are fitted; or a recipe's name or .toml file.
    recipe
        A recipe's name or file, in place of SOURCE. A build with the same name is then not looked at.
    rule
        Play this rule beside the baselines. May be repeated. By default, all but the slow oracles and planner.
    load
        A rule saved by `tegva evaluate --save`, or a folder of them, in place of fitting; or the folder of
        `tegva learn`. May be repeated.
    model
        FILE.py:FUNCTION from a batch to its candidates' costs, as for `tegva evaluate`. May be repeated.
    scaler
        The build that the model was trained on, whose scaling it then gets. By default SOURCE.
    policy
        FILE.py:FUNCTION from a view to its move. May be repeated.
    episodes
        How many episodes each policy plays.
    first_seed
        The first episode's seed. By default it follows the recipe's own seeds.
    secret_seeds
        Draw fresh seeds, which no policy can look up, and report them afterwards.
    assignments
        KEY=VALUE, to change the recipe that is played. May be repeated.
    hand_over
        Let the recipe's follow-up take over from each rule and model after this many decisions.
    margin
        Where the follow-up's move is a candidate, a model makes it unless it predicts that another saves more than
        this many points. By default 0.
    kernel
        Run the process on the authors' kernel, in this file.
    workers
        How many processes play. By default one, or all the cores of a Ray cluster.
    ray
        Play on Ray: local, auto, or the HOST:PORT of a cluster's head.
    concurrency
        How many episodes an async policy has in flight, by default 1; or how many views a batched policy gets in one
        call at most, by default 64.
    keep
        Store each finished episode with its moves in this folder, to resume from and for `tegva review`.
    strict
        Stop at a policy's first unusable answer. By default it counts as doing nothing, and is reported.
    """
    from tegva.playing.play import play as play_episodes
    from tegva.playing.tables import results_text
    from tegva.recipe import load_recipe, parse_overrides
    from tegva.store.result_tables import check_table_file

    if (source is None) == (recipe is None):
        raise InputError("Name one world to play: a build or a recipe as SOURCE, or a recipe with --recipe.")
    check_table_file(table)
    with redirect_stdout(sys.stderr):  # What a user's code prints must not spoil the JSON.
        results = play_episodes(
            load_recipe(recipe, parse_overrides(assignments)) if recipe is not None else str(source),
            rules=rule or None,
            load=load,
            models=_own_models(model, ()),
            scaler=scaler,
            policies=_own_models(policy, (), "policy"),
            episodes=episodes,
            first_seed=first_seed,
            secret_seeds=secret_seeds,
            where=where,
            by=by,
            overrides=parse_overrides(assignments),
            hand_over=hand_over,
            margin=margin,
            kernel=kernel,
            workers=workers,
            ray=ray,
            concurrency=concurrency,
            keep=keep,
            strict=strict,
            notify=_notify,
        )
    print(json.dumps(results) if as_json else results_text(results))
    if table:
        results.table().write(table)
