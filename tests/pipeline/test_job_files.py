"""The files of pipelines/. The scripts run against stand-ins for the schedulers, which run each job at once."""

import json
import os
import shlex
import subprocess
import sys
import tomllib

import pytest
import yaml

import tegva
from tegva.cli import app
from tegva.recipe import load_recipe
from tests.pipeline.helpers import REPOSITORY, assert_same_build, posix_only

PIPELINES = REPOSITORY / "pipelines"
STAND_INS = {
    "tegva": "print(json.dumps(sys.argv[1:]), file=open(os.environ['CALLS'], 'a'))",
    "ray": "subprocess.run(sys.argv[sys.argv.index('--') + 1 :], check=True)",
    "sbatch": """
start = next(at for at, word in enumerate(sys.argv) if at and not word.startswith("--"))
options = dict(word.partition("=")[::2] for word in sys.argv[1:start])
assert "--array" in options or options["--dependency"] == "afterany:42"
for task in range(int(options["--array"].removeprefix("0-")) + 1) if "--array" in options else [None]:
    array = {} if task is None else {"SLURM_ARRAY_TASK_ID": str(task)}
    subprocess.run(sys.argv[start:], env=os.environ | array | {"SLURM_CPUS_PER_TASK": "1"}, check=True)
print("42;cluster")
""",
}


@pytest.fixture
def commands_of(tmp_path):
    """The `tegva` commands that a script leads to, in order."""
    for name, program in STAND_INS.items():
        (tmp_path / name).write_text(f"#!{sys.executable}\nimport json, os, subprocess, sys\n{program}\n")
        (tmp_path / name).chmod(0o755)
    calls = tmp_path / "calls"

    def run(script, *arguments):
        variables = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "CALLS": str(calls)}
        subprocess.run([PIPELINES / script, *map(str, arguments)], env=os.environ | variables, check=True)
        return [json.loads(line) for line in calls.read_text().splitlines()]

    return run


def options_of(arguments):
    return app.parse_args(arguments, exit_on_error=False)[1].arguments


@posix_only
def test_the_slurm_array_makes_the_whole_build(commands_of, copy, quick_build, cli):
    for part in (copy / "episodes").iterdir():
        part.unlink()
    (copy / "manifest.json").unlink()
    dry_run, *jobs = commands_of("slurm_array.sh", 2, copy, "--recipe", "stress")
    assert options_of(dry_run)["dry_run"]
    outcomes = [json.loads(cli(*job, "--json")[1]) for job in jobs]
    assert [outcome["episodes_simulated"] for outcome in outcomes] == [12, 8, 0]
    assert_same_build(copy, quick_build)


@posix_only
def test_the_ray_job_passes_its_options_on(commands_of):
    (command,) = commands_of("ray_job.sh", "http://127.0.0.1:8265", "s3://bucket/a set", "--recipe", "large.toml")
    assert options_of(command) == {"out": "s3://bucket/a set", "recipe": "large.toml", "ray": "auto"}


def test_the_kuberay_job_runs_a_valid_command():
    job = yaml.safe_load((PIPELINES / "kuberay_job.yaml").read_text())
    program, *arguments = shlex.split(job["spec"]["entrypoint"])
    options = options_of(arguments)
    assert (program, options["ray"]) == ("tegva", "auto")
    assert load_recipe(REPOSITORY / options["recipe"].removeprefix("/opt/tegva/")).episodes == 100_000
    cluster = job["spec"]["rayClusterSpec"]
    assert f"ray=={cluster['rayVersion']}" in (REPOSITORY / "constraints.txt").read_text().split()
    assert (cluster["authOptions"], cluster["enableInTreeAutoscaling"]) == ({"mode": "token"}, True)


def test_the_image_gets_what_the_install_needs_and_nothing_else():
    lines = [line.split() for line in (PIPELINES / "Dockerfile").read_text().splitlines()]
    copied = {name for words in lines if words[0] in ("COPY", "ADD") for name in words[1:-1]}
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {"pyproject.toml", project["project"]["readme"], *wheel["packages"], *wheel["force-include"]}
    assert copied == needed | {"LICENSE", "constraints.txt", "pipelines/recipes"}
    assert {line[1:] for line in (REPOSITORY / ".dockerignore").read_text().split() if line[0] == "!"} == copied


@pytest.mark.parametrize("recipe", sorted((PIPELINES / "recipes").glob("*.toml")), ids=lambda path: path.stem)
def test_an_example_recipe_builds(recipe, out):
    assert tegva.build(out, recipe, episodes=1, overrides={"horizon": 1800}, workers=1, progress=False).finished
