"""The `tegva` command. Each subcommand is a thin module that imports its library code when it runs."""

import atexit
import gc
import sys

from cyclopts import App

from tegva import __version__
from tegva.cli.endings import clean_ending

# The summaries stand here so that `tegva --help` imports no command.
COMMANDS = {
    "build": "Build a dataset, or resume, mend or grow one.",
    "status": "Say whether a build is finished and whole.",
    "check": "Check a build for damage and leakage, and that it can be reproduced.",
    "stats": "Compute a dataset's statistics, beside the paper's if you like.",
    "compare": "Show what a changed recipe did.",
    "sweep": "Build and compare every combination of some recipe values.",
    "explain": "Tell one decision as a story.",
    "export": "Write a dataset as npz, HDF5, Parquet, Minari or split lists.",
    "datasheet": "Write a build's datasheet.",
    "evaluate": "Score the paper's baselines, and your model beside them.",
    "play": "Score rules and policies on whole episodes.",
    "review": "Show where a policy lost, from its kept episodes.",
    "learn": "Improve on the best playbook from tegva's own labels.",
    "simulate": "Run the plant alone, or replay an episode.",
    "recipe": "Print a commented recipe, to edit.",
}
COMMAND_GROUPS = {
    "kernel": "Fetch or verify the authors' process model.",
    "behaviour": "Fit and compare models of the next action.",
}
# These call no user's function in this process, unless `--behaviour` names one. Such a function may leave a file for
# Python to close at its exit.
COMMANDS_WITHOUT_USERS_CODE = {
    "build",
    "check",
    "learn",
    "stats",
    "compare",
    "explain",
    "export",
    "datasheet",
    "behaviour",
}
AFTER_CTRL_C = {
    "build": "Finished parts are kept: run the same command again to go on.\n"
    "To settle for fewer episodes, such as those that the build had before, give their number in --episodes.",
    "learn": "Finished work is kept: run the same command again to go on.",
    "play": "With --keep, finished episodes are kept: run the same command again to go on.",
    "sweep": "Finished parts and scores are kept: run the same command again to go on.",
}

app = App(name="tegva", version=__version__, help="Generate, check and use the TE-GvA dataset.")
app.suppress_keyboard_interrupt = False
for _name, _summary in (COMMANDS | COMMAND_GROUPS).items():
    app.command(f"tegva.cli.{_name}:{_name if _name in COMMANDS else 'app'}", name=_name, help=_summary)


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # tegva is the program, and not called from another, so it may tune the collector
        arguments = sys.argv[1:]
        gc.set_threshold(50_000)  # a full collection looks through all of numba, and seldom finds anything
        if COMMANDS_WITHOUT_USERS_CODE.intersection(arguments[:1]) and "--behaviour" not in " ".join(arguments):
            atexit.register(gc.freeze)  # Python would take all the libraries' objects apart as it exits
    with clean_ending(AFTER_CTRL_C.get(arguments[0], "") if arguments else ""):
        app(arguments, exit_on_error=False, result_action="return_value")
