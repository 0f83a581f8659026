"""An incident and a background that the user names, in place of those that a seed draws."""

from typing import NamedTuple, Self

from tegva.errors import InputError
from tegva.recipe import Recipe
from tegva.simulation.fault_names import Names, split_names, with_chosen
from tegva.world.incidents.scenario import Scenario, sample_scenario


class ChosenIncident(NamedTuple):
    """Names as `tegva.simulate` takes them. None leaves the seed's own, and "none" means that there is none."""

    incident: Names | None = None
    background: Names | None = None

    @classmethod
    def checked(cls, recipe: Recipe, incident: Names | None, background: Names | None) -> Self:
        """Return a choice that can serve many episodes. Refuse names that this recipe cannot apply."""
        chosen = cls(*(None if names is None else tuple(split_names(names)) for names in (incident, background)))
        chosen.scenario(recipe, recipe.first_seed)
        return chosen

    def scenario(self, recipe: Recipe, seed: int) -> Scenario:
        """Return the seed's scenario with what was chosen. Its times stay as they were drawn."""
        scenario = with_chosen(sample_scenario(recipe, seed), self.incident, self.background)
        if scenario.attack and not recipe.has_attacks:
            raise InputError('This recipe has no attacks. Use the recipe "attack", or set attacks.share above 0.')
        return scenario


AS_DRAWN = ChosenIncident()
