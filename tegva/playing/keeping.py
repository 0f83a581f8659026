"""`play --keep`: each episode's outcome is stored as it ends, so that it need not be played twice."""

import uuid
from collections.abc import Callable

from tegva.playing.players import ORACLES, Player
from tegva.simulation.settings import File, Settings
from tegva.store.versions import RESULTS_VERSION
from tegva.user_code.identity import identify
from tegva.work.folder import StoredResults, WorkFolder


def kept_folder(location: File) -> WorkFolder:
    """Return the folder of `--keep`, without reading or writing it."""
    return WorkFolder(location, "play.json", "played episodes")


def open_kept(
    location: File, settings: Settings, hand_over: int | None, players: dict[str, Player], notify: Callable[[str], None]
) -> dict[str, StoredResults]:
    """Return where each player's outcomes are stored. A folder of another recipe, kernel or hand-over is refused.

    Outcomes are stored under the results version and the player's identity. If either has changed, the player finds
    none and plays again.
    """
    folder = kept_folder(location)
    folder.begin({"hand_over": hand_over, "kernel": settings.kernel and settings.kernel.sha256}, settings.recipe)
    kept = {}
    for name, player in players.items():
        identities = [identify(code) for code in player.depends_on]
        if name in ORACLES and settings.follow_up is not None:
            identities.append(settings.follow_up.identity())
        for identity in identities:
            if identity.digest is None:
                notify(identity.advice(name))
        digests = [identity.digest or uuid.uuid4().hex for identity in identities]
        kept[name] = folder.results(name, [RESULTS_VERSION, *digests])
    return kept
