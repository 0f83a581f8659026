"""The briefing on the task, the costs, the evidence and the form of an answer."""

from collections.abc import Iterator

from tegva import vocabulary as v
from tegva.briefing.wording import by_name, number, percent
from tegva.recipe import Recipe
from tegva.vocabulary.clock import WARM_UP_STEPS, WINDOW_STEPS, seconds

WINDOW_SECONDS = seconds(WINDOW_STEPS)


def task_section(recipe: Recipe) -> Iterator[str]:
    start = seconds(WARM_UP_STEPS)
    earliest, latest = (number(start + delay) for delay in recipe.incidents.onset)
    yield (
        "You respond to incidents in the control network of a chemical plant. Keep the episode's total cost as low as "
        "you can. Evidence costs time and effort, and so does a wrong repair, so weigh finding out against acting now."
    )
    yield (
        f"Times are in seconds since the plant started, and your watch begins at {number(start)} s. The onset, at "
        f"which any incident begins unannounced, lies evenly between {earliest} and {latest} s. The episode ends "
        f"{number(recipe.incidents.duration)} s after the onset, or when the plant trips."
    )


def costs_section(recipe: Recipe) -> Iterator[str]:
    costs = recipe.costs
    yield f"- A trip: {number(costs.trip)}."
    yield (
        f"- Running near a limit: {number(costs.near_limit)} an hour, while less than "
        f"{percent(recipe.plant.near_limit_share)} is left of the normal margin to the reactor's pressure or "
        "temperature limit, or from a level to 0 or 100 %."
    )
    yield f"- Lost production: {number(costs.lost_production)} for each hour's worth of normal production."
    yield f"- Having any link on its backup: {number(costs.backup)} an hour."
    if costs.open_fault:
        yield (
            f"- A fault or an attacker that is left at the end without a trip: {number(costs.open_fault)}. "
            "A link on its backup is still broken. A disturbance does not count."
        )
    yield (
        f"- Effort: {number(costs.effort)} for each resource unit. The tools' costs below are of this kind, and are "
        "charged when a tool starts, whether or not it helps."
    )


def evidence_section(recipe: Recipe) -> Iterator[str]:
    summaries, detectors, reports = recipe.summaries, recipe.detectors, recipe.link_reports
    yield (
        f"Telemetry covers windows of {WINDOW_SECONDS:g} s. Each item is valid for a while after it arrives. A time "
        "with a spread is a median, and the actual time is the median times exp(spread times a standard normal)."
    )
    outages = (
        f" In each window a group's summaries stop with a chance of {percent(summaries.outage_probability)}, for "
        f"{number(summaries.outage_windows)} windows on average. That is no incident."
    )
    yield (
        f"- Summaries give each group's readings. Their delays (spread {number(summaries.spread)}): "
        f"{by_name(summaries.delay)}. They are valid for: {by_name(summaries.lifetime)}."
        + (outages if summaries.outage_probability else "")
    )
    yield (
        f"- A stale alert says that a reading has not changed for {detectors.stale_windows} windows; for the feed and "
        f"purge analyzers {detectors.stale_windows_gas}, and for the product analyzer "
        f"{detectors.stale_windows_product}. A deviation alert says that for {detectors.deviation_windows} windows a "
        f"reading was more than {number(detectors.deviation_score)} standard deviations from its mean before your "
        f"watch, where a standard deviation counts as at least {percent(detectors.deviation_floor)} of that mean. An "
        f"alert takes {number(detectors.delay)} s to arrive, and is repeated every {detectors.repeat_windows} windows "
        f"while its condition holds. It stays valid for {number(detectors.lifetime)} s, even after a cure."
    )
    yield (
        f"- A link reports packet loss with a chance of {percent(reports.when_down)} in each window while a link fault "
        f"holds it, and of {percent(reports.when_up)} otherwise. A link on its backup reports that in every window "
        f"instead. A report takes {number(reports.delay)} s (spread {number(reports.spread)}), and is valid for "
        f"{number(reports.lifetime)} s."
    )
    if set(v.ATTACK_TOOLS) <= recipe.tools.keys():
        yield (
            f"- An intrusion is reported with a chance of {percent(recipe.attacks.report_when_present)} in each window "
            f"on a link with an attacker, and of {percent(recipe.attacks.report_when_absent)} on any other."
        )
    yield (
        "- Receipts say whether your actions are running, succeeded or were rejected, and are valid for "
        f"{number(recipe.results.receipt_lifetime)} s. A wrong remedy also ends as succeeded."
    )


def answers_section(recipe: Recipe, monitor_silences: bool) -> Iterator[str]:
    yield (
        "You are woken at an alert, when one of your actions ends, at a reminder, and every "
        f"{number(recipe.executor.tick)} s. A report does not wake you, so you see it at the next of these."
        + (" After a monitor, nothing wakes you until its time is up." if monitor_silences else "")
    )
    yield (
        "Answer with one action, with a plan of several that are submitted in order, or with nothing. An action is a "
        "tool with its target or its number, such as trace_link(sensor:reactor) or monitor(300). If you are given "
        "tools to call, make one call for each action, and call wait to sleep until there is news."
    )
    yield (
        "The candidates are set_production, monitor, escalate, and the actions on whatever the newest "
        f"{recipe.decisions.candidate_items} alerts, reports and findings point at. You may take other actions too."
    )
    follow_up = f"the playbook {recipe.follow_up}" if recipe.follow_up in v.PLAYBOOKS else "another policy"
    whole_moves = (
        "After nothing, it acts at the next wake-up. The answer follow_up makes its own move at once."
        if recipe.decisions.follow_up_candidates
        else f"The answer nothing counts as {v.ACTION_NAMES[v.WAIT]}."
    )
    yield (
        "When a single stored decision is scored in place of an episode, answer with one of its candidates. The cost "
        f"of the next {recipe.horizon} s counts, in which {follow_up} takes over. After a monitor, it does not act "
        f"until the monitor's time is up. {whole_moves}"
    )
