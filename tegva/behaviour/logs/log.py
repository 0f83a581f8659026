"""The log that every model reads: one row per step, with the steps of an episode together and in order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy import sparse

from tegva.behaviour.logs.action_tree import ActionTree, Path, as_path, path_name
from tegva.behaviour.logs.python_values import as_list, episode_names, per_action, refuse_nested_episodes
from tegva.errors import InputError

ROW_FIELDS = ("actions", "episodes", "context", "mask", "evidence", "exploration", "regimes")


@dataclass(frozen=True, eq=False)
class Log:
    """A sequence of steps, each with an action and what was known before it. Make one with `Log.from_actions`.

    A step's context, mask and exploration may depend only on what precedes the step.
    """

    tree: ActionTree
    actions: np.ndarray  # nodes of the tree: a leaf, an inner node if partly seen, the root if not seen
    episodes: np.ndarray
    context: np.ndarray | None = None  # [steps, features]
    mask: np.ndarray | None = None  # [steps, leaves]: the feasible actions
    evidence: np.ndarray | None = None  # [steps, leaves]: P(what was detected | action), read where none was seen
    exploration: np.ndarray | None = None  # the known chance that the action was drawn uniformly instead
    regimes: np.ndarray | None = None  # indices into regime_names, -1 where unknown
    regime_names: tuple[str, ...] = ()
    never_explored: tuple[int, ...] = ()  # leaves that exploration does not draw

    @classmethod
    def from_actions(
        cls,
        actions: Iterable[Any],
        episodes: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
        tree: ActionTree | None = None,
        context: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        evidence: ArrayLike | None = None,
        exploration: ArrayLike | None = None,
        regimes: Sequence[Any] | None = None,
    ) -> "Log":
        """Make a log from one action per step. The steps of an episode must lie together and in order.

        actions: Each is a name or a tuple (operation, argument, ...). A shorter tuple is an action that was partly
            seen, and None is one that was not seen.
        episodes: Each step's episode. By default the log is one episode.
        lengths: The number of steps in each episode, in place of `episodes`.
        tree: The actions that exist. By default they are those of the log. A mask or evidence needs a tree.
        context: [steps, features] numbers that were known before each action.
        mask: [steps, actions], true for the actions that were feasible.
        evidence: [steps, actions], the chance of what a detector reported if that action was taken. It is read at the
            steps whose action is None.
        exploration: For each step, the known chance that its action was drawn uniformly from the feasible ones.
        regimes: Each step's true regime, or None where it is unknown.
        """
        listed = as_list(actions, "actions")
        if episodes is None and lengths is None:
            refuse_nested_episodes(listed, set(tree.paths if tree else ()))
        paths = _paths(listed)
        if tree is None and (mask is not None or evidence is not None):
            raise InputError("A mask or evidence has one column per action, so give the `tree` that orders them.")
        tree = tree or ActionTree.spanning(paths)
        labels = [] if regimes is None else list(map(path_name, _paths(as_list(regimes, "regimes"))))
        names = {name: index for index, name in enumerate(sorted(set(labels) - {""}))}
        return cls(
            tree,
            np.array([tree.node(path) for path in paths], dtype=np.intp),
            episode_names(episodes, lengths, len(paths)),
            None if context is None else _context(context),
            None if mask is None else per_action(mask, tree.names, "mask") != 0,
            None if evidence is None else per_action(evidence, tree.names, "evidence"),
            None if exploration is None else np.array(as_list(exploration, "exploration"), dtype=float),
            None if regimes is None else np.array([names.get(label, -1) for label in labels]),
            tuple(names),
        )

    def __post_init__(self) -> None:
        self._check_shapes()
        if self.actions.min() < 0 or self.actions.max() >= len(self.tree.paths):
            raise InputError("The actions are not nodes of the tree. Make the log with Log.from_actions.")
        if self.context is not None and not np.isfinite(self.context).all():
            raise InputError("The context holds NaN or infinity. Fill those cells.")
        for name in ("evidence", "exploration"):
            if (values := getattr(self, name)) is not None and not ((values >= 0) & (values <= 1)).all():
                raise InputError(f"`{name}` holds probabilities, so every value must lie between 0 and 1.")
        if len(set(self.episodes[self.bounds[:-1]].tolist())) < self.n_episodes:
            raise InputError("The steps of an episode must lie together. Sort the log by episode, then by time.")
        if self.mask is not None and not (feasible := (self.mask & self.tree.below[self.actions]).any(axis=1)).all():
            row = int(feasible.argmin())
            name = path_name(self.tree.paths[self.actions[row]]) or "every action"
            raise InputError(f"The mask of row {row} rules out {name!r}, which was taken. Widen the mask.")

    def _check_shapes(self) -> None:
        if not (steps := len(self)):
            raise InputError("The log has no steps.")
        shapes = {"mask": (steps, len(self.tree)), "evidence": (steps, len(self.tree))}
        if self.context is not None:
            shapes["context"] = (steps, self.context.shape[-1] if self.context.ndim == 2 else 1)
        for name in ROW_FIELDS:
            values, shape = getattr(self, name), shapes.get(name, (steps,))
            if values is not None and values.shape != shape:
                raise InputError(f"`{name}` has the shape {values.shape}, but this log needs {shape}.")

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: np.ndarray | slice) -> "Log":
        """Return the log of some rows, usually of whole episodes."""
        chosen: dict[str, Any] = {name: getattr(self, name) for name in ROW_FIELDS}
        return replace(self, **{name: values[rows] for name, values in chosen.items() if values is not None})

    @cached_property
    def bounds(self) -> np.ndarray:
        """The first row of each episode, then the log's length: episode e is rows bounds[e] to bounds[e + 1]."""
        return np.flatnonzero(np.concatenate([[True], self.episodes[1:] != self.episodes[:-1], [True]]))

    @property
    def n_episodes(self) -> int:
        return len(self.bounds) - 1

    @cached_property
    def episode_index(self) -> np.ndarray:
        """The number of each step's episode, from 0."""
        return np.repeat(np.arange(self.n_episodes), np.diff(self.bounds))

    @property
    def positions(self) -> np.ndarray:
        """Each step's number within its episode, from 0."""
        return np.arange(len(self)) - self.bounds[self.episode_index]

    @property
    def features(self) -> np.ndarray:
        """The context, or an array without columns if the log has none."""
        return np.empty((len(self), 0)) if self.context is None else self.context

    @property
    def feasible(self) -> np.ndarray:
        """The mask, or an array that allows every action if the log has none."""
        return np.broadcast_to(True, (len(self), len(self.tree))) if self.mask is None else self.mask

    @property
    def complete(self) -> np.ndarray:
        """Whether each step's action was seen in full."""
        return self.actions < self.tree.root

    @property
    def scored(self) -> np.ndarray:
        """Whether each step counts in a score: its action was seen in full, or has evidence that favours some."""
        if self.evidence is None:
            return self.complete
        return self.complete | ((self.actions == self.tree.root) & (np.ptp(self.evidence, axis=1) > 0))

    @cached_property
    def observed(self) -> sparse.csr_array:
        """Weights as [steps, nodes]. A step's likelihood is its row times the probabilities of the nodes."""
        unseen = self.actions == self.tree.root
        named = np.arange(len(self)) if self.evidence is None else np.flatnonzero(~unseen)
        rows, nodes, weights = named, self.actions[named], np.ones(len(named))
        if self.evidence is not None:
            steps, leaves = np.nonzero((self.evidence > 0) & self.feasible & unseen[:, None])
            rows, nodes = np.concatenate([rows, steps]), np.concatenate([nodes, leaves])
            weights = np.concatenate([weights, self.evidence[steps, leaves]])
        return sparse.csr_array((weights, (rows, nodes)), shape=(len(self), len(self.tree.paths)))

    def likelihood(self, probabilities: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the probability of what was observed at some steps, given their [steps, leaves] probabilities."""
        leaves = self.observed[rows] @ sparse.csr_array(self.tree.below)
        return leaves.multiply(probabilities).sum(axis=1)

    def explored(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the steps that may explore, the chance of that at each, and the probability it adds to each action."""
        chance = np.zeros(len(self)) if self.exploration is None else self.exploration
        rows = np.flatnonzero(chance)
        drawn = self.feasible[rows].copy()
        drawn[:, list(self.never_explored)] = False
        return rows, chance[rows], chance[rows, None] * drawn / drawn.sum(axis=1, keepdims=True)

    def with_exploration(self, probabilities: np.ndarray) -> np.ndarray:
        """Mix exploration into [steps, leaves] probabilities, in place."""
        if self.exploration is not None:
            rows, chance, explored = self.explored()
            probabilities[rows] = (1 - chance[:, None]) * probabilities[rows] + explored
        return probabilities

    def on_tree(self, tree: ActionTree) -> "Log":
        """Return the same steps, with their actions numbered by another tree."""
        if tree is self.tree:
            return self
        if tree.leaves == self.tree.leaves:
            return replace(self, tree=tree)
        if self.mask is not None or self.evidence is not None or self.never_explored:
            raise InputError("The log's mask or evidence belongs to another tree. Make it with tree=model.tree_.")
        used, index = np.unique(self.actions, return_inverse=True)
        return replace(self, tree=tree, actions=np.array([tree.node(self.tree.paths[node]) for node in used])[index])


class Loaded(NamedTuple):
    """A log as `read_log` returns it, with notes for the user and a record of how it was read."""

    log: Log
    source: dict[str, Any]  # how to read another log in the same way; saved with a model
    notes: tuple[str, ...] = ()
    split: np.ndarray | None = None  # per step, an index into SPLITS or -1, if the data comes with one

    @property
    def is_build(self) -> bool:
        return self.source["kind"] == "build"


def _paths(actions: list[Any]) -> list[Path]:
    """Return each action's path. Each distinct action is converted only once."""
    first: dict[Any, Path] = {}
    keys = [tuple(action) if isinstance(action, list) else action for action in actions]
    try:
        return [first[key] if key in first else first.setdefault(key, as_path(key)) for key in keys]
    except TypeError as error:
        raise InputError(f"Each action must be a name or a tuple of names ({error}). Flatten the steps.") from error


def _context(context: ArrayLike) -> np.ndarray:
    try:
        features = np.asarray(context, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The context needs a row of numbers for each step ({error}). One-hot its text.") from error
    return features[:, None] if features.ndim == 1 else features


def distinct_rows(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the distinct rows of some arrays that stand side by side.

    Return one row number for each distinct row, and for every row the index of the distinct one that it equals. Logs
    repeat their situations many times, so the models compute each only once. Hashing keeps the time linear.
    """
    steps = len(columns[0])
    parts = [np.ascontiguousarray(column).reshape(steps, -1) for column in columns if column.size]
    if not parts or steps == 1:
        return np.arange(min(steps, 1)), np.zeros(steps, dtype=np.intp)
    table = np.hstack([np.packbits(part, axis=1) if part.dtype == bool else part.view(np.uint8) for part in parts])
    keys = pa.Array.from_buffers(pa.binary(table.shape[1]), steps, [None, pa.py_buffer(table)])
    which = keys.dictionary_encode().indices.to_numpy().astype(np.intp)
    rows = np.empty(which.max() + 1, dtype=np.intp)
    rows[which] = np.arange(steps)
    return rows, which
