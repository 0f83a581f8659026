"""A setting that can change no result is refused, wherever a user gives it."""

import tomllib

import pytest

import tegva
from tegva.cli import main
from tegva.errors import InputError
from tegva.pipeline import planning
from tegva.recipe import load_recipe, parse_overrides, recipe_options, recipe_text
from tegva.recipe.effects import LABELLING_KEYS, ROLLOUT_KEYS
from tegva.recipe.loading import load_variant, refuse_unused
from tegva.store.storage import open_storage
from tegva.sweeps.outdated import _rebuild_command
from tegva.sweeps.request import resolve_sweep

ONLY_LINKS, ONLY_SENSORS = "incidents.kind={link_fault=1}", "incidents.kind={sensor_fault=1}"
# A setting, the world in which it has no effect, and a change that gives it one.
IDLE = [
    ("attacks.forgery=0.1", [], "attacks.share=0.1"),
    ("attacks.returns_after=60", [], "belief.attacks.share=0.1"),
    ("belief.attacks.report_when_absent=0.5", [], "attacks.share=0.1"),
    ("tools.secure_link.units=5", [], "incidents.kind.replay=1"),
    ("belief.tools.inspect_traffic.accuracy=0.5", [], "attacks.share=0.1"),
    ("attacks.replay_seconds=60", ["attacks.share=0.1"], "incidents.kind.replay=1"),
    ("attacks.forced_reading=[0, 1]", ["attacks.share=0.1"], "incidents.kind.forced_reading=1"),
    ("incidents.module={feeds=1}", [ONLY_LINKS], "belief.incidents.kind.io_module_fault=1"),
    ("belief.incidents.module={feeds=1}", [ONLY_LINKS], "incidents.kind.io_module_fault=1"),
    ('incidents.link={"sensor:feeds"=1}', [ONLY_SENSORS], "incidents.kind.replay=1"),
    ('incidents.sensors=["reactor_level"]', [ONLY_LINKS], "incidents.kind.forced_reading=1"),
    ("incidents.sensor_fault={bias=1}", [ONLY_LINKS], "incidents.kind.sensor_fault=1"),
    ("incidents.drift=[0.1, 0.2]", ["incidents.sensor_fault={bias=1}"], "incidents.sensor_fault.drift=1"),
    ('incidents.disturbances=["IDV2"]', [ONLY_LINKS], "incidents.kind.disturbance=1"),
    ("summaries.outage_windows=9", ["summaries.outage_probability=0"], "summaries.outage_probability=0.1"),
    ("decisions.chance_otherwise=0.5", [], "decisions.whole_episode=true"),
    ("decisions.always_first=1", [], "decisions.later_chance=0.5"),
    ("decisions.later_chance=0.5", ["decisions.per_episode=3"], "decisions.per_episode=4"),
]


def recipe_file(folder, *lines, name="mine.toml"):
    (folder / name).write_text("\n".join(lines), encoding="utf-8")
    return folder / name


@pytest.mark.parametrize(("setting", "world", "remedy"), IDLE, ids=[case[0] for case in IDLE])
def test_a_setting_is_refused_until_it_has_an_effect(tmp_path, setting, world, remedy):
    key, lines = setting.partition("=")[0], [*world, setting]
    file = recipe_file(tmp_path, 'base = "stress"', *lines)
    nested = tomllib.loads(file.read_text("utf-8"))
    for source, overrides in (("stress", parse_overrides(lines)), (file, {}), (nested, {})):
        with pytest.raises(InputError, match=f"{key} has no effect"):
            load_recipe(source, overrides)
        assert load_recipe(source, overrides | parse_overrides([remedy])) != load_recipe(
            "stress", parse_overrides([*world, remedy])
        )


@pytest.mark.parametrize(("setting", "world"), [case[:2] for case in IDLE], ids=[case[0] for case in IDLE])
def test_a_stored_recipe_with_such_a_setting_loads_and_can_be_written_out(tmp_path, setting, world):
    stored = load_variant("stress", parse_overrides([*world, setting])).model_dump(mode="json")
    recipe = load_recipe(stored, {"episodes": 5})
    assert recipe.model_dump(mode="json") == stored | {"episodes": 5}
    _, base, *options = recipe_options(recipe)
    assert load_recipe(base, parse_overrides(options[1::2])) == load_recipe(
        "stress", parse_overrides([*world, "episodes=5"])
    )
    assert load_recipe(recipe_file(tmp_path, recipe_text(recipe))).episodes == 5


def test_the_refused_settings_change_no_episode(tmp_path):
    world = parse_overrides(
        [ONLY_LINKS, "summaries.outage_probability=0", "episodes=2", "replicates=1", "horizon=1800"]
    )
    idle = {setting for setting, _, _ in IDLE if not setting.startswith(("incidents.link", "decisions.later"))}
    hashes = {
        tegva.build(tmp_path / name, load_variant("stress", overrides), workers=1, progress=False).content_hash
        for name, overrides in (("plain", world), ("idle", world | parse_overrides(sorted(idle))))
    }
    assert len(hashes) == 1


def test_a_file_keeps_the_settings_of_what_is_switched_off_later(tmp_path):
    parent = recipe_file(tmp_path, 'base = "attack"', "attacks.forgery = 0.1", name="parent.toml")
    child = recipe_file(tmp_path, 'base = "parent.toml"', "attacks.share = 0")
    assert load_recipe(child) == load_recipe(parent, {"attacks.share": 0})


def test_a_printed_recipe_may_lose_a_kind_of_incident(tmp_path):
    text = recipe_text(load_recipe("stress")).replace("sensor_fault = 0.1,", "sensor_fault = 0,")
    assert load_recipe(recipe_file(tmp_path, text)).incidents.kind["sensor_fault"] == 0


def test_a_chosen_incident_may_be_one_that_the_recipe_never_draws():
    assert load_recipe("attack", {"attacks.replay_seconds": 60}, incident_is_chosen=True).attacks.replay_seconds == 60
    with pytest.raises(InputError, match="only a recipe with attacks"):
        load_recipe("stress", {"attacks.replay_seconds": 60}, incident_is_chosen=True)


def test_a_sweep_takes_a_setting_that_one_of_its_cells_uses(tmp_path):
    file = recipe_file(tmp_path, 'base = "stress"', "attacks.forgery = 0.1")
    grid = {"attacks.share": [0, 0.3], "tools.secure_link.units": [5]}
    recipe = resolve_sweep(tmp_path / "out", file, grid, {"attacks.returns_after": 60}, None, 10).cells[1].recipe
    assert (recipe.tools["secure_link"].units, recipe.attacks.forgery, recipe.attacks.returns_after) == (5, 0.1, 60)


@pytest.mark.parametrize(
    "command",
    [
        "sweep out --recipe stress --vary attacks.forgery=0.1,0.9",
        "sweep out --recipe stress --vary tools.secure_link.units=5,6",
        "sweep out --recipe stress --vary costs.trip=1,2 --set attacks.forgery=0.1",
        "build out --recipe stress --set attacks.forgery=0.1",
        "play stress --set attacks.forgery=0.1",
        "recipe stress --set attacks.forgery=0.1",
    ],
)
def test_every_command_refuses_an_attack_setting_without_attacks(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    assert "attacks" in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.parametrize("setting", ["Horizon=3600", "belief.attacks.share=0.5", "decisions={exploration=0}"])
def test_a_command_can_refuse_the_keys_of_labels_and_rollouts(setting):
    refuse_unused(parse_overrides([setting]), "play")
    with pytest.raises(InputError, match="has no effect, since `tegva play`"):
        refuse_unused(parse_overrides([setting]), "play", (*LABELLING_KEYS, *ROLLOUT_KEYS))


def test_a_sweep_never_drops_an_attack_tools_value(tmp_path):
    grid, key = {"attacks.share": [0.1, 0.3]}, "tools.inspect_traffic.median"
    file = recipe_file(tmp_path, 'base = "stress"', f"{key} = 5")
    for source, overrides in (("stress", {key: 5}), (file, {})):
        with pytest.raises(InputError, match=f"Give --vary {key}=5 "):
            resolve_sweep(tmp_path / "out", source, grid, overrides, None, 10)
    for source, more, overrides in (("attack", {}, {key: 5}), (file, {key: [5]}, {})):
        cells = resolve_sweep(tmp_path / "out", source, grid | more, overrides, None, 10).cells
        assert [cell.recipe.tools["inspect_traffic"].median for cell in cells] == [5, 5]


def test_the_command_that_rebuilds_a_sweep_keeps_a_setting_that_only_its_cells_use(tmp_path):
    request = resolve_sweep(tmp_path / "out", "stress", {"attacks.share": [0, 0.3]}, {"attacks.forgery": 0.5}, None, 10)
    assert "--set attacks.forgery=0.5" in _rebuild_command(request)


def test_the_command_that_began_a_build_resumes_it_despite_a_setting_without_effect(tmp_path):
    storage, idle = open_storage(tmp_path / "out"), {"attacks.forgery": 0.1}
    plan = planning.commit(storage, planning.resolve(storage, load_variant("stress", idle), {}, None).plan, None)
    for source, overrides in (
        ("stress", idle),
        (recipe_file(tmp_path, 'base = "stress"', "attacks.forgery = 0.1"), {}),
    ):
        assert planning.resolve(storage, source, overrides, None).plan.settings_digest == plan.settings_digest
    with pytest.raises(InputError, match=r"attacks\.forgery: 0\.1 -> 0\.2"):
        planning.resolve(storage, "stress", {"attacks.forgery": 0.2}, None)
    with pytest.raises(InputError, match="has no effect"):
        planning.resolve(storage, None, {"tools.secure_link.units": 5}, None)


def test_an_edit_to_an_attack_tool_is_seen_where_an_override_brings_the_attacks(tmp_path):
    storage, attacks = open_storage(tmp_path / "out"), {"attacks.share": 0.3}
    file = recipe_file(tmp_path, "tools.secure_link.units = 5")
    planning.commit(storage, planning.resolve(storage, file, attacks, None).plan, None)
    assert planning.resolve(storage, file, attacks, None).recipe.tools["secure_link"].units == 5
    with pytest.raises(InputError, match="units: 5 -> 6"):
        planning.resolve(storage, recipe_file(tmp_path, "tools.secure_link.units = 6"), attacks, None)


@pytest.mark.parametrize("option", [[], ["--recipe"]])
def test_play_takes_a_files_setting_that_an_override_gives_an_effect(tmp_path, capsys, option):
    file = recipe_file(tmp_path, 'base = "stress"', "attacks.forgery = 0.1", "tools.secure_link.units = 5")
    with pytest.raises(SystemExit, match="2"):
        main(["play", *option, str(file), "--episodes", "1"])
    assert "has no effect" in capsys.readouterr().err
    main(["play", *option, str(file), "--episodes", "1", "--set", "attacks.share=0.5"])
    printed = capsys.readouterr().out
    assert "attacks.forgery=0.1" in printed and "tools.secure_link.units=5" in printed


@pytest.mark.parametrize(
    ("world", "key", "implied", "other"),
    [
        ({"numerics": "published"}, "labels.sampling", "independent", "stratified"),
        ({"plant.mode": "mode2"}, "plant.controller", "ricker", "published"),
    ],
)
def test_an_implied_value_may_be_stated_but_not_contradicted(world, key, implied, other):
    recipe, (section, name) = load_recipe("stress", world), key.split(".")
    assert (
        getattr(getattr(recipe, section), name) == implied and load_recipe("stress", world | {key: implied}) == recipe
    )
    assert key not in " ".join(recipe_options(recipe))
    with pytest.raises(InputError, match=f"{key} has no effect"):
        load_recipe("stress", world | {key: other})


def test_the_options_keep_a_value_that_only_the_named_recipe_implies():
    recipe = load_recipe("modes", {"plant.mode": "base", "plant.controller": "ricker"})
    _, base, *options = recipe_options(recipe)
    assert load_recipe(base, parse_overrides(options[1::2])) == recipe
