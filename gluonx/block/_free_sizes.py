"""Keeping the sizes of one example out of an exported graph, by making the graph for other sizes too."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._errors import OperatorError
from ..formats._graphs import Node

Shapes = Sequence[tuple[int, ...]]
_COPY, _INFER = 0, -1  # the codes of `reshape`


class Sample(NamedTuple):
    """The graph that a forward gave for inputs of some shapes, with each node's shapes and the constants' values."""

    inputs: Shapes
    nodes: list[Node]
    shapes: dict[Node, Shapes]
    constants: list[Any]


def free_sizes(example: Sample, sample: Callable[[Shapes], Sample]) -> None:
    """Put codes in place of the sizes that a ``Reshape`` took from the example. Raise if others have been kept."""
    others = []
    for inputs in dict.fromkeys(map(tuple, _other_shapes(example.inputs))):
        other = None
        with contextlib.suppress(Exception):  # the network itself does not take these shapes
            other = sample(inputs)
        if other is not None:
            _compare(example, other)
            others.append(other)
    for position, node in enumerate(example.nodes):
        twins = [(each, each.nodes[position]) for each in (example, *others)]
        if differing := [each for each, twin in twins if twin.options != node.options]:
            codes = _codes([(_source_shape(each, twin), each.shapes[twin][0]) for each, twin in twins])
            if codes is None:
                raise _frozen(example, differing[0], f"the node '{node.name}'")
            node.options = {"shape": str(codes)}


def _other_shapes(shapes: Shapes) -> Iterator[Shapes]:
    """The shapes with one size changed: at one place, on that axis of each input, or wherever it occurs."""
    places = [(index, axis, size) for index, shape in enumerate(shapes) for axis, size in enumerate(shape)]
    groups = {frozenset(each for each in places if each[n:] == place[n:]): None for place in places for n in range(3)}
    # Twice the size keeps what it is divisible by, and the extremes reach other branches.
    for resize in (lambda n: n + 1, lambda n: 2 * n, lambda n: 1, lambda n: 256 * n):
        for group in groups:
            yield [
                tuple(resize(size) if (index, axis, size) in group else size for axis, size in enumerate(shape))
                for index, shape in enumerate(shapes)
            ]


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
    if len({len(after) for _, after in reshapes}) > 1:
        return None
    codes = []
    for axis, size in enumerate(reshapes[0][1]):
        if all(after[axis] == size for _, after in reshapes):
            codes.append(size)
        else:
            codes.append(_COPY if all(x[axis : axis + 1] == y[axis : axis + 1] for x, y in reshapes) else _INFER)
    return tuple(codes) if codes.count(_INFER) <= 1 else None


def _frozen(example: Sample, other: Sample, what: str) -> OperatorError:
    old, new = (", ".join(map(str, each.inputs)) for each in (example, other))
    return OperatorError(
        f"Its forward reads shapes, and {what} would hold for inputs of shape {old} but not {new}. Use reshape's "
        "codes, mean, and the *_like operators; write a size that is meant to be fixed as a number; or use "
        "export_stablehlo."
    )
