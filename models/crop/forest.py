"""Forests, grown by scikit-learn and kept as tensors, so that no model needs pickle."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.compiled import compiled
from models.members import MEMBERS, Mask

KINDS = 2  # a random forest finds sharp edges, and extremely randomised trees near neighbours
_KEPT = 20  # trees of each kind for each member
_GROWN = 80  # so that one member's forest answers much as all the members' kept trees do
_MOST_ROWS = 8_000  # for each member
_MOST_TRIED = 24  # inputs at each split
_TREE_BYTES = 120_000
_LEAF = 2**16 - 1  # as an unsigned input

Leaves = NDArray[np.uint32]  # (trees, rows): the node at which each row ends


class _Trees(NamedTuple):
    roots: NDArray[np.uint32]
    inputs: NDArray[np.uint16]
    thresholds: NDArray[np.float32]
    branches: NDArray[np.uint32]
    parents: NDArray[np.uint32]
    shares: NDArray[np.uint8]


class Forests(nn.Module):
    roots: Tensor  # (kinds, members, trees)
    inputs: Tensor  # that each node splits on; -1 at a leaf
    thresholds: Tensor
    branches: Tensor  # of each node: to the left, and to the right
    shares: Tensor  # of each crop at each node, in 255ths

    def __init__(self, nodes: int, crops: int) -> None:
        super().__init__()
        self.register_buffer("roots", torch.zeros(KINDS, MEMBERS, _KEPT, dtype=torch.int32))
        self.register_buffer("inputs", torch.zeros(nodes, dtype=torch.int16))
        self.register_buffer("thresholds", torch.zeros(nodes))
        self.register_buffer("branches", torch.zeros(2 * nodes, dtype=torch.int32))
        self.register_buffer("shares", torch.zeros(nodes, crops, dtype=torch.uint8))

    @cached_property
    def _trees(self) -> _Trees:
        found = (self.roots.flatten(), self.inputs, self.thresholds, self.branches, self.shares)
        roots, inputs, thresholds, branches, shares = (each.cpu().numpy() for each in found)
        inner, parents = np.flatnonzero(inputs >= 0)[:, None], np.zeros(len(inputs), np.uint32)
        parents[branches.reshape(-1, 2)[inner[:, 0]]] = inner
        # Unsigned, or each look-up would check for a negative index.
        roots, branches = roots.view(np.uint32), branches.view(np.uint32).reshape(-1, 2)
        return _Trees(roots, inputs.view(np.uint16), thresholds, branches, parents, shares)

    def leaves(self, values: Tensor) -> Leaves:
        found = np.empty((self.roots.numel(), len(values)), dtype=np.uint32)
        _descend(self._trees, values.contiguous().cpu().numpy(), found)
        return found

    def chances(self, leaves: Leaves) -> Tensor:
        """(rows, kinds, members, crops)."""
        sums = np.zeros((KINDS * MEMBERS, leaves.shape[1], self.shares.shape[1]), dtype=np.int32)
        _add_leaves(self._trees.shares, leaves, sums)
        found = torch.from_numpy(sums).to(self.roots.device).view(KINDS, MEMBERS, *sums.shape[1:])
        return found.movedim(2, 0).contiguous() / (255 * _KEPT)

    def contributions(self, leaves: Leaves, crops: Tensor, inputs: int) -> Tensor:
        """(rows, kinds, inputs): how far the splits on each input raised each row's crop."""
        sums = np.zeros((KINDS, leaves.shape[1], inputs), dtype=np.int32)
        _add_steps(self._trees, leaves, crops.cpu().numpy().astype(np.uint32), sums)
        return torch.from_numpy(sums).to(crops.device).transpose(0, 1) / (255 * MEMBERS * _KEPT)


@compiled
def _descend(trees: _Trees, values: NDArray[np.float32], leaves: Leaves) -> None:
    """All rows go down a tree together, so the processor can take several steps at once."""
    roots, inputs, thresholds, branches, _, _ = trees
    rows = np.empty(len(values), np.uint32)  # those that have not reached a leaf
    for tree, root in enumerate(roots):
        nodes, count = leaves[tree], np.uint64(len(rows) if inputs[root] != _LEAF else 0)
        for row in range(len(rows)):
            nodes[row], rows[row] = root, row
        while count:
            going, count = count, np.uint64(0)
            for place in range(going):
                row = rows[place]
                node = nodes[row]
                node = branches[node, np.uint8(values[row, inputs[node]] > thresholds[node])]
                nodes[row], rows[count] = node, row
                count += np.uint64(inputs[node] != _LEAF)


@compiled
def _add_leaves(shares: NDArray[np.uint8], leaves: Leaves, sums: NDArray[np.int32]) -> None:
    for tree in range(len(leaves)):
        found = sums[tree * len(sums) // len(leaves)]
        for row in range(leaves.shape[1]):
            for crop in range(shares.shape[1]):
                found[row, crop] += shares[leaves[tree, row], crop]


@compiled
def _add_steps(
    trees: _Trees, leaves: Leaves, crops: NDArray[np.uint32], sums: NDArray[np.int32]
) -> None:
    roots, inputs, _, _, parents, shares = trees
    for tree, root in enumerate(roots):
        found = sums[tree * len(sums) // len(roots)]
        for row in range(len(crops)):
            node, crop = leaves[tree, row], crops[row]
            while node != root:
                above = parents[node]
                found[row, inputs[above]] += np.int32(shares[node, crop]) - shares[above, crop]
                node = above


class Grown(NamedTuple):
    forests: Forests
    chances: NDArray[np.float32]  # of the trials: (trials, kinds, crops)
    importance: NDArray[np.float64]  # of each input


def grow(
    values: NDArray[np.float32],
    crops: NDArray[np.int64],
    count: int,
    unseen: Mask,
    trials: tuple[NDArray[np.float32], NDArray[np.intp]],
    rng: np.random.Generator,
) -> Grown:
    """`count` is of crops. `trials` are rows of values, each with the member that is to answer."""
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier  # slow to import

    varying = (
        np.flatnonzero(np.ptp(values, axis=0)) if np.ptp(values, axis=0).any() else np.arange(1)
    )
    chances = np.zeros((len(trials[0]), KINDS, count), dtype=np.float32)
    importance, trees = np.zeros(values.shape[1]), []
    recipes = (
        (RandomForestClassifier, 0.33, {"min_samples_leaf": 4}),
        (ExtraTreesClassifier, 0.5, {"min_samples_split": 4}),
    )
    for kind, (recipe, tried, options) in enumerate(recipes):
        for member in range(MEMBERS):
            asked = np.flatnonzero(trials[1] == member)
            rows = rng.permutation(np.flatnonzero(~unseen[member]))[:_MOST_ROWS]
            forest = recipe(
                _GROWN if len(asked) else _KEPT,
                max_features=int(np.clip(tried * len(varying), 1, _MOST_TRIED)),
                max_leaf_nodes=max(64, _TREE_BYTES // (2 * (count + 14))),
                random_state=rng.integers(2**31),
                n_jobs=torch.get_num_threads(),
                **options,
            )
            with warnings.catch_warnings(action="ignore"):  # for each tree, that crops are many
                forest.fit(values[np.ix_(rows, varying)], crops[rows])
            if len(asked):  # on one thread, since the order of a sum changes its last digits
                answers = forest.set_params(n_jobs=1).predict_proba(
                    trials[0][np.ix_(asked, varying)]
                )
                chances[asked[:, None], kind, forest.classes_] = answers
            importance[varying] += forest.feature_importances_ / (KINDS * MEMBERS)
            trees += [(tree.tree_, forest.classes_) for tree in forest.estimators_[:_KEPT]]
    return Grown(_joined(trees, varying, count), chances, importance)


def _joined(
    trees: Sequence[tuple[Any, NDArray[np.int64]]], inputs: NDArray[np.intp], crops: int
) -> Forests:
    starts = np.cumsum([0, *(tree.node_count for tree, _ in trees)])
    forests = Forests(starts[-1], crops)
    kept = {name: buffer.numpy() for name, buffer in forests.named_buffers()}
    kept["roots"].reshape(-1)[:] = starts[:-1]
    for start, (tree, known) in zip(starts, trees, strict=False):
        nodes = slice(start, start + tree.node_count)
        kept["inputs"][nodes] = np.where(tree.feature < 0, -1, inputs[tree.feature.clip(min=0)])
        kept["thresholds"][nodes] = tree.threshold
        branches = np.column_stack([tree.children_left, tree.children_right])
        kept["branches"].reshape(-1, 2)[nodes] = start + branches
        kept["shares"][nodes, known] = (255 * tree.value[:, 0]).round()
    return forests
