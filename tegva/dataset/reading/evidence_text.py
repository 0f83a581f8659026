"""What the defender knows, in plain words, for a person or a language model. Nothing hidden goes into it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tegva import vocabulary as v
from tegva.dataset.reading.item import Item
from tegva.vocabulary.layouts import GROUP_MEASUREMENTS

READINGS, FINDINGS, ACTIONS = "Readings, as means of the newest 36 s", "Alerts, reports and results", "Your actions"
NO_SUMMARY = "no summary has come lately"
# A reading counts as having moved once it enters another band. By its unit, this gives a band's width as a share of
# the normal value, and the least width.
BANDS = {"kPa gauge": (0.02, 0.0), "°C": (0.02, 0.0), "mol %": (0.1, 1.0)}
OTHER_BAND = (0.1, 0.0)


class Situation(NamedTuple):
    """What the text of one moment is written from."""

    time: float
    backup_available: bool
    evidence: Sequence[Item]  # These are the valid items in order of arrival, in the plant's units.
    candidates: Sequence[str]
    normal: Mapping[str, float]  # This is each measurement's normal value.
    free_crews: int | None  # This is None if their number has no limit.
    operating_mode: str

    @property
    def summaries(self) -> dict[str, Item]:
        """Each module's newest summary."""
        return {item.subject: item for item in self.evidence if item.kind == "window_summary"}

    @property
    def findings(self) -> list[Item]:
        """The alerts, reports and tool results."""
        return [item for item in self.evidence if item.kind not in ("window_summary", "receipt")]

    @property
    def receipts(self) -> list[Item]:
        """The receipts of actions that have started, ended or been rejected."""
        return [item for item in self.evidence if item.kind == "receipt" and item.values["status"] != "accepted"]

    def as_of(self, time: float) -> "Situation":
        """Return as much of an earlier moment as the items that are still valid show. Its candidates are unknown."""
        # The receipt of a rejection bears the time of its submission, though it comes later.
        known = [
            item
            for item in self.evidence
            if item.arrival_time < time or (item.arrival_time == time and item.values.get("status") != "rejected")
        ]
        return self._replace(time=time, evidence=known, candidates=())


def finding_words(item: Any) -> str:
    """Return what an ITEMS row says, as a short phrase."""
    subject, finding, detail = v.TARGETS[item["subject"]], int(item["finding"]), int(item["detail"])
    match v.SOURCE_KIND[item["source"]]:
        case v.Kind.ALERT:
            return f"{v.MEASUREMENTS[detail]} {'is stale' if finding == v.Alert.STALE else 'deviates'}"
        case v.Kind.LINK_HEALTH:
            return f"{subject} reports {'packet loss' if finding == v.Report.LOSS else 'that it is on backup'}"
        case v.Kind.INTRUSION_REPORT:
            return f"an intrusion is reported on {subject}"
        case kind if kind in v.VERDICT_KINDS:
            row = v.TOOL_ROWS[v.VERDICT_KINDS[kind]]
            return row.words.format(target=subject, verdict=row.verdicts[finding])
        case v.Kind.FIELD_CHECK:
            return f"a field check of {subject} finds {finding} wrong {'channel' if finding == 1 else 'channels'}"
        case v.Kind.OPERATOR_REPORT:
            return f"the operator says: {v.CAUSE_ROWS[finding].words}"
        case v.Kind.RECEIPT:
            return f"{v.TOOLS[detail]} on {subject}: {v.RECEIPT_STATUSES[finding]}"
        case v.Kind.HISTORIAN:
            return f"the historian's readings of {subject}"
    return f"a summary of {subject}"


def account(now: Situation) -> str:
    """Return the text of a moment: the newest readings, the other evidence, the defender's actions and its choices."""
    summaries = now.summaries
    sections = {
        READINGS: [
            f"{module} ({_age(summaries[module], now.time)}): {', '.join(_readings(summaries[module], now).values())}"
            if module in summaries
            else f"{module}: {NO_SUMMARY}"
            for module in v.MODULES
        ],
        FINDINGS: list(_newest_of_each(now.findings, now)),
        ACTIONS: list(_newest_of_each(now.receipts, now)),
        "Candidates": [*now.candidates, "nothing"],
    }
    backup = "Sensor links have backup channels." if now.backup_available else "There is no backup channel."
    mode = "" if now.operating_mode == "base" else f"It runs in {now.operating_mode}. "
    opening = f"It is {now.time:.0f} s since the plant started. {mode}{backup}{_crews(now.free_crews)}"
    lists = ("\n- ".join([f"{title}:", *(lines or ["none"])]) for title, lines in sections.items())
    offer = "Answer with one action, with a plan of several in order, or with nothing."
    return "\n\n".join([opening, *lists, offer])


def changes(now: Situation, earlier: Situation) -> str:
    """Return the text of what has changed since an earlier moment."""
    known = {item.identifier for item in earlier.evidence}

    def arrived(items: list[Item]) -> list[Item]:
        return [item for item in items if item.identifier not in known and item.arrival_time >= earlier.time]

    before, after = _conditions(earlier), _conditions(now)
    fresh = arrived(now.findings)
    sections = {
        "Readings that have moved": list(_moved_readings(now, earlier)),
        FINDINGS: [
            *_newest_of_each([item for item in fresh if _words(item) not in before], now),
            *_repeats([item for item in fresh if _words(item) in before], now.time),
        ],
        "No longer valid": [words for words in before if words not in after],
        ACTIONS: list(_newest_of_each(arrived(now.receipts), now)),
        "New candidates": [each for each in now.candidates if each not in earlier.candidates],
        "No longer candidates": [each for each in earlier.candidates if each not in now.candidates],
    }
    lists = ["\n- ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines]
    passed = now.time - earlier.time
    opening = f"It is {now.time:.0f} s since the plant started, {passed:.0f} s later.{_crews(now.free_crews)}"
    return "\n\n".join([opening, *(lists or ["Nothing has changed."])])


def free_crews(crews: int, evidence: Sequence[Item]) -> int | None:
    """Return how many of a recipe's crews are free, by the valid receipts, or None if their number has no limit."""
    running = (str(item.values["tool"]) for item in evidence if item.values.get("status") == "running")
    return crews - sum(v.TOOL_ROWS[v.TOOLS.index(tool)].field_work for tool in running) if crews else None


def submittable(actions: Sequence[str], evidence: Sequence[Item], until: float) -> list[str]:
    """Return the actions, but without the remedies if no item that they could cite stays valid beyond a time."""
    if any(v.KINDS.index(item.kind) in v.RELEVANT_KINDS and item.valid_until > until for item in evidence):
        return list(actions)
    return [name for name in actions if v.TOOL_FAMILY[v.ACTIONS[v.ACTION_NAMES.index(name)].tool] != v.Family.RESPOND]


def _crews(free: int | None) -> str:
    return "" if free is None else f" Free crews: {free}."


def _conditions(situation: Situation) -> list[str]:
    """Return what the valid alerts and backup reports say. These come again for as long as they hold."""
    return list(dict.fromkeys(_words(item) for item in situation.findings if _is_condition(item)))


def _is_condition(item: Item) -> bool:
    return item.kind == "alert" or (item.kind == "link_health" and bool(item.values["backup"]))


def _repeats(items: list[Item], time: float) -> Iterator[str]:
    """Yield a line for each module whose alerts have come again. Repeated backup reports say nothing new."""
    for module in v.MODULES:
        for finding in ("stale", "deviation"):
            alerts = [
                each for each in items if each.kind == "alert" and each.subject == module and each.values[finding]
            ]
            names = dict.fromkeys(str(each.values["measurement"]) for each in alerts)
            if names:
                whole = len(names) == len(v.GROUP_CHANNELS[v.MODULES.index(module)])
                what = f"all of {module}" if whole else ", ".join(names)
                yield f"repeated {finding} alerts (last {_age(alerts[-1], time)}): {what}"


def _moved_readings(now: Situation, earlier: Situation) -> Iterator[str]:
    """Yield each module's readings that have entered another band, or have frozen or thawed."""
    summaries, before = now.summaries, earlier.summaries
    for module in v.MODULES:
        if module not in summaries:
            if module in before:
                yield f"{module}: {NO_SUMMARY}"
            continue
        old = _states(before[module], now) if module in before else {}
        states, words = _states(summaries[module], now), _readings(summaries[module], now)
        if moved := [words[name] for name in states if states[name] != old.get(name)]:
            yield f"{module} ({_age(summaries[module], now.time)}): {', '.join(moved)}"


def _states(item: Item, situation: Situation) -> dict[str, tuple[int, bool]]:
    """Return the band of each reading in an item, and whether it stood still.

    Bands are counted from the normal value, so that a slow drift shows however close two moments are.
    """
    is_analyser = item.subject == v.MODULES[-1]  # an analyser's reading stands still between its samples
    states = {}
    for name, value in _values(item).items():
        normal = situation.normal[name]
        share, least = BANDS.get(v.MEASUREMENT_UNITS[name], OTHER_BAND)
        stuck = item.values.get(f"{name}:frac_unchanged") == 1 and not is_analyser
        states[name] = (int((value - normal) / max(share * abs(normal), least)), stuck)
    return states


def _age(item: Item, time: float) -> str:
    return f"{time - item.event_time:.0f} s ago"


def _values(item: Item) -> dict[str, float]:
    """Return the readings of a summary or of the historian, by measurement."""
    ending = ":mean" if item.kind == "window_summary" else ":delivered"
    return {name: float(item.values[name + ending]) for name in GROUP_MEASUREMENTS[v.MODULES.index(item.subject)]}


def _readings(item: Item, situation: Situation) -> dict[str, str]:
    """Return the words for each reading in an item. One outside the band of its normal value is set beside that."""
    readings, values = {}, _values(item)
    for name, (band, stuck) in _states(item, situation).items():
        remarks = [_beside_normal(values[name], situation.normal[name])] if band else []
        remarks += ["unchanged"] if stuck else []
        reading = f"{name} {values[name]:.5g} {v.MEASUREMENT_UNITS[name]}"
        readings[name] = f"{reading} ({'; '.join(remarks)})" if remarks else reading
    return readings


def _beside_normal(value: float, normal: float) -> str:
    return f"{'above' if value > normal else 'below'} its normal {normal:.5g}"


def _newest_of_each(items: Sequence[Item], situation: Situation) -> Iterator[str]:
    """Yield one line for each group of items that say the same, with their number and the age of the newest."""
    alike: dict[str, list[Item]] = {}
    for item in items:
        words = _words(item)
        if item.kind == "historian":
            words += f": {', '.join(_readings(item, situation).values())}"
        elif item.kind == "alert" and item.values["deviation"]:
            words += f": {_deviation(item, situation)}"
        alike[words] = [*alike.pop(words, []), item]
    for words, (*earlier, item) in alike.items():
        times = f"{len(earlier) + 1} times, last " if earlier else ""
        left = f"; valid for {item.valid_until - situation.time:.0f} s more" if item.kind != "receipt" else ""
        yield f"{words} ({times}{_age(item, situation.time)}{left})"


def _deviation(alert: Item, situation: Situation) -> str:
    """Return where a deviating measurement now stands. The alert has no direction, so the newest reading gives it."""
    name = str(alert.values["measurement"])
    normal, unit = situation.normal[name], v.MEASUREMENT_UNITS[name]
    kinds = ("window_summary", "historian")
    readings = [item for item in situation.evidence if item.kind in kinds and item.subject == alert.subject]
    if not readings:
        return f"its normal is {normal:.5g} {unit}, and no reading has come lately"
    value = _values(readings[-1])[name]
    return f"now {value:.5g} {unit}, {_beside_normal(value, normal)}"


def _words(item: Item) -> str:
    """Return what an `Item` says. Its finding is read back from its payload, since a dataset keeps nothing else."""
    values, source = item.values, v.SOURCES.index(item.source)
    finding, detail, more = 0, 0, ""
    match v.SOURCE_KIND[source]:
        case v.Kind.ALERT:
            finding, detail = int(values["deviation"]), v.MEASUREMENTS.index(values["measurement"])
        case v.Kind.LINK_HEALTH:
            finding = int(values["backup"])
        case kind if kind in v.VERDICT_KINDS:
            finding = int(next(iter(values.values())))
        case v.Kind.FIELD_CHECK:
            gaps = (name for name, gap in values.items() if name.endswith(":published_minus_field") and gap)
            wrong = [name.partition(":")[0] for name in gaps]
            finding, more = len(wrong), f": {', '.join(wrong)}" if wrong else ""
        case v.Kind.OPERATOR_REPORT:
            finding = v.CAUSES.index(values["cause"])
        case v.Kind.RECEIPT:
            finding, detail = v.RECEIPT_STATUSES.index(values["status"]), v.TOOLS.index(values["tool"])
    codes = {"source": source, "subject": v.TARGETS.index(item.subject), "finding": finding, "detail": detail}
    return finding_words(codes) + more
