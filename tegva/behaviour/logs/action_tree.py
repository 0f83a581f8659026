"""The tree whose leaves are the actions: it branches on the operation first, then on each argument."""

import re
from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import helmert

from tegva.behaviour.logs.python_values import as_list, is_missing, name_of
from tegva.errors import InputError

Path: TypeAlias = tuple[str, ...]  # from the root to a node: the operation, then its arguments

OTHER: Path = ("(other)",)  # a tree with this leaf files every action it does not know under it
MAX_ACTIONS = 1000


def as_path(action: Any) -> Path:
    """Return the path of an action that is given as a name or a tuple of names. None or NaN gives the empty path."""
    parts = list(action) if isinstance(action, tuple | list) else [action]
    while parts and is_missing(parts[-1]):
        parts.pop()
    if parts and is_missing(parts[0]):
        raise InputError(f"The action {action!r} has an argument but no operation. Give both, or None.")
    return tuple("" if is_missing(part) else name_of(part) for part in parts)


def _plain_spelling(path: Path) -> Path:
    """Spell 1.0 and [1] as 1. Saved models may have such names, from a column with a gap or from a column vector."""
    return tuple(re.sub(r"^(-?\d+)\.0?$", r"\1", re.sub(r"^\['?(.*?)'?\]$", r"\1", part)) for part in path)


def path_name(path: Path) -> str:
    """Return a path as text, such as "scan(web)"."""
    return f"{path[0]}({', '.join(path[1:])})" if len(path) > 1 else "".join(path)


class Fork(NamedTuple):
    """A node of the tree that has several children to choose from."""

    children: np.ndarray  # their node numbers
    descriptors: np.ndarray  # [children, width], centred
    columns: slice  # where its weights lie among those of the whole tree
    branch: np.ndarray  # per node of the tree: which child leads to it, or -1
    plain: bool  # whether its descriptors are the default contrasts


class ActionTree:
    """The actions that a model knows. Their order is that of the columns of masks and probabilities.

    actions: Each is a name, or a tuple (operation, argument, ...). A tree with the action "(other)" files every action
        that it does not list under that one.
    descriptors: Gives a node's path (`()` for the root) one row of features per child, so that children with like
        features get like scores. By default each child has a score of its own.

    Nodes are numbered in this order: the leaves as given, then the root, then the other inner nodes.
    """

    def __init__(self, actions: Iterable[Any], descriptors: Mapping[Path, ArrayLike] | None = None) -> None:
        listed = as_list(list(actions) if isinstance(actions, Set | Mapping) else actions, "actions")
        self.leaves = tuple(dict.fromkeys(map(as_path, listed)))
        if not self.leaves or () in self.leaves:
            raise InputError("An action tree needs at least one action, and each needs a name.")
        if len(self.leaves) > MAX_ACTIONS:
            raise InputError(
                f"There are {len(self.leaves):,} different actions, and the limit is {MAX_ACTIONS:,}. Check that the "
                "action column holds no times, identifiers or free text, or merge rare actions."
            )
        inner = dict.fromkeys(leaf[:depth] for leaf in self.leaves for depth in range(len(leaf)))
        if both := [leaf for leaf in self.leaves if leaf in inner]:
            raise InputError(f"{path_name(both[0])!r} is both an action and the beginning of one. Give it an argument.")
        self.paths = (*self.leaves, *inner)
        self.root = len(self.leaves)
        self._nodes = {path: node for node, path in enumerate(self.paths)}
        self._by_plain_spelling = {_plain_spelling(path): node for path, node in self._nodes.items()}
        self.descriptors = {path: np.asarray(rows, dtype=float) for path, rows in (descriptors or {}).items()}
        for path, rows in self.descriptors.items():
            if path not in inner or rows.ndim != 2 or len(rows) != len(self._children(path)):
                raise InputError(f"The descriptors of {path} need an inner node of the tree, and one row per child.")

    @classmethod
    def spanning(cls, observed: Iterable[Path]) -> "ActionTree":
        """Return the tree of a log's actions, sorted. A path that another one continues counts as partly seen."""
        paths = set(observed)
        beginnings = {path[:depth] for path in paths for depth in range(len(path))}
        return cls(sorted(paths - beginnings - {()}))

    def __len__(self) -> int:
        return len(self.leaves)

    @property
    def names(self) -> tuple[str, ...]:
        """The actions as text, such as "scan(web)"."""
        return tuple(map(path_name, self.leaves))

    def node(self, path: Path) -> int:
        """Return the number of a path's node. An unknown path gets that of "(other)", or is refused."""
        if path in self._nodes:
            return self._nodes[path]
        node = self._by_plain_spelling.get(_plain_spelling(path), self._nodes.get(OTHER))
        if node is None:
            raise InputError(
                f"The action {path_name(path)!r} is not in the model's tree. Fit on a tree that lists it, or one with "
                f"the action {OTHER[0]!r}, which stands for all unlisted ones."
            )
        return node

    @cached_property
    def below(self) -> np.ndarray:
        """A [nodes, leaves] array that says whether the leaf is the node or lies under it."""
        below = np.zeros((len(self.paths), len(self)), dtype=bool)
        for index, leaf in enumerate(self.leaves):
            below[[self._nodes[leaf[:depth]] for depth in range(len(leaf) + 1)], index] = True
        return below

    @cached_property
    def forks(self) -> tuple[Fork, ...]:
        """The nodes that have more than one child."""
        forks: list[Fork] = []
        for path in self.paths[self.root :]:
            children = self._children(path)
            if len(children) == 1:
                continue
            # Orthonormal contrasts are centred and drop one degree of freedom, as a reference child does. Unlike
            # with a reference child, the ridge then treats all children alike, so their order does not matter.
            rows = self.descriptors.get(path, helmert(len(children)).T)
            first = forks[-1].columns.stop if forks else 0
            branch = np.array([children.get(other[: len(path) + 1], -1) for other in self.paths])
            nodes = np.array([self._nodes[child] for child in children])
            columns = slice(first, first + rows.shape[1])
            forks.append(Fork(nodes, rows - rows.mean(axis=0), columns, branch, path not in self.descriptors))
        return tuple(forks)

    @property
    def width(self) -> int:
        """The number of descriptor columns over all forks."""
        return self.forks[-1].columns.stop if self.forks else 0

    def _children(self, path: Path) -> dict[Path, int]:
        under = (leaf[: len(path) + 1] for leaf in self.leaves if leaf[: len(path)] == path)
        return {child: position for position, child in enumerate(dict.fromkeys(under))}
