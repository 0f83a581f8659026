"""`tegva.review`: the episodes in which one policy lost most to another, or one episode under both."""

from collections.abc import Sequence
from typing import Any

from tegva.errors import InputError
from tegva.kernel import Kernel
from tegva.playing import MOST_EPISODES
from tegva.playing.outcomes import Outcome
from tegva.playing.review.episode import parting, parting_step, replayed, timeline
from tegva.playing.review.kept import KeptEpisodes, KeptPolicy
from tegva.playing.review.tables import review_table
from tegva.playing.source import describe_world
from tegva.report.plant_plots import PICTURE_SUFFIXES, checked_file, save_figure
from tegva.simulation.incidents import incident_of, scenario_table
from tegva.simulation.moves import LARGEST_SEED, whole_number
from tegva.simulation.settings import File, Settings, without_own_follow_up
from tegva.store.result_tables import Results
from tegva.support.text import printable
from tegva.vocabulary import CAUSES, OPERATING_MODES, TARGETS
from tegva.vocabulary.clock import seconds

MOST_REPLICATES = 10_000


def review(
    kept: File,
    seed: int | None = None,
    policies: str | Sequence[str] = (),
    *,
    plot: File | None = None,
    top: int = 10,
    replicates: int = 32,
    kernel: Kernel | File | None = None,
) -> Results:
    """Show why one policy lost to another, and return what `tegva review --json` prints. The result has `.table()`.

    It plays the kept moves again, and runs no code of a policy's.

    kept: the folder of `play(keep=...)`.
    seed: the episode whose two timelines to give. Without it, the episodes that the first policy lost most are listed.
    policies: one or two names. By default the first is the policy that has played last, and the second `frugal`.
    plot: draw the episode to this .png, .svg or .pdf file.
    top: how many episodes to list.
    replicates: how many rollouts in each world label a move, at the wake-up at which the policies part.
    kernel: the kernel's file, if the episodes were played on it.
    """
    top = whole_number("number of episodes to list", top, 1, MOST_EPISODES)
    replicates = whole_number("number of replicates", replicates, 1, MOST_REPLICATES)
    picture = None if plot is None else checked_file(plot, PICTURE_SUFFIXES)
    if picture and seed is None:
        raise InputError("--plot draws one episode. Add --seed; without either, review lists those that lost most.")
    folder = KeptEpisodes(kept)
    pair = folder.pair([policies] if isinstance(policies, str) else list(policies))
    names = [each.full_name if pair[0].name == pair[1].name else each.name for each in pair]
    about: dict[str, Any] = {
        "world": describe_world(None, folder.recipe, folder.kernel_sha256 is not None),
        "policies": names,
        "notices": _version_notices(folder, pair),
    }
    if seed is None:
        return Results(about | _losses(folder, pair, top), review_table)

    seed = whole_number("seed", seed, 0, LARGEST_SEED)
    outcomes = [_outcome(policy, seed) for policy in pair]
    settings = _settings(folder, kernel)
    if settings.recipe.follow_up != folder.recipe.follow_up:
        about["notices"].append(
            f"The recipe's follow-up is a file, which was not run. {settings.recipe.follow_up} was."
        )
    sides = [
        replayed(name, outcome, settings, seed, bool(picture)) for name, outcome in zip(names, outcomes, strict=True)
    ]
    parted, incident = parting(sides, settings, seed, replicates), incident_of(sides[0].position.episode)
    scenario = sides[0].position.episode.scenario
    told = about | {
        "seed": seed,
        "incident": {
            "cause": incident.cause,
            "what": "no incident" if incident.cause == "none" else incident.what,
            "onset": None if incident.cause == "none" else seconds(incident.onset_step),
            "background": ", ".join(incident.background) or None,
            "backup_available": bool(scenario.backup_available),
            "operating_mode": OPERATING_MODES[scenario.operating_mode],
        },
        "timelines": [timeline(side, parted["step"] if parted else None) for side in sides],
        "parting": parted,
    }
    if picture:
        from tegva.playing.review.plot import review_figure

        save_figure(review_figure(told, sides), picture)
    return Results(told, review_table)


def _losses(folder: KeptEpisodes, pair: list[KeptPolicy], top: int) -> dict[str, Any]:
    """Return the episodes that both have played and the first has lost, worst first. Nothing is simulated."""
    first, second = (policy.outcomes(sorted(pair[0].seeds & pair[1].seeds)) for policy in pair)
    losses = {
        seed: own["measures"]["cost"] - second[seed]["measures"]["cost"]
        for seed, own in first.items()
        if seed in second
    }
    if not losses:
        raise InputError("These two policies have no kept episode in common. Play both on the same seeds.")
    lost = sorted((seed for seed in losses if losses[seed] > 0), key=lambda seed: -losses[seed])
    return {
        "episodes": len(losses),
        "lost": len(lost),
        "won": sum(loss < 0 for loss in losses.values()),
        "mean_difference": sum(losses.values()) / len(losses),
        "losses": [_loss(folder, seed, [first[seed], second[seed]]) for seed in lost[:top]],
    }


def _loss(folder: KeptEpisodes, seed: int, outcomes: list[Outcome]) -> dict[str, Any]:
    (scenario,) = scenario_table(folder.recipe, [seed])
    step = term = None
    if all("moves" in each for each in outcomes):
        ours, theirs = (each["terms"] for each in outcomes)
        step, term = parting_step(outcomes), max(ours, key=lambda name: ours[name] - theirs[name])
    costs = [each["measures"]["cost"] for each in outcomes]
    return {
        "seed": seed,
        "cause": CAUSES[scenario["cause"]],
        "target": TARGETS[scenario["target"]] if scenario["target"] >= 0 else None,
        "costs": costs,
        "trips": [each["measures"]["trip_rate"] for each in outcomes],
        "loss": costs[0] - costs[1],
        "largest_term": term,
        "parting_time": None if step is None else seconds(step),
    }


def _outcome(policy: KeptPolicy, seed: int) -> Outcome:
    name = printable(policy.name)
    if not policy.has_moves:
        raise InputError(_only_totals([name]))
    if seed not in policy.seeds:
        raise InputError(
            f"{name} has not played seed {seed}. Its kept episodes lie between {min(policy.seeds)} "
            f"and {max(policy.seeds)}. Leave out --seed for a list of those that it lost most."
        )
    if (outcome := policy.outcomes([seed]).get(seed)) is None:
        raise InputError(f"The episode {seed} of {name} is damaged. Run the `tegva play` command again to mend it.")
    return outcome


def _only_totals(names: list[str]) -> str:
    return (
        f"An earlier release kept the totals of {' and '.join(names)}, but no moves. review can list the episodes "
        "that lost most, but has no timeline or plot of them. For those, run the `tegva play` command again with the "
        "same --keep: it plays the episodes anew, and leaves the totals as they are."
    )


def _version_notices(folder: KeptEpisodes, pair: list[KeptPolicy]) -> list[str]:
    notices = []
    for policy in pair:
        if others := [each.full_name for each in folder.other_versions(policy) if each not in pair]:
            notices.append(f"This is {policy.full_name}. --policy also takes its other versions: {', '.join(others)}.")
    if totals := [policy.name for policy in pair if not policy.has_moves]:
        notices.append(_only_totals(totals))
    return notices


def _settings(folder: KeptEpisodes, kernel: Kernel | File | None) -> Settings:
    settings = Settings.of(without_own_follow_up(folder.recipe), kernel)
    if (settings.kernel and settings.kernel.sha256) != folder.kernel_sha256:
        raise InputError(
            "These episodes were played on the kernel. Name its file with --kernel; `tegva kernel fetch` prints it."
            if folder.kernel_sha256
            else "These episodes were played on the built-in process model. Leave out --kernel."
        )
    return settings
