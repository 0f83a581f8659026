"""The only way into the simulator. Importing it is cheap: the compiler loads when a name that needs it is used."""

from typing import TYPE_CHECKING

from tegva.support.lazy import lazy_names

if TYPE_CHECKING:
    from tegva.plant.agreement import model_agreement as model_agreement
    from tegva.plant.disturbances import ANY_STICKING as ANY_STICKING
    from tegva.plant.limits import TRIP_READINGS as TRIP_READINGS
    from tegva.simulation.building import planner_picks as planner_picks
    from tegva.simulation.building import playbook_picks as playbook_picks
    from tegva.simulation.building import raw_tables as raw_tables
    from tegva.simulation.building import replays_with_other_futures as replays_with_other_futures
    from tegva.simulation.live import Simulation as Simulation
    from tegva.simulation.warming import warm_up as warm_up

_PLACES = {
    "ANY_STICKING": "tegva.plant.disturbances",
    "TRIP_READINGS": "tegva.plant.limits",
    "model_agreement": "tegva.plant.agreement",
    "Simulation": "tegva.simulation.live",
    "planner_picks": "tegva.simulation.building",
    "playbook_picks": "tegva.simulation.building",
    "raw_tables": "tegva.simulation.building",
    "replays_with_other_futures": "tegva.simulation.building",
    "warm_up": "tegva.simulation.warming",
}
__getattr__, __dir__ = lazy_names(__name__, _PLACES)
