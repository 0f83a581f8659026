from itertools import permutations

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from tegva.behaviour import Log, MaxMarkovChain
from tegva.behaviour.models import max_markov_rows
from tegva.errors import InputError

EXAMPLE = "3333331231231"


def fitted(sequence, order=2, smoothing=0, **settings):
    """The model, and the log-likelihood of the full windows that it was fitted on."""
    model = MaxMarkovChain(order, smoothing, **settings).fit(sequence, rows=np.arange(order, len(sequence)))
    return model, model.score_samples(sequence)[order:].sum()


def test_the_worked_example():
    model, log_likelihood = fitted(EXAMPLE)
    assert model.classes_[model.ranking_].tolist() == ["1", "2", "3"]
    assert 11 * model.transitions_[:3] == pytest.approx(np.array([[0, 8, 3], [8, 1.5, 1.5], [3, 0, 8]]))
    assert log_likelihood == pytest.approx(-6.4455, abs=1e-4)
    assert fitted(EXAMPLE, search="exact")[1] == pytest.approx(log_likelihood)
    assert model.winning_lags(EXAMPLE)[6:10].tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("ranking", "expected"),
    [("213", -6.4455), ("132", -7.5791), ("231", -9.4886), ("312", -10.9442), ("321", -10.9442)],
)
def test_the_worked_example_under_other_rankings(ranking, expected):
    assert fitted(EXAMPLE, search=list(ranking))[1] == pytest.approx(expected, abs=1e-4)


def test_capping():
    assert max_markov_rows.capped(max_markov_rows.as_row([2, 2, 0]), 0.4) == pytest.approx([0.4, 0.4, 0.2])


@pytest.mark.parametrize(
    ("rows", "paper", "corrected"),
    [
        ([(6, 2, 2), (9, 1, 0), (7, 2, 1)], ([0.7333], -22.0796), ([0.75, 0.70], -22.0375)),
        ([(4, 3, 3), (4, 3, 3), (5, 5, 0)], ([0.4333], -30.1860), ([0.5], -29.1122)),
    ],
)
def test_tables_on_which_the_papers_rule_is_not_the_optimum(rows, paper, corrected):
    rows = list(map(max_markov_rows.as_row, rows))
    for rule, (maxima, expected) in [
        (max_markov_rows.paper_blocks, paper),
        (max_markov_rows.corrected_blocks, corrected),
    ]:
        assert [block.maximum for block in rule(rows)] == pytest.approx(maxima, abs=1e-4)
        assert max_markov_rows.log_likelihood(rule(rows)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(25))
def test_the_corrected_fit_matches_a_general_solver(seed):
    random = np.random.default_rng(seed)
    table = [sorted(random.multinomial(12, random.dirichlet(np.ones(4))), reverse=True) for _ in range(4)]
    rows = list(map(max_markov_rows.as_row, table))
    counts, cell = np.ravel(table), np.eye(16)
    capped = [cell[4 * row] - cell[4 * row + column] for row in range(4) for column in (1, 2, 3)]
    ordered = [cell[4 * row] - cell[4 * row + 4] for row in range(3)]
    solved = minimize(
        lambda law: (-counts @ np.log(law), -counts / law),
        np.full(16, 0.25),
        jac=True,
        method="SLSQP",
        bounds=[(1e-12, 1)] * 16,
        constraints=[LinearConstraint(capped + ordered, 0), LinearConstraint(np.kron(np.eye(4), np.ones(4)), 1, 1)],
        options={"ftol": 1e-10, "maxiter": 500},
    )
    assert max_markov_rows.log_likelihood(max_markov_rows.corrected_blocks(rows)) == pytest.approx(
        -solved.fun, abs=1e-5
    )


@pytest.mark.parametrize("rule", ["corrected", "paper"])
@pytest.mark.parametrize("smoothing", [0, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_exact_search_finds_the_best_of_all_rankings(seed, smoothing, rule):
    sequence = Log.from_actions(np.random.default_rng(seed).choice(list("abcd"), 60, p=[0.5, 0.3, 0.15, 0.05]))

    def objective(search):
        model, log_likelihood = fitted(sequence, 3, smoothing, search=search, rule=rule)
        assert (np.diff(model.transitions_[model.ranking_].max(axis=1)) < 1e-12).all()
        assert model.transitions_.sum(axis=1) == pytest.approx(1)
        return log_likelihood + (smoothing and smoothing * np.log(model.transitions_).sum())

    assert objective("exact") == pytest.approx(max(map(objective, permutations(sequence.tree.names))))
    assert objective("greedy") <= objective("exact") + 1e-9


def test_a_sampled_chain_is_recovered():
    truth = MaxMarkovChain(2).fit("abcd")
    truth.ranking_ = np.array([2, 0, 3, 1])
    truth.transitions_[:4] = [
        [0.1, 0.7, 0.1, 0.1],
        [0.2, 0.3, 0.2, 0.3],
        [0.05, 0.05, 0.05, 0.85],
        [0.5, 0.3, 0.1, 0.1],
    ]
    model = MaxMarkovChain(2, search="exact").fit(truth.sample(100, 200, random_state=0))
    assert model.ranking_.tolist() == truth.ranking_.tolist()
    assert model.transitions_[:4] == pytest.approx(truth.transitions_[:4], abs=0.025)


def test_exact_search_refuses_too_many_states():
    with pytest.raises(InputError, match=r"at most 9 .* has 10\. Use greedy"):
        MaxMarkovChain(search="exact").fit("abcdefghij" * 2)


def test_hundreds_of_actions():
    model = MaxMarkovChain().fit(np.random.default_rng(0).integers(300, size=1500))
    assert (np.diff(model.transitions_[model.ranking_].max(axis=1)) < 1e-12).all()
    assert model.transitions_.sum(axis=1) == pytest.approx(1)
