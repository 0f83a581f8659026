"""Refuse to simulate for a sweep whose builds were made under rules that are no longer simulated."""

from tegva.pipeline.build import cannot_be_built
from tegva.recipe.writing import toml_value
from tegva.store import versions
from tegva.support.commands import command_text
from tegva.sweeps.grid import MAX_CELLS
from tegva.sweeps.request import SweepRequest


def require_current_rules(request: SweepRequest, *, simulates_anyway: bool) -> None:
    """Refuse if an outdated build would need the simulator. Measuring one that has all its parts needs none."""
    for build in request.builds:
        rules = versions.outdated_rules(build.request.plan)
        if rules and (simulates_anyway or cannot_be_built(build.storage, build.request)):
            versions.refuse_outdated(request.storage, rules, _rebuild_command(request))


def _rebuild_command(request: SweepRequest) -> str:
    """Return the command that builds the same grid under today's rules, in a folder beside the sweep's."""
    words: list[object] = []
    options = versions.rebuild_options(request.base, [cell.recipe for cell in request.cells])
    for option, value in zip(options[::2], options[1::2], strict=True):
        if value.partition("=")[0] not in request.grid:  # a key cannot be both set and varied
            words += [option, value]
    for key, values in request.grid.items():
        texts = dict.fromkeys(toml_value("stable" if value == "euler" else value) for value in values)
        words += ["--vary", f"{key}={','.join(texts)}"]
    if request.kernel:
        words += ["--kernel", request.kernel]
    if len(request.cells) > MAX_CELLS:
        words += ["--max-cells", len(request.cells)]
    return command_text("sweep", versions.rebuilt_location(request.storage), *words)
