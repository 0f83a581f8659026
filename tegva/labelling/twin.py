"""An episode together with its twin: the world in which the same defender did the same things under the other cause."""

import copy

import numpy as np

from tegva.clock import CHECKPOINT_STEPS
from tegva.dataset.schema import SAMPLED_WORLD, TWIN_WORLD, WORLDS
from tegva.jit import Record
from tegva.jit.blocks import duplicate
from tegva.jit.elementary import portable_log
from tegva.labelling.candidates import GROUP_OF_TARGET
from tegva.labelling.posterior import evidence_differs, is_broken, log_likelihoods, sampled_weight
from tegva.labelling.snapshot import DecisionPoint, Snapshot, take_snapshot
from tegva.vocabulary import Cause, Kind
from tegva.world.engine import Engine
from tegva.world.episode import Episode
from tegva.world.items import KIND_OF_SOURCE, NO_CITATION, Citation, citation_of, keys_of, newest_first
from tegva.world.rules import ACTION_TARGET
from tegva.world.scenario import link_prior, sample_scenario


class TwinnedEpisode:
    """Submit through this, so that the twin can repeat it. The twin catches up only when a decision is labelled."""

    def __init__(self, engine: Engine, seed: int, *, keep_trajectory: bool = False) -> None:
        self.episode = Episode(engine, sample_scenario(engine.recipe, seed), keep_trajectory=keep_trajectory)
        self.link = self.episode.scenario.ambiguous_group
        self.twin = None if self.link is None else self.episode.twin()
        self.wakeup = -1
        self._to_repeat: list[tuple[int, int, np.ndarray]] = []
        self._excluded, self._compared_until = False, self.episode.now

    def next_wakeup(self) -> int:
        """The reasons to wake, or 0 when the episode is over."""
        self.wakeup += 1
        return self.episode.next_wakeup()

    def submit(self, action: int, citation: Citation, *, planned: bool) -> bool:
        """`planned` says that the playbook chose the action, and so already remembers trying it."""
        if self.twin is not None:
            self._to_repeat.append((self.episode.step, action, citation.keys))
        return self.episode.submit(action, citation) if planned else self.episode.try_action(action, citation)

    def copy(self) -> "TwinnedEpisode":
        other = copy.copy(self)
        other.episode, other.twin = self.episode.copy(), self.twin and self.twin.copy()
        other._to_repeat = list(self._to_repeat)
        return other

    def decision_point(self, candidates: np.ndarray, citation: Citation) -> DecisionPoint:
        episode, twin = self.episode, self.caught_up_twin()
        snapshots = [take_snapshot(episode, citation)]
        if twin is not None and not twin.trip_code:
            snapshots.append(self._twin_snapshot(twin, candidates, citation))
        horizon_steps = episode.engine.recipe.checkpoints * CHECKPOINT_STEPS
        return DecisionPoint(
            seed=episode.scenario.seed,
            wakeup=self.wakeup,
            step=episode.step,
            end_step=min(episode.step + horizon_steps, episode.scenario.end_step),
            candidates=candidates,
            snapshots=tuple(snapshots),
            worlds=self._worlds(),
            process_tape=duplicate(episode.state.tapes),
            outages=episode.outages(),
        )

    def caught_up_twin(self) -> Episode | None:
        twin = self.twin
        if twin is None:
            return None
        for step, action, keys in self._to_repeat:
            twin.run_to(step)
            if not twin.trip_code:
                twin.submit(action, citation_in_twin(twin, keys, np.array([action])))
        self._to_repeat = []
        twin.run_to(self.episode.step)
        self._excluded = self._excluded or evidence_differs(self.episode, twin, self._compared_until)
        self._compared_until = self.episode.now
        return twin

    def _twin_snapshot(self, twin: Episode, candidates: np.ndarray, citation: Citation) -> Snapshot:
        snapshot = take_snapshot(twin, citation_in_twin(twin, citation.keys, candidates))
        inherit_memory(snapshot.desk[0]["defender"], self.episode, twin)
        return snapshot

    def _worlds(self) -> np.ndarray:
        episode, twin, scenario = self.episode, self.twin, self.episode.scenario
        key = (scenario.seed, episode.step)
        if twin is None or self.link is None:
            return np.array([(*key, SAMPLED_WORLD, scenario.cause, 0, 0, 0, 0, 0, 0, False, True, 1)], WORLDS)
        of_link = link_prior(episode.engine.recipe, self.link)
        priors = [
            portable_log(of_link if world.scenario.cause == Cause.LINK_FAULT else 1 - of_link)
            for world in (episode, twin)
        ]
        ours, theirs = log_likelihoods(episode, twin, self.link)
        reached = not twin.trip_code
        excluded = self._excluded or not reached  # the real plant is still running
        weight = 1.0 if excluded else sampled_weight(priors[0] + ours.total, priors[1] + theirs.total)
        rows = [
            (*key, SAMPLED_WORLD, scenario.cause, priors[0], ours.total, *ours, False, True, weight),
            (*key, TWIN_WORLD, twin.scenario.cause, priors[1], theirs.total, *theirs, excluded, reached, 1 - weight),
        ]
        return np.array(rows, WORLDS)

    def trace_separates_worlds(self) -> bool:
        """Whether the defender holds a trace of the pair's link, taken while only one world's was broken."""
        memory, twin = self.episode.defender["memory"], self.twin
        if twin is None or self.link is None or not memory["traced_links"] >> self.link & 1:
            return False
        step = min(round(memory["trace"][self.link]["event_time"] * 5 / 9), twin.step)
        return bool(is_broken(self.episode, self.link, step) != is_broken(twin, self.link, step))


def citation_in_twin(twin: Episode, keys: np.ndarray, actions: np.ndarray) -> Citation:
    """The cited items that the twin has too; failing that, its own newest telemetry about the actions' groups."""
    items, rows = twin.items, twin.citable(twin.valid_rows())
    shared = rows[np.isin(keys_of(items, rows), keys)]
    if len(shared):
        return citation_of(items, shared)
    telemetry = newest_first(
        items, rows[np.isin(KIND_OF_SOURCE[items["source"][rows]], (Kind.ALERT, Kind.WINDOW_SUMMARY))]
    )
    if not len(telemetry):
        return NO_CITATION
    groups, firsts = np.unique(GROUP_OF_TARGET[items["subject"][telemetry]], return_index=True)
    newest = telemetry[firsts[np.isin(groups, GROUP_OF_TARGET[ACTION_TARGET[actions]])]]
    return citation_of(items, newest if len(newest) else telemetry[:1])


def inherit_memory(defender: Record, sampled: Episode, twin: Episode) -> None:
    """Gives a twin's defender what the real one remembers, verdicts included.

    Alerts and traces stay valid only as long as the twin's own do. What the twin cannot share, such as the pair's
    link reports and the operator's diagnosis, stays as the real defender saw it.
    """
    defender["memory"] = sampled.defender["memory"]
    rows = twin.valid_rows()
    validity = dict(zip(keys_of(twin.items, rows).tolist(), twin.items["valid_until"][rows].tolist(), strict=True))
    for name in ("stale", "batches", "deviations", "trace"):
        seen = defender["memory"][name]
        seen["valid_until"].flat = [validity.get(key, 0.0) for key in seen["key"].ravel().tolist()]
