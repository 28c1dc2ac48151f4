"""An ONNX graph while it is being built, as plain data."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

_SIZE_OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Pow: "Pow"}


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the graph. Those that stand for a jaxpr's variables have a shape and a dtype."""

    name: str
    shape: Any = None
    dtype: Any = None
    is_fixed: bool = False  # no input affects it, so a runtime computes it once
    small: Value | None = None  # what it was broadcast from, which an elementwise operator can take in its place
    known: np.ndarray | None = None

    def like(self, array: Any) -> Value:
        """The same tensor, which has the shape and the dtype of ``array``."""
        return replace(self, shape=tuple(array.shape), dtype=array.dtype)


@dataclass
class Node:
    """One of ONNX's operators. An attribute may be a dtype or a ``Graph``."""

    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass
class _Shared:
    """What a graph has in common with the bodies of its loops and branches, which see all of its names."""

    root: Graph
    numbers: Iterable[int] = field(default_factory=itertools.count)
    taken: set[str] = field(default_factory=set)
    tensors: dict[str, np.ndarray] = field(default_factory=dict)
    made: dict[Hashable, Value] = field(default_factory=dict)
    axes: dict[str, tuple[Value, int]] = field(default_factory=dict)
    layer: str = ""
    operator: str = ""


class Graph:
    """Nodes in the order in which they run. With ``outer``, it is the body of a loop or a branch in that graph."""

    def __init__(self, outer: Graph | None = None) -> None:
        self.shared: _Shared = outer.shared if outer else _Shared(self)
        self.inputs: list[Value] = []
        self.nodes: list[Node] = []
        self.outputs: list[Value] = []

    def fresh(self, wanted: str) -> str:
        """``wanted``, with a number after it if something else has that name."""
        numbered = (f"{wanted}_{number}" for number in self.shared.numbers)
        name = next(name for name in itertools.chain([wanted], numbered) if name not in self.shared.taken)
        self.shared.taken.add(name)
        return name

    def input(self, array: Any, name: str | None = None) -> Value:
        """Add an input of the shape and the dtype of ``array``."""
        value = Value(name or self.fresh("given")).like(array)
        self.inputs.append(value)
        for axis, size in enumerate(value.shape):
            self.shared.axes.setdefault(str(size), (value, axis))
        return value

    def output(self, value: Value, name: str | None = None) -> None:
        """Add an output. It gets a node of its own, as ``value`` may be an input or another output too."""
        self.outputs.append(Value(name or self.fresh("result")).like(value))
        self.nodes.append(Node("Identity", [value.name], [self.outputs[-1].name], {}))

    def constant(self, array: Any, dtype: Any = None, name: str | None = None) -> Value:
        """An initializer. Small ones without a name are stored once."""
        array = np.asarray(array, dtype)
        key = (array.shape, array.dtype, array.tobytes()) if name is None and array.size <= 64 else object()
        if key not in self.shared.made:
            value = Value(self.fresh(name or "constant"), is_fixed=True, known=None if name else array).like(array)
            self.shared.tensors[value.name], self.shared.made[key] = array, value
        return self.shared.made[key]

    def several(self, op: str, count: int, *inputs: Value | Sequence[Any] | None, **attributes: Any) -> list[Value]:
        """The ``count`` results of a new node. An input that is a list stands for those sizes, and None for none."""
        values = [x if x is None or isinstance(x, Value) else self.sizes(x) for x in inputs]
        names = [self.fresh(f"{self.shared.layer}/{op}".lstrip("/")) for _ in range(count)]
        self.nodes.append(Node(op, [x.name if x else "" for x in values], names, attributes))
        is_fixed = all(x.is_fixed for x in values if x) and not any(isinstance(x, Graph) for x in attributes.values())
        return [Value(name, is_fixed=is_fixed) for name in names]

    def op(self, op: str, *inputs: Value | Sequence[Any] | None, **attributes: Any) -> Value:
        """The only result of a new node."""
        return self.several(op, 1, *inputs, **attributes)[0]

    def cast(self, x: Value, dtype: Any) -> Value:
        if x.dtype is not None and x.dtype == dtype:
            return x
        return replace(self.op("Cast", x, to=np.dtype(dtype)), shape=x.shape, dtype=np.dtype(dtype))

    def widened(self, x: Value) -> Value:
        """``x`` as int32 or int64, if it is of another whole type that fits. Runtimes have few operators for those."""
        if x.dtype == np.uint32:
            return self.cast(x, np.int64)
        return self.cast(x, np.int32) if x.dtype.kind in "biu" and x.dtype.itemsize < 4 else x

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        shape = x.shape and tuple(x.shape[axis] for axis in order)
        return replace(self.op("Transpose", x, perm=list(map(int, order))), shape=shape, dtype=x.dtype)

    def reshape(self, x: Value, shape: Sequence[Any]) -> Value:
        if x.shape == tuple(shape):
            return x
        free = [not is_number(size) for size in shape]
        # A constant target lets a runtime follow the shapes, and fuse more.
        target = [size if is_number(size) else -1 for size in shape] if sum(free) == 1 and 0 not in shape else shape
        zero = {"allowzero": 1} if 0 in shape else {}
        return replace(self.op("Reshape", x, target, **zero), shape=tuple(shape), dtype=x.dtype)

    def sizes(self, sizes: Sequence[Any]) -> Value:
        """A vector of int64. The sizes that JAX has as symbols are worked out from the shapes of the inputs."""
        if all(map(is_number, sizes)):
            return self.constant(sizes, np.int64)
        parts = [self._size(ast.parse(str(size).replace("^", "**"), mode="eval").body) for size in sizes]
        return self._once("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]

    def scalar(self, size: Any, dtype: Any) -> Value:
        """One size, as an array with no axes."""
        return self.cast(self.reshape(self.sizes([size]), ()), dtype)

    def _once(self, op: str, *inputs: Value, **attributes: int) -> Value:
        key = (op, *(x.name for x in inputs), *attributes.items())
        if key not in self.shared.made:
            self.shared.made[key] = self.shared.root.op(op, *inputs, **attributes)
        return self.shared.made[key]

    def _size(self, term: Any) -> Value:
        """The text of a symbolic size is the only public view of its parts."""
        if isinstance(term, ast.Constant):
            return self.sizes([term.value])
        if isinstance(term, ast.Name):
            source, axis = self.shared.axes[term.id]
            return self._once("Shape", source, start=axis, end=axis + 1)
        if isinstance(term, ast.UnaryOp):
            return self._once("Neg", self._size(term.operand))
        if isinstance(term, ast.BinOp):
            return self._once(_SIZE_OPERATORS[type(term.op)], self._size(term.left), self._size(term.right))
        a, b = map(self._size, term.args)
        if term.func.id == "floordiv":  # Div rounds towards zero
            return self._once("Div", self._once("Sub", a, self._once("Mod", a, b)), b)
        return self._once({"mod": "Mod", "max": "Max", "min": "Min"}[term.func.id], a, b)

    def prune(self) -> set[str]:
        """Drop the nodes that no output needs, and give the names that are still used."""
        used, kept = {x.name for x in self.outputs}, []
        for node in reversed(self.nodes):
            if not used.isdisjoint(node.outputs):
                kept.append(node)
                used.update(node.inputs, *(x.prune() for x in node.attributes.values() if isinstance(x, Graph)))
        self.nodes = kept[::-1]
        return used


def is_number(size: Any) -> bool:
    """Whether a size is fixed, rather than one of JAX's symbols."""
    return isinstance(size, (int, np.integer))
