"""A review as text for a terminal, and as a table. Names and notes are shown as they are, and never interpreted."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from tegva.playing.review.episode import move_words
from tegva.report.explain.wording import plant_words
from tegva.statistics.formatting import aligned, fixed, interval_text, percent
from tegva.store.result_tables import Cell, Table, cell_text
from tegva.support.text import printable
from tegva.work.progress import counted

Review: TypeAlias = Mapping[str, Any]
WIDTH, PARTING_MARK = 100, ">>"


def review_text(told: Review) -> str:
    """Return what `tegva review` prints."""
    if "losses" in told:
        sections = [list(_losses(told))]
    else:
        sections = [list(_incident(told)), *(list(_timeline(each)) for each in told["timelines"]), list(_parting(told))]
    sections = [[f"World: {told['world']}"], *sections, told["notices"]]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def review_table(told: Review) -> Table:
    """Return the episodes that lost most, or the events of both timelines."""
    if "losses" in told:
        return _loss_table(told)
    rows = [
        [
            each["name"],
            event["time"],
            event["kind"],
            event["what"],
            event["note"],
            "they part" if event["parts"] else None,
        ]
        for each in told["timelines"]
        for event in each["events"]
    ]
    return Table(f"{heading(told)}. World: {told['world']}.", ("policy", "time", "kind", "what", "note", "mark"), rows)


def heading(told: Review) -> str:
    incident = told["incident"]
    return f"Seed {told['seed']}: {incident['what']}" + (
        f", at {clock(incident['onset'])}" if incident["onset"] else ""
    )


def clock(time: float) -> str:
    return f"{time:,.0f} s"


def cost_words(timeline: Review) -> str:
    """Return a policy's name with its cost and the terms of that."""
    terms = (f"{name.replace('_', ' ')} {fixed(value)}" for name, value in timeline["terms"].items() if value)
    return f"{timeline['name']}: cost {fixed(timeline['cost'])} ({', '.join(terms) or 'no term'})"


def _loss_table(told: Review) -> Table:
    first, second = told["policies"]
    rows: list[list[Cell]] = [
        [
            each["seed"],
            " ".join(filter(None, (each["cause"], each["target"]))),
            *each["costs"],
            each["loss"],
            "both" if all(each["trips"]) else first if each["trips"][0] else second if each["trips"][1] else None,
            each["largest_term"],
            each["parting_time"],
        ]
        for each in told["losses"]
    ]
    caption = (
        f"{first} cost more than {second} in {told['lost']:,} of {counted(told['episodes'], 'episode')}, and less in "
        f"{told['won']:,}. The mean difference is {fixed(told['mean_difference'], '+.2f')}."
    )
    costs = (f"cost of {name}" for name in told["policies"])
    return Table(caption, ("seed", "incident", *costs, "loss", "tripped", "lost most on", "part at (s)"), rows)


def _losses(told: Review) -> Iterator[str]:
    table = _loss_table(told)
    yield table.caption
    if table.rows:
        yield "It lost most in these:"
        rows = (
            [fixed(cell) if isinstance(cell, float) else cell_text(cell) for cell in row[:-1]] for row in table.rows
        )
        times = ("" if each["parting_time"] is None else f"{each['parting_time']:,.0f}" for each in told["losses"])
        lines = [table.columns, *([*row, time] for row, time in zip(rows, times, strict=True))]
        yield from aligned([list(map(printable, line)) for line in lines]).split("\n")
        if told["losses"][0]["largest_term"]:
            yield f"Add --seed {told['losses'][0]['seed']} to see the first of them."


def _incident(told: Review) -> Iterator[str]:
    yield f"{heading(told)}."
    yield plant_words(told["incident"])


def _timeline(timeline: Review) -> Iterator[str]:
    yield cost_words(timeline)
    for event in timeline["events"]:
        start = f"{PARTING_MARK if event['parts'] else '':2} {clock(event['time']):>9}  {event['kind']:<6}  "
        first, *more = textwrap.wrap(printable(event["what"]), WIDTH, break_long_words=False) or [""]
        for paragraph in (event["note"] or "").splitlines():
            more += [f"| {line}" for line in textwrap.wrap(printable(paragraph), WIDTH)]
        yield (start + first).rstrip()
        yield from (" " * len(start) + line for line in more)


def _parting(told: Review) -> Iterator[str]:
    if (parted := told["parting"]) is None:
        yield "They made the same moves throughout."
        return
    yield f"They part at {clock(parted['time'])} (step {parted['step']}), which {PARTING_MARK} marks."
    rows = [("policy", "move", "belief", "trips", "hindsight", "trips")]
    for move in parted["moves"]:
        belief = fixed(move["belief"]), percent(move["belief_trips"])
        hindsight = fixed(move["hindsight"]), percent(move["hindsight_trips"])
        rows.append((printable(move["policy"]), move_words(move["actions"]), *belief, *hindsight))
    yield from (f"  {line}" for line in aligned(rows).split("\n"))
    for key, standpoint in (("belief", "On the evidence"), ("hindsight", "With hindsight")):
        mean, low, high = (parted["difference"][key][part] for part in ("mean", "low", "high"))
        difference = interval_text(mean, low, high, style="+z.2f")
        yield f"  {standpoint}, the first move's cost minus the second's is {difference}."
    rollouts = f"{counted(parted['replicates'], 'rollout')} of up to {parted['horizon'] / 3600:.3g} h"
    yield f"A label is the mean cost of {rollouts}, in which {parted['follow_up']} plays on after the move."
    yield "So it prices that move alone, and none of the policy's later ones."
