"""What the defender knows, in plain words, for a person or a language model. Nothing hidden goes into it."""

from collections.abc import Iterator, Sequence
from typing import Any

from tegva import vocabulary as v
from tegva.dataset.reading.decision import Item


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


def account(time: float, backup_available: bool, evidence: Sequence[Item], candidates: Sequence[str]) -> str:
    """Return the text of a decision: the newest readings, the other evidence, the defender's actions and candidates.

    `evidence` holds the valid items in order of arrival, with their payloads in the plant's units.
    """
    summaries = {item.subject: item for item in evidence if item.kind == "window_summary"}
    receipts = [item for item in evidence if item.kind == "receipt"]
    others = [item for item in evidence if item.kind not in ("window_summary", "receipt")]
    sections = {
        "Readings, as means of the newest 36 s": [
            f"{module} ({_age(summaries[module], time)}): {_readings(summaries[module], ':mean')}"
            if module in summaries
            else f"{module}: no summary has come lately"
            for module in v.MODULES
        ],
        "Alerts, reports and results": list(_newest_of_each(others, time)),
        "Your actions": list(_newest_of_each([each for each in receipts if each.values["status"] != "accepted"], time)),
        "Candidates": candidates,
    }
    backup = "Sensor links have backup channels." if backup_available else "There is no backup channel."
    lists = ("\n- ".join([f"{title}:", *(lines or ["none"])]) for title, lines in sections.items())
    return "\n\n".join([f"It is {time:.0f} s since the plant started. {backup}", *lists])


def _age(item: Item, time: float) -> str:
    return f"{time - item.event_time:.0f} s ago"


def _readings(item: Item, ending: str) -> str:
    values = {name.removesuffix(ending): value for name, value in item.values.items() if name.endswith(ending)}
    is_analyser = item.subject == v.MODULES[-1]  # an analyser's reading stands still between its samples
    readings = []
    for name, value in values.items():
        stuck = item.values.get(f"{name}:frac_unchanged") == 1 and not is_analyser
        readings.append(f"{name} {value:.5g} {v.MEASUREMENT_UNITS[name]}{' (unchanged)' if stuck else ''}")
    return ", ".join(readings)


def _newest_of_each(items: Sequence[Item], time: float) -> Iterator[str]:
    """Yield one line for each group of items that say the same, with their number and the age of the newest."""
    alike: dict[str, list[Item]] = {}
    for item in items:
        words = _words(item)
        alike[words] = [*alike.pop(words, []), item]
    for words, (*earlier, item) in alike.items():
        times = f"{len(earlier) + 1} times, last " if earlier else ""
        left = f"; valid for {item.valid_until - time:.0f} s more" if item.kind != "receipt" else ""
        yield f"{words} ({times}{_age(item, time)}{left})"


def _words(item: Item) -> str:
    """Return what an `Item` says. Its finding is read back from its payload, since a dataset keeps nothing else."""
    values, source = item.values, v.SOURCES.index(item.source)
    wrong = [name.partition(":")[0] for name, gap in values.items() if name.endswith(":published_minus_field") and gap]
    finding, detail, more = 0, 0, ""
    match v.SOURCE_KIND[source]:
        case v.Kind.ALERT:
            finding, detail = int(values["deviation"]), v.MEASUREMENTS.index(values["measurement"])
        case v.Kind.LINK_HEALTH:
            finding = int(values["backup"])
        case kind if kind in v.VERDICT_KINDS:
            finding = int(next(iter(values.values())))
        case v.Kind.FIELD_CHECK:
            finding, more = len(wrong), f": {', '.join(wrong)}" if wrong else ""
        case v.Kind.OPERATOR_REPORT:
            finding = v.CAUSES.index(values["cause"])
        case v.Kind.RECEIPT:
            finding, detail = v.RECEIPT_STATUSES.index(values["status"]), v.TOOLS.index(values["tool"])
        case v.Kind.HISTORIAN:
            more = f": {_readings(item, ':delivered')}"
    codes = {"source": source, "subject": v.TARGETS.index(item.subject), "finding": finding, "detail": detail}
    return finding_words(codes) + more
