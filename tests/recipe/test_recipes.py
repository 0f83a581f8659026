import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tegva.cli import main
from tegva.errors import InputError
from tegva.recipe import changed_settings, differences, load_recipe, parse_overrides, recipe_options, recipe_text
from tegva.recipe.merging import leaves
from tegva.vocabulary import ATTACK_TOOLS, MEASUREMENTS

PARTIAL = """\
base = "stress"  # für später
follow_up = "investigate_first"

[incidents]
background = { IDV8 = 1, none = 3 }
sensors = ["reactor_temperature"]

[tools.trace_link]
median = 60
"""


def saved(folder, content, name="my récipe.toml"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def with_set(*assignments, base="natural"):
    return load_recipe(base, parse_overrides(assignments))


def test_named_recipes_have_the_published_seeds():
    assert load_recipe().seeds == range(1000, 2000)
    assert load_recipe("Stress").seeds == range(500_000, 501_000)


def test_a_partial_file_replaces_weight_tables_and_merges_the_others(tmp_path):
    recipe = load_recipe(saved(tmp_path, PARTIAL))
    assert list(recipe.incidents.background.items()) == [("IDV8", 1), ("none", 3)]
    assert recipe.tools["trace_link"].model_dump() == {"median": 60, "spread": 0.4, "units": 1}
    assert recipe.tools["escalate"].median == 900
    assert recipe.incidents.backup_missing == 0.5


@pytest.mark.parametrize(
    "content",
    [
        PARTIAL.encode("utf-8-sig"),
        PARTIAL.encode("utf-16"),
        PARTIAL.encode("utf-16-be"),
        PARTIAL.encode("cp1252"),
        PARTIAL.replace("\n", "\r\n"),
        PARTIAL.replace("\n", "\r"),
        PARTIAL.replace(" ", "\N{NO-BREAK SPACE}"),
        PARTIAL.upper(),
        PARTIAL.replace("IDV8", '"idv(8)"').replace("reactor_temperature", "XMEAS 9").replace("_link", "-link"),
    ],
    ids=["bom", "utf-16", "utf-16-be", "cp1252", "crlf", "cr", "pasted", "upper", "other spellings"],
)
def test_a_file_as_people_save_it_equals_the_clean_one(tmp_path, content):
    clean = load_recipe(saved(tmp_path, PARTIAL, "clean.toml"))
    assert load_recipe(saved(tmp_path, content)).model_dump_json() == clean.model_dump_json()


def test_files_named_in_a_file_are_found_beside_it(tmp_path):
    saved(tmp_path, 'follow_up = "mine.py:Plan"\nreplicates = 8', "parent.toml")
    recipe = load_recipe(saved(tmp_path, 'base = "parent.toml"\nepisodes = 3'))
    assert (recipe.replicates, recipe.episodes) == (8, 3)
    assert recipe.follow_up == f"{tmp_path.as_posix()}/mine.py:Plan"
    assert not differences(recipe, load_recipe(recipe, {"follow_up": "elsewhere/mine.py:Plan"}))


def test_set_edits_one_weight_or_replaces_the_table():
    assert list(with_set("incidents.kind.Sensor_Fault=0").incidents.kind.values()) == [0.35, 0.2, 0, 0.2]
    assert with_set('incidents.link."sensor:feeds"=7').incidents.link["sensor:feeds"] == 7
    assert with_set("incidents.kind={link_fault=1}").incidents.kind == {"link_fault": 1}


def test_set_takes_values_as_a_shell_leaves_them():
    recipe = with_set("follow_up=informed", "incidents.disturbances=[IDV6, idv2]", "episodes=1e4", "costs.trip = .5")
    assert (recipe.follow_up, recipe.episodes, recipe.costs.trip) == ("informed", 10_000, 0.5)
    assert recipe.incidents.disturbances == ("IDV6", "IDV2")


def test_any_measurement_can_be_faulty():
    assert load_recipe(overrides={"incidents.sensors": MEASUREMENTS}).incidents.sensors == MEASUREMENTS


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("replicats=3", "Did you mean replicates?"),
        ("trip=3", "Did you mean costs.trip?"),
        ("costs.episodes=3", "above the first [table]"),
        ("costs=3", "such as costs.trip"),
        ("episodes", "KEY=VALUE"),
        ("episodes=many", "episodes: should be a valid integer, not 'many'"),
        ("episodes=true", "not true"),
        ("episodes=10000001", "10000000"),
        ("costs.trip=nan", "finite"),
        ("horizon=2000", "multiple of 1800"),
        ("follow_up=inform", "Did you mean informed?"),
        ("incidents.kind.link_fault=-1", "greater than or equal to 0"),
        ("incidents.kind={link_fault=0}", "at least one weight"),
        ("incidents.kind={link_fault=1, Link_Fault=2}", "twice"),
        ("incidents.link={sensor:feeds=1}", "double quotes"),
        ("incidents.link.actuator:analyzers=1", "actuator:recycle"),
        ("incidents.sensors=[pressure]", "reactor_pressure"),
        ("incidents.disturbances=[IDV29]", "IDV28"),
        ("incidents.disturbances=[]", "1 to 1000"),
        ("incidents.disturbances=[IDV1, IDV1]", "must differ from its background"),
        ("incidents.bias=[0.5, 0.1]", "above the high end"),
        ("incidents.onset=600", "[low, high]"),
        ("decisions.before_onset=5", "cannot exceed"),
        ("tools.trace.median=5", "trace_link"),
        ("tools.secure_link.units=5", "set attacks.share above 0"),
        ("Tools={Inspect_Traffic={accuracy=0.5}}", "tools.inspect_traffic.accuracy has no effect"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(assignment, message):
    with pytest.raises(InputError) as refusal:
        with_set(assignment)
    assert message in str(refusal.value)


def test_an_attack_tool_is_set_wherever_there_are_attacks_and_they_can_be_turned_off():
    for attacks in ("attacks.share=0.1", "belief.attacks.share=0.1", "incidents.kind.replay=1"):
        recipe = with_set("tools.secure_link.units=5", attacks)
        assert recipe.tools["secure_link"].units == 5
    assert "secure_link" not in load_recipe(recipe, {"incidents.kind.replay": 0}).tools


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("learn out --set episodes=5", "Use --episodes"),
        ("learn out --set First-Seed=5", "Use --first-seed"),
        ("learn out --set behaviour.frugal=2", "behaviour has no effect"),
        ("learn out --set decisions.exploration=0.9", "decisions.exploration has no effect"),
        ("learn out --set decisions.later_chance=0.5", "decisions.later_chance has no effect"),
        ("learn out --set decisions.per_episode=3", "decisions.per_episode has no effect"),
    ],
)
def test_a_command_refuses_a_key_that_it_would_pass_over(command, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.parametrize("assignment", ["horizon=12600", "decisions.per_episode=7"])
def test_sizes_are_limited_together(assignment):
    largest = with_set("replicates=1024", base="stress")
    with pytest.raises(InputError, match="in memory"):
        with_set(assignment, base=largest)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("episodes = 3\nreplicates: 4", "line 2"),
        ('base = "my récipe.toml"', "its own base"),
        ('base = "stres"', "Did you mean stress?"),
        ("", "is empty"),
        ("base = 3", "base should be"),
        ("episodes = 1\nEpisodes = 2", "twice"),
        (bytes(range(256)), "it is not text"),
    ],
)
def test_bad_files_are_refused_with_their_cause(tmp_path, content, message):
    with pytest.raises(InputError) as refusal:
        load_recipe(saved(tmp_path, content))
    assert message in str(refusal.value)


def test_changed_settings_see_the_order_of_weights_but_not_the_seed_range():
    assert changed_settings(with_set("episodes=5", "first_seed=1", "costs.trip=100")) == {}
    reordered = with_set("incidents.background={IDV8=0.3, none=0.4, IDV1=0.3}")
    assert changed_settings(reordered) == {"incidents.background": [["IDV8", 0.3], ["none", 0.4], ["IDV1", 0.3]]}
    assert len(differences(load_recipe(), reordered)) == 1
    assert json.dumps(changed_settings(with_set("costs.trip=-0.0"))) == '{"costs.trip": 0.0}'


def test_differences_read_as_old_and_new():
    changed = with_set("episodes=5", "tools.monitor.median=2.5")
    assert differences(load_recipe(), changed) == ["episodes: 1000 -> 5", "tools.monitor.median: 1 -> 2.5"]
    assert differences(load_recipe(), changed, seed_range=False) == ["tools.monitor.median: 1 -> 2.5"]


@pytest.mark.parametrize("name", ["natural", "stress"])
def test_a_printed_recipe_is_whole_and_equals_its_name(tmp_path, capsys, name):
    main(["recipe", name])
    text = capsys.readouterr().out
    assert "# chance that the episode has no backup channel" in text
    printed, attack = tomllib.loads(text), load_recipe("attack").model_dump(mode="json")
    for tool in ATTACK_TOOLS:  # there for whoever edits attacks.share
        assert printed["tools"].pop(tool) == attack["tools"][tool]
    assert printed == load_recipe(name).model_dump(mode="json")
    assert not differences(load_recipe(saved(tmp_path, text)), load_recipe(name))


KEYS = [".".join(path) for path, _ in leaves(load_recipe().model_dump())]
WORDS = st.sampled_from(["IDV1", "none", "reactor", "sensor:feeds", "link_fault", "bias", 'a "b"\\é.py:f', ""])
NUMBERS = st.integers(-1, 50) | st.floats(0, 1) | st.floats() | st.integers()
VALUES = NUMBERS | WORDS | st.booleans() | st.lists(NUMBERS | WORDS, max_size=3) | st.dictionaries(WORDS, NUMBERS)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(KEYS), VALUES)
def test_any_value_is_refused_or_survives_being_written_out(key, value):
    try:
        recipe = load_recipe("stress", {key: value})
    except InputError as refusal:
        assert key.partition(".")[0] in str(refusal) or "replicates" in str(refusal)
        return
    _, base, *options = recipe_options(recipe)
    assert with_set(*options[1::2], base=base).model_dump_json() == recipe.model_dump_json()
    assert load_recipe(tomllib.loads(recipe_text(recipe))).model_dump_json() == recipe.model_dump_json()
