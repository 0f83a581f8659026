"""Sorts the items that have reached the defender into the windows that they are about."""

from functools import lru_cache

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.lookups import ACTION_TOOL, KIND_OF_SOURCE
from tegva.inference.findings import IMPOSSIBLE
from tegva.inference.history import History
from tegva.inference.readings import ALL_UNCHANGED
from tegva.inference.records import COMPLETION, MEASURED, UNKNOWN, WINDOW_EVIDENCE
from tegva.inference.setting import Setting
from tegva.jit.elementary import portable_exp, portable_log
from tegva.labelling.chances import DOWN, UP, diagnosis_chance, intrusion_term, report_term, verdict_chance
from tegva.plant.seam import Channel
from tegva.recipe import Recipe
from tegva.vocabulary.clock import WINDOW_STEPS, seconds, steps_covering
from tegva.world.rules import ACTION_RESULT

LONGEST_WAIT = 1800.0
SHUT_PURGE = 0.02  # kscm/h
READ_STATS = np.array([v.STATS.index(name) for name in ("last", "mean", "frac_unchanged")])
# For each channel, the subject of the summaries that cover it, and its first column in their payloads.
MODULE_OF_CHANNEL = v.FIRST_MODULE + np.array(v.CHANNEL_GROUP)
FIRST_COLUMN = len(v.STATS) * np.array(
    [v.GROUP_CHANNELS[group].index(each) for each, group in enumerate(v.CHANNEL_GROUP)]
)


def wait_for(recipe: Recipe) -> float:
    """Return the seconds after a window's close for which its telemetry is awaited. Later items are not read.

    Nearly all summaries of the next window have arrived by then too, which a link on its backup needs. The analysers'
    are slower, but each of their values is repeated in the following summaries.
    """
    summaries, reports = recipe.summaries, recipe.link_reports
    *continuous, analysers = (summaries.delay[group] for group in v.GROUPS)
    waits = (
        seconds(WINDOW_STEPS) + max(continuous) * portable_exp(3 * summaries.spread),
        analysers * portable_exp(1.5 * summaries.spread),
        reports.delay * portable_exp(4 * reports.spread),
    )
    return min(max(waits), LONGEST_WAIT)


def blank_windows(first: int, last_step: int) -> np.ndarray:
    """Return WINDOW_EVIDENCE rows without any evidence, from the window `first` up to a step."""
    first_steps = np.arange(first * WINDOW_STEPS + 1, last_step + 1, WINDOW_STEPS)
    windows = np.zeros(len(first_steps), WINDOW_EVIDENCE)
    windows["first_step"], windows["last_step"] = first_steps, np.minimum(first_steps + WINDOW_STEPS - 1, last_step)
    windows["last"] = windows["mean"] = windows["next_mean"] = np.nan
    windows["unchanged"] = UNKNOWN
    return windows


def evidence_of(setting: Setting, history: History, first: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the WINDOW_EVIDENCE rows from the window `first` up to the present, and their COMPLETION rows."""
    items, step = history.since(seconds(first * WINDOW_STEPS)), history.step
    windows, wait = blank_windows(first, step), wait_for(setting.recipe)
    kinds, place = KIND_OF_SOURCE[items["source"]], items["serial"] - first
    delay = items["arrival_time"] - items["event_time"]
    is_read = (place >= 0) & (delay <= wait)  # This and `place` hold for telemetry, whose serial is its window.

    stale = np.flatnonzero(is_read & (kinds == v.Kind.ALERT) & (items["finding"] == v.Alert.STALE))
    windows["unchanged"][place[stale], items["detail"][stale]] = ALL_UNCHANGED
    summaries = np.flatnonzero(is_read & (kinds == v.Kind.WINDOW_SUMMARY))
    is_early = delay[summaries] <= wait - seconds(WINDOW_STEPS)
    _read_summaries(windows, items["payload"][summaries], items["subject"][summaries], place[summaries], is_early)
    # A purge loop that is at its lower limit turns noise into flow, which a particle has none of.
    for means in (windows["mean"][:, Channel.PURGE], windows["next_mean"][:, Channel.PURGE]):
        means[means < SHUT_PURGE * setting.recipe.plant.noise_scale] = np.nan
    losses = (kinds == v.Kind.LINK_HEALTH) & (items["finding"] == v.Report.LOSS)
    for name, chosen in (("loss_links", losses), ("intruded_links", kinds == v.Kind.INTRUSION_REPORT)):
        rows = np.flatnonzero(is_read & chosen)
        np.bitwise_or.at(windows[name], place[rows], 1 << items["subject"][rows].astype(np.int64))
    ages, of_window = np.unique(np.minimum(seconds(step - windows["last_step"]), wait), return_inverse=True)
    ratios = np.array([_report_ratios(setting, age) for age in ages.tolist()]).reshape(-1, 2, 2)[of_window]
    windows["if_lossy"], windows["if_attacked"] = ratios[:, 0], ratios[:, 1]
    _set_prior(windows, setting)

    completions = _completions(setting.recipe, history, items, first * WINDOW_STEPS)
    windows["first_completion"] = np.searchsorted(completions["step"], windows["first_step"])
    windows["end_completion"] = np.searchsorted(completions["step"], windows["last_step"], side="right")
    return windows, completions


def _read_summaries(
    windows: np.ndarray, payloads: np.ndarray, subjects: np.ndarray, places: np.ndarray, is_early: np.ndarray
) -> None:
    """Copy summaries into the windows at `places`. The early ones serve the window before theirs too."""
    summary, channel = np.nonzero(subjects[:, None] == MODULE_OF_CHANNEL)
    last, mean, share = payloads[summary, FIRST_COLUMN[channel] + READ_STATS[:, None]]
    place, unchanged = places[summary], np.rint(share * ALL_UNCHANGED)
    windows["last"][place, channel], windows["mean"][place, channel] = last, mean
    windows["unchanged"][place, channel] = unchanged
    serves = is_early[summary] & (unchanged == 0) & (channel < MEASURED) & (place > 0)
    windows["next_mean"][place[serves] - 1, channel[serves]] = mean[serves]


@lru_cache(maxsize=1024)
def _report_ratios(setting: Setting, age: float) -> tuple[float, ...]:
    """Return the entries of `if_lossy` and then of `if_attacked`, for a window that closed this long ago."""
    recipe = setting.recipe
    pairs = [[report_term(recipe, mode, finding, age) for mode in (DOWN, UP)] for finding in (None, v.Report.LOSS)]
    pairs += [[intrusion_term(recipe, on, reported, age) for on in (True, False)] for reported in (False, True)]
    return tuple(_bounded_log(faulty) - _bounded_log(sound) for faulty, sound in pairs)


def _bounded_log(chance: float) -> float:
    return max(portable_log(chance), -IMPOSSIBLE)


def _set_prior(windows: np.ndarray, setting: Setting) -> None:
    """Note for each window how likely a healthy plant is. That the episode goes on rules out the earliest onsets."""
    windows["earliest_onset"] = windows["last_step"] - steps_covering(setting.recipe.incidents.duration) - WINDOW_STEPS
    no_incident, incident_ahead = healthy_chances(setting, windows["last_step"])
    windows["log_still_healthy"] = list(map(_bounded_log, (no_incident + incident_ahead).tolist()))


def healthy_chances(setting: Setting, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the priors that an episode runs at these steps without any incident, and with one that is still ahead."""
    count = setting.last_onset - setting.first_onset + 1
    lasts = steps_covering(setting.recipe.incidents.duration)
    running, ahead = (np.clip(setting.last_onset - after, 0, count) / count for after in (steps - lasts - 1, steps))
    return setting.none_chance * running, (1 - setting.none_chance) * ahead


def _completions(recipe: Recipe, history: History, items: np.ndarray, after_step: int) -> np.ndarray:
    """Return a COMPLETION row for each action that has succeeded after a step, in order."""
    kinds = KIND_OF_SOURCE[items["source"]]
    is_recent = (items["submission"] >= 0) & (items["issued_step"] > after_step)
    results = np.flatnonzero(is_recent & (kinds != v.Kind.RECEIPT))
    findings = dict(zip(items["submission"][results].tolist(), items["finding"][results].tolist(), strict=True))
    rows = np.flatnonzero(is_recent & (kinds == v.Kind.RECEIPT) & (items["finding"] == v.Status.SUCCEEDED))
    completions = np.zeros(len(rows), COMPLETION)
    completions["step"] = items["issued_step"][rows]
    for completion, submission in zip(completions, items["submission"][rows].tolist(), strict=True):
        action = completion["action"] = history.submissions[submission].action
        finding = completion["finding"] = findings.get(submission, UNKNOWN)
        if ACTION_RESULT[action] == v.Result.VERDICT:
            tool = v.TOOLS[ACTION_TOOL[action]]
            completion["verdict_chance"] = [verdict_chance(recipe, tool, finding, found) for found in (False, True)]
        elif ACTION_RESULT[action] == v.Result.DIAGNOSIS:
            causes = len(recipe.causes)
            completion["report_chance"] = [diagnosis_chance(recipe, causes, finding == each) for each in v.Cause]
    return completions
