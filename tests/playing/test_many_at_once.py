"""Async and batched policies, with many episodes in flight."""

import asyncio
import functools
import threading

import numpy as np
import pytest

import tegva
from tegva.benchmark import play
from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.simulation.live import replay_episode
from tegva.simulation.settings import Settings, behaviour_code

SHORT = {"incidents.onset": [300, 600], "incidents.duration": 900}
QUICK = {"rules": [], "episodes": 5, "overrides": SHORT}


def plain(view):
    """It has a memory, leaves draws to tegva, and sometimes answers nonsense."""
    calls = view.notes["calls"] = view.notes.get("calls", 0) + 1
    return "nonsense" if calls == 3 else {view.playbook("act_first"): 0.7, "query_historian(source:feeds)": 0.3}


def batched(function):
    function.policy_batched = True
    return function


def test_async_and_batched_policies_score_as_in_serial_play():
    waiting, sizes, delays = [], {"async": [], "batched": []}, np.random.default_rng(0)

    async def awaited(view):
        waiting.append(view)
        sizes["async"].append(len(waiting))
        while len(sizes["async"]) < 3:  # The first call is answered only once two more have come.
            await asyncio.sleep(0.001)
        await asyncio.sleep(delays.uniform(0, 0.003))
        waiting.remove(view)
        return plain(view)

    @batched
    def together(views):
        sizes["batched"].append(len(views))
        return list(map(plain, views))

    @batched
    async def both(views):
        return list(map(plain, views))

    others = {"async": functools.partial(awaited), "batched": together, "both": both}
    results = play("stress", policies={"plain": plain} | others, concurrency=3, **QUICK)
    for name in others:
        for key in ("episode_costs", "scores", "tool_use"):
            assert results[key][name] == results[key]["plain"]
    unusable = [(each["seed"], each["step"]) for each in results["unusable"]]
    assert unusable == unusable[:5] * 4
    assert max(sizes["async"]) == max(sizes["batched"]) == 3
    assert results["notices"][-1].startswith("plain plays one episode at a time")


def test_a_batch_stays_full_while_its_episodes_sleep_for_different_times():
    sizes = []

    @batched
    def sleepy(views):
        sizes.append(len(views))
        for view in views:
            view.wake_at_news()
        return [view.playbook("frugal") for view in views]

    play("stress", policies={"sleepy": sleepy}, concurrency=3, **QUICK)
    assert sizes == sorted(sizes, reverse=True) and sizes[0] == 3


def test_the_episodes_in_flight_are_kept_after_an_exception_and_the_rest_resume(tmp_path):
    failures, lines = [TimeoutError("no answer")], []

    async def flaky(view):
        if failures:
            raise failures.pop()
        return plain(view)

    flaky.policy_version = "1"
    options = QUICK | {"policies": {"flaky": flaky}, "concurrency": 3, "keep": tmp_path}
    with pytest.raises(TimeoutError, match=r"raised by flaky at step \d+ of seed 501000"):
        play("stress", **options)
    resumed = play("stress", notify=lines.append, **options)
    assert "Playing flaky on 3 episodes; 2 are kept" in lines
    assert resumed == play("stress", policies={"flaky": plain}, **QUICK)


def test_an_answer_that_raises_when_it_is_read_ends_only_its_own_episode(tmp_path):
    answers = [(1 / 0 for _ in "x")]

    async def lazy(view):
        return answers.pop() if answers else "nothing"

    with pytest.raises(ZeroDivisionError, match="raised by lazy"):
        play("stress", policies={"lazy": lazy}, concurrency=3, keep=tmp_path, **QUICK)
    assert tegva.review(tmp_path)["episodes"] == 2


def test_without_a_folder_an_exception_cancels_the_other_calls():
    calls, cancelled = [], threading.Event()

    async def stuck(view):
        calls.append(view)
        if len(calls) == 2:
            raise TimeoutError
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            cancelled.set()

    with pytest.raises(TimeoutError):
        play("stress", policies={"stuck": stuck}, concurrency=2, **QUICK)
    assert cancelled.wait(30) and len(calls) == 2


def test_play_works_inside_a_running_loop_and_a_plain_policy_may_run_its_own():
    async def agent(view):
        return plain(view)

    async def cell():
        return play("stress", policies={"agent": agent}, concurrency=2, **QUICK | {"episodes": 2})

    wrapped = play("stress", policies={"agent": lambda view: asyncio.run(agent(view))}, **QUICK | {"episodes": 2})
    assert asyncio.run(cell()) == wrapped


class Remembering:
    resets = 0

    async def reset(self):
        self.resets += 1

    async def __call__(self, view):
        return "nothing"


def test_a_policy_that_remembers_one_episode_plays_only_one_at_a_time():
    policy = Remembering()
    with pytest.raises(InputError, match=r"view\.notes"):
        play("stress", policies={"mine": policy}, concurrency=2, **QUICK)
    play("stress", policies={"mine": policy}, **QUICK | {"episodes": 2})
    assert policy.resets == 2


def test_a_batch_needs_one_answer_for_each_view():
    with pytest.raises(InputError, match="given 5 and returned 4"):
        play("stress", policies={"short": batched(lambda views: ["nothing"] * (len(views) - 1))}, **QUICK)


def test_an_async_policy_that_exits_does_not_hang_the_run():
    async def leaves(view):
        raise SystemExit("no key")

    with pytest.raises(RuntimeError, match="no key"):
        play("stress", policies={"leaves": leaves}, **QUICK)


def test_an_async_batched_policy_plays_a_builds_episode(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "def one(view):\n    return view.playbook('act_first')\n"
        "async def many(views):\n    return list(map(one, views))\n"
        "many.policy_batched = True\n"
    )
    recipes = [load_recipe("stress", SHORT | {"behaviour": f"{file.as_posix()}:{name}"}) for name in ("one", "many")]
    one, many = (replay_episode(Settings(each, behaviour=behaviour_code(each)), 500002) for each in recipes)
    assert one.submissions == many.submissions != ()
