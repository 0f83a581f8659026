"""The published seeding: the paper's test vectors, and the tapes against plain NumPy."""

import zlib
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from tegva.recipe import load_recipe
from tegva.vocabulary import PUBLISHED, TARGETS, Cause
from tegva.world.desk.tape import draw_tape, same_draws
from tegva.world.incidents.scenario import look_alikes, priors, sample_scenario
from tests.simulating import prepare


@pytest.mark.parametrize(
    ("recipe", "seed", "background", "cause", "what", "onset", "backup"),
    [
        ("natural", 1000, 0, Cause.IO_MODULE_FAULT, "source:stripper", 4283.814, True),
        ("natural", 1001, 1, Cause.LINK_FAULT, "actuator:stripper", 6413.634, True),
        ("natural", 1002, 1, Cause.LINK_FAULT, "sensor:reactor", 6584.272, True),
        ("stress", 500000, 0, Cause.DISTURBANCE, 6, 5803.042, True),
        ("stress", 500001, 0, Cause.IO_MODULE_FAULT, "source:reactor", 5123.256, False),
        ("stress", 500002, 1, Cause.LINK_FAULT, "sensor:stripper", 5434.682, False),
    ],
)
def test_published_scenarios(recipe, seed, background, cause, what, onset, backup):
    scenario = sample_scenario(load_recipe(recipe), seed)
    assert (max(scenario.background, default=0), scenario.cause, scenario.backup_available) == (
        background,
        cause,
        backup,
    )
    assert max(scenario.disturbances, default=TARGETS[scenario.target]) == what
    assert scenario.onset == pytest.approx(onset, abs=5e-4)


class FusingGenerator(np.random.Generator):
    """As on Apple silicon, where `uniform` rounds its multiply and add only once."""

    def uniform(self, low, high):
        return float(Fraction(low) + Fraction(high - low) * Fraction(self.random()))


def test_scenarios_are_the_same_where_numpy_fuses_multiply_and_add(monkeypatch):
    recipe = load_recipe("attack", {"incidents.kind": {"sensor_fault": 1, "forced_reading": 1}})
    expected = [sample_scenario(recipe, seed) for seed in range(200)]
    monkeypatch.setattr(np.random, "default_rng", lambda seed: FusingGenerator(np.random.PCG64(seed)))
    assert [sample_scenario(recipe, seed) for seed in range(200)] == expected


@pytest.mark.parametrize(("recipe", "prior"), [("natural", 14 / 27), ("stress", 19 / 49)])
def test_published_priors(recipe, prior):
    recipe = load_recipe(recipe)
    for group in range(6):
        link = replace(sample_scenario(recipe, 0), cause=Cause.LINK_FAULT, target=group)
        assert priors(recipe, [link, *look_alikes(recipe, link)]) == pytest.approx([prior, 1 - prior])


@pytest.mark.parametrize("entropy", [[1000], [500001, 7, 3], [2**35 + 9, 0, 0]])
def test_tapes_hold_the_published_draws_in_the_published_order(entropy):
    rules = prepare(load_recipe("natural", {"summaries.outage_probability": 0.05})).rules
    outages = np.array([0, 3, 0, 0, 0, 0])
    tape = draw_tape(rules, entropy, outages, 200, 40)
    telemetry, durations, operator = map(np.random.default_rng, np.random.SeedSequence(entropy).spawn(3))

    for window in tape.windows:
        for group in range(6):
            if not outages[group] and telemetry.random() < 0.05:
                outages[group] = telemetry.geometric(1 / 4)
            np.testing.assert_equal(window["summary_normal"][group], np.nan if outages[group] else telemetry.normal())
            outages[group] = max(outages[group] - 1, 0)
        for link in range(11):
            chance, delay = telemetry.random(), telemetry.lognormal(np.log(15), 0.3)
            assert window["reports_if_down"] >> link & 1 == (chance < 0.05)
            assert window["reports_if_up"] >> link & 1 == (chance < 0.0003)
            assert window["report_delay"].flat[link] == pytest.approx(delay, rel=1e-13)

    root = int(durations.integers(2**63 - 1))
    for tool, name in enumerate(PUBLISHED.tools):
        normals = np.random.default_rng([root, zlib.crc32(name.encode())]).normal(size=40)
        np.testing.assert_array_equal(tape.tools["duration_normal"][:, tool], normals)
    uniforms = np.random.default_rng([root, zlib.crc32(b"trace_link:accuracy")]).random(40)
    np.testing.assert_array_equal(tape.tools["verdict_uniform"][:, 0], uniforms)
    assert tape.tools["operator_error"].tolist() == [
        operator.integers(4) if operator.random() >= 0.85 else -1 for _ in range(40)
    ]


@pytest.mark.parametrize(("other", "same"), [([7, 0, 0], True), ([7, 0, 1], False), ([7, 0, 0, 0, 0], False)])
def test_same_draws_tells_which_entropies_give_one_tape(other, same):
    rules, outages = prepare(load_recipe("natural")).rules, np.zeros(6, np.int64)
    ours, theirs = (draw_tape(rules, entropy, outages, 0, 4).tools["duration_normal"] for entropy in ([7], other))
    assert same_draws([7], other) == np.array_equal(ours, theirs) == same
