"""`tegva review` of the episodes that `play --keep` has stored."""

import json
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import tegva
from tegva.benchmark import play
from tegva.cli import main
from tegva.errors import InputError, TegvaError
from tegva.playing.review.kept import KeptEpisodes
from tegva.playing.review.tables import review_text
from tegva.playing.tables import results_text
from tegva.recipe import load_recipe
from tegva.simulation.costs import episode_cost
from tegva.simulation.played_moves import Replay
from tegva.simulation.settings import Settings

SHORT = {"incidents.onset": [300, 600], "incidents.duration": 3600}
WORLD = {"incidents.duration": 10800}
NAME, NOTE = "=$\\mine$ <b>|\x1b[2J", "Let $\\me$ <i>look</i>\x1b[0m\nfirst."
LOOK, SEED = "query_historian(source:recycle)", 501006


def looks_and_stops(view):
    """It follows frugal until that first acts. There it looks at the historian, and then it does nothing more."""
    if view.submissions or not view.playbook("frugal"):
        return "nothing"
    view.attach_note(NOTE)
    return LOOK


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    return folder, play(
        "stress", rules=[], policies={NAME: looks_and_stops}, episodes=3, first_seed=SEED, overrides=WORLD, keep=folder
    )


@pytest.mark.parametrize("recipe", ["attack", "operations"])
@pytest.mark.parametrize("episodes", [3, pytest.param(40, marks=pytest.mark.long)])
def test_the_kept_moves_of_every_kind_of_player_come_to_the_kept_cost(recipe, episodes, tmp_path):
    def erratic(view):
        allowed = np.flatnonzero(view.mask)
        return {view.playbook("frugal"): 0.8, tuple(allowed[view.step % len(allowed) :][:3].tolist()): 0.2}

    overrides = SHORT if episodes == 3 else {}
    options = {"rules": ["random", "vigilant"], "policies": {"erratic": erratic}, "hand_over": 6}
    results = play(recipe, episodes=episodes, overrides=overrides, keep=tmp_path, **options)
    settings = Settings(load_recipe(recipe, overrides))
    for policy in KeptEpisodes(tmp_path).policies:
        costs = []
        for seed, outcome in policy.outcomes(results["seeds"]).items():
            replay = Replay(settings, seed, outcome["moves"])
            replay.run_to()
            costs.append(episode_cost(replay.position.episode, replay.position.survey["wakeup"]))
        assert costs == results["episode_costs"].pop(policy.name)
    assert not results["episode_costs"]


def test_without_a_seed_it_lists_the_losses_of_the_last_policy_against_frugal(kept):
    folder, results = kept
    listed, costs = tegva.review(folder, top=2), results["episode_costs"]
    losses = sorted(zip(np.subtract(costs[NAME], costs["frugal"]), results["seeds"], strict=True), reverse=True)
    assert listed["policies"] == [NAME, "frugal"] and listed["lost"] == sum(loss > 0 for loss, _ in losses) > 0
    assert [(each["loss"], each["seed"]) for each in listed["losses"]] == [each for each in losses[:2] if each[0] > 0]


def test_the_parting_is_marked_and_labelled_as_a_simulation_labels_it(kept):
    folder, results = kept
    run = tegva.Simulation("stress", WORLD, seed=SEED)
    while run.advance() and not run.view().playbook("frugal"):
        pass
    told = tegva.review(folder, SEED, [NAME, "frugal"], replicates=run.recipe.replicates)
    assert [each["cost"] for each in told["timelines"]] == [results["episode_costs"][n][0] for n in told["policies"]]
    ours, theirs = told["parting"]["moves"]
    assert (told["parting"]["step"], ours["actions"], ours["note"]) == (run.step, [LOOK], NOTE)
    assert theirs["actions"] == [run.action_names[action] for action in run.view().playbook("frugal")]
    labels = run.hidden.label([LOOK])
    assert [ours["belief"], ours["hindsight"]] == pytest.approx([labels["y_J_belief"][0], labels["y_J"][0]])
    assert ours["belief"] != ours["hindsight"]
    assert [line.split()[1] for line in review_text(told).splitlines() if line[:2] == ">>"] == [f"{run.time:,.0f}"] * 2

    (look,) = told["timelines"][0]["tools"]
    run.submit(LOOK)
    while run.view().at_work:
        run.advance()
    assert look["submitted"] < look["started"] < look["ended"] == run.time


def test_a_name_and_a_note_stay_text(kept, tmp_path, capsys):
    folder, results = kept
    files = ["--plot", str(tmp_path / "a.svg"), "--table", str(tmp_path / "a.csv")]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        main(["review", str(folder), "--seed", str(SEED), "--replicates", "1", *files])
    printed, picture = capsys.readouterr().out, (tmp_path / "a.svg").read_text(encoding="utf-8")
    for text in (printed, review_text(tegva.review(folder)), results_text(results)):
        assert "=$\\mine$ <b>|\\x1b[2J" in text and "\x1b" not in text
    assert "| Let $\\me$ <i>look</i>\\x1b[0m\n" in printed
    assert "=$\\mine$ &lt;b&gt;" in picture and "Let $\\me$ &lt;i&gt;" in picture and "\x1b" not in picture
    assert LOOK in picture and "onset (hidden)" in picture
    table = tegva.review(folder, SEED, replicates=1).table()
    for text in (table.latex(), table.markdown(), results.table().latex(), results_text(results | {"notices": [NAME]})):
        assert "x1b" in text and "\x1b" not in text
    assert "\n'=$" in (tmp_path / "a.csv").read_text(encoding="utf-8")


def test_the_latest_version_is_reviewed_and_an_earlier_one_can_be_named(tmp_path):
    for policy in (lambda view: "nothing", looks_and_stops):
        play("stress", rules=[], policies={"mine": policy}, episodes=1, first_seed=SEED, overrides=WORLD, keep=tmp_path)
    earlier = tegva.review(tmp_path)["notices"][0].rstrip(".").split()[-1]
    told = tegva.review(tmp_path, SEED, ["mine", earlier], replicates=1)
    assert [move["actions"] for move in told["parting"]["moves"]] == [[LOOK], []]


def test_moves_that_do_not_come_to_the_kept_cost_are_refused(kept, tmp_path):
    shutil.copytree(kept[0], tmp_path / "copy")
    policy = KeptEpisodes(tmp_path / "copy").policies[0]
    policy.results.store(SEED, json.dumps(policy.outcomes([SEED])[SEED] | {"moves": []}).encode())
    with pytest.raises(TegvaError, match="now cost"):
        tegva.review(tmp_path / "copy", SEED)


def test_the_totals_that_d226fb8_kept_are_listed_and_have_no_timeline(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "stored-by-d226fb8.zip", tmp_path)
    costs = json.loads((tmp_path / "played.json").read_text())["episode_costs"]
    listed = tegva.review(tmp_path / "kept", policies=["act_first", "seer"])
    assert listed["losses"][0]["loss"] == max(np.subtract(costs["act_first"], costs["seer"]))
    assert "but no moves" in review_text(listed)
    with pytest.raises(InputError, match="run the `tegva play` command again"):
        tegva.review(tmp_path / "kept", 501000, "hesitant")
    play("stress", rules=[], episodes=1, hand_over=3, keep=tmp_path / "kept")
    assert tegva.review(tmp_path / "kept", 501000, "frugal", replicates=1)["timelines"][0]["cost"] == costs["frugal"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": "nobody"}, "Give --policy two of these: .*frugal"),
        ({"policies": ["seer", "seer"]}, "Both policies"),
        ({"policies": ["seer", "frugal", "act_first"]}, "twice at most"),
        ({"seed": 5}, "between 501006 and 501008"),
        ({"plot": "a.png"}, "Add --seed"),
        ({"kept": "nowhere"}, "no play.json"),
    ],
)
def test_bad_input_is_explained(kept, options, message):
    with pytest.raises(InputError, match=message):
        tegva.review(**{"kept": kept[0]} | options)
