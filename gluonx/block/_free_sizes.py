"""Keeping the sizes of one example out of an exported graph, by making the graph for other sizes too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._errors import OperatorError
from ..formats import Node
from ..symbol import options_of

Shapes = Sequence[tuple[int, ...]]
_COPY, _INFER, _MERGE, _SPLIT = 0, -1, -3, -4  # the codes of `reshape`


class Sample(NamedTuple):
    """The graph that a forward gave for inputs of some shapes, with each node's shapes and the constants' values."""

    inputs: Shapes
    nodes: list[Node]
    shapes: dict[Node, Shapes]
    constants: list[Any]


def free_sizes(example: Sample, sample: Callable[[Shapes], Sample]) -> None:
    """Put codes in place of the sizes that a ``Reshape`` took from the example. Raise if others have been kept."""
    others = [other for group in _groups(example.inputs) for other in _resized(example, group, sample)]
    for position, node in enumerate(example.nodes):
        twins = [(each, each.nodes[position]) for each in (example, *others)]
        if differing := [each for each, twin in twins if twin.options != node.options]:
            codes = _codes([(_source_shape(each, twin), each.shapes[twin][0]) for each, twin in twins])
            if codes is None:
                raise _frozen(example, differing[0], f"the node '{node.name}'")
            node.options = {"shape": str(codes)}


def _groups(shapes: Shapes) -> list[frozenset[tuple[int, int, int]]]:
    """The sizes that may change together: the one at a place, on that axis of each input, or wherever it occurs."""
    places = [(index, axis, size) for index, shape in enumerate(shapes) for axis, size in enumerate(shape)]
    groups = (frozenset(each for each in places if each[n:] == place[n:]) for place in places for n in range(3))
    return list(dict.fromkeys(groups))


def _resized(example: Sample, group: frozenset[Any], sample: Callable[[Shapes], Sample]) -> Iterator[Sample]:
    """The graphs for other sizes at these places, each checked against the example's."""
    size, is_free = min(group)[2], False
    # Twice the size keeps what it is divisible by, and the extremes reach other branches.
    for new in dict.fromkeys((size + 1, 2 * size, 1, 256 * size)):
        if new == size or (new > 2 * size and not is_free):
            continue
        inputs = [
            tuple(new if (index, axis, old) in group else old for axis, old in enumerate(shape))
            for index, shape in enumerate(example.inputs)
        ]
        try:
            other = sample(inputs)
        except Exception:  # the network itself does not take these shapes
            continue
        if _unrolls_other_steps(example, other):
            return
        _compare(example, other)
        is_free = is_free or new > size
        yield other


def _unrolls_other_steps(example: Sample, other: Sample) -> bool:
    """Whether the graphs part where a sequence is taken apart. Each refuses another length there, as a weight would."""
    for node, twin in zip(example.nodes, other.nodes, strict=False):
        if (node.op, node.options) != (twin.op, twin.options) and node.op != "Reshape":
            return node.op == twin.op == "SliceChannel" and bool(options_of(node).get("squeeze_axis"))
    return False


def _compare(example: Sample, other: Sample) -> None:
    if wiring(example.nodes) != wiring(other.nodes):
        raise _frozen(example, other, "its nodes")
    if not all(np.array_equal(*pair, equal_nan=True) for pair in zip(example.constants, other.constants, strict=True)):
        raise _frozen(example, other, "a constant array")
    for node, twin in zip(example.nodes, other.nodes, strict=True):
        if node.options != twin.options and not (node.op == "Reshape" and node in example.shapes):
            raise _frozen(example, other, f"the node '{node.name}'")


def wiring(nodes: list[Node]) -> list[Any]:
    """Each node's operator, and the positions of its inputs."""
    positions = {node: position for position, node in enumerate(nodes)}
    return [(node.op, [(positions[source], index) for source, index in node.inputs]) for node in nodes]


def _source_shape(sample: Sample, node: Node) -> tuple[int, ...]:
    source, index = node.inputs[0]
    return sample.shapes[source][index]


def _codes(reshapes: list[tuple[tuple[int, ...], tuple[int, ...]]]) -> tuple[int, ...] | None:
    """The one ``shape`` argument that takes each of these shapes to its partner, if there is one."""
    if len({(len(before), len(after)) for before, after in reshapes}) > 1:
        return None
    # For each axis, its size in every sample.
    old, new = (np.array(shapes, object).T.tolist() for shapes in zip(*reshapes, strict=True))

    def fixed(sizes: list[int]) -> int:
        return sizes[0] if len(set(sizes)) == 1 else _INFER

    def joined(axes: list[list[int]]) -> list[list[int]]:
        return [[a * b for a, b in zip(*axes, strict=True)]] if len(axes) == 2 else [[]]

    @functools.cache
    def rest(i: int, j: int, may_infer: bool) -> tuple[int, ...] | None:
        """The codes that make the axes from ``j`` on out of those from ``i`` on."""
        if j == len(new):
            return ()
        size, pair = fixed(new[j]), tuple(map(fixed, new[j : j + 2]))
        moves = [
            (size != _INFER, (size,), 1, 1),
            (old[i : i + 1] == [new[j]], (_COPY,), 1, 1),
            (size == _INFER and may_infer, (_INFER,), 1, 1),
            (joined(old[i : i + 2]) == [new[j]], (_MERGE,), 2, 1),
            (joined(new[j : j + 2]) == old[i : i + 1] and pair != (_INFER, _INFER), (_SPLIT, *pair), 1, 2),
        ]
        for fits, codes, taken, made in moves:
            if fits and (tail := rest(i + taken, j + made, may_infer and codes != (_INFER,))) is not None:
                return codes + tail
        return None

    return rest(0, 0, True)


def _frozen(example: Sample, other: Sample, what: str) -> OperatorError:
    old, new = (", ".join(map(str, each.inputs)) for each in (example, other))
    return OperatorError(
        f"Its forward reads shapes, and {what} would hold for inputs of shape {old} but not {new}. Use reshape's "
        "codes, mean, and the *_like operators; write a size that is meant to be fixed as a number; or use "
        "export_stablehlo."
    )
