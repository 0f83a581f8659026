"""Writing a decision's story as text for a terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from tegva.report.explain.story import Story, best_of
from tegva.report.explain.wording import plant_words, world_words
from tegva.statistics.choices import TOLERANCE
from tegva.statistics.formatting import aligned, fixed
from tegva.work.progress import counted


def story_text(story: Story) -> str:
    sections = (_incident, _evidence, _posterior, *[_observer] * bool(story["observer"]), _candidates, _verdict)
    title = f"{heading(story)}. The episode's last decision is {story['decisions'] - 1}."
    return "\n\n".join([title, *("\n".join(section(story)) for section in sections), *story["notices"]])


def heading(story: Story) -> str:
    return f"Seed {story['seed']} ({story['split']} split), decision {story['decision']}, at step {story['step']}"


def _span(duration: float) -> str:
    return f"{duration:.0f} s" if duration < 120 else f"{duration / 60:.1f} min"


def _relative(time: float, story: Story) -> str:
    ahead = time - story["time"]
    if abs(ahead) < 0.5:
        return "now"
    return f"in {_span(ahead)}" if ahead > 0 else f"{_span(-ahead)} ago"


def _table(rows: Sequence[Sequence[str]], words: Sequence[int]) -> Iterator[str]:
    """Yield the indented lines of a table. The columns in `words` are aligned left, and the others right."""
    widths = {column: max(len(row[column]) for row in rows) for column in words}
    padded = ([cell.ljust(widths.get(column, 0)) for column, cell in enumerate(row)] for row in rows)
    return (f"  {line}" for line in aligned(padded).splitlines())


def _incident(story: Story) -> Iterator[str]:
    incident = story["incident"]
    events = [(incident["onset"], f"{incident['what']} (hidden)")]
    events += [(each["time"], f"the defender submits {each['action']}") for each in story["earlier_actions"]]
    events += [(time, "the attacker comes back (hidden)") for time in incident["returns"]]
    if incident["secured"] is not None:
        events.append((incident["secured"], "the attacker is thrown out (hidden)"))
    elif incident["repaired"] is not None and incident["attack"] != "none":
        events.append((incident["repaired"], "the attacker plays along with the repair (hidden)"))
    elif incident["repaired"] is not None:
        events.append((incident["repaired"], "the fault is repaired (hidden)"))
    if incident["deadline"] is not None:
        events.append((story["time"] + incident["deadline"], "the plant trips if nothing more is done (hidden)"))
    yield "The incident"
    yield f"  {plant_words(incident)}"
    yield from _table([(_relative(time, story), what) for time, what in sorted(events, key=lambda e: e[0])], [1])


def _evidence(story: Story) -> Iterator[str]:
    summaries = [item for item in story["evidence"] if item["kind"] == "window_summary"]
    rows = [
        (item["identifier"], _relative(item["arrival_time"], story), _expiry(item, story), _says(item))
        for item in story["evidence"]
        if item["kind"] != "window_summary"
    ]
    yield f"The evidence: {counted(len(story['evidence']), 'valid item')}"
    if rows:
        yield from _table([("item", "arrived", "expires", "says"), *rows], [3])
    if summaries:
        summaries.sort(key=lambda item: item["valid_until"])
        first, last = summaries[0], summaries[-1]
        expiries = f"the first expires {_expiry(first, story)} and the last {_expiry(last, story)}"
        yield f"  Window summaries: {len(summaries)}; {expiries}."


def _says(item: Story) -> str:
    return f"{item['what']} (hidden: forged)" if item["forged"] else item["what"]


def _world(world: Story) -> str:
    return world_words(world["cause"], world["cover"])


def _expiry(item: Story, story: Story) -> str:
    return "when it ends" if item["valid_until"] is None else _relative(item["valid_until"], story)


def _posterior(story: Story) -> Iterator[str]:
    if not story["posterior"]:
        yield "The posterior"
        yield "  This incident has no look-alike cause, so its belief costs are its hindsight costs."
        return
    worlds = story["worlds"]
    others = ";\n  or if ".join(each["what"] for each in worlds[1:])
    yield f"The posterior: the evidence looks alike if, instead, {others}"
    is_pair = {each["cause"] for each in worlds} == {"link_fault", "io_module_fault"}
    columns = ["P(link)", "change"] if is_pair else [f"P({_world(each)})" for each in worlds]
    rows = [["when", *columns, "item", "because"]]
    for before, move in zip([None, *story["posterior"]], story["posterior"], strict=False):
        change = f"{move['p_link'] - before['p_link']:+.3f}" if before else ""
        chances = [f"{move['p_link']:.3f}", change] if is_pair else [f"{each:.3f}" for each in move["weights"]]
        rows.append(
            [_relative(move["time"], story) if before else "", *chances, ", ".join(move["items"]), move["what"]]
        )
    yield from _table(rows, [len(columns) + 1, len(columns) + 2])
    yield "  No other item moved it. Expired items still count."


def _observer(story: Story) -> Iterator[str]:
    yield "The defender's own belief, which is told neither the target, the onset nor the noise"
    yield from (f"  {line}" for line in story["observer"]["table"])


def _candidates(story: Story) -> Iterator[str]:
    worlds = [story["worlds"][outcome["world"]] for outcome in story["candidates"][0]["worlds"]]
    twins = ["twin" if len(story["worlds"]) == 2 else _world(world) for world in worlds[1:]]
    has_observer = "observer" in story["candidates"][0]
    header = ["action", "belief", "error", "rank", "hindsight", "rank", "trips"]
    header += [*(title for twin in twins for title in (twin, "trips")), *["observer"] * has_observer, "playbook"]
    rows = [header]
    for candidate in story["candidates"]:
        error = "-" if candidate["belief_error"] is None else fixed(candidate["belief_error"])
        row = [candidate["action"], fixed(candidate["belief"]), error, str(candidate["belief_rank"])]
        row += [
            fixed(candidate["hindsight"]),
            str(candidate["hindsight_rank"]),
            _trips(candidate["worlds"][0], story),
        ]
        for twin in candidate["worlds"][1:]:
            row += [fixed(twin["cost"]), _trips(twin, story)]
        row += [fixed(candidate["observer"])] if has_observer else []
        rows.append([*row, ", ".join(mode for mode, pick in story["playbook"].items() if pick == candidate["action"])])
    yield (
        f"The candidates: mean cost of {counted(story['replicates'], 'rollout')} over {story['horizon'] / 3600:.3g} h, "
        f"with {story['follow_up']} following"
    )
    yield from _table(rows, [len(header) - 1])
    if "follow_up_move" in story:
        yield f"  The follow-up's own move here is: {', '.join(story['follow_up_move']) or 'nothing'}."
    if story["replicates"] > 1:
        yield "  The error is the standard error of a belief cost's difference from the mean of all candidates."
    for number, world in enumerate(worlds):
        trips = [trip for candidate in story["candidates"] for trip in candidate["worlds"][number]["trips"]]
        for reason, alike in groupby(sorted(trips, key=lambda trip: trip["reason"]), lambda trip: trip["reason"]):
            times = [trip["after"] for trip in alike]
            when = f"{_span(min(times))} to {_span(max(times))} from now"
            yield f"  Trips after the {_world(world)}: {reason}, {when}."


def _trips(outcome: Story, story: Story) -> str:
    return f"{len(outcome['trips'])}/{story['replicates']}"


def _verdict(story: Story) -> Iterator[str]:
    yield "Gather or act?"
    for labels, standpoint in (("belief", "On the evidence"), ("hindsight", "With hindsight")):
        yield f"  {standpoint}, {verdict(story, labels)}."
    yield from _doubts(story)


def _doubts(story: Story) -> Iterator[str]:
    """Yield what the noise of the belief labels leaves open."""
    best, *others = story["candidates"]
    rivals = [each for each in others if each["belief_rival"]]
    if story["replicates"] == 1:
        yield "  One replicate gives no errors, so chance may have decided all this. Build with more."
    elif not rivals:
        yield "  On the evidence, no other action is within two standard errors of the best."
    else:
        more = f", and so {'is' if len(rivals) == 2 else 'are'} {len(rivals) - 1} more" if rivals[1:] else ""
        yield f"  The best action is within the errors: {_excess(rivals[0], best)}{more}."
        if opposed := [each for each in rivals if (each["family"] == "observe") != (best["family"] == "observe")]:
            yield f"  The answer to gather or act is within the errors: {_excess(opposed[0], best)}."


def _excess(rival: Story, best: Story) -> str:
    excess, error = fixed(rival["belief"] - best["belief"]), fixed(rival["belief_excess_error"])
    return f"{rival['action']} is only {excess} ± {error} behind"


def verdict(story: Story, labels: str) -> str:
    """Return a phrase that says whether gathering or acting is cheaper under these labels, and by how much."""
    gather, act = best_of(story, labels, True), best_of(story, labels, False)
    if gather is None or act is None:
        return f"{(gather or act or {})['action']} is best; only one kind of action is on offer"
    gain = act[labels] - gather[labels]
    if abs(gain) <= TOLERANCE:
        return f"it is a tie between {gather['action']} and {act['action']}"
    word, best, other = ("gather", gather, act) if gain > 0 else ("do not gather", act, gather)
    return f"{word}: {best['action']} costs {fixed(abs(gain))} less than {other['action']}"
