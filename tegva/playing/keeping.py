"""`play --keep`: each episode's outcome is stored as it ends, so that it need not be played twice."""

import json
import time
import uuid
from collections.abc import Callable

from tegva.playing.players import ROLLING_OUT, Player
from tegva.simulation.settings import File, Settings
from tegva.store.sealed import seal, unseal
from tegva.store.versions import RESULTS_VERSION
from tegva.user_code.identity import identify
from tegva.work.folder import StoredResults, WorkFolder

OUTCOME_FORMAT = 3  # Raise it when outcomes gain a part, so that those without it are played again.
SECRET_FILE = "secret_seeds.json"
POLICIES_FOLDER = "policies"  # For each folder of results, a file here has the policy's name and when it last played.


def kept_folder(location: File) -> WorkFolder:
    """Return the folder of `--keep`, without reading or writing it."""
    return WorkFolder(location, "play.json", "played episodes")


def kept_secret(location: File) -> int | None:
    """Return the first of the secret seeds that an earlier run in this folder has drawn, if one has."""
    record = unseal(kept_folder(location).storage.read_if_present(SECRET_FILE))
    return None if record is None else record["first_seed"]


def keep_secret(location: File, first_seed: int) -> None:
    """Store the first of the secret seeds, so that the same command resumes."""
    kept_folder(location).storage.write(SECRET_FILE, seal({"first_seed": first_seed}))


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
    follow_up_plays = hand_over is not None or settings.recipe.decisions.asks_follow_up
    for name, player in players.items():
        identities = [identify(code) for code in player.depends_on]
        if (name in ROLLING_OUT or player.has_views or follow_up_plays) and settings.follow_up is not None:
            identities.append(settings.follow_up.identity())
        for identity in identities:
            if identity.digest is None:
                notify(identity.advice(name))
        digests = [identity.digest or uuid.uuid4().hex for identity in identities]
        kept[name] = folder.results(name, [RESULTS_VERSION, OUTCOME_FORMAT, *digests])
    index, now = StoredResults(folder.storage, POLICIES_FOLDER), time.time()
    for place, (name, results) in enumerate(kept.items()):
        index.store(results.folder.rpartition("/")[2], json.dumps({"name": name, "played": [now, place]}).encode())
    return kept
