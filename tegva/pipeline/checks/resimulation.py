"""The checks that simulate a sample of episodes again.

`replay` changes each decision's future, `reproduction` changes nothing, and `kernel_labels` uses the authors' kernel.
"""

from functools import partial
from typing import Any

import numpy as np

from tegva import simulation
from tegva.dataset.fields import EVIDENCE_ARRAYS
from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.dataset.schema import OBSERVED, is_valid
from tegva.kernel import Kernel
from tegva.pipeline.checks.evidence import COPIED, Arrays, check_evidence, known_at
from tegva.pipeline.checks.findings import Failure, Findings, at_decision
from tegva.pipeline.checks.labels import expected_arrays, mismatch
from tegva.pipeline.checks.stored import Stored, of_seeds, split_by_hash
from tegva.pipeline.checks.tables import table_differences
from tegva.simulation.settings import Settings, needs_own_follow_up, without_own_follow_up
from tegva.store import versions
from tegva.store.parts import Tables, select_seeds
from tegva.user_code.loading import UserCode
from tegva.vocabulary import Kind
from tegva.vocabulary.clock import seconds
from tegva.work.progress import Progress

EPISODES_AT_ONCE = 8  # they are simulated side by side, as in a build
SIMULATING_CHECKS = ("replay", "reproduction", "kernel_labels")
# Only a user's behaviour file can give these columns. They are not compared when its logged moves are replayed.
BEHAVIOUR_COLUMNS = {
    "wakeups": ["plan_size", "idle_propensity"],
    "submissions": ["propensity"],
    "candidates": ["plan_position", "propensity"],
}
KERNEL_TOLERANCE = 1e-6
LARGE_COST = 1000  # the tolerance grows in proportion above this cost, which the published weights never reach
KERNEL_AGREEMENT = 0.99  # the share that must agree; not all, since rounding can move a threshold crossing by a step


class Resimulation:
    """Runs those three checks on `sample` episodes. `follow_up` and `behaviour` are the user's files, if named."""

    def __init__(
        self,
        findings: Findings,
        stored: Stored,
        sample: int,
        kernel: Kernel | None,
        follow_up: UserCode | None,
        behaviour: UserCode | None = None,
    ) -> None:
        self.findings, self.stored, self.kernel = findings, stored, kernel
        self.seeds = sorted(self._sample(sample))
        self.own_kernel = kernel if stored.plan.kernel_sha256 else None
        self.has_rollouts = stored.plan.follow_up_sha256 is None or follow_up is not None
        # The follow-up policy acts in rollouts only, so all else can be reproduced without it.
        self.recipe = stored.recipe if self.has_rollouts else without_own_follow_up(stored.recipe)
        self.sources = follow_up, behaviour
        self.replays_log = bool(stored.plan.behaviour_sha256) and behaviour is None
        self.raw: dict[int, Tables] = {}  # the stored tables of the episodes that are being simulated, by seed
        self.audit = Findings()
        self.chaotic = 0  # sampled episodes with a sticking valve
        self.futures_changed: set[bool] = set()  # whether the replays that were compared had another future

    def run(self, kept: dict[int, Tables], progress: Progress) -> None:
        """Run the checks. `kept` has the stored tables of the episodes that have been read already, by seed."""
        reason = self._obstacle() if self.seeds else "the sample is empty"
        if reason:
            self.findings.note(SIMULATING_CHECKS, reason)
            return
        self.settings = self._settings(self.own_kernel)
        self.settings_on_kernel = self._settings(self.kernel)
        simulation.warm_up(progress.say)
        with progress.stage("Replaying", len(self.seeds), "episode") as advance:
            for start in range(0, len(self.seeds), EPISODES_AT_ONCE):
                seeds = self.seeds[start : start + EPISODES_AT_ONCE]
                self.raw = {seed: kept.get(seed) or self._stored_episode(seed) for seed in seeds}
                again = simulation.raw_tables(self.settings, self.raw)
                for seed in self.raw:
                    self._episode(seed, select_seeds(again, range(seed, seed + 1)))
                    advance(1)
        self._conclude()

    def _settings(self, kernel: Kernel | None) -> Settings:
        """Return settings that serve the whole sample, since each set of them needs an engine of its own."""
        logs: dict[str, Any] = {"logged": lambda seed: self.raw[seed]["submissions"]}
        if needs_own_follow_up(self.stored.recipe) and not self.has_rollouts:
            logs["logged_decisions"] = lambda seed: self.raw[seed]["decisions"]
        return Settings(self.recipe, kernel, *self.sources, **logs)

    def _obstacle(self) -> str | None:
        """Return why this build cannot be simulated again, or None if it can."""
        plan = self.stored.plan
        if plan.results_version > versions.RESULTS_VERSION:
            release = self.stored.manifest.versions.get("tegva")
            return f"the build has the later results version {plan.results_version}; use tegva {release}"
        if rules := versions.outdated_rules(plan):
            return f"the build was made with {rules}, which this tegva does not simulate"
        if plan.kernel_sha256 and self.kernel is None:
            return "the build was made on the kernel; add --kernel PATH"
        return None

    def _sample(self, size: int) -> list[int]:
        """Return the seeds to simulate. The content hash draws them, so nobody could know them beforehand."""
        seeds = self.stored.plan.seeds
        random = np.random.default_rng(list(self.stored.manifest.content_hash.encode()))
        return [seeds[index] for index in random.choice(len(seeds), min(size, len(seeds)), replace=False)]

    def _episode(self, seed: int, again: Tables) -> None:
        """Run the checks on one episode, given the tables from simulating it `again`."""
        split, raw = split_by_hash(seed), self.raw[seed]
        first = int(np.searchsorted(self.stored.row_seeds[split], seed))
        rows = range(len(self.stored.row_seeds[split]))[first : first + len(raw["decisions"])]
        arrays = self.stored.arrays(split, EVIDENCE_ARRAYS, rows)
        self._replay(seed, raw["decisions"], arrays)
        self._reproduce(raw, again, arrays)
        if self.kernel and self.has_rollouts and _has_sticking_valve(raw["episodes"]):
            self.chaotic += 1
        elif self.kernel and self.has_rollouts:
            self._audit(raw, again if self.own_kernel else simulation.raw_tables(self.settings_on_kernel, [seed]))

    def _stored_episode(self, seed: int) -> Tables:
        if self.stored.has_parts:
            return self.stored.raw(range(seed, seed + 1))
        block = next(block for block in self.stored.table_blocks() if seed in block)
        return of_seeds(self.stored.tables(split_by_hash(seed), block)[0], [seed])

    def _replay(self, seed: int, decisions: np.ndarray, arrays: Arrays) -> None:
        """Play the episode once, branch off at each decision with another future, and compare the rows."""
        steps = decisions["step"][: len(arrays["present"])]
        self.findings.count("replay", len(steps))
        waiting, replays = np.ones(len(steps), bool), simulation.replays_with_other_futures(self.settings, seed)
        while waiting.any() and (replay := next(replays, None)):
            step, log = replay
            for row in np.flatnonzero(steps == step).tolist():
                self._compare(decisions, row, {name: values[row] for name, values in arrays.items()}, log)
                waiting[row] = False
        for row in np.flatnonzero(waiting).tolist():
            self.findings.fail("replay", at_decision(decisions, row, "the replayed episode has no decision there"))

    def _compare(self, decisions: np.ndarray, row: int, slots: Arrays, log: np.ndarray) -> None:
        """Check that a stored row's valid items are those of the replay's `log`, bit for bit."""
        step = int(decisions["step"][row])
        replayed = _fingerprints(_as_slots(log[known_at(log, step)]))
        valid = is_valid(slots, seconds(step))
        shown = _fingerprints({name: values[valid] for name, values in slots.items()})
        is_full = valid.all()  # a row that is full of valid items has had to leave some out
        for item in sorted(shown.keys() if is_full else shown.keys() | replayed.keys()):
            if item not in shown:
                problem = "is not in the row"
            elif item not in replayed:
                problem = "is not valid"
            elif shown[item] != replayed[item]:
                problem = "differs"
            else:
                continue
            self.findings.fail("replay", at_decision(decisions, row, f"with another future it {problem}", item))
        later = slots["present"] & (slots["kind"] == Kind.WINDOW_SUMMARY) & (slots["event_start"] >= seconds(step))
        # The analysers and a frozen group can read the same in any future, so only a third group proves anything.
        if len(np.unique(slots["source"][later])) > 2 and True not in self.futures_changed:  # one change settles it
            payloads = {payload.tobytes() for payload in log["payload"]}
            self.futures_changed.add(any(payload.tobytes() not in payloads for payload in slots["payload"][later]))

    def _reproduce(self, raw: Tables, again: Tables, arrays: Arrays) -> None:
        """Check that the stored raw tables equal those that were simulated `again`."""
        for table, columns in BEHAVIOUR_COLUMNS.items():
            if self.replays_log and len(raw[table]) == len(again[table]):
                again[table][columns] = raw[table][columns]
        if self.recipe.labels.observer and not self.has_rollouts and len(raw["candidates"]) == len(again["candidates"]):
            again["candidates"][list(OBSERVED.values())] = raw["candidates"][list(OBSERVED.values())]
        compared = {name: rows for name, rows in raw.items() if self.has_rollouts or name != "rollouts"}
        failures = list(table_differences(compared, again))
        if not failures and "items" not in raw and len(arrays["present"]) == len(again["decisions"]):
            evidence = Findings()
            check_evidence(evidence, again, arrays, self.stored.vocabulary)
            failures = [failure for found in evidence.failures.values() for failure in found]
        self.findings.count("reproduction", 1)
        if failures:
            self.findings.fail("reproduction", failures[0])

    def _audit(self, raw: Tables, on_kernel: Tables) -> None:
        """Compare an episode's belief costs with those from the kernel."""
        decisions, candidates, keys = raw["decisions"], raw["candidates"], ["step", "action"]
        if not len(decisions) or not (built := expected_arrays(Findings(), raw, self.recipe)):
            return
        audited = expected_arrays(Findings(), on_kernel, self.recipe) if len(on_kernel["decisions"]) else None
        costs = audited.by_candidate["y_J_belief"] if audited else np.empty(0)
        by_key = dict(zip(on_kernel["candidates"][keys].tolist(), costs, strict=False))
        found = built.by_candidate["y_J_belief"]
        wanted = np.array([by_key.get(key, np.nan) for key in candidates[keys].tolist()])
        self.audit.count("kernel_labels", len(candidates))
        describe = partial(mismatch, decisions, candidates, "y_J_belief", found, wanted)
        tolerance = KERNEL_TOLERANCE * np.maximum(1, found / LARGE_COST)
        self.audit.fail_where("kernel_labels", ~(np.abs(found - wanted) <= tolerance), describe)

    def _conclude(self) -> None:
        """Record what can be judged only over the whole sample, and note what was left out."""
        findings = self.findings
        if self.futures_changed == {False} and self.recipe.plant.noise_scale >= 0.01:  # less is lost in float32
            findings.fail("replay", Failure("the replays had the same future as the build, so they prove nothing"))
        if not self.has_rollouts:
            findings.note(SIMULATING_CHECKS[1:], "rollouts need the build's follow-up file; add --follow-up FILE")
        if self.replays_log:
            findings.note(
                ["reproduction"], "the logged moves were replayed; for their propensities, add --behaviour FILE"
            )
        if self.kernel is None:
            findings.note(["kernel_labels"], "add --kernel PATH")
        audited, apart = self.audit.examined["kernel_labels"], self.audit.failed["kernel_labels"]
        findings.count("kernel_labels", audited)
        if audited - apart < KERNEL_AGREEMENT * audited:
            findings.failed["kernel_labels"] = apart
            findings.failures["kernel_labels"] = self.audit.failures["kernel_labels"]
            return
        remarks = {"differ by more": apart, "sampled episodes left out: a sticking valve is chaotic": self.chaotic}
        if any(remarks.values()):
            findings.note(["kernel_labels"], "; ".join(f"{count} {text}" for text, count in remarks.items() if count))


def _has_sticking_valve(episodes: np.ndarray) -> bool:
    """Return whether an episode has a sticking valve, which two process models cannot be compared on.

    The valve's limit cycle grows a rounding error tenfold every ten minutes.
    """
    return any(
        simulation.ANY_STICKING >> idv & 1 for name in ("background", "disturbance") for idv in episodes[name].tolist()
    )


def _as_slots(items: np.ndarray) -> Arrays:
    """Return valid items as the arrays in which a row must show them."""
    copies = {name: items[column] for name, (column, _) in COPIED.items()}
    others = {"kind": KIND_OF_SOURCE[items["source"]], "retracted_at": np.full(len(items), np.inf)}
    return copies | others | {"payload": items["payload"]}


def _fingerprints(slots: Arrays) -> dict[int, bytes]:
    """Return the bytes of each item's inputs, by the item's id."""
    names = (*COPIED, "kind", "retracted_at")
    bits = np.column_stack([*(slots[name] for name in names), slots["payload"]]).astype(np.float64)
    return {int(item): row.tobytes() for item, row in zip(slots["item_id"], bits, strict=True)}
