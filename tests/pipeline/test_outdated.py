"""A correction to the simulator outdates the stored builds and sweeps that it affects, and no others."""

import shlex

import pytest

import tegva
from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.store import versions
from tegva.store.manifest import Plan
from tests.pipeline.helpers import QUICK, build, snapshot

SMALL = QUICK | {"episodes": 2}


def correct_frugal(monkeypatch):
    """Pretend that a later release has changed the frugal playbook."""
    version = versions.RESULTS_VERSION + 1
    correction = versions.Correction(version, lambda plan: plan.recipe["follow_up"] == "frugal", "frugal is wrong")
    monkeypatch.setattr(versions, "CORRECTIONS", (*versions.CORRECTIONS, correction))
    monkeypatch.setattr(versions, "RESULTS_VERSION", version)


def test_a_build_that_a_correction_does_not_affect_goes_on(out, tmp_path, monkeypatch):
    before = build(out, "stress", overrides=SMALL)
    correct_frugal(monkeypatch)
    (out / "plan.json").unlink()
    (out / "manifest.json").unlink()
    grown = build(out, "stress", overrides=SMALL | {"episodes": 3})
    new = build(tmp_path / "new", "stress", overrides=SMALL | {"episodes": 3})
    assert (grown.episodes_simulated, grown.content_hash) == (1, new.content_hash)
    assert grown.results_version == before.results_version == new.results_version - 1
    assert {each.name: each.state for each in tegva.check(out, sample=1).results}["reproduction"] == "passed"


def test_an_outdated_sweep_is_measured_but_offers_a_command_for_anything_more(out, cli, monkeypatch):
    grid = {"follow_up": ["act_first", "frugal"]}
    tegva.sweep(out, "stress", vary=grid, overrides=SMALL, workers=1, progress=False)
    figures = (out / "sweep.csv").read_bytes()
    correct_frugal(monkeypatch)
    code, printed, _ = cli("sweep", out, "--workers=1")
    assert (code, (out / "sweep.csv").read_bytes()) == (0, figures)
    assert "frugal is wrong" in printed

    before = snapshot(out)
    for options in ({"episodes": 3}, {"play": 1}):
        with pytest.raises(InputError, match="nothing can be simulated") as refusal:
            tegva.sweep(out, workers=1, **options)
    assert snapshot(out) == before
    code, printed, _ = cli(*shlex.split(str(refusal.value).splitlines()[-1])[1:], "--workers=1")
    assert code == 0 and "frugal is wrong" not in printed
    assert out.with_name(f"{out.name}-rebuilt").joinpath("sweep.csv").read_bytes() == figures


def test_an_outdated_build_is_not_played(out, monkeypatch):
    build(out, "stress", overrides=SMALL | {"follow_up": "frugal"})
    correct_frugal(monkeypatch)
    with pytest.raises(InputError, match="nothing can be simulated"):
        tegva.benchmark.play(out, rules=[], episodes=1)


@pytest.mark.parametrize(
    ("location", "beside"),
    [("sets/a/", "sets/a-rebuilt"), ("s3://bucket/a", "s3://bucket/a-rebuilt"), ("s3://bucket", "s3://bucket/rebuilt")],
)
def test_the_new_build_goes_beside_the_old(location, beside):
    assert versions.rebuilt_location(location).replace("\\", "/") == beside


@pytest.mark.parametrize(
    ("overrides", "outdated"),
    [
        ({}, False),
        ({"follow_up": "frugal", "behaviour": {"frugal": 1, "vigilant": 0}}, False),
        ({"follow_up": "informed"}, True),
        ({"behaviour": "vigilant"}, True),
        ({"behaviour": {"frugal": 1, "informed": 2}}, True),
    ],
)
def test_version_3_outdates_only_builds_that_use_informed_or_vigilant(overrides, outdated):
    plan = Plan(load_recipe("stress", overrides).model_dump(mode="json"), 2, None, None, "", "", 8)
    assert bool(versions.outdated_rules(plan)) == outdated
