"""`seer`, a reference that knows the incident and cures it at the first wake-up at which that is allowed."""

from tegva.simulation.driver import Driver
from tegva.simulation.incidents import Incident, incident_of
from tegva.vocabulary import CAUSE_ROWS, CAUSES


def play_as_seer(driver: Driver) -> None:
    """Play all of a driver's episodes. The seer sleeps until the onset, and again once it has nothing left to do."""
    executor = driver.engine.recipe.executor
    # The quickest copy of a remedy counts, so to avert a trip it starts as many as the rate limit and the crews allow.
    copies = min(executor.rate_limit, executor.crews or executor.rate_limit)
    incidents = {row: incident_of(position.episode) for row, position in enumerate(driver.positions)}
    busy = [row for row, incident in incidents.items() if _cured_at(incident)]
    driver.sleep(busy, until=[incidents[row].onset_step - 1 for row in busy])
    while busy := driver.advance(busy).tolist():
        incidents = {row: incident_of(driver.positions[row].episode) for row in busy}
        begun = {row: remedy for row in busy if (remedy := _begin_cure(driver, row, incidents[row])) is not None}
        for row in _would_trip(driver, list(begun) if copies > 1 else []):
            driver.submit(row, (begun[row],) * (copies - 1))
        busy = [row for row in busy if not (_has_ended(incidents[row]) and driver.positions[row].is_at_rest())]
    driver.sleep()


def _cured_at(incident: Incident) -> str | None:
    """Return the link, module or sensor at which the incident is cured. A disturbance has none."""
    return incident.attacked_link or incident.target


def _has_ended(incident: Incident) -> bool:
    return (incident.repaired_step if incident.attack == "none" else incident.secured_step) is not None


def _begin_cure(driver: Driver, row: int, incident: Incident) -> int | None:
    """Submit what the incident calls for, and return the remedy's index if that has just been accepted.

    A broken link is bridged with the backup, which is left again afterwards. An attacker is thrown out, and no more.
    """
    position, action_names, target = driver.positions[row], driver.engine.vocabulary.actions, _cured_at(incident)
    tool = CAUSE_ROWS[CAUSES.index(incident.cover)].cured_by[0] if incident.attack == "none" else "secure_link"
    remedy = action_names.index(f"{tool}({target})")
    if _has_ended(incident):
        wanted = [f"restore_primary({target})"]
    elif incident.cover == "link_fault" or incident.attack in ("replay", "forced_reading"):
        wanted = [f"switch_to_backup({target})", action_names[remedy]]
    else:
        wanted = [action_names[remedy]]
    actions = [action_names.index(name) for name in wanted if name in action_names]
    was_at_work = position.is_at_work(remedy)
    driver.submit(row, tuple(action for action in actions if not position.is_at_work(action)))
    return remedy if position.is_at_work(remedy) and not was_at_work else None


def _would_trip(driver: Driver, rows: list[int]) -> list[int]:
    """Return those of the rows whose plant would trip if nothing more were submitted."""
    if not rows:
        return []
    ahead = Driver([driver.positions[row].copy() for row in rows])
    ahead.sleep()
    return [row for row, position in zip(rows, ahead.positions, strict=True) if position.episode.trip_code]
