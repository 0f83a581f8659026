"""Install tegva into a clean environment outside the clone, and run its main commands there.

Usage: python scripts/upkeep/try_install.py wheel|git

`wheel` installs a wheel of the working tree, and `git` the last commit through a local git URL.
"""

import argparse
import os
import subprocess
import sys
import tempfile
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


def install(requirement: str | Path, folder: Path) -> Path:
    """The path of the installed `tegva` command."""
    venv.create(folder / "venv", with_pip=True)
    commands = folder / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    options = ("--quiet", "--no-compile", "--disable-pip-version-check", "--constraint", CLONE / "constraints.txt")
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["wheel", "git"])
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory(prefix="tegva-install-") as scratch:
        folder = Path(scratch)
        use(install(build_wheel(folder) if source == "wheel" else f"git+{CLONE.as_uri()}", folder), folder)
    print(f"tegva works when installed from {source}.")


if __name__ == "__main__":
    main()
