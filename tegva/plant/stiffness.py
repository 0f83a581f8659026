"""Estimates how fast the plant's fastest modes decay, from the readings and rates of either process model."""

from tegva.jit import inlined
from tegva.jit.blocks import Block
from tegva.jit.lanes import Lanes, broadcast, maximum
from tegva.jit.packs import join, reciprocals, total
from tegva.plant.mixtures import CONDENSABLES, A, B, C, D, E
from tegva.plant.model import KSCM_PER_MOLE
from tegva.plant.seam import REACTOR_MOLES, SEPARATOR_MOLES, Channel
from tegva.vocabulary.clock import STEP_HOURS

SPECIES, REACTANTS = (A, B, C, D, E), (A, C, D, E)
HELD = tuple(REACTOR_MOLES[species] for species in SPECIES)
PERCENT_IN_FEED = tuple(Channel.REACTOR_FEED_A + species for species in SPECIES)
PRESSURE_DROP = len(SPECIES)
HEAVY_IN_VAPOUR = tuple(Channel.PURGE_A + species for species in CONDENSABLES)
SEPARATOR_LIQUID = tuple(SEPARATOR_MOLES[species] for species in CONDENSABLES)
# The reactor's outflow goes as the square root of the pressure drop, so its relative response is 0.5. The separator's
# pressure and the reactor's temperature respond too, which raises that to between 0.6 and 0.95.
PRESSURE_FEEDBACK = 0.8
# That one figure is too high for modes 3 and 6, and far too low for a separator that is hot and nearly empty. There the
# inflow soon warms the liquid, whose vapour raises the pressure. The finer estimate adds a term for that: the square of
# the heavy species' mol % in the vapour, over the liquid's moles. Both factors are fitted to the eigenvalues of faulty
# runs in all modes. Those above 1.5 lie between a third of the estimate and 1.03 times it.
FINE_PRESSURE_FEEDBACK, SEPARATOR_FEEDBACK = 0.58, 0.028
# The most that one sub-step may have. It leaves room below 2 for the estimate's error, and for warming within a step.
STIFFNESS_LIMIT = 1.6


@inlined
def stiffness(process: Block, fine: bool) -> Lanes:
    """Return the faster of two rates of decay, per step. A step of Euler's method is unstable where that exceeds 2.

    The first rate is that of the reactions: the sum of their reactants' turnovers. It is 0.5 in the base case, and
    grows without bound as a hot reactor uses up its D, or a starved one its C.

    The second is that of the pressure drop to the separator. It is 1 in the base case, and up to 2 in a reactor that is
    full or short of heavy vapour. It is found from the turnover of B, which is inert and so turns over as the reactor's
    gas does. With `fine`, the state of the separator counts too.
    """
    readings = process.readings
    pressure = readings[Channel.REACTOR_PRESSURE]
    per = reciprocals(join(process.states[HELD], pressure - readings[Channel.SEPARATOR_PRESSURE]))
    fed = readings[PERCENT_IN_FEED] * (readings[Channel.REACTOR_FEED] * (0.01 / KSCM_PER_MOLE))
    turnovers = abs((fed - process.rates[HELD]) * per[SPECIES])  # per hour
    feedback = broadcast(PRESSURE_FEEDBACK)
    if fine:
        heavy, liquid = total(readings[HEAVY_IN_VAPOUR]), total(process.states[SEPARATOR_LIQUID])
        feedback = FINE_PRESSURE_FEEDBACK + SEPARATOR_FEEDBACK * (heavy * heavy) / liquid
    of_pressure = turnovers[B] * (feedback * pressure * per[PRESSURE_DROP])
    return maximum(total(turnovers[REACTANTS]), of_pressure) * STEP_HOURS
