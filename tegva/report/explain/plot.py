"""Plotting a decision: the plant's path toward its limit, in each world (rows) under each leading candidate."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tegva.report import plant_plots as plots
from tegva.report.explain.story import Story, best_of
from tegva.report.explain.text import heading, verdict
from tegva.simulation import TRIP_READINGS, Simulation
from tegva.statistics.formatting import fixed
from tegva.vocabulary import TRIP_REASONS
from tegva.vocabulary.clock import seconds

FEWEST_CANDIDATES, MOST_CANDIDATES, MOST_REPLICATES = 3, 4, 8
LEAD_IN_STEPS, LONGEST_PAST_STEPS = 150, 3000


class Rollout(NamedTuple):
    field: np.ndarray  # [steps, channels], from the decision on
    trip_code: int


def leading_candidates(story: Story) -> list[Story]:
    """Return the candidates to plot, cheapest under belief first.

    They are the best observation, the best other action and the best in each world. If those are too few, the
    playbooks' choices and then the cheapest others are added.
    """
    candidates = story["candidates"]
    bests = [best_of(story, "belief", gathers) for gathers in (True, False)]
    bests += [min(candidates, key=lambda each: each["worlds"][w]["cost"]) for w in range(len(candidates[0]["worlds"]))]
    leaders = {each["action"]: each for each in bests if each}
    for each in sorted(candidates, key=lambda each: each["action"] not in story["playbook"].values()):
        if len(leaders) < FEWEST_CANDIDATES:
            leaders[each["action"]] = each
    return sorted(leaders.values(), key=lambda each: each["belief_rank"])[:MOST_CANDIDATES]


def story_figure(story: Story, run: Simulation) -> Figure:
    """Return the figure of a story. `run` stands at the decision, and the rollouts are run again from it."""
    leaders, numbers = leading_candidates(story), [each["world"] for each in story["candidates"][0]["worlds"]]
    worlds = len(numbers)
    grid = [[_rollouts(story, run, number, leader) for leader in leaders] for number in numbers]
    codes = [_limit_to_show(row, grid) for row in grid]
    figure = Figure(figsize=(max(0.8 + 3.8 * len(leaders), 9), 1.3 + 3 * worlds), layout="constrained")
    figure.suptitle(f"{heading(story)}\nOn the evidence, {verdict(story, 'belief')}", fontsize=11, wrap=True)
    first: Axes | None = None
    for world, strip in enumerate(figure.subfigures(worlds, 1, squeeze=False)[:, 0]):
        strip.suptitle(_world_title(story, numbers[world]), fontsize=11, fontweight="bold")
        panels = strip.subplots(1, len(leaders), sharex=True, sharey=True, squeeze=False)[0]
        if first is not None and codes[world] == codes[0]:
            panels[0].sharey(first)
        first, channel = first or panels[0], TRIP_READINGS[codes[world]].channel
        for axes, leader, rollouts, colour in zip(panels, leaders, grid[world], plots.COLOURS, strict=False):
            _draw_past(axes, story, run, numbers[world], channel)
            _draw_rollouts(axes, rollouts, channel, colour)
            _label_panel(axes, story, leader, world, colour)
            plots.draw_limit(axes, codes[world])
            if world == worlds - 1:
                axes.set_xlabel("minutes from the decision (dotted: onset)")
        panels[0].set_ylabel(plots.channel_words(channel))
    return figure


def _rollouts(story: Story, run: Simulation, world: int, candidate: Story) -> list[Rollout]:
    horizon = round(story["horizon"] / seconds(1))  # a relabelled set may stop before the rollout does
    rollouts = []
    for replicate in range(min(story["replicates"], MOST_REPLICATES)):
        steps, trip_code, _, path = run.hidden.rollout(candidate["action"], replicate, world)
        rollouts.append(Rollout(path["field"][: horizon + 1], trip_code if steps <= horizon else 0))
    return rollouts


def _limit_to_show(row: list[list[Rollout]], grid: list[list[list[Rollout]]]) -> int:
    """Return the trip code to plot in a row: its commonest trip, or else any row's, or else the nearest limit."""
    everywhere = [rollout for world in grid for panel in world for rollout in panel]
    for rollouts in ([rollout for panel in row for rollout in panel], everywhere):
        if trips := Counter(rollout.trip_code for rollout in rollouts if rollout.trip_code):
            return trips.most_common(1)[0][0]
    return plots.nearest_limit([rollout.field for rollout in everywhere])


def _world_title(story: Story, world: int) -> str:
    about = story["worlds"][world]
    weight = f" (posterior {about['weight']:.2f})" if story["posterior"] else ""
    return f"{'Its twin' if world else 'What happened'}: {about['what']}{weight}"


def _draw_past(axes: Axes, story: Story, run: Simulation, world: int, channel: int) -> None:
    step, onset_step = story["step"], run.hidden.worlds[world].incident.onset_step
    first = max(min(onset_step, step) - LEAD_IN_STEPS, step - LONGEST_PAST_STEPS)
    readings = run.hidden.trajectory(world)["field"][first:, channel]
    axes.plot(seconds(np.arange(first - step, 1)) / 60, readings, color="0.15", linewidth=1.2)
    if onset_step >= first:
        axes.axvline(seconds(onset_step - step) / 60, color="0.4", linewidth=0.8, linestyle=":")
    axes.set_xlim(seconds(first - step) / 60, story["horizon"] / 60 * 1.02)
    plots.tidy(axes)


def _draw_rollouts(axes: Axes, rollouts: list[Rollout], channel: int, colour: str) -> None:
    trips: dict[int, list[tuple[float, float]]] = {}
    for rollout in rollouts:
        minutes, readings = seconds(np.arange(len(rollout.field))) / 60, rollout.field[:, channel]
        axes.plot(minutes, readings, color=colour, linewidth=1.2, alpha=0.8)
        if rollout.trip_code:
            plots.mark_trip(axes, minutes[-1], readings[-1])
            trips.setdefault(rollout.trip_code, []).append((minutes[-1], readings[-1]))
    for code, places in trips.items():
        first, last = (f"{place[0]:.0f}" for place in (min(places), max(places)))
        plots.name_trip(
            axes, TRIP_REASONS[code], f"{first if first == last else f'{first} to {last}'} min", min(places)
        )


def _label_panel(axes: Axes, story: Story, candidate: Story, world: int, colour: str) -> None:
    outcome = candidate["worlds"][world]
    belief = (
        f"; over {'both' if len(story['worlds']) == 2 else 'all'} worlds {fixed(candidate['belief'], '.1f')}"
        if story["posterior"]
        else ""
    )
    facts = f"{len(outcome['trips'])} of {story['replicates']} trip; cost {fixed(outcome['cost'], '.1f')}{belief}"
    size = min(10, 440 / len(candidate["action"]))  # some sensors have very long names
    axes.set_title(f"{candidate['action']}\n{facts}", fontsize=size, color=colour)
