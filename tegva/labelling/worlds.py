"""An episode together with its twins: the worlds in which the defender did the same things under a look-alike cause."""

import copy
import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from tegva.dataset.lookups import ACTION_TARGET, KIND_OF_SOURCE
from tegva.errors import TegvaError
from tegva.jit import Record
from tegva.jit.blocks import duplicate
from tegva.jit.elementary import portable_log
from tegva.labelling.futures import Futures
from tegva.labelling.posterior import LogLikelihood, evidence_differs, finds_fault, log_likelihoods, normalised
from tegva.labelling.snapshot import DecisionPoint, take_snapshot
from tegva.vocabulary import LINKS, Kind, Tool
from tegva.vocabulary.candidates import NOTHING
from tegva.vocabulary.clock import seconds
from tegva.world.candidates import GROUP_OF_TARGET
from tegva.world.defender.items import NO_CITATION, Citation, citation_of, keys_of, newest_first
from tegva.world.defender.memory import serial_of
from tegva.world.episode import Episode, Proposal
from tegva.world.incidents.scenario import Scenario, look_alikes, priors
from tegva.world.published_clock import rollout_steps
from tegva.world.rules import ACTION_RESPONDS
from tegva.world.running import run_stretches, stretches_of
from tegva.world.stepping import AtWakeup

Identity = tuple[int, int]  # a scenario's cause and cover
TELEMETRY_SOURCE = np.isin(KIND_OF_SOURCE, (Kind.ALERT, Kind.WINDOW_SUMMARY))


class Worlds:
    """The sampled world, which has the number 0, and its twins.

    The twins are simulated only when they are needed. Submit every action through this object, so that they can repeat
    it then. `excluded` holds the identities of the twins that the evidence has ruled out.
    """

    _priors: tuple[list[Scenario], list[float]] = [], []  # These are the last that were asked for, with their worlds.

    def __init__(self, episode: Episode) -> None:
        others = look_alikes(episode.engine.recipe, episode.scenario) if episode.keeps_log else ()
        # A twin branches off before the onset, so an episode that was drawn from a belief after it has none.
        ahead = [other for other in others if episode.step < min(other.onset_step, episode.scenario.onset_step)]
        self._worlds = [episode, *map(episode.with_incident, ahead)]
        self._to_repeat: list[tuple[int, Proposal, bool]] = []
        self.excluded: frozenset[Identity] = frozenset()
        self._compared_until = episode.now

    def __len__(self) -> int:
        return len(self._worlds)

    @property
    def sampled(self) -> Episode:
        return self._worlds[0]

    def submit(self, proposal: Proposal, *, waits: bool = False) -> bool:
        """Submit an action in the sampled world, and keep it for the twins. Return whether it was accepted."""
        if len(self) > 1:
            self._to_repeat.append((self.sampled.step, proposal, waits))
        return self.sampled.submit(proposal, waits=waits)

    def copy(self) -> "Worlds":
        other = copy.copy(self)
        other._worlds, other._to_repeat = [world.copy() for world in self._worlds], list(self._to_repeat)
        return other

    def caught_up(self) -> list[Episode]:
        """Run each twin up to the sampled world's step or to its own trip, update `excluded`, and return all worlds."""
        sampled, *twins = self._worlds
        self.run_twins([self])
        for twin in twins:
            if twin.scenario.identity not in self.excluded and self.rules_out(twin, self._compared_until, sampled.step):
                self.excluded |= {twin.scenario.identity}
        self._compared_until = sampled.now
        return self._worlds

    @staticmethod
    def run_twins(episodes: Sequence["Worlds"]) -> None:
        """Run the twins of some episodes of one recipe side by side, each as far as `caught_up` needs it."""
        courses = {twin: each._course_of(twin) for each in episodes for twin in each._worlds[1:]}
        while stops := {twin: step for twin, course in courses.items() if (step := next(course, 0))}:
            stretches = stretches_of(twins := list(stops), 0)
            stretches["last_step"] = list(stops.values())
            run_stretches(twins[0].engine.rules, twins, stretches, AtWakeup.PASS)
        for each in episodes:
            each._to_repeat = []

    def _course_of(self, twin: Episode) -> Iterator[int]:
        """Repeat the submissions in a twin. Yield each step to which the caller must run it before this can go on."""
        if twin.scenario.attack and twin.step < self.sampled.step:
            twin.follow_returns(self.sampled)
        for step, (action, citation, _), waits in self._to_repeat:
            if step > twin.step:
                yield step
            if not twin.trip_code:
                twin.submit(Proposal(action, citation_in_twin(twin, citation, np.array([action]))), waits=waits)
        if self.sampled.step > twin.step:
            yield self.sampled.step

    def rules_out(self, twin: Episode, since: float, step: int) -> bool:
        """Return whether what happened after the time `since`, and up to a step, cannot have happened in the twin."""
        fates = [
            (world.step, world.trip_code) if world.trip_code and world.step <= step else None
            for world in (self.sampled, twin)
        ]
        if fates[0] != fates[1] or self.misses_return(twin, step):
            return True
        return evidence_differs(self.sampled, twin, since, seconds(step))

    def misses_return(self, twin: Episode, step: int) -> bool:
        """Return whether the sampled world's attacker had come back more often by a step than the twin's."""
        if not self.sampled.scenario.attack:
            return False
        return len(twin.return_steps(step)) < len(self.sampled.return_steps(step))

    def priors(self) -> list[float]:
        """Return each world's prior, under the recipe that the defender believes in."""
        scenarios = [world.scenario for world in self._worlds]
        if scenarios != self._priors[0]:
            self._priors = scenarios, priors(self.sampled.engine.believed, scenarios)
        return self._priors[1]

    def posterior(self, step: int, excluded: Collection[Identity]) -> tuple[list[LogLikelihood], list[float]]:
        """Return each world's log-likelihood and weight at a step that all have reached. Excluded worlds weigh 0."""
        if len(self) == 1:
            return [LogLikelihood(0.0, 0.0, 0.0, 0)], [1.0]
        likelihoods = log_likelihoods(self._worlds, step)
        log_weights = [
            -math.inf if world.scenario.identity in excluded else portable_log(prior) + likelihood.total
            for world, prior, likelihood in zip(self._worlds, self.priors(), likelihoods, strict=True)
        ]
        if math.isinf(likelihoods[0].total) and not self.sampled.engine.recipe.belief:
            raise TegvaError(
                f"The evidence at step {step} of seed {self.sampled.scenario.seed} is impossible under its true "
                "cause. This is a fault in tegva. Please report it with the recipe."
            )
        return likelihoods, normalised(log_weights)

    def table(self) -> np.ndarray:
        """Return the rows of the worlds table for this moment."""
        worlds, seed, step = self.caught_up(), self.sampled.scenario.seed, self.sampled.step
        dtype, rows = self.sampled.engine.tables["worlds"], []
        for number, (world, prior, terms, weight) in enumerate(
            zip(worlds, self.priors(), *self.posterior(step, self.excluded), strict=True)
        ):
            cause, cover = identity = world.scenario.identity
            row = {
                **{"seed": seed, "step": step, "world": number, "cause": cause, "cover": cover, "weight": weight},
                **{"log_prior": portable_log(prior), "excluded": identity in self.excluded},
                **{"log_likelihood": terms.total, "report_windows": terms.report_windows},
                **{f"log_likelihood_{name}": term for name, term in terms._asdict().items()},
                "reached": not world.trip_code,
            }
            rows.append(tuple(row[name] for name in dtype.names or ()))
        return np.array(rows, dtype)

    def decision_point(self, wakeup: int, candidates: np.ndarray, citation: Citation) -> DecisionPoint:
        """Take a snapshot of each world that has not tripped, for rolling out these candidates with this citation."""
        table, sampled = self.table(), self.sampled
        snapshots = [take_snapshot(sampled, citation)]
        for twin in self._worlds[1:]:
            if not twin.trip_code:
                snapshots.append(take_snapshot(twin, citation_in_twin(twin, citation, candidates)))
                inherit_memory(snapshots[-1].desk[0]["defender"], sampled, twin)
        recipe = sampled.engine.recipe
        lengths = rollout_steps(recipe.summed_clock, sampled.step, float(recipe.horizon))
        end_step, end_if_woken = (min(sampled.step + steps, sampled.scenario.end_step) for steps in lengths)
        return DecisionPoint(
            seed=sampled.scenario.seed,
            wakeup=wakeup,
            futures=Futures.of(self._worlds, wakeup),
            step=sampled.step,
            end_step=end_step,
            end_if_woken=end_if_woken,
            candidates=candidates,
            snapshots=tuple(snapshots),
            worlds=table,
            process_tape=duplicate(sampled.state.tape),
            outages=sampled.outages(),
            injection=sampled.state.injection,
            loop=sampled.state.loop,
        )

    def seen_from(self, number: int) -> "Worlds":
        """Return a copy in which the world with this number, which must not be excluded, is the sampled one.

        Its defender has seen the evidence that the real one has.
        """
        self.caught_up()
        other = self.copy()
        chosen = other._worlds.pop(number)
        if number:
            chosen.take_past(self.sampled)
            inherit_memory(chosen.defender, self.sampled, chosen)
        other._worlds = [chosen, *sorted(other._worlds, key=lambda world: world.scenario.identity)]
        return other

    def trace_separates_worlds(self) -> bool:
        """Return whether the defender holds a trace whose correct verdict is not the same in all worlds."""
        memory = self.sampled.defender["memory"]
        for link in range(len(LINKS)) if len(self) > 1 else ():
            if memory["traced_links"] >> link & 1:
                trace = memory["trace"][link]
                step, serial = round(trace["event_time"] / seconds(1)), serial_of(int(trace["key"]))
                step = min(step, max(twin.step for twin in self._worlds[1:]))
                if len({finds_fault(world, Tool.TRACE_LINK, link, step, serial) for world in self._worlds}) > 1:
                    return True
        return False


def citation_in_twin(twin: Episode, citation: Citation, actions: np.ndarray) -> Citation:
    """Return what a twin's defender cites where the real one made this citation for these actions.

    By the published rule, it cites those of the items that the twin has too. If there are none, it cites the twin's
    newest telemetry about the actions' groups. In a world with attacks it keeps the real citation, since much is cited
    there that a twin need not share. A response that cites nothing is refused, and must be refused in the twin too.
    """
    actions = actions[actions < NOTHING]  # A whole move brings its own citations.
    if twin.engine.rules["has_attacks"][0] or (not citation.subjects and ACTION_RESPONDS[actions].any()):
        return citation
    items, rows = twin.items, twin.citable(twin.valid_rows())
    shared = rows[(keys_of(items, rows) == citation.keys[:, None]).any(axis=0)]
    if len(shared):
        return citation_of(items, shared)
    telemetry = newest_first(items, rows[TELEMETRY_SOURCE[items["source"][rows]]])
    if not len(telemetry):
        return NO_CITATION
    groups, firsts = np.unique(GROUP_OF_TARGET[items["subject"][telemetry]], return_index=True)
    newest = telemetry[firsts[np.isin(groups, GROUP_OF_TARGET[ACTION_TARGET[actions]])]]
    return citation_of(items, newest if len(newest) else telemetry[:1])


def inherit_memory(defender: Record, sampled: Episode, twin: Episode) -> None:
    """Give a twin's defender what the real one remembers, verdicts and a follow-up's notes included.

    Alerts and traces stay valid only as long as the twin's own do. What the twin cannot share, such as link reports and
    the operator's diagnosis, stays as the real defender saw it.
    """
    defender["memory"], defender["notes"] = sampled.defender["memory"], sampled.defender["notes"]
    rows = twin.valid_rows()
    validity = dict(zip(keys_of(twin.items, rows).tolist(), twin.items["valid_until"][rows].tolist(), strict=True))
    memory = defender["memory"]
    last_trace = memory["latest"][Tool.TRACE_LINK : Tool.TRACE_LINK + 1]
    for seen in (memory["stale"], memory["group_deviations"], memory["deviations"], memory["trace"], last_trace):
        seen["valid_until"].flat = [validity.get(key, 0.0) for key in seen["key"].ravel().tolist()]
