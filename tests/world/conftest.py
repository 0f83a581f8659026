import pytest

from tegva.recipe import load_recipe
from tegva.vocabulary import ACTION_NAMES, FIRST_MEASUREMENT, FIRST_MODULE, TARGETS, Cause
from tegva.vocabulary.clock import NEVER
from tegva.world.defender.items import kinds_of
from tegva.world.engine import policy_address
from tegva.world.episode import Episode, Proposal, warmed_up
from tegva.world.incidents.scenario import Scenario
from tegva.world.stepping import AtWakeup
from tests.simulating import prepare

ONSET = 2405
# Every draw that could blur a rule is made certain.
CERTAIN = {"link_reports.when_up": 0, "results.trace_accuracy": 1, "results.operator_accuracy": 1}


class Stage(Episode):
    """An episode with a chosen incident, handled by name."""

    def do(self, name, citation=None, waits=False):
        return self.submit(Proposal(ACTION_NAMES.index(name), citation or self.standard_citation()), waits=waits)

    def next_wakeup(self, last_step=NEVER):
        return self.run_to(last_step, AtWakeup.STOP)

    def of_kind(self, kind):
        return self.items[kinds_of(self.items) == kind]

    def can(self, name):
        return bool(self.describe()["admissible"][ACTION_NAMES.index(name)])

    def play(self, policy, last_step):
        """The names of what a policy submits, each with its step."""
        submitted = []
        while self.next_wakeup(last_step):
            for proposal in self.plan(policy_address(policy)):
                self.submit(proposal)
                submitted.append((ACTION_NAMES[proposal.action], self.step))
        return submitted


@pytest.fixture
def stage():
    def make(target=None, *, backup=True, background=(), settings=None, **details):
        if target is None:
            incident = {"cause": Cause.DISTURBANCE}
        else:
            index = TARGETS.index(target)
            causes = [Cause.LINK_FAULT, Cause.IO_MODULE_FAULT, Cause.SENSOR_FAULT]
            incident = {"cause": causes[(index >= FIRST_MODULE) + (index >= FIRST_MEASUREMENT)], "target": index}
        timing = {"onset": (ONSET - 1) * 1.8, "onset_step": ONSET, "end_step": 14000}
        scenario = Scenario(7, background, backup_available=backup, **timing, **incident, **details)
        engine = prepare(load_recipe("natural", CERTAIN | (settings or {})))
        return warmed_up([Stage(engine, scenario, keep_trajectory=True)])[0]

    make.onset = ONSET
    return make
