"""Plotting a decision: the plant's path toward its limit, in each world (rows) under each leading candidate."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tegva.report import plant_plots as plots
from tegva.report.explain.story import Story, best_of
from tegva.report.explain.text import heading, verdict
from tegva.report.tool_bars import BAR_HEIGHT, Course, bar_rows, draw_tool_bars, finish_strip, label_row
from tegva.simulation import TRIP_READINGS, Simulation
from tegva.statistics.formatting import fixed
from tegva.vocabulary import TRIP_REASONS
from tegva.vocabulary.clock import seconds

FEWEST_CANDIDATES, MOST_CANDIDATES, MOST_REPLICATES = 3, 4, 8
LEAD_IN_STEPS, LONGEST_PAST_STEPS = 150, 3000
MOST_TOOL_ROWS, PANEL_INCHES, ROW_INCHES = 6, 2.4, 0.29


class Rollout(NamedTuple):
    field: np.ndarray  # [steps, channels], from the decision on
    trip_code: int
    tools: Course  # those before the decision too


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
    strip_rows = [max(1, *map(_strip_rows, row)) for row in grid]
    heights = [0.9 + PANEL_INCHES + ROW_INCHES * rows for rows in strip_rows]
    figure = Figure(figsize=(max(0.8 + 3.8 * len(leaders), 9), 1 + sum(heights)), layout="constrained")
    figure.suptitle(f"{heading(story)}\nOn the evidence, {verdict(story, 'belief')}", fontsize=11, wrap=True)
    first: Axes | None = None
    for world, strip in enumerate(figure.subfigures(worlds, 1, squeeze=False, height_ratios=heights)[:, 0]):
        strip.suptitle(_world_title(story, numbers[world]), fontsize=11, fontweight="bold")
        shares = [PANEL_INCHES, ROW_INCHES * strip_rows[world]]
        panels, below = strip.subplots(2, len(leaders), sharex=True, sharey="row", squeeze=False, height_ratios=shares)
        if first is not None and codes[world] == codes[0]:
            panels[0].sharey(first)
        first, channel = first or panels[0], TRIP_READINGS[codes[world]].channel
        for axes, leader, rollouts, colour in zip(panels, leaders, grid[world], plots.COLOURS, strict=False):
            _draw_past(axes, story, run, numbers[world], channel)
            _draw_rollouts(axes, rollouts, channel, colour)
            _label_panel(axes, story, leader, world, colour)
            plots.draw_limit(axes, codes[world])
        for axes, rollouts, colour in zip(below, grid[world], plots.COLOURS, strict=False):
            _draw_strip(axes, story, rollouts, colour)
            finish_strip(axes, strip_rows[world])
            if world == worlds - 1:
                axes.set_xlabel("minutes from the decision (dotted: onset)")
        panels[0].set_ylabel(plots.channel_words(channel))
    return figure


def _rollouts(story: Story, run: Simulation, world: int, candidate: Story) -> list[Rollout]:
    horizon = round(story["horizon"] / seconds(1))  # a relabelled set may stop before the rollout does
    start, rollouts = seconds(_first_step(story, run, world)), []
    for replicate in range(min(story["replicates"], MOST_REPLICATES)):
        (steps, trip_code, _, path), runs = run.hidden.rollout_with_tools(candidate["action"], replicate, world)
        end = story["time"] + seconds(min(steps, horizon))
        shown = [each for each in runs if start < (each.ended or end) and (each.started or each.ended or end) < end]
        rollouts.append(Rollout(path["field"][: horizon + 1], trip_code if steps <= horizon else 0, Course(shown, end)))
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


def _first_step(story: Story, run: Simulation, world: int) -> int:
    """Return the step at which a world's panels begin."""
    step, onset_step = story["step"], run.hidden.worlds[world].incident.onset_step
    return max(min(onset_step, step) - LEAD_IN_STEPS, step - LONGEST_PAST_STEPS)


def _draw_past(axes: Axes, story: Story, run: Simulation, world: int, channel: int) -> None:
    step, onset_step = story["step"], run.hidden.worlds[world].incident.onset_step
    first = _first_step(story, run, world)
    readings = run.hidden.trajectory(world)["field"][first:, channel]
    axes.plot(seconds(np.arange(first - step, 1)) / 60, readings, color="0.15", linewidth=1.2)
    if onset_step >= first:
        axes.axvline(seconds(onset_step - step) / 60, color="0.4", linewidth=0.8, linestyle=":")
    axes.set_xlim(seconds(first - step) / 60, story["horizon"] / 60 * 1.02)
    plots.tidy(axes)


def _draw_rollouts(axes: Axes, rollouts: list[Rollout], channel: int, colour: str) -> None:
    for rollout in rollouts:
        minutes, readings = seconds(np.arange(len(rollout.field))) / 60, rollout.field[:, channel]
        axes.plot(minutes, readings, color=colour, linewidth=1.2, alpha=0.8)
        if rollout.trip_code:
            plots.mark_trip(axes, minutes[-1], readings[-1])


def _strip_rows(rollouts: list[Rollout]) -> int:
    tools = bar_rows([rollout.tools for rollout in rollouts], MOST_TOOL_ROWS)
    return len(_trip_minutes(rollouts)) + len(set(tools.values()))


def _trip_minutes(rollouts: list[Rollout]) -> dict[int, list[float]]:
    """Return the times of the trips, by their code."""
    trips: dict[int, list[float]] = {}
    for rollout in rollouts:
        if rollout.trip_code:
            trips.setdefault(rollout.trip_code, []).append(seconds(len(rollout.field) - 1) / 60)
    return trips


def _draw_strip(axes: Axes, story: Story, rollouts: list[Rollout], colour: str) -> None:
    """Draw the tools under a panel, with a line for each replicate. The trips are named here, clear of the curves."""
    courses = [rollout.tools for rollout in rollouts]
    rows = bar_rows(courses, MOST_TOOL_ROWS)
    tools = draw_tool_bars(axes, courses, rows, lambda time: (time - story["time"]) / 60, colour)
    for row, (code, minutes) in enumerate(_trip_minutes(rollouts).items(), tools):
        first, last = f"{min(minutes):.0f}", f"{max(minutes):.0f}"
        when = first if first == last else f"{first} to {last}"
        axes.vlines(minutes, row + 1 - BAR_HEIGHT, row + 1, color=plots.LIMIT_COLOUR)
        label_row(axes, row, f"trip: {TRIP_REASONS[code]}, at {when} min", plots.LIMIT_COLOUR)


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
