"""Make tests/fixtures/stored-by-NAME.zip, which holds one of each kind of work that users store.

Run it once, with the released commit installed and NAME as its argument. The fixture never changes afterwards.
"""

import contextlib
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import tegva
from tegva.benchmark import Decisions, load_rule
from tegva.cli import main as command

REPOSITORY = Path(__file__).parents[2]
SMALL = "--set replicates=2 --set horizon=3600 --set decisions.per_episode=2 --workers 1"
POLICY = '''def hesitant(view):
    """It follows the frugal playbook, but lets one chance in five pass."""
    plan = view.playbook("frugal")
    return {plan: 0.8, "nothing": 0.2} if plan else "nothing"
'''
RULES = ("action_prior", "threshold_estimated", "gbm_belief_trained", "gbm_margin")


def store_work(scratch: Path) -> None:
    """Fill the working directory. The build that the rules are fitted on is too large to keep."""
    Path("mine.py").write_text(POLICY)
    for line in [
        f"build build --recipe attack --episodes 3 {SMALL}",
        f"build logged --recipe stress --episodes 2 --set behaviour=mine.py:hesitant {SMALL}",
        f"sweep sweep --recipe stress --episodes 2 --vary costs.trip=100,300 --play 2 --rule do_nothing {SMALL}",
        f"build {scratch}/large --recipe attack --episodes 40 --workers 1",
        f"evaluate {scratch}/large --save {scratch}/rules",
        "learn learned --recipe stress --episodes 150 --rounds 1",
    ]:
        command(line.split())
    # So few episodes teach no rule, so the policy from a full-size run is stored too.
    Path("full_policy.json").write_bytes((REPOSITORY / "docs" / "results" / "learned" / "stress.json").read_bytes())
    Path("rules").mkdir()
    data = tegva.open("build", scaled=False)
    decisions = Decisions.from_batch(data.train.batches(4)[0], vocabulary=data.vocabulary)
    costs = {}
    for name in RULES:
        (file := Path("rules", f"{name}.rule.npz")).write_bytes((scratch / file).read_bytes())
        costs[name] = load_rule(file).costs(decisions)
    np.savez("rule_costs.npz", **costs)
    with Path("played.json").open("w") as printed, contextlib.redirect_stdout(printed):
        rivals = "--rule gbm_belief_trained --load rules --load learned --policy mine.py:hesitant"
        command(f"play stress --episodes 3 --hand-over 3 {rivals} --keep kept --json".split())


def main(name: str) -> None:
    fixture = REPOSITORY / "tests" / "fixtures" / f"stored-by-{name}.zip"
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch, contextlib.chdir(folder):
        store_work(Path(scratch))
        with zipfile.ZipFile(fixture, "x") as archive:
            for path in sorted(filter(Path.is_file, Path().rglob("*"))):
                if "__pycache__" not in path.parts:
                    archive.writestr(zipfile.ZipInfo(path.as_posix()), path.read_bytes(), zipfile.ZIP_DEFLATED)
    print(f"{fixture}: {fixture.stat().st_size:,} bytes")


if __name__ == "__main__":
    main(sys.argv[1])
