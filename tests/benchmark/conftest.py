import numpy as np
import pytest

from tegva import vocabulary as v
from tegva.recipe import load_recipe
from tests.dataset.random_tables import random_tables, write_build


@pytest.fixture(scope="session")
def random_build(tmp_path_factory):
    """Random rows with every kind of item in plenty, many at the same time. A simulation has few of the rare ones."""
    recipe = load_recipe("stress", {"episodes": 30, "replicates": 2})
    tables, random = random_tables(recipe, items=500), np.random.default_rng(0)
    items = tables["items"]
    flagged = np.isin(np.take(v.SOURCE_KIND, items["source"]), [v.Kind.ALERT, v.Kind.LINK_HEALTH, v.Kind.TRACE_LINK])
    items["payload"][flagged, :2] = np.eye(2)[random.integers(2, size=flagged.sum())]
    for row in np.flatnonzero(items["source"] == v.SOURCES.index("alert")):
        channel = items["payload"][row, 9:50].argmax()
        items["payload"][row, 3:9] = np.eye(6)[v.CHANNEL_GROUP[channel]]
    windows = np.flatnonzero(items["source"] < 6)
    items["payload"][windows, 4::5] = (items["payload"][windows, 4::5] % 1).round(1)  # frac_unchanged is a share
    # Turn some link reports into traces, and some summaries into field checks.
    items["source"][(items["source"] == v.SOURCES.index("link_health")) & (random.random(len(items)) < 0.5)] += 1
    checks = (items["source"] < 6) & (random.random(len(items)) < 0.1)
    items["source"][checks] += 12
    for row in np.flatnonzero(checks):
        items["payload"][row, 3 * len(v.GROUP_CHANNELS[items["source"][row] - 12]) :] = 0
    return write_build(tmp_path_factory.mktemp("random") / "build", tables, recipe)
