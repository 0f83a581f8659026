"""The records that the filter's compiled code works on."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tegva.jit.blocks import record
from tegva.plant.seam import CHANNELS, FIRST_GAS_ANALYSER
from tegva.plant.tape import TAPE
from tegva.vocabulary import CAUSES
from tegva.world.desk.records import DESK
from tegva.world.incidents.attacker import ATTACKER
from tegva.world.physical.injection import INJECTION
from tegva.world.physical.lanes import LANE

MEASURED = FIRST_GAS_ANALYSER  # the channels that are read at every step. Their window means correct the plant
HEALTHY = 0  # the number of the hypothesis that nothing has happened yet
UNKNOWN = -1
AGES = 48  # A particle that has been in its stage for more windows than this keeps the last gain.
GUESSED_TRIMS = AGES  # After a model's gains for each age comes one for feed ratios that are in doubt.
# Far from the operating point a linear model is poor. So its last gains are rough ones, which assume that its errors
# are this many times as large as usual.
ROUGHNESS = (30.0, 1000.0)


class Stage(IntEnum):
    """What an incident is doing to the plant. Each stage has its own gains."""

    QUIET = 0  # it has not begun, or it is a random disturbance that has yet to move
    ACTING = 1
    OVER = 2  # it has been cured or bypassed, and the plant is recovering


PARTICLE = record(
    lane=LANE,  # the plant's expected state
    tape=TAPE,  # its disturbances. A random walk is a straight line through each window
    desk=DESK,  # the incident's state. Its agenda and the defender's memory are not used
    injection=INJECTION,
    background="i8",  # an index into the recipe's backgrounds
    hypothesis="i8",  # an index into the recipe's hypotheses
    stage="i8",  # a Stage
    age="i8",  # the number of windows that it has spent in that stage
    log_weight="f8",  # a healthy particle's lacks the chance that the onset is still ahead
    misfit="f8",  # a running mean of the squared errors of its predictions, which is 1 for a perfect model
    analysed_step="i8",  # the close of the last window whose analysers' summary was seen
    guesses_until="i8",  # up to this step its feed ratios may rest on an analysis that the defender never saw
    drifts="?",  # whether its incident is a drifting sensor
    tripped="?",  # whether its plant passed an interlock in the last window
)

# An incident without its onset. The fields up to `injection` are copied into a particle when the incident begins.
HYPOTHESIS = record(
    cause="i8",
    cover="i8",
    target="i8",
    sensor_freezes="?",
    attacker=ATTACKER,
    can_freeze="u8",
    can_offset="u8",
    bias="f8",
    drift_per_step="f8",
    disturbances="i8",  # as a tape's `incident`
    moved="i8",  # the conditions that those move
    injection=INJECTION,
    log_prior="f8",  # given the background, or minus infinity
    size_range=("f8", (2,)),  # the least and the most that its bias or its drift can be, as multiples of those above
    holds="i8",  # the set of channels whose delivered values it holds still
    lead="i8",  # how many steps its onset comes before the first held value is delivered
    stir_chance="f8",  # for a random disturbance, the chance in each window that it begins to move; else 0
    models=("i8", (len(Stage),)),  # the number of its linear model in each stage
)

# What the defender has learnt about one window. The last window may be unfinished, and then has no telemetry.
WINDOW_EVIDENCE = record(
    first_step="i8",
    last_step="i8",
    first_completion="i8",  # the range of COMPLETION rows that fall in it
    end_completion="i8",
    last=("f8", (CHANNELS,)),  # these two are from the summaries, or NaN
    mean=("f8", (CHANNELS,)),
    unchanged=("i8", (CHANNELS,)),  # how many samples equal the one before, or UNKNOWN
    # The next window's means where they moved throughout, or NaN. A backup link delivers this window's readings then.
    next_mean=("f8", (MEASURED,)),
    loss_links="i8",  # the set of links that reported loss
    intruded_links="i8",  # the set of links with an intrusion report
    # Log-likelihood ratios against a sound link, without a report and with one.
    if_lossy=("f8", (2,)),
    if_attacked=("f8", (2,)),
    log_still_healthy="f8",  # the chance that no incident has begun by its end, and that the episode has not ended
    earliest_onset="i8",  # an episode with an earlier onset step would have ended by now
)

# An action that has completed, with the likelihood of its result.
COMPLETION = record(
    step="i8",
    action="i8",
    finding="i8",
    verdict_chance=("f8", (2,)),  # of its verdict, without and with something to find
    report_chance=("f8", (len(CAUSES),)),  # of the operator's report, for each cause that the operator is shown
)

# A random walk's stand-in, which is a critically damped oscillator that is driven by white noise.
WALK = record(condition="i8", rate="f8")  # the rate is per hour

PRIOR = record(
    first_onset="i8",  # the range of steps at which an incident can begin
    last_onset="i8",
    noise_scale="f8",  # the recipe's plant.noise_scale
)


class Work(NamedTuple):
    """Everything that the compiled filter reads and writes."""

    rules: np.ndarray  # one RULES record
    prior: np.ndarray  # one PRIOR record
    hypotheses: np.ndarray  # HYPOTHESIS rows by background and hypothesis
    walks: np.ndarray  # a WALK row for each condition that can wander in this recipe
    state_words: np.ndarray  # where in a particle the numbers lie that a gain corrects
    gains: np.ndarray  # by slot and age, the rows that `algebra.eliminate` leaves for the measured channels
    slots: np.ndarray  # for each linear model, its slot in `gains`, or UNKNOWN if it has not been made yet
    at_rest: np.ndarray  # one LANE record
    loop: np.ndarray  # the readings that a replay attack would send
    particles: np.ndarray  # PARTICLE records, in use or free
    words: np.ndarray  # the same memory as floats, by particle and word
    order: np.ndarray  # the particles' indices, with those in use first
    in_use: np.ndarray  # its one entry is the number in use
    # The rest is scratch space.
    block: np.ndarray  # one LANES record
    tapes: np.ndarray  # one PROCESS_TAPES record
    traffic: np.ndarray  # one TRAFFIC record
    agenda: np.ndarray
    outbox: np.ndarray
    window_draws: np.ndarray
    tool_draws: np.ndarray
    earlier_readings: np.ndarray  # by measured channel and lane
    errors: np.ndarray  # one for each measured channel
    changes: np.ndarray  # one for each column of a gain
    gain: np.ndarray  # a gain for the channels that were seen
    groups: np.ndarray  # an integer for each particle
    weights: np.ndarray  # a float for each particle
