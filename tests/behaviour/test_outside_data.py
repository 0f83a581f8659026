"""Published figures, on data that is not ours to ship."""

from pathlib import Path

import numpy as np
import pytest

from scripts.studies.cage2 import NOOP, active_loss, read_log
from scripts.studies.chains import UNSMOOTHED, series_log_likelihood
from tegva.behaviour import HMPM, MarkovChain, TwoStage
from tegva.behaviour.models.scoring import score_predictions

FOLDER = Path(__file__).parents[3] / "shared" / "sequences"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="needs the outside sequences")

# Berchtold and Raftery (2002), to their one decimal.
WIND = {
    "Independence": -954.8,
    "Order 1": -413.3,
    "Order 2": -374.9,
    "Order 3": -346.2,
    "MTD(2)": -393.4,
    "MTD(3)": -393.2,
}
SEIZURES = dict(zip(WIND, [-129.3, -122.6, -119.3, -117.2, -119.5, -117.7], strict=True))


@pytest.mark.parametrize("model", WIND)
def test_the_published_log_likelihoods(model):
    for name, published in {"koeberg_wind": WIND, "epileptic_seizures": SEIZURES}.items():
        assert series_log_likelihood(FOLDER, name, UNSMOOTHED[model]) == pytest.approx(published[model], abs=0.05)


def test_the_published_lag_weights_and_the_pewee_song():
    model = UNSMOOTHED["MTD(2)"]
    assert series_log_likelihood(FOLDER, "pewee_song", model) == pytest.approx(-567.996, abs=1e-3)
    series_log_likelihood(FOLDER, "koeberg_wind", model)
    assert model.lag_weights_ == pytest.approx([0.7569, 0.2431], abs=1e-4)


@pytest.mark.parametrize(("order", "published"), [(1, 1424.2), (2, 801.9), (3, 808.6)])
def test_the_pewee_songs_published_bic(order, published):
    """Kharin and Piatlitski (2011) count only the parameters that are not zero."""
    model = UNSMOOTHED[f"Order {order}"]
    log_likelihood = series_log_likelihood(FOLDER, "pewee_song", model)
    parameters = np.count_nonzero(model.counts_) - len(model.counts_)
    assert parameters * np.log(model.counts_.sum()) - 2 * log_likelihood == pytest.approx(published, abs=0.05)


@pytest.fixture(scope="module")
def cage2():
    log, split = read_log(FOLDER)
    return log[split == "train"], log[split == "test"]


def test_the_cage2_bigram_matches_an_independent_count(cage2):
    train, test = cage2
    scores = score_predictions(test, MarkovChain(1, 1.0).fit(train).predict_proba(test), test.actions != NOOP)
    assert [score.mean for score in scores] == pytest.approx([0.8901, 0.768, 0.099], abs=1e-3)


@pytest.mark.long
def test_on_cage2_the_filtered_state_beats_policy_classes_and_those_beat_none(cage2):
    train, test = cage2
    models = (
        TwoStage(last_action=False),
        HMPM(supervised=True, stay=0.98, last_action=False),
        HMPM(1, last_action=False),
    )
    filtered, classes, fixed = (active_loss(model.fit(train), test) for model in models)
    assert filtered < classes < fixed
