"""Time the calls that play live episodes, and print the CPU milliseconds of each as JSON.

It runs in either version, and leaves out the calls that a version lacks. Usage: live_calls.py RECIPE EPISODES [NAME...]
"""

import json
import pickle
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium

import tegva
from tegva.benchmark import play

ENVIRONMENT, FIRST_SEED = "tegva/IncidentResponse-v1", 3000


def hesitant(view: Any) -> object:
    plan = view.playbook("frugal")
    return {plan: 0.8, "nothing": 0.2} if plan else "nothing"


def with_views(recipe: str, episodes: int, read: Callable[[Any], object]) -> None:
    """Follow a playbook in each episode, and read something of every view."""
    for seed in range(FIRST_SEED, FIRST_SEED + episodes):
        run = tegva.Simulation(recipe, seed=seed)
        while run.advance():
            read(view := run.view())
            run.submit(view.playbook("frugal"))


def at_decisions(recipe: str, episodes: int, call: Callable[[Any], object]) -> None:
    """Make a call at the first decision of each episode."""
    for seed in range(FIRST_SEED, FIRST_SEED + episodes):
        run = tegva.Simulation(recipe, seed=seed)
        while run.advance() and not run.view().is_decision:
            pass
        if not run.over:
            call(run)


def in_environment(recipe: str, episodes: int, observation: str) -> None:
    env = gymnasium.make(ENVIRONMENT, recipe=recipe, observation=observation)
    for seed in range(FIRST_SEED, FIRST_SEED + episodes):
        env.reset(seed=seed)
        while not any(env.step(env.unwrapped.playbook("frugal"))[2:4]):
            pass


def kept_and_reviewed(recipe: str, episodes: int) -> None:
    review = tegva.review
    with tempfile.TemporaryDirectory() as folder:
        play(recipe, rules=["act_first"], episodes=episodes, first_seed=FIRST_SEED, keep=folder)
        review(folder, policies="act_first")
        for seed in range(FIRST_SEED, FIRST_SEED + episodes):
            review(folder, seed=seed, policies="act_first")


def kept(recipe: str, episodes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        play(recipe, rules=[], episodes=8 * episodes, keep=folder)


def calls(recipe: str, episodes: int) -> dict[str, Callable[[], object]]:
    """Return the calls by name. `play` gets eight times as many episodes, and always plays its four references too."""
    played = partial(play, recipe, episodes=8 * episodes)
    viewed, decided = partial(with_views, recipe, episodes), partial(at_decisions, recipe, episodes)
    return {
        "play": partial(played, rules=[]),
        "play --keep": partial(kept, recipe, episodes),
        "play random": partial(played, rules=["random"]),
        "play view": partial(played, rules=[], policies={"hesitant": hesitant}),
        "review": partial(kept_and_reviewed, recipe, episodes),
        "simulate": lambda: [tegva.simulate("IDV8", seed=FIRST_SEED + each) for each in range(episodes)],
        **{f"env {kind}": partial(in_environment, recipe, episodes, kind) for kind in ("flat", "evidence", "text")},
        "view.playbook": partial(viewed, lambda view: None),
        "view.candidates": partial(viewed, lambda view: (view.candidates, view.at_work)),
        "view.evidence": partial(viewed, lambda view: view.evidence),
        "view.tools": partial(viewed, lambda view: view.tools()),
        "view.history": partial(viewed, lambda view: view.history.items),
        "view.wake_at_news": partial(viewed, lambda view: view.wake_at_news()),
        "first decision": partial(decided, lambda run: None),
        "copy": partial(decided, lambda run: [run.copy() for _ in range(20)]),
        "pickle": partial(decided, lambda run: [pickle.loads(pickle.dumps(run)) for _ in range(5)]),
        "hidden.sample": partial(decided, lambda run: [run.hidden.sample(each) for each in range(10)]),
        "hidden.label": partial(decided, lambda run: run.hidden.label()),
        "hidden.rollout": partial(decided, lambda run: run.hidden.rollout("monitor(300)", 0)),
        "belief": partial(decided, lambda run: run.view().belief()),
        "belief.costs": partial(decided, lambda run: run.view().belief().costs(run.view().candidates)),
    }


def main() -> None:
    recipe, episodes, *names = sys.argv[1:]
    first, times = calls(recipe, 1), {}
    for name, call in calls(recipe, int(episodes)).items():
        if names and name not in names:
            continue
        try:
            first[name]()  # This loads the compiled code.
        except AttributeError:
            continue
        started = time.process_time()
        call()
        times[name] = round(1000 * (time.process_time() - started))
    print(json.dumps(times))


if __name__ == "__main__":
    main()
