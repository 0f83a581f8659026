"""The Max Markov Chain (Zhang and Bucklew, 2023), and the search for its ranking. Its states are the actions."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Literal

import numpy as np
from scipy import sparse

from tegva.behaviour.logs.python_values import name_of
from tegva.behaviour.models import max_markov_rows
from tegva.behaviour.models.base import LogLike, normalised
from tegva.behaviour.models.markov_chains import WindowModel
from tegva.behaviour.models.max_markov_rows import Block, Row
from tegva.errors import require

MAX_EXACT_STATES = 9
RULES = {"corrected": max_markov_rows.corrected_blocks, "paper": max_markov_rows.paper_blocks}


class MaxMarkovChain(WindowModel):
    """A chain in which the highest ranked of the last few actions alone decides the next (MMC).

    order: How many earlier actions it reads.
    smoothing: The pseudo-count that is added to every count.
    search: "greedy", "exact" for at most 9 different actions, or your own ranking as a list of the actions' names.
    rule: "corrected" fits the best rows for the ranking, and "paper" fits them as published, which can miss those.

    `ranking_` lists the actions from the highest down. It is stored because rows of `transitions_` can tie. The last
    two rows of `transitions_` serve windows without an action: an episode's start, and a stretch of unseen actions.
    """

    def __init__(
        self,
        order: int = 3,
        smoothing: float = 0.1,
        search: Literal["greedy", "exact"] | Sequence[str] = "greedy",
        rule: Literal["corrected", "paper"] = "corrected",
    ) -> None:
        self.order = order
        self.smoothing = smoothing
        self.search = search
        self.rule = rule

    def winning_lags(self, log: LogLike) -> np.ndarray:
        """Return how far back the deciding action lies at each step: 1 is the last. Of repeats, the newest counts."""
        log = self._on_own_tree(log)
        return self._winning_columns(self._windows(log, self._no_past(log.n_episodes))) + 1

    def _fit_windows(self, windows: np.ndarray, counts: sparse.csr_array) -> None:
        require(self.order >= 1, "The order of a Max Markov Chain must be 1 or more.")
        require(self.rule in RULES, f"`rule` cannot be {self.rule!r}. Choose from: {', '.join(RULES)}.")
        states = len(self.tree_)
        holds = np.zeros((states + 2, len(windows)), dtype=bool)  # whether each window holds each state
        holds[windows.T, np.arange(len(windows))] = True
        self.ranking_ = np.array(self._ranking(holds[:states], counts), dtype=int)
        won, seen = np.zeros((states + 2, states)), counts.tocoo()
        np.add.at(won, (self._winners(windows)[seen.row], seen.col), seen.data)
        # States that win nothing go last, with uniform rows. That changes no window's winner.
        self.ranking_ = self.ranking_[np.argsort(~won[self.ranking_].any(axis=1), kind="stable")]
        winners = self.ranking_[won[self.ranking_].any(axis=1)]
        self.transitions_ = normalised(won + self.smoothing)
        blocks = RULES[self.rule]([max_markov_rows.as_row(won[state] + self.smoothing) for state in winners])
        fitted_rows = (max_markov_rows.capped(row, block.maximum) for block in blocks for row in block.rows)
        for state, fitted_row in zip(winners, fitted_rows, strict=True):
            self.transitions_[state, np.argsort(-won[state], kind="stable")] = fitted_row

    def _ranking(self, holds: np.ndarray, counts: sparse.csr_array) -> list[int]:
        if not isinstance(self.search, str):
            names, given = self.tree_.names, list(map(name_of, self.search))
            require(sorted(given) == sorted(names), f"A ranking must name each action once: {', '.join(names)}.")
            return [names.index(name) for name in given]
        require(self.search in ("greedy", "exact"), f"`search` cannot be {self.search!r}. Choose greedy or exact.")
        if self.search == "greedy":
            placed = _greedy(holds, counts, self.smoothing)
        else:
            placed = _exact(holds, counts, self.smoothing, RULES[self.rule])
        return [*placed, *sorted(set(range(len(holds))) - set(placed))]

    def _winning_columns(self, windows: np.ndarray) -> np.ndarray:
        states = len(self.ranking_)
        rank = np.append(np.argsort(self.ranking_), [states, states])
        return rank[windows].argmin(axis=1)

    def _winners(self, windows: np.ndarray) -> np.ndarray:
        """Return the highest ranked state of each window, which is said to win it."""
        return windows[np.arange(len(windows)), self._winning_columns(windows)]

    def _probabilities(self, windows: np.ndarray) -> np.ndarray:
        return self.transitions_[self._winners(windows)]


def _greedy(holds: np.ndarray, counts: sparse.csr_array, smoothing: float) -> list[int]:
    """Return a ranking that always takes next the state whose remaining windows are the most predictable.

    Ties go to the state with more windows, then to the lower index.
    """
    # Each entry says how often an action followed one window that holds one state.
    states, windows = np.nonzero(holds)
    followers = counts[windows].tocoo()
    states, windows = states[followers.row], windows[followers.row]
    remaining = np.zeros((len(holds), counts.shape[1]))
    np.add.at(remaining, (states, followers.col), followers.data)
    unclaimed = np.ones(len(windows), dtype=bool)
    totals, shares = np.zeros(len(holds)), np.zeros(len(holds))
    changed = np.arange(len(holds))
    placed: list[int] = []
    while True:
        totals[changed] = 0
        changed = changed[remaining[changed].any(axis=1)]
        rows = remaining[changed] + smoothing
        totals[changed] = rows.sum(axis=1)
        shares[changed] = (rows.max(axis=1) / totals[changed]).round(12)
        if not len(contenders := np.flatnonzero(totals)):
            return placed
        placed.append(int(contenders[np.lexsort((contenders, -totals[contenders], -shares[contenders]))[0]]))
        claimed = np.flatnonzero(holds[placed[-1]].take(windows) & unclaimed)
        np.subtract.at(remaining, (states[claimed], followers.col[claimed]), followers.data[claimed])
        unclaimed[claimed], changed = False, np.unique(states[claimed])


def _exact(
    holds: np.ndarray, counts: sparse.csr_array, smoothing: float, rule: Callable[[list[Row]], Sequence[Block]]
) -> list[int]:
    """Return the best of all rankings, found by branch and bound. Sets of states are bit masks."""
    states = np.flatnonzero(holds.any(axis=1))
    require(
        len(states) <= MAX_EXACT_STATES,
        f"Exact search takes at most {MAX_EXACT_STATES} different actions, as its work grows with their factorial, "
        f"and this log has {len(states)}. Use greedy search.",
    )
    sets, which = np.unique((1 << np.arange(len(states))) @ holds[states], return_inverse=True)
    followers = np.zeros((len(sets), len(holds)))
    np.add.at(followers, which, counts.toarray())
    never_winning = smoothing * len(holds) * -np.log(len(holds))  # what a uniform row of pseudo-counts scores

    @cache
    def moves(placed: int) -> dict[int, Row]:
        """Return the states that would win a window if they came after those `placed`, each with its row of counts."""
        won = {bit: followers[(sets & placed == 0) & (sets >> bit & 1 == 1)] for bit in range(len(states))}
        return {bit: max_markov_rows.as_row(rows.sum(axis=0) + smoothing) for bit, rows in won.items() if len(rows)}

    @cache
    def ceiling(placed: int) -> float:
        """Return the most log-likelihood that the other states could add, if their maxima could be in any order."""
        options = (
            max_markov_rows.pool((), row)[0].log_likelihood + ceiling(placed | 1 << bit)
            for bit, row in moves(placed).items()
        )
        return max(options, default=never_winning * (len(states) - placed.bit_count()))

    best = -np.inf

    def improvements(ranking: list[int], placed: int, blocks: tuple[Block, ...]) -> Iterator[list[int]]:
        """Yield each completion of this ranking that beats the best so far."""
        nonlocal best
        if not moves(placed):
            value = max_markov_rows.log_likelihood(rule([row for block in blocks for row in block.rows])) + ceiling(
                placed
            )
            if value > best + 1e-9:
                best = value
                yield ranking
        # The corrected fit is the optimum, so it bounds the paper's rule too.
        pooled = {bit: max_markov_rows.pool(blocks, row) for bit, row in moves(placed).items()}
        bounds = {bit: max_markov_rows.log_likelihood(pooled[bit]) + ceiling(placed | 1 << bit) for bit in pooled}
        for bit in sorted(bounds, key=lambda bit: -bounds[bit]):
            if bounds[bit] > best + 1e-9:
                yield from improvements([*ranking, bit], placed | 1 << bit, pooled[bit])

    *_, winner = improvements([], 0, ())
    return states[winner].tolist()
