"""The briefing states all that the defender knows and that bears on a choice, and nothing else."""

import json
import runpy
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path

import pytest
from pydantic import ValidationError

import tegva
from tegva.briefing import briefing_of, plant
from tegva.recipe import Recipe, load_recipe
from tegva.recipe.merging import dotted
from tegva.recipe.model import BELIEVED_KEYS
from tegva.vocabulary import GROUPS, UNCOVERED_ATTACKS

# Every key of a recipe belongs in one of these two. State a new key in tegva/briefing if the defender knows it and it
# bears on a choice. Otherwise give the reason why it is left out.
STATED = {
    "": "horizon follow_up",
    "decisions.": "candidate_items citation_items follow_up_candidates",
    "incidents.": "onset duration background kind link module sensor_fault bias drift sensors disturbances",
    "attacks.": "share forgery returns_after report_when_present report_when_absent replay_seconds forced_reading",
    "plant.": "mode controller noise_scale near_limit_share",
    "summaries.": "delay.* spread lifetime.* outage_probability outage_windows",
    "link_reports.": "when_down when_up delay spread lifetime",
    "detectors.": "delay lifetime repeat_windows stale_windows stale_windows_gas stale_windows_product "
    "deviation_score deviation_windows deviation_floor",
    "tools.*.": "median spread units accuracy false_alarm lifetime",
    "results.": "trace_accuracy operator_accuracy trace_lifetime historian_lifetime field_check_lifetime "
    "operator_lifetime receipt_lifetime",
    "executor.": "latency citation_margin rate_limit rate_window reminder tick crews",
    "costs.": "trip near_limit lost_production backup effort open_fault",
}
LEFT_OUT = {
    "it would give the incident or the noise away": "first_seed noise_seed",
    "the text says whether this episode has a backup": "incidents.backup_missing",
    "it sets how exactly the same plant is computed": "numerics plant.substeps",
    "it sets how precise a build's labels are": "replicates labels.sampling labels.precision labels.most_replicates "
    "labels.redraw_running labels.observer",
    "it sets which decisions a build stores": "episodes behaviour decisions.per_episode decisions.before_onset "
    "decisions.always_first decisions.later_chance decisions.exploration decisions.whole_episode decisions.chance_*",
}
# A number, a truth value or a table of weights is changed by rule. Any other key needs another value here.
OTHER_VALUES = {
    "follow_up": "informed",
    "behaviour": "frugal",
    "numerics": "published",
    "labels.sampling": "independent",
    "labels.precision": 2.0,
    "plant.mode": "mode3",
    "plant.controller": "ricker",
    "incidents.sensors": ["reactor_level"],
    "incidents.disturbances": ["IDV4"],
}


@pytest.fixture(scope="module")
def everything():
    """The values of a recipe in which every key has an effect."""
    kinds = {f"incidents.kind.{kind}": 0.1 for kind in ("none", *UNCOVERED_ATTACKS)}
    return load_recipe("attack", kinds).model_dump(mode="json")


def classes_of(key):
    stated = [prefix + name for prefix, names in STATED.items() for name in names.split()]
    classes = {"stated": stated, "left out": " ".join(LEFT_OUT.values()).split()}
    return [name for name, patterns in classes.items() if any(fnmatchcase(key, each) for each in patterns)]


def changed(value):
    """Yield lists of other values. Of each list, the first that the recipe allows is tried."""
    if isinstance(value, bool):
        yield [not value]
    elif isinstance(value, dict):
        yield from ([value | {name: weight * 1.1}] for name, weight in value.items())
    elif isinstance(value, list):
        yield from ([[value[0] * 0.9, value[1]]], [[value[0], value[1] * 1.1]])
    else:
        yield [value + 1, value * 0.99 or 0.5, value - 1, value * 2]


def with_value(values, key, options):
    *tables, name = key.split(".")
    for option in options:
        copy = json.loads(json.dumps(values))
        reduce(dict.get, tables, copy)[name] = option
        try:
            return Recipe.model_validate(copy)
        except ValidationError:
            continue
    raise AssertionError(f"{key} takes none of {options}")


def words(recipe):
    return briefing_of(recipe, next(iter(recipe.plant.modes))).text


def test_every_key_is_stated_or_deliberately_left_out(everything):
    usual, values = words(Recipe.model_validate(everything)), dotted(everything)
    assert [key for key in values if len(classes_of(key)) != 1] == [], "Add each to STATED or to LEFT_OUT."
    found = {
        (key, "left out" if words(with_value(everything, key, options)) == usual else "stated")
        for key, value in values.items()
        for options in ([[OTHER_VALUES[key]]] if key in OTHER_VALUES else changed(value))
    }
    assert found == {(key, classes_of(key)[0]) for key in values}


def test_it_states_the_belief_and_not_the_truth(everything):
    values, usual = dotted(everything), words(Recipe.model_validate(everything))
    for key in filter(values.__contains__, BELIEVED_KEYS):
        truth = with_value(everything, key, next(changed(values[key])))
        believer = load_recipe(truth, {f"belief.{key}": values[key]})
        assert words(truth) != usual == words(believer), key
    assert "imitation" in usual and "imitation" not in words(load_recipe("attack", {"belief.attacks.share": 0}))


def test_a_view_gives_the_recipes_figures():
    text = tegva.Simulation("stress", {"tools.trace_link.median": 3000, "costs.trip": 1}).view().briefing()
    (trace,) = (line for line in text.splitlines() if line.startswith("- trace_link("))
    assert all(part in trace for part in ("Takes 3000 s", "costs 0.2.", "right 97 %"))
    assert "- A trip: 1." in text and "reactor_pressure above 3000 kPa" in text and "attack" not in text
    assert all(f"\n- {group}: " in text for group in GROUPS)


@pytest.mark.parametrize("silences", [False, True])
def test_it_says_whether_a_monitor_silences(silences):
    run = tegva.Simulation("stress", monitor_silences=silences)
    run.submit("monitor(900)")
    run.advance()
    assert ("nothing wakes you" in run.view().briefing()) == (run.time >= 3600 + 900) == silences


def test_the_text_offers_no_remedy_while_there_is_nothing_to_cite():
    view = tegva.Simulation("stress", {"link_reports.when_up": 0}).view()
    assert "set_production(0.9)" in view.candidates
    assert "Candidates:\n- monitor(300)\n- monitor(900)\n- nothing\n" in view.text()


def test_the_hidden_cause_changes_neither_the_briefing_nor_the_text():
    run = tegva.Simulation("attack", incident="sensor:reactor")
    first = run.view()
    while run.advance() and "is stale" not in run.view().text():
        pass
    twins = [run.hidden.sample(0, world=world) for world in range(4)]
    assert len({(each.hidden.incident.cause, each.hidden.incident.cover) for each in twins}) == 4
    views = [each.view() for each in (run, *twins)]
    assert len({(view.briefing(), view.text(), view.text(since=first), str(view.tools())) for view in views}) == 1
    others = (tegva.Simulation("attack", seed=seed) for seed in range(5))
    assert {each.view().briefing() for each in others} == {first.briefing()}


def test_the_normal_values_and_the_limits_are_the_simulators():
    script = runpy.run_path(Path(__file__).parents[2] / "scripts" / "upkeep" / "write_plant_figures.py")
    stored = json.loads(Path(plant.__file__).with_name(plant.FIGURES_FILE).read_text(encoding="utf-8"))
    assert script["figures"]() == stored, "Run scripts/upkeep/write_plant_figures.py."


def test_the_words_follow_the_episodes_operating_mode():
    run = tegva.Simulation("stress", {"plant.mode": {"mode2": 1, "mode4": 1}}, incident=(), background=())
    run.advance()
    view = run.view()
    assert (
        f"The operating mode is {view.operating_mode}:" in view.briefing() and "reactor_level 65 %" in view.briefing()
    )
    assert "its normal" not in view.text()


def test_the_text_counts_the_free_crews():
    run = tegva.Simulation("operations", {"executor.crews": 2}, incident="source:separator")
    assert "Free crews: 2." in run.view().text() and "crews" not in tegva.Simulation("stress").view().text()
    run.submit(["verify_sensor(source:reactor)", "trace_link(sensor:reactor)"])
    run.advance()
    assert "Free crews: 1." in run.view().text()
