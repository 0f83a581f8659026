"""A decision's replicates each have the right distribution, and together are spread evenly."""

import numpy as np
import pytest
import scipy.stats

import tegva
from tegva.labelling import pilot
from tegva.labelling.branching import Brancher
from tegva.labelling.futures import STRATIFIED_ROWS, Futures, _duration_beyond
from tegva.recipe import load_recipe
from tegva.vocabulary import ACTION_NAMES, Tool
from tegva.vocabulary.clock import seconds
from tegva.world.desk.records import Phase
from tegva.world.desk.tape import TOOL_DRAWS
from tests.simulating import prepare, recording

ATTACK = load_recipe("attack")


def tool_draws(futures, replicate):
    rows = np.zeros(STRATIFIED_ROWS, TOOL_DRAWS)
    futures.write_tool_draws(futures.replicate(replicate), rows)
    return rows


@pytest.mark.parametrize("replicate", [0, 5])
def test_each_replicate_alone_has_independent_draws_of_the_right_distribution(replicate):
    draws = np.stack([tool_draws(Futures(ATTACK, seed, 3), replicate) for seed in range(1500)])
    normals, uniforms = (draws[name].reshape(len(draws), -1) for name in ("duration_normal", "verdict_uniform"))
    assert scipy.stats.kstest(normals.ravel(), "norm").pvalue > 0.001
    assert scipy.stats.kstest(uniforms.ravel(), "uniform").pvalue > 0.001
    forged = draws["verdict_forged"]
    assert scipy.stats.binomtest(int(forged.sum()), forged.size, ATTACK.attacks.forgery).pvalue > 0.001
    correlations = np.corrcoef(np.hstack([normals, uniforms]).T)
    assert np.abs(correlations - np.eye(len(correlations))).max() < 4.5 / np.sqrt(len(draws))


@pytest.mark.parametrize(("first", "count"), [(0, 2), (0, 4), (12, 4), (16, 16), (0, 64)])
def test_a_run_of_replicates_has_one_draw_in_each_of_as_many_equally_likely_ranges(first, count):
    futures = Futures(ATTACK, 7, 2, running=(4, 1))
    runs = [futures.replicate(number) for number in range(first, first + count)]
    quantiles = np.array([[*each.quantiles.ravel(), *each.running.values()] for each in runs])
    assert (np.sort((quantiles * count).astype(int), axis=0) == np.arange(count)[:, None]).all()


def test_the_right_repair_takes_equally_long_whether_or_not_a_useless_one_came_first():
    def repaired_after(sampling, first_action):
        run = tegva.Simulation("stress", seed=1, incident="sensor:recycle", overrides={"labels.sampling": sampling})
        repair = run.action_names.index("repair_link(sensor:recycle)")
        while run.advance() and repair not in run.view().playbook("act_first"):
            pass
        future = run.hidden.sample(0, world=0)
        future.submit([first_action, repair])
        while future.advance():
            pass
        return future.hidden.incident.repaired_step

    useless = ("query_historian(source:recycle)", "repair_link(actuator:recycle)")
    assert len({repaired_after("stratified", action) for action in useless} - {None}) == 1
    assert len({repaired_after("independent", action) for action in useless} - {None}) == 2


@pytest.mark.parametrize("elapsed", [0.0, 100.0, 2400.0, 30_000.0])
def test_a_running_tool_ends_as_scipys_truncated_distribution_says(elapsed):
    quantiles, lowest = np.array([1e-9, 0.2, 0.5, 0.99]), np.log(max(elapsed, 1e-300) / 2400) / 0.5
    expected = 2400 * np.exp(0.5 * scipy.stats.truncnorm(lowest, np.inf).ppf(quantiles))
    np.testing.assert_allclose([_duration_beyond(elapsed, 2400, 0.5, each) for each in quantiles], expected, rtol=1e-6)


def decisions_with_a_running_repair(recipe, seeds):
    for seed in seeds:
        for point in recording(prepare(recipe), seed).pauses():
            agenda = point.snapshots[0].agenda
            running = agenda[agenda["phase"] == Phase.COMPLETE]
            if len(point.snapshots) > 1 and any("repair_link" in ACTION_NAMES[each] for each in running["action"]):
                yield point


@pytest.mark.parametrize("sampling", ["stratified", "independent"])
def test_redrawn_labels_do_not_know_when_a_running_tool_will_end(sampling):
    def labels(redraws, delay):
        recipe = load_recipe("stress", {"labels.redraw_running": redraws, "labels.sampling": sampling, "replicates": 2})
        point = next(decisions_with_a_running_repair(recipe, range(500000, 500020)))
        for snapshot in point.snapshots:
            running = snapshot.agenda["phase"] == Phase.COMPLETE
            snapshot.agenda["step"][running] += delay
            snapshot.agenda["due"][running] += seconds(delay)
        return Brancher(prepare(recipe)).roll_out([point]).tobytes()

    assert labels(True, 0) == labels(True, 900)
    assert labels(False, 0) != labels(False, 900)


def test_all_worlds_share_a_replicates_redrawn_ends_and_the_replicates_differ():
    point = next(
        decisions_with_a_running_repair(
            load_recipe("stress", {"labels.redraw_running": True}), [500000, 500001, 500002, 500003, 500004, 500005]
        )
    )
    ends = set()
    for future in map(point.futures.replicate, range(4)):
        agendas = (snapshot.in_future(point.futures, future).agenda for snapshot in point.snapshots)
        (steps,) = {tuple(sorted(agenda["step"][agenda["phase"] == Phase.COMPLETE])) for agenda in agendas}
        assert min(steps) > point.step
        ends.add(steps)
    assert len(ends) == 4


def test_the_number_of_replicates_is_chosen_on_draws_that_no_label_has():
    recipe = load_recipe(
        "stress", {"labels.precision": 1.5, "labels.most_replicates": 1024, "decisions.per_episode": 2}
    )
    engine, probed = prepare(recipe), []
    points = [point for seed in range(500000, 500004) for point in recording(engine, seed).play().points]

    def roll_out(some, futures):
        probed.extend(tuple(future.entropy) for own in futures for future in own)
        return Brancher(engine).on_futures(engine.tables["rollouts"], some, futures)[1]

    counts = [
        count for at in range(0, 8, 2) for count in pilot.replicates_needed(recipe, points[at : at + 2], roll_out)
    ]
    assert min(counts) == 4 and max(counts) > 4
    assert len(set(probed)) == len(probed)
    assert set(probed).isdisjoint(tuple(point.futures._entropy(number)) for point in points for number in range(1024))


def test_a_sample_of_a_sample_learns_nothing_of_its_parents_future():
    run = tegva.Simulation("stress", seed=500000)
    run.advance()

    def repair_quantile(simulation):
        return scipy.stats.norm.cdf(
            simulation._position.episode.state.tool_draws["duration_normal"][0, Tool.REPAIR_LINK]
        )

    parent = run.hidden.sample(0, world=0)
    sibling, child = run.hidden.sample(1, world=0), parent.hidden.sample(1, world=0)
    assert abs(repair_quantile(sibling) - repair_quantile(parent)) == pytest.approx(0.5)
    assert abs(repair_quantile(child) - repair_quantile(parent)) != pytest.approx(0.5)
