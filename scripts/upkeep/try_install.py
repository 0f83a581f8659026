"""Install tegva into a clean environment outside the clone, and run its main commands there.

Usage: python scripts/upkeep/try_install.py wheel|git|minimums

`wheel` installs a wheel of the working tree, and `git` the last commit through a local git URL. `minimums` installs
the wheel with each dependency at the lowest version that pyproject.toml allows, and runs more of the commands.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
import zipfile
from pathlib import Path

CLONE = Path(__file__).resolve().parents[2]


def run(*command: str | Path, folder: Path) -> str:
    print("+", *command, flush=True)
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables["TEGVA_CACHE"] = str(folder / "cache")  # as on a new machine: nothing is compiled or downloaded yet
    result = subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(f"{result.stdout}That command ended with status {result.returncode}.")
    return result.stdout


def build_wheel(folder: Path) -> Path:
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", CLONE, folder=folder)
    (wheel,) = folder.glob("tegva-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        if forbidden := [name for name in archive.namelist() if "temexd" in name or "teprob" in name]:
            sys.exit(f"The wheel holds the kernel: {forbidden}")
    return wheel


def write_minimums(folder: Path) -> Path:
    requirements = tomllib.loads((CLONE / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    pins = [re.sub(r">=([^,;]+)[^;]*", r"==\1", requirement) for requirement in requirements]
    if unbounded := [pin for pin in pins if "==" not in pin]:
        sys.exit(f"These have no lower bound: {unbounded}")
    (folder / "minimums.txt").write_text("\n".join(pins))
    return folder / "minimums.txt"


def install(requirement: str | Path, versions: Path, folder: Path) -> Path:
    """The path of the installed `tegva` command."""
    venv.create(folder / "venv", with_pip=True)
    commands = folder / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    options = ("--quiet", "--no-compile", "--disable-pip-version-check", "--constraint", versions)
    run(commands / "python", "-m", "pip", "install", *options, requirement, folder=folder)
    return commands / "tegva"


def use(command: Path, folder: Path) -> None:
    def tegva(*arguments: str) -> str:
        return run(command, *arguments, folder=folder)

    kernel = tegva("kernel", "fetch").splitlines()[-1]
    tegva("build", "built-in", "--recipe", "stress", "--episodes", "12")
    tegva("build", "on-kernel", "--recipe", "stress", "--episodes", "2", "--kernel", kernel)
    print(tegva("check", "built-in", "--sample", "2", "--kernel", kernel))
    for export_format in ("npz", "parquet", "hdf5", "splits"):
        tegva("export", "built-in", export_format, "--format", export_format)
    tegva("datasheet", "built-in", "datasheet")
    for pattern in ("npz/train.npz", "parquet/**/*.parquet", "datasheet/DATASHEET.md", "datasheet/*.html"):
        if not any(folder.glob(pattern)):
            sys.exit(f"Nothing was written to {pattern}.")


def use_every_library(command: Path, folder: Path) -> None:
    (folder / "log.csv").write_text("episode;t;action\n" + "".join(f"{n // 6};{n};{'aab'[n % 3]}\n" for n in range(60)))
    for arguments in (
        "--help",
        "build --help",
        "recipe stress",
        "build built-in --episodes 40",
        "stats built-in --published",
        "explain built-in --plot explain.png",
        "evaluate built-in",
        "play built-in --episodes 2 --rule informed --workers 2",
        "behaviour compare log.csv",
    ):
        run(command, *arguments.split(), folder=folder)
    program = "import tegva, gymnasium; gymnasium.make('tegva/IncidentResponse-v1').reset(seed=1)"
    run(command.with_name("python"), "-c", program, folder=folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["wheel", "git", "minimums"])
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory(prefix="tegva-install-") as scratch:
        folder = Path(scratch)
        requirement = f"git+{CLONE.as_uri()}" if source == "git" else build_wheel(folder)
        versions = write_minimums(folder) if source == "minimums" else CLONE / "constraints.txt"
        use(command := install(requirement, versions, folder), folder)
        if source == "minimums":
            use_every_library(command, folder)
    print(f"tegva works when installed this way: {source}.")


if __name__ == "__main__":
    main()
