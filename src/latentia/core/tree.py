"""Parameters and statistics are trees: flat dicts of arrays. This is their arithmetic."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Tree = dict[str, Array]


def add(left: Tree, right: Tree) -> Tree:
    """A leaf that only one of them has is kept as it is."""
    return left | {
        name: left[name] + leaf if name in left else leaf for name, leaf in right.items()
    }


def scaled(tree: Tree, factor: float) -> Tree:
    return {name: leaf * factor for name, leaf in tree.items()}


def prefixed(tree: Tree, prefix: str) -> Tree:
    return {prefix + name: leaf for name, leaf in tree.items()} if prefix else tree


def branch(tree: Tree, prefix: str) -> Tree:
    """The leaves whose names have `prefix`, without it."""
    if not prefix:
        return tree
    return {name[len(prefix) :]: leaf for name, leaf in tree.items() if name.startswith(prefix)}


def shapes(tree: Tree) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(leaf) for name, leaf in tree.items()}


def count(stack: Tree) -> int:
    """How many trees are stacked."""
    return len(next(iter(stack.values())))


def take(stack: Tree, index: int | slice | Array) -> Tree:
    """Members of a stack: a tree whose every leaf has one more, leading, axis."""
    return {name: leaf[index] for name, leaf in stack.items()}


def stack(trees: Sequence[Tree]) -> Tree:
    return {name: np.array([tree[name] for tree in trees]) for name in trees[0]}


def concatenate(stacks: Sequence[Tree]) -> Tree:
    return {name: np.concatenate([stack[name] for stack in stacks]) for name in stacks[0]}


def flatten(tree: Tree, order: Sequence[str] = ()) -> Array:
    return np.concatenate([tree[name] for name in order or sorted(tree)], axis=None)


def unflatten(vector: Array, like: Tree, order: Sequence[str] = ()) -> Tree:
    tree, start = {}, 0
    for name in order or sorted(like):
        leaf = like[name]
        tree[name] = vector[start : start + leaf.size].reshape(leaf.shape)
        start += leaf.size
    return tree
