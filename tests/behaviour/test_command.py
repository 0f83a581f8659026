"""`tegva behaviour` on a user's own log."""

import csv
import gzip
import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from tegva.behaviour import read_log
from tegva.cli import main

QUICK = ["--models", "uniform,mmc,mtd,logistic", "--action", "tool,host", "--json"]
HEADER = ["episode", "minute", "tool", "host", "load", "crew"]


def shifts(episodes=30, steps=12):
    """The day crew scans and the night crew mostly waits. Both repair when the load is high."""
    random = np.random.default_rng(0)
    for episode in range(episodes):
        crew = ("day", "night")[episode % 2]
        for minute in range(1 if episode == 7 else steps):
            load = round(random.random(), 2)
            scans = random.random() < (0.9 if crew == "day" else 0.1)
            tool = "réparer" if load > 0.8 else "scan" if scans else "wait"
            yield [episode, minute, tool, "" if tool == "wait" else random.choice(["web", "db"]), load, crew]


def as_text(rows, header=HEADER, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in [header, *rows])


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(as_text(shifts()), encoding="utf-8")

    def command(*words):
        main(["behaviour", *words])
        return capsys.readouterr().out

    return command


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_compare_finds_the_context_and_the_regimes(run):
    options = ["--action", "tool,host", "--context", "load", "--regime", "crew", "--regimes", "2"]
    result = json.loads(run("compare", "log.csv", *options, "--json"))
    loss = {name: scores["log_loss"] for name, scores in result["models"].items()}
    assert result["episodes"] == {"train": 18, "val": 6, "test": 6}
    assert loss["uniform"] == pytest.approx(np.log(5))
    assert loss["hmpm"] < loss["logistic"] < loss["first_order"] < loss["uniform"]
    assert result["models"]["hmpm"]["final_regime_accuracy"] == 1
    low, high = result["models"]["mmc"]["log_loss_interval"]
    assert low < loss["mmc"] < high
    assert f"{loss['mmc']:.3f} [{low:.3f}, {high:.3f}]" in run("compare", "log.csv", *options[:2], "--models", "mmc")


def test_a_log_saved_otherwise_gives_the_same_comparison(run, tmp_path):
    options = [*QUICK, "--context", "load", "--time", "minute"]
    rows = [
        [f"{row[0]},0", row[1], f" {row[2]} ", row[3] or "NA", str(row[4]).replace(".", ","), ""] for row in shifts()
    ]
    text = "Shift log\n\n" + as_text(rows[::-1], [name.upper() for name in HEADER], ";").replace("\n", "\r\n;;\r\n")
    (tmp_path / "other").write_bytes(gzip.compress(text.encode("utf-16")))
    assert run("compare", "other", *options) == run("compare", "log.csv", *options)


def test_an_action_only_in_the_test_episodes_has_a_finite_loss(run, tmp_path):
    rows = [[*row, "Test" if row[0] > 24 else "train"] for row in shifts()]
    rows[-1][2] = "panic"
    (tmp_path / "split.csv").write_text(as_text(rows, [*HEADER, "part"]), encoding="utf-8")
    result = json.loads(run("compare", "split.csv", *QUICK, "--split", "part", "--skip", "wait"))
    assert result["scored_steps"] == sum(row[0] > 24 and row[2] != "wait" for row in rows)
    assert all(0 < scores["log_loss"] < 5 for scores in result["models"].values())
    assert "never occurs in training: 1." in result["notes"][0]


def test_one_sequence_is_cut_into_blocks_and_its_next_action_predicted(run, tmp_path):
    (tmp_path / "song.csv").write_text("A song\nphrase\n" + "1\n2\n1\n3\n" * 50)
    result = json.loads(
        run("compare", "song.csv", "--action", "phrase", "--models", "first_order,high_order", "--json")
    )
    assert result["models"]["high_order"]["log_loss"] < result["models"]["first_order"]["log_loss"] / 2
    assert "20 consecutive blocks" in result["notes"][0]
    run("fit", "song.csv", "song.npz", "--action", "phrase", "--model", "high_order")
    (following,) = rows_of(run("predict", "song.npz", "song.csv", "--next"))
    assert (following["step"], following["predicted"], following["probability"]) == ("200", "1", "")


def test_predictions_for_new_partial_and_missing_actions(run, tmp_path):
    run(
        "fit",
        "log.csv",
        "m",
        "--action",
        "tool,host",
        "--context",
        "load",
        "--regime",
        "crew",
        "--model=hmpm_supervised",
    )
    new = [["=1+1", "scan", "", 0.1], ["=1+1", "scan", "db", 0.1], ["=1+1", "panic", "", 0.2], ["=1+1", "", "", 1]]
    (tmp_path / "new.csv").write_text(as_text(new, ["episode", "tool", "host", "load"]))
    rows = rows_of(run("predict", "m", "new.csv", "--all"))
    assert [row["action"] for row in rows] == ["scan", "scan(db)", "(other)", ""]
    assert float(rows[0]["probability"]) == pytest.approx(float(rows[0]["p:scan(db)"]) + float(rows[0]["p:scan(web)"]))
    assert float(rows[1]["belief:day"]) > 0.75 > float(rows[0]["belief:day"])
    assert 0 < float(rows[2]["probability"]) < 0.02
    assert rows[3]["predicted"].startswith("réparer")
    assert rows[0]["episode"] == "'=1+1"
    assert run("predict", "m", "new.csv", "--to", "p.parquet") == ""
    assert pq.read_table("p.parquet")["episode"][0].as_py() == "=1+1"


def test_the_plot_shows_the_chosen_episode_and_keeps_names_as_text(run, tmp_path):
    (tmp_path / "odd.csv").write_text(as_text(shifts()).replace("night", r"_$\night$"), encoding="utf-8")
    run("fit", "odd.csv", "m", "--action", "tool", "--regime", "crew", "--model", "hmpm_supervised")
    run("predict", "m", "odd.csv", "--only", "3", "--plot", "belief.svg")
    drawn = (tmp_path / "belief.svg").read_text(encoding="utf-8")
    assert r"Episode 3. True regime: _$\night$ from step 0" in drawn and r"<!-- _$\night$ -->" in drawn


def test_a_spreadsheets_log(run, tmp_path):
    text = "episode;t;action;load;code\n;s;;;\nNA;1.300;c;30 %;1\nNA;950;a;10 %;2\nNA;1.020;b\nTotal;3\n"
    (tmp_path / "log.csv").write_text(text)
    loaded = read_log("log.csv", time="t", context="load,code", categories="code", decimal="comma")
    assert (loaded.log.actions.tolist(), set(loaded.log.episodes)) == ([0, 1, 2], {"NA"})
    assert loaded.log.context == pytest.approx(np.array([[-1, 0, 0, 0, 1], [0, 1, 1, 0, 0], [1, 0, 0, 1, 0]]))
    for expected in ("line 2 of log.csv, which gives units", "'Total 3'", "Empty cells of 'load': 1", "'NA' counts"):
        assert expected in " ".join(loaded.notes)
    run("fit", "log.csv", "m", "--model", "logistic", "--time", "t", "--context", "load", "--decimal", "comma")
    assert [row["action"] for row in rows_of(run("predict", "m", "log.csv", "--decimal", "comma"))] == list("abc")
    (tmp_path / "log.csv").write_text(text.replace("%", "kW"))
    with pytest.raises(SystemExit, match="2"):
        run("predict", "m", "log.csv", "--decimal", "comma")


def test_iso_times_order_the_steps_of_interleaved_episodes(tmp_path):
    rows = [
        [10, "2025-01-01 10:00+02:00", "b"],
        [9, "2025-01-02", "x"],
        [10, "2025-01-01T09:00Z", "c"],
        [10, "2024-12-31", "a"],
    ]
    (tmp_path / "log.csv").write_text(as_text(rows, ["episode", "at", "action"]))
    log = read_log(tmp_path / "log.csv", time="at").log
    assert [log.tree.names[action] for action in log.actions] == ["x", "a", "b", "c"]


def test_a_model_remembers_the_columns_and_the_format_of_its_times(run, tmp_path):
    rows = [["c", "010425", "0:5:2:7"], ["b", "310325", "20:36:15:120"], ["a", "310325", "20:36:15:61"]]
    (tmp_path / "log.csv").write_text(as_text(rows, ["action", "date", "time"]))
    time_format = "%d%m%y %H:%M:%S:%f"
    assert read_log("log.csv", time=["date", "time"], time_format=time_format).log.actions.tolist() == [0, 1, 2]
    run("fit", "log.csv", "m", "--model", "first_order", "--time", "date,time", "--time-format", time_format)
    assert [row["action"] for row in rows_of(run("predict", "m", "log.csv"))] == list("abc")
    (tmp_path / "iso.csv").write_text("action,date,time\nb,2025-04-01,09:00\na,2025-03-31,14:05\n")
    assert [row["action"] for row in rows_of(run("predict", "m", "iso.csv", "--time-format", "ISO8601"))] == list("ab")


def test_names_that_differ_only_in_spelling_get_a_note(tmp_path):
    text = "episode,action,shift,crew\na1,scan,night,red\na1,Scan.,NIGHT,red\nA1,scan,night,Red\n"
    (tmp_path / "log.csv").write_text(text)
    notes = read_log(tmp_path / "log.csv", context="shift", regime="crew").notes
    assert [note.removesuffix(". If they are one, spell them alike.") for note in notes] == [
        "'night' and 'NIGHT' count as different values of 'shift'",
        "'Scan.' and 'scan' count as different actions",
        "'A1' and 'a1' count as different episodes",
        "'Red' and 'red' count as different regimes",
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compare log.csv", "--action. Its columns: 'episode', 'minute'"),
        ("compare gone.csv", "Cannot read gone.csv"),
        ("compare log.csv --action host,tool", "has an argument, but 'host' is empty"),
        ("compare log.csv --action tool --context Tool", "cannot also be its context"),
        ("compare log.csv --action tool --episode crew", "this log has 2"),
        ("compare log.csv --action tool --episode host", "column 'host' has no value"),
        ("compare log.csv --action tool --time crew", "line 2: column 'crew' holds 'day'"),
        ("compare log.csv --action tool --time-format %H", "Name it with --time"),
        ("compare log.csv --action tool --split crew", "No episode is in the train split"),
        ("compare log.csv --action tool --models hmm", "The models are: uniform"),
        ("compare log.csv --action tool --skip sleep", "no action 'sleep'"),
        ("compare log.csv --action minute --search exact", "at most 9 different actions"),
        ("fit log.csv m --action tool --model mmc --regimes 2", "--regimes is not a setting of mmc"),
        ("fit log.csv m --action tool --regimes 0", "cannot be 0"),
        ("fit log.csv m --action tool --stay 2", "`stay` must lie between"),
        ("fit log.csv log.csv --action tool", "part of this command's input"),
        ("fit other.csv log.csv --action tool", "exists and is not a saved model"),
        ("predict log.csv m", "is not a model"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_writes_nothing(run, capsys, tmp_path, words, message):
    before = (tmp_path / "log.csv").read_bytes()
    with pytest.raises(SystemExit, match="2"):
        run(*words.split())
    assert message in capsys.readouterr().err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
