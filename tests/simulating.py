"""Short ways into the simulator's inside, for the tests that look there."""

from tegva.simulation import raw_tables
from tegva.simulation.driver import Driver
from tegva.simulation.recording.episode import Recording
from tegva.simulation.settings import Settings
from tegva.simulation.warming import start_engine


def prepare(recipe, kernel=None):
    return start_engine(Settings.of(recipe, kernel))


def simulate(recipe, seeds, kernel=None, share_lanes=True):
    return raw_tables(Settings.of(recipe, kernel), seeds, share_lanes)


def recording(engine, seed):
    return Recording.start(engine, seed)


def position_of(engine, seed, **options):
    return Driver.start(engine, [seed], **options).positions[0]
