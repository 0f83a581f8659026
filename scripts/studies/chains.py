"""Repeat published experiments with the chain models, and print them as Markdown tables.

    python -m scripts.studies.chains series|inflation FOLDER
    python -m scripts.studies.chains synthetic

FOLDER holds the files that docs/results/behaviour.md describes.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from cyclopts import App

from tegva.behaviour import ActionTree, Log, MarkovChain, MaxMarkovChain, MixtureTransition
from tegva.behaviour.models.markov_chains import WindowModel
from tegva.behaviour.models.scoring import top1_hits
from tegva.importer.user_tables import read_table

app = App(help=__doc__)

# Each file's column, and how many first observations the published likelihoods condition on.
SERIES = {"koeberg_wind": ("state", 14), "epileptic_seizures": ("seizure", 14), "pewee_song": ("phrase", 4)}
UNSMOOTHED: dict[str, WindowModel] = {
    "Independence": MarkovChain(0, 0),
    **{f"Order {order}": MarkovChain(order, 0) for order in (1, 2, 3)},
    **{f"MTD({order})": MixtureTransition(order, 0, n_init=5, max_iter=5000, tol=1e-11) for order in (2, 3)},
    **{f"MMC({order}), exact": MaxMarkovChain(order, 0, "exact") for order in (2, 3)},
}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def series_log_likelihood(folder: Path, name: str, model: WindowModel) -> float:
    column, given = SERIES[name]
    log = Log.from_actions(read_table(folder / f"{name}.csv").text(column))
    return float(model.fit(log, rows=np.arange(given, len(log))).score_samples(log)[given:].sum())


@app.command
def series(folder: Path) -> None:
    """Print the maximum log-likelihoods of the wind, seizure and pewee series."""
    print_row("Model", *SERIES)
    for label, model in UNSMOOTHED.items():
        print_row(label, *(f"{series_log_likelihood(folder, name, model):.3f}" for name in SERIES))


def contenders(order: int) -> dict[str, WindowModel]:
    return {
        "HMC": MarkovChain(order, 0),
        "FMC": MarkovChain(1, 0),
        "MTD": MixtureTransition(order, 0, n_init=2, tol=1e-6),
        "MMC greedy": MaxMarkovChain(order, 0),
        "MMC greedy, paper's rule": MaxMarkovChain(order, 0, rule="paper"),
        "MMC exact": MaxMarkovChain(order, 0, "exact"),
    }


def trial(states: np.ndarray, n_states: int, order: int, random: np.random.Generator) -> list[float]:
    """Return each model's top-1 accuracy in percent on a random quarter of the steps, after training on the rest."""
    log = Log.from_actions(states, tree=ActionTree(range(n_states)))
    windows = random.permutation(np.arange(order, len(log)))
    test, train = np.split(windows, [len(windows) // 4])
    models = [model.fit(log, rows=train) for model in contenders(order).values()]
    return [100 * top1_hits(model.predict_proba(log)[test], states[test]).mean() for model in models]


@app.command
def inflation(folder: Path, trials: int = 500) -> None:
    """Print the accuracy on US inflation, 1821 to 1999, coded by sign and by size in standard deviations."""
    table = read_table(folder / "us_cpi_1820_1999.csv")
    rates = table.numbers("annual_percentage_change", allow_missing=True)[table.integers("year") > 1820]
    centred = rates - rates.mean()
    codings = {
        "Zero is a rise": (rates, rates >= 0),
        "Zero is a drop": (rates, rates > 0),
        "About the mean": (centred, centred > 0),
    }
    print_row("Coding", *contenders(3), "Commonest state", "Winning lag %")
    for name, (values, rises) in codings.items():
        states = 4 * rises + np.minimum(np.abs(values) // rates.std(ddof=1), 3).astype(int)
        random = np.random.default_rng(0)
        accuracy = np.mean([trial(states, 8, 3, random) for _ in range(trials)], axis=0)
        lags = MaxMarkovChain(3, 0).fit(states, rows=np.arange(3, len(states))).winning_lags(states)[3:]
        shares = ", ".join(f"{100 * np.mean(lags == lag):.0f}" for lag in (1, 2, 3))
        commonest = 100 * np.bincount(states[3:]).max() / len(lags)
        print_row(name, *(f"{value:.1f}" for value in (*accuracy, commonest)), shares)


Law = Callable[[list[int]], np.ndarray]


def high_order_law(states: int, order: int, random: np.random.Generator) -> Law:
    rows = random.dirichlet(np.ones(states), (states,) * order)
    return lambda window: rows[tuple(window)]


def max_law(states: int, order: int, random: np.random.Generator) -> Law:
    rows = random.dirichlet(np.ones(states), states)
    priority = rows.max(axis=1).tolist()
    return lambda window: rows[max(window, key=priority.__getitem__)]


def causal_law(states: int, order: int, random: np.random.Generator) -> Law:
    effects = random.integers(states, size=states)
    return lambda window: 0.8 * np.bincount(effects[window], minlength=states) / order + 0.2 / states


def generate(law: Law, states: int, order: int, samples: int, random: np.random.Generator) -> np.ndarray:
    sequence = random.integers(states, size=order).tolist()
    for uniform in random.random(samples):
        sequence.append(min(int(law(sequence[-order:]).cumsum().searchsorted(uniform)), states - 1))
    return np.array(sequence)


@app.command
def synthetic(trials: int = 30, states: int = 7, order: int = 5, samples: tuple[int, ...] = (500, 5000, 20000)) -> None:
    """Print the accuracy on data from a high-order chain, a Max Markov Chain and a causal process."""
    print_row("Data", "Samples", *contenders(order), "MMC greedy − MTD (± 2 standard errors)")
    for name, make_law in {"HMC": high_order_law, "MMC": max_law, "Causal": causal_law}.items():
        for size in samples:
            randoms = [np.random.default_rng(seed) for seed in range(trials)]
            sequences = [generate(make_law(states, order, random), states, order, size, random) for random in randoms]
            results = np.array([trial(sequences[index], states, order, randoms[index]) for index in range(trials)])
            by_name = dict(zip(contenders(order), results.T, strict=True))
            lead = by_name["MMC greedy"] - by_name["MTD"]
            margin = f"{lead.mean():+.1f} ± {2 * lead.std(ddof=1) / trials**0.5:.1f}"
            print_row(name, f"{size:,}", *(f"{value:.1f}" for value in results.mean(axis=0)), margin)


if __name__ == "__main__":
    app()
