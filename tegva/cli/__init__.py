"""The `tegva` command. Each subcommand is a thin module that imports its library code when it runs."""

import sys

from cyclopts import App, CycloptsError

from tegva import __version__
from tegva.errors import InputError, TegvaError

app = App(name="tegva", version=__version__, help="Generate, check and use the TE-GvA dataset.")
app.command("tegva.cli.build:build")
app.command("tegva.cli.status:status")
app.command("tegva.cli.stats:stats")
app.command("tegva.cli.compare:compare")
app.command("tegva.cli.export:export")
app.command("tegva.cli.explain:explain")
app.command("tegva.cli.simulate:simulate")
app.command("tegva.cli.play:play")
app.command("tegva.cli.evaluate:evaluate")
app.command("tegva.cli.check:check")
app.command("tegva.cli.datasheet:datasheet")
app.command("tegva.cli.recipe:recipe")
app.command("tegva.cli.kernel:app", name="kernel")
app.command("tegva.cli.behaviour:app", name="behaviour")


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, exit_on_error=False, result_action="return_value")
    except CycloptsError:  # already printed
        sys.exit(InputError.exit_code)
    except TegvaError as error:
        print(f"tegva: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
