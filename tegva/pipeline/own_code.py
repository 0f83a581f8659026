"""A build never mixes the episodes of two versions of a user's follow-up or behaviour.

The plan holds the hash of each file's text, but the same text can load other weights. So the plan also holds the
code's identity. If that has changed, or is unknown, the build goes on only once all its stored episodes reproduce.
"""

import dataclasses
from functools import partial

from tegva import simulation
from tegva.errors import InputError
from tegva.pipeline.planning import Request
from tegva.pipeline.tasks import BuildContext, intact_part
from tegva.simulation.settings import Settings
from tegva.store import parts, versions
from tegva.store.storage import Storage
from tegva.work.progress import Progress
from tegva.work.runners import Runner


def with_verified_code(storage: Storage, request: Request, runner: Runner, progress: Progress) -> Request:
    """Return the request with the code's identity in its plan. Refuse code that did not make the stored episodes."""
    if not request.runs_users_code or versions.outdated_rules(request.plan):
        return request
    follow_up, behaviour = (code and code.pinned() for code in (request.follow_up, request.behaviour))
    request = dataclasses.replace(request, follow_up=follow_up, behaviour=behaviour)
    settings, stored = request.settings(), request.stored
    identity = settings.code_identity()
    for code in settings.user_code:
        if code.identity().digest is None:
            progress.say(code.identity().advice(f"The {code.role}"))
    starts_again = stored is not None and stored.settings_digest != request.plan.settings_digest
    if not starts_again and (identity is None or stored is None or stored.code_identity != identity):
        _require_reproduction(storage, request, settings, runner, progress)
    return dataclasses.replace(request, plan=dataclasses.replace(request.plan, code_identity=identity))


def _require_reproduction(
    storage: Storage, request: Request, settings: Settings, runner: Runner, progress: Progress
) -> None:
    stored_parts = parts.stored_parts(storage)
    context = BuildContext(runner.share(storage), request.plan, request.recipe)
    with progress.stage("Reproducing", sum(map(len, stored_parts)), "stored episode") as advance:
        for seeds, differing in runner.completed(partial(_first_difference, context, settings), stored_parts):
            if differing is not None:
                names = " or ".join(f"{code.role} {code.file}:{code.name}" for code in settings.user_code)
                raise InputError(
                    f"The {names} no longer gives what {storage} holds: the episode with seed {differing} comes out "
                    "differently, although the file's text is the same. Restore what the file loads or imports. "
                    "For the changed policy, name another folder."
                )
            advance(len(seeds))


def _first_difference(context: BuildContext, settings: Settings, seeds: range) -> int | None:
    """Simulate a stored part again, and return the first seed that differs. A damaged part will be replaced anyway."""
    if (data := intact_part(context, seeds)) is None:
        return None
    stored, again = map(parts.episode_digests, (parts.decode_part(data), simulation.raw_tables(settings, seeds)))
    return next((seed for seed, one, other in zip(seeds, stored, again, strict=True) if one != other), None)
