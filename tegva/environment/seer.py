"""`seer`, a reference that knows the incident and cures it at the first wake-up at which that is allowed."""

from tegva.simulation import Simulation
from tegva.simulation.incidents import Incident
from tegva.simulation.together import advance_together, is_at_rest, sleep_together, would_trip
from tegva.vocabulary import CAUSE_ROWS, CAUSES
from tegva.vocabulary.clock import NEVER


def foresee(runs: list[Simulation]) -> None:
    """It sleeps until the onset, and again once it has nothing left to do."""
    busy = [run for run in runs if _link_of(run.hidden.incident)]
    sleep_together(busy, [run.hidden.incident.onset_step - 1 for run in busy])
    while busy:
        advance_together(busy)
        busy = [run for run in busy if not run.over]
        begun = {run: remedy for run in busy if (remedy := begin_cure(run))}
        for (run, remedy), trips in zip(begun.items(), would_trip(list(begun)), strict=True):
            if trips:
                hurry(run, remedy)
        busy = [run for run in busy if not (is_at_rest(run) and _has_ended(run.hidden.incident))]
    sleep_together(runs, [NEVER] * len(runs))


def hurry(run: Simulation, remedy: str) -> None:
    run.submit([remedy] * (run.recipe.executor.rate_limit - 1))  # the quickest counts


def _link_of(incident: Incident) -> str | None:
    return incident.attacked_link or incident.target


def _has_ended(incident: Incident) -> bool:
    return (incident.repaired_step if incident.attack == "none" else incident.secured_step) is not None


def begin_cure(run: Simulation) -> str | None:
    """It bridges a broken link with the backup, and leaves that afterwards. An attacker is thrown out, and no more.

    Gives the remedy, if that has just been accepted.
    """
    incident, at_work = run.hidden.incident, run.view().at_work
    link, row = _link_of(incident), CAUSE_ROWS[CAUSES.index(incident.cover)]
    remedy = f"{row.cured_by[0] if incident.attack == 'none' else 'secure_link'}({link})"
    bridges = incident.cover == "link_fault" or incident.attack in ("replay", "forced_reading")
    wanted = (
        [f"restore_primary({link})"] if _has_ended(incident) else [f"switch_to_backup({link})"] * bridges + [remedy]
    )
    accepted = run.submit([name for name in wanted if name in run.action_names and name not in at_work])
    return remedy if accepted and remedy not in at_work and remedy in run.view().at_work else None
