"""The same steps give the same model, whatever holds them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone

from tegva.behaviour import HMPM, ActionTree, CategoricalHMM, Log, MarkovChain, MaxMarkovChain, Uniform
from tegva.errors import InputError

CONTAINERS = {
    "array": np.array,
    "column vector": lambda values: np.array(values)[:, None],
    "nested lists": lambda values: [[value] for value in values],
    "iterator": iter,
    "series": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "categorical": pd.Categorical,
    "frame": lambda values: pd.DataFrame({"name": values}),
    "records": lambda values: pd.DataFrame({"name": values}).to_records(index=False),
    "arrow": pa.array,
    "chunks": lambda values: pa.chunked_array([values[:1], values[1:]]),
    "arrow table": lambda values: pa.table({"name": values}),
}


@pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("actions", [[1, 2, 1, 3], ["scan", "wait", "scan", "zap"]])
def test_a_log_from_any_container(hold, actions):
    log = Log.from_actions(hold(actions), hold([7, 7, 9, 9]), regimes=hold(list("aabb")), exploration=hold([0.5] * 4))
    assert [log.tree.names[action] for action in log.actions] == list(map(str, actions))
    assert (log.episodes.tolist(), log.regime_names, log.exploration.tolist()) == ([7, 7, 9, 9], ("a", "b"), [0.5] * 4)
    assert ActionTree(hold(actions)).names == log.tree.names


@pytest.mark.parametrize("gappy", [pd.Series([1, None, 2]), pd.array([1, None, 2]), pa.array([1, None, 2])])
def test_a_gap_changes_no_other_action(gappy):
    log = Log.from_actions(gappy, regimes=gappy)
    assert log.tree.names == log.regime_names == ("1", "2")
    model = MarkovChain().fit(Log.from_actions([1, 2, 2], tree=ActionTree([1, 2, "(other)"])))
    assert model.score_samples(gappy) == pytest.approx(model.score_samples([1, None, 2]))


@pytest.mark.parametrize("values", [[1, 2, 2], [1.0, 2.0, 2.0], ["a", "b", "b"]])
def test_a_model_with_the_old_names_of_a_column_vector_still_reads_one(values):
    column = np.array(values)[:, None]
    old = MarkovChain().fit([str(row) for row in column])
    assert old.score(column) == MarkovChain().fit(column).score(column)


def test_whole_floats_are_named_as_integers_everywhere():
    assert Log.from_actions(zip("ab", pd.Series([80, None]), strict=True)).tree.names == ("a(80)", "b")
    mask = pd.DataFrame({2.0: [False], 1.0: [True]})
    assert Log.from_actions([1.0], tree=ActionTree([1.0, 2.0]), mask=mask).mask.tolist() == [[True, False]]
    assert MaxMarkovChain(search=[2.0, 1.0]).fit([1.0, 2.0, 1.0]).ranking_.tolist() == [1, 0]


def test_a_model_whose_actions_were_named_as_floats_still_knows_them():
    old, new = MarkovChain().fit(["1.0", "2.0", "2.0"]), MarkovChain().fit([1, 2, 2])
    assert old.score(pd.Series([1, None, 2, 2])) == new.score([1, None, 2, 2])


def test_rows_of_an_operation_and_its_argument():
    rows = [["scan", "web"], ["wait", None]]
    for actions in (rows, np.array(rows), zip(*zip(*rows, strict=True), strict=True)):
        assert Log.from_actions(actions).tree.names == ("scan(web)", "wait")


def test_named_columns_of_a_mask_may_come_in_any_order():
    log = Log.from_actions("a", tree=ActionTree("ab"), mask=pd.DataFrame({"b": [False], "a": [True]}), context=[2])
    assert (log.mask.tolist(), log.context.tolist()) == ([[True, False]], [[2]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([pd.DataFrame({"episode": [1], "action": ["a"]})], "columns 'episode', 'action'"),
        ([[["a", "b"], ["b", "a"]]], "could be episodes"),
        ([np.arange(9)[None]], "could be episodes"),
        ([np.eye(3)], "could be episodes"),
        ([{"action": ["a"]}], "a dict has none"),
        ([[{"action": "a"}]], "holds records"),
        ([[(None, "web")]], "no operation"),
        (["ab", [1, np.nan]], "no value in row 1"),
        (["abab", [2, 2]], "use `lengths=`"),
    ],
)
def test_what_could_mean_something_else_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Log.from_actions(*arguments)


@pytest.mark.parametrize("model", [MarkovChain(), MaxMarkovChain(), CategoricalHMM(2), HMPM(2, max_iter=2)], ids=repr)
def test_lengths_are_episodes(model):
    column, log = np.repeat([[0], [1]], 50, axis=0), Log.from_actions([0] * 50 + [1] * 50, [0] * 50 + [1] * 50)
    assert clone(model).fit(column, lengths=[50, 50]).score(column, [50, 50]) == clone(model).fit(log).score(log)
    with pytest.raises(InputError, match="sum to 100"):
        clone(model).fit(column, lengths=[50, 49])


def test_a_chains_second_argument():
    column = np.repeat([[0], [1]], 50, axis=0)
    assert MarkovChain().fit(column, lengths=[50, 50]).predict_proba([0, 0])[1, 0] == pytest.approx(49.1 / 49.2)
    for lengths in ([50, 50], [100]):
        with pytest.raises(InputError, match=r"`lengths=`.*`rows=`"):
            MarkovChain().fit(column, lengths)
    assert MarkovChain().fit(column, rows=[50, 50]).counts_.sum() == 2
    assert MarkovChain().fit(column, np.arange(10, 100)).counts_.sum() == 90
    assert MarkovChain().fit(column, np.ones(100, bool)).counts_.sum() == 100


def test_gaps_do_not_count_in_a_score():
    model = Uniform().fit(["a", "b"])
    assert model.score(["a", None, None, "b"]) == pytest.approx(np.log(0.5))
    detected = Log.from_actions(["a", None, None], tree=model.tree_, evidence=[[1, 1], [1, 1], [0.5, 0]])
    assert model.score(detected) == pytest.approx(np.log([0.5, 0.25]).mean())
    with pytest.raises(InputError, match="No step"):
        model.score([None])
