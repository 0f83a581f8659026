"""`seer`, a reference that knows the incident and cures it at the first wake-up at which that is allowed."""

import math

from tegva.simulation import Simulation
from tegva.vocabulary import CAUSE_ROWS, CAUSES


def cure(run: Simulation, hurries: bool | None = None) -> None:
    """It bridges a broken link with the backup, and leaves that afterwards. An attacker is thrown out, and no more.

    hurries: whether it starts the cure several times. By default it does if it foresees a trip.
    """
    incident, view = run.hidden.incident, run.view()
    attacked, row = incident.attack != "none", CAUSE_ROWS[CAUSES.index(incident.cover)]
    link = incident.attacked_link or incident.target
    if run.step < incident.onset_step or link is None:
        return
    if (incident.secured_step if attacked else incident.repaired_step) is not None:
        run.submit(
            [name for name in [f"restore_primary({link})"] if name in run.action_names and name not in view.at_work]
        )
        return
    bridges = incident.cover == "link_fault" or incident.attack in ("replay", "forced_reading")
    remedy = f"{'secure_link' if attacked else row.cured_by[0]}({link})"
    wanted = [f"switch_to_backup({link})"] * bridges + [remedy]
    run.submit([name for name in wanted if name in run.action_names and name not in view.at_work])
    has_begun = remedy not in view.at_work and remedy in run.view().at_work
    if has_begun and (_trips_all_the_same(run) if hurries is None else hurries):
        run.submit([remedy] * (run.recipe.executor.rate_limit - 1))  # the quickest counts


def _trips_all_the_same(run: Simulation) -> bool:
    ahead = run.copy()
    ahead.advance(math.inf)
    return ahead.trip is not None
