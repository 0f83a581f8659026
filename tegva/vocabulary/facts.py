"""The facts about the evidence: the numbers that policies and models read, each named and defined once.

The paper's own summary (benchmark/features/paper_summary.py) stands beside these, because its 151 columns are fixed.

Three readers compute facts, each from the only record that its callers have:

- world/defender/facts.py reads the defender's memory in a running episode, for the flat observation and for learned
  policies.
- benchmark/features/attack_features.py reads the items that are valid at one decision, for the boosted rules.
- behaviour/logs/context_flags.py reads a build's log of arrivals, for next-action models.

Limit: the readers share these definitions but no arithmetic, and they can give one fact different values, because they
see different spans of the past. The memory outlasts the items. A stored decision holds only its valid items, so the
memory cannot be rebuilt from an export, and rebuilding it from a build would take the simulator. The log gives flags
for what arrived lately. Saved policies, rules and models were fitted to their own reader's values.

The order of each table is that of the flat observation. Saved rules and models choose their facts by name.
"""

from typing import NamedTuple

from tegva.vocabulary.codes import Alert, Report


class Fact(NamedTuple):
    """The definition of one fact."""

    meaning: str
    source: str = ""  # the source of the items that state the fact, if single items do
    finding: int = -1  # what those items found, or -1 for a source whose items all say the same
    needs_attacks: bool = False  # a world without attacks leaves it out of its flat observation and its logs
    remembered: bool = True  # the defender's memory gives it, so it is in the flat observation


def _attack_fact(meaning: str, source: str = "", finding: int = -1, remembered: bool = True) -> Fact:
    return Fact(meaning, source, finding, needs_attacks=True, remembered=remembered)


OVERALL_FACTS = {
    "hours_since_first_alert": Fact("Hours since the episode's first alert arrived, or 0"),
    "backup_available": Fact("Whether the episode has a backup channel"),
    "links_on_backup": Fact("How many links are on the backup channel"),
    "production_cut": Fact("Whether production is set below its full rate"),
    "operator_says": Fact("For each cause, whether the newest valid operator report names it"),
}

# The facts about each sensor group and its I/O module.
GROUP_FACTS = {
    "stale_share": Fact("The share of its channels that have a valid stale alert"),
    "stale_share_since_remedy": Fact("That share, counting only alerts raised since a repair, switch or securing"),
    "hours_stale": Fact("Hours since its present spell of stale alerts began, or 0"),
    "deviates": Fact("Whether its newest deviation alert is still valid"),
    "check_found_wrong": Fact("Whether its newest valid field check found a wrong reading"),
    "check_found_nothing": Fact("Whether its newest valid field check found every reading right"),
    "checking": Fact("How many field checks are queued or running"),
    "checks": Fact("How many field checks have finished"),
    "replacing_module": Fact("How many replacements of its module are queued or running"),
    "modules_replaced": Fact("How many replacements of its module have finished"),
    "recalibrating": Fact("How many recalibrations of its sensors are queued or running"),
}

# The facts about each link. In the memory, securing a link resets what is known of it, and so does a repair for traces.
LINK_FACTS = {
    "reports_loss": Fact("Whether a link report says that it loses packets", "link_health", Report.LOSS),
    "traced_down": Fact("How many traces found it down", "trace_link", 0),
    "traced_healthy": Fact("How many traces found it healthy", "trace_link", 1),
    "tracing": Fact("How many traces are queued or running"),
    "on_backup": Fact("Whether it is on the backup channel"),
    "switching": Fact("How many switches to the backup channel are queued or running"),
    "repairing": Fact("How many repairs are queued or running"),
    "repairs": Fact("How many repairs have finished"),
    "intrusion_reports": _attack_fact("How many intrusion reports name it", "intrusion_report"),
    "tampered": _attack_fact("Whether its newest inspection found tampering", "inspect_traffic", 0),
    "clean": _attack_fact("Whether its newest inspection found no tampering", "inspect_traffic", 1),
    "comebacks": _attack_fact("How often a symptom has returned after a repair or a switch"),
    "inspecting": _attack_fact("How many inspections are under way"),
    "securing": _attack_fact("How many actions to secure it are under way"),
    "secured": _attack_fact("Whether it has been secured"),
    "seconds_since_inspection": _attack_fact("The age of its newest inspection", remembered=False),
    "seconds_since_secured": _attack_fact("The time since it was last secured", remembered=False),
    "remedies": _attack_fact("How many switches and repairs of it, its module or its sensors worked", remembered=False),
    "seconds_since_remedy": _attack_fact("The time since the last of those remedies", remembered=False),
}

# The facts about each measurement channel.
CHANNEL_FACTS = {
    "reading": Fact("The newest valid window's mean, in tenths of the base reading above that reading, or 0"),
    "stale": Fact("Whether it has a stale alert", "alert", Alert.STALE),
    "deviates": Fact("Whether it has a deviation alert", "alert", Alert.DEVIATION),
}
