"""Reading a folder of `play --keep`: its world, the policies in it, and their episodes."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tegva.errors import InputError
from tegva.playing.keeping import POLICIES_FOLDER, kept_folder
from tegva.playing.outcomes import BEST_PLAYBOOK, SEER, Outcome
from tegva.playing.players import built_in_players
from tegva.recipe import load_recipe, names
from tegva.simulation.settings import File
from tegva.store.storage import checksum
from tegva.support.text import printable
from tegva.work.folder import RESULTS_FOLDER, StoredResults

# The first release kept an episode's totals alone, with no checksum, in NAME-HASH/SEED.json.
_TOTALS_FILE = re.compile(r"(\w*-[0-9a-f]{8})/([0-9]+)\.json")
_RESULT_FILE = re.compile(rf"({RESULTS_FOLDER}/[^/]+)/([0-9]+)")


@dataclass(frozen=True)
class KeptPolicy:
    """The episodes of one version of a policy."""

    name: str
    results: StoredResults
    seeds: frozenset[int]
    played: tuple[float, ...]  # The policy that has played last has the greatest.
    has_moves: bool

    @property
    def full_name(self) -> str:
        """The name with a mark that tells this version from the others, such as `mine@3fa2c1`."""
        return f"{self.name}@{self.results.folder.rpartition('-')[2][:6]}"

    def is_called(self, name: str) -> bool:
        """Return whether this is its name. A folder of totals has only a name's letters, and its hash."""
        has_hash = not self.has_moves and self.results.folder.endswith(checksum(name.encode(errors="replace"))[:8])
        return has_hash or name in (self.name, self.full_name)

    def outcomes(self, seeds: Iterable[int]) -> dict[int, Outcome]:
        """Return the outcomes of these seeds, as far as they are kept and intact."""
        present = [seed for seed in seeds if seed in self.seeds]
        if self.has_moves:
            return {seed: json.loads(data) for seed, data in self.results.load_all(present).items()}
        files = {seed: self.results.storage.read(f"{self.results.folder}/{seed}.json") for seed in present}
        return {seed: totals for seed, data in files.items() if (totals := _totals_in(data))}


class KeptEpisodes:
    """A folder of `play --keep`, opened for reading."""

    def __init__(self, location: File) -> None:
        folder = kept_folder(location)
        self.storage = folder.storage
        if not self.storage.holds(folder.plan_file) or not (plan := folder.read_plan(required=["recipe"])):
            raise InputError(
                f"{self.storage} has no {folder.plan_file}, so it holds no played episodes. "
                "Name the folder that you gave to `tegva play --keep`."
            )
        self.recipe, self.kernel_sha256 = load_recipe(plan["recipe"]), plan.get("kernel")
        self.policies = sorted(self._found(), key=lambda each: each.played, reverse=True)
        if not self.policies:
            raise InputError(f"{self.storage} holds no episode to review. Run its `tegva play` command again.")

    def pair(self, wanted: Sequence[str]) -> list[KeptPolicy]:
        """Return the two policies with these names, each in the version that has played last.

        The first is by default the policy that has played last, and the second `frugal`, or `seer` beside `frugal`.
        """
        if len(wanted) > 2:
            raise InputError(
                f"A review sets two policies side by side, not {len(wanted)}. Give --policy twice at most."
            )
        first = self._called(wanted[0]) if wanted else self.policies[0]
        other = wanted[1] if len(wanted) == 2 else SEER if first.name == BEST_PLAYBOOK else BEST_PLAYBOOK
        if (second := self._called(other)) == first:
            raise InputError(f"Both policies are {printable(first.full_name)}. {self._listing()}")
        return [first, second]

    def other_versions(self, policy: KeptPolicy) -> list[KeptPolicy]:
        """Return the other policies of the same name."""
        return [each for each in self.policies if each.name == policy.name and each != policy]

    def _called(self, name: str) -> KeptPolicy:
        for spelling in (name, names.find(name, [each.name for each in self.policies]) or name):
            if found := next((each for each in self.policies if each.is_called(spelling)), None):
                return found
        raise InputError(f"{self.storage} has no episodes of {printable(name)}. {self._listing()}")

    def _listing(self) -> str:
        known = (each.full_name if self.other_versions(each) else each.name for each in self.policies)
        return f"Give --policy two of these: {printable(', '.join(known))}."

    def _found(self) -> Iterable[KeptPolicy]:
        seeds: dict[str, set[int]] = {}
        for file, _ in self.storage.walk():
            if match := _RESULT_FILE.fullmatch(file) or _TOTALS_FILE.fullmatch(file):
                seeds.setdefault(match[1], set()).add(int(match[2]))
        for folder, own in sorted(seeds.items()):
            results = StoredResults(self.storage, folder)
            if "/" not in folder:
                name = folder.rpartition("-")[0]
                yield KeptPolicy(name, results, frozenset(own), (0, name not in built_in_players(None)), False)
            elif stored := StoredResults(self.storage, POLICIES_FOLDER).load(folder.rpartition("/")[2]):
                about = json.loads(stored)
                yield KeptPolicy(about["name"], results, frozenset(own), tuple(about["played"]), True)


def _totals_in(data: bytes) -> dict[str, Any] | None:
    """Return the cost and the trip of an episode whose totals alone were kept, or None if its file is damaged."""
    try:
        measures = json.loads(data)["measures"]
        return {"measures": {"cost": float(measures["cost"]), "trip_rate": bool(measures["trip_rate"])}}
    except (ValueError, KeyError, TypeError):
        return None
