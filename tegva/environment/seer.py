"""`seer`, a reference that knows the incident and cures it at the first wake-up at which that is allowed."""

from tegva.simulation import Simulation
from tegva.vocabulary import CAUSE_ROWS, CAUSES


def cure(run: Simulation) -> None:
    """It bridges a broken link with the backup, and leaves that afterwards. An attacker is thrown out, and no more."""
    incident, view = run.hidden.incident, run.view()
    attacked, row = incident.attack != "none", CAUSE_ROWS[CAUSES.index(incident.cover)]
    link = incident.attacked_link or incident.target
    if run.step < incident.onset_step or link is None:
        return
    if (incident.secured_step if attacked else incident.repaired_step) is not None:
        wanted = [f"restore_primary({link})"]
    else:
        bridges = incident.cover == "link_fault" or incident.attack in ("replay", "forced_reading")
        wanted = [f"switch_to_backup({link})"] * bridges + [f"{'secure_link' if attacked else row.cured_by[0]}({link})"]
    run.submit([name for name in wanted if name in run.action_names and name not in view.at_work])
