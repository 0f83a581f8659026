"""Time the hidden Markov models beside hmmlearn, and every model on CAGE 2 and on ten copies of it.

    python -m scripts.speed.next_action_models FOLDER

Times are CPU seconds, the best of three. Set OMP_NUM_THREADS=1.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from hmmlearn import hmm

from scripts.studies.cage2 import read_log
from scripts.studies.chains import print_row
from tegva.behaviour import HMPM, CategoricalHMM, Log, MarkovChain, MaxMarkovChain, MixtureTransition

ITERATIONS = 5


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def beside_hmmlearn(log: Log, states: int) -> None:
    """Both take the same EM steps, from our model after one step. `scaling` is hmmlearn's faster mode."""
    start = CategoricalHMM(states, smoothing=0, max_iter=1).fit(log)
    ours = CategoricalHMM(states, smoothing=0, max_iter=1 + ITERATIONS, tol=-np.inf)
    peer = hmm.CategoricalHMM(
        states, n_features=len(log.tree), n_iter=ITERATIONS, tol=-np.inf, init_params="", implementation="scaling"
    )
    data = log.actions[:, None], np.diff(log.bounds)

    def fit_peer() -> None:
        peer.startprob_, peer.transmat_, peer.emissionprob_ = start.start_, start.transitions_, start.emissions_
        peer.monitor_.history.clear()
        peer.fit(*data)

    fits = seconds(lambda: ours.fit(log)) / (1 + ITERATIONS), seconds(fit_peer) / ITERATIONS
    scores = seconds(lambda: ours.score(log)), seconds(lambda: peer.score(*data))
    times = [f"{1000 * own:.1f} / {1000 * other:.1f} ({other / own:.1f}×)" for own, other in (fits, scores)]
    print_row(log.n_episodes, states, *times, f"{ours.score_samples(log).sum():.4f} / {peer.score(*data):.4f}")


def repeated(log: Log, copies: int) -> Log:
    """Each copy has a context value of its own, so that no two share a situation."""
    copy = np.repeat(np.arange(copies), len(log))
    rows = np.tile(np.arange(len(log)), copies)
    context = np.column_stack([log.features[rows], copy / copies])
    return Log(log.tree, log.actions[rows], copy * log.n_episodes + log.episode_index[rows], context)


def main(folder: Path) -> None:
    log = read_log(folder)[0]
    print_row("Episodes", "States", "EM step, ms: ours / hmmlearn", "Scoring, ms", "Log-likelihood")
    for layout in (log, replace(log, episodes=np.zeros(len(log)))):
        for states in (3, 48):
            beside_hmmlearn(layout, states)
    logs = [repeated(log, copies) for copies in (1, 10)]
    print_row("Model", *(f"{len(log):,} steps: fit, predict" for log in logs), "Ratios")
    fixed = {"n_init": 1, "max_iter": ITERATIONS, "tol": -np.inf}
    for model in (MarkovChain(3), MaxMarkovChain(), MixtureTransition(), CategoricalHMM(48, **fixed), HMPM(**fixed)):
        times = np.array(
            [[seconds(partial(work, log), 2) for work in (model.fit, model.predict_proba)] for log in logs]
        )
        cells = ["{:.3f}, {:.3f}".format(*pair) for pair in times]
        print_row(type(model).__name__, *cells, "{:.1f}, {:.1f}".format(*times[1] / times[0]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
