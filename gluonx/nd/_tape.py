"""Running a kernel on values, and the record of it that backward reads."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax

from .._dtypes import FLOATS, WIDE
from .._errors import OperatorError
from ._kernel import Kernel, Results, Value
from ._state import STATE

_clock = itertools.count()


class Leaf:
    """Where gradients end: an array's gradient buffer and how to fill it."""

    __slots__ = ("grad", "grad_req", "fresh")
    freed = False

    def __init__(self, grad: Any, grad_req: str) -> None:
        self.grad = grad
        self.grad_req = grad_req
        self.fresh = False


# Where a value came from: a node and which of its outputs, or a leaf and 0.
Entry: TypeAlias = "tuple[Node | Leaf, int]"
Traced: TypeAlias = "tuple[Value, Entry | None]"


class Node:
    """One recorded call. ``parents`` has an entry for each operand that wants a gradient, and None for the others."""

    __slots__ = ("parents", "width", "time", "freed")

    def __init__(self, parents: Sequence[Entry | None], width: int) -> None:
        self.parents = parents
        self.width = width
        self.time = next(_clock)
        self.freed = False

    def backward(self, heads: Sequence[Value | None]) -> Sequence[Value]:
        """The gradients of the operands that have parents, from those of the outputs."""
        raise NotImplementedError

    def replay(self, known: dict[Entry, Value]) -> Sequence[Value]:
        """The outputs again, given the earlier nodes' outputs."""
        raise NotImplementedError

    def record_backward(self, heads: Sequence[Traced | None], known: dict[Entry, Value]) -> list[Traced]:
        """``backward``, itself recorded."""
        raise NotImplementedError

    def free(self) -> None:
        """Let go of everything that was kept for backward."""
        self.parents = ()
        self.freed = True


class KernelNode(Node):
    """A kernel's call. Operands that another node made are not kept: ``replay`` recomputes them."""

    __slots__ = ("kernel", "kept", "wide", "pullback", "residuals")
    pullback: Any
    residuals: Sequence[Value]

    def __init__(self, kernel: Kernel, parents: Sequence[Entry | None]) -> None:
        super().__init__(parents, 0)
        self.kernel = kernel

    def forward(self, operands: Sequence[Value], wide: bool) -> Results:
        """Run the kernel and keep what backward needs."""
        parents = self.parents
        results, self.pullback, self.residuals = self.kernel.record(operands, self._tracked())
        self.kept = [
            value if parent is None or type(parent[0]) is Leaf else None
            for value, parent in zip(operands, parents, strict=True)
        ]
        self.wide = wide
        self.width = len(results[0])
        return results

    def backward(self, heads: Sequence[Value | None]) -> Sequence[Value]:
        if self.wide:
            with jax.enable_x64(True):
                return self.pullback.run(self.residuals, heads)
        return self.pullback.run(self.residuals, heads)

    def replay(self, known: dict[Entry, Value]) -> Sequence[Value]:
        return execute(self.kernel, self._operands(known))[0]

    def record_backward(self, heads: Sequence[Traced | None], known: dict[Entry, Value]) -> list[Traced]:
        kernel = self.kernel.derivative(self._tracked(), tuple(head is not None for head in heads))
        given = [head for head in heads if head is not None]
        operands = [*self._operands(known), *(value for value, _ in given)]
        return execute_traced(kernel, list(zip(operands, [*self.parents, *(entry for _, entry in given)], strict=True)))

    def free(self) -> None:
        super().free()
        self.kept = self.residuals = []

    def _tracked(self) -> tuple[bool, ...]:
        return tuple([parent is not None for parent in self.parents])

    def _operands(self, known: dict[Entry, Value]) -> list[Value]:
        return [known[p] if v is None and p else v for v, p in zip(self.kept, self.parents, strict=True)]


class TransferNode(Node):
    """A copy between devices."""

    __slots__ = ("source", "target", "value")

    def __init__(self, parent: Entry, value: Value, source: Any, target: Any) -> None:
        super().__init__((parent,), 1)
        self.source, self.target = source, target
        self.value = value if type(parent[0]) is Leaf else None

    def backward(self, heads: Sequence[Value | None]) -> Sequence[Value]:
        return (put(heads[0], self.source),)

    def replay(self, known: dict[Entry, Value]) -> Sequence[Value]:
        parent: Any = self.parents[0]
        return (put(known[parent] if self.value is None else self.value, self.target),)

    def record_backward(self, heads: Sequence[Traced | None], known: dict[Entry, Value]) -> list[Traced]:
        return [transfer(*head, self.target, self.source) for head in heads if head is not None]

    def free(self) -> None:
        super().free()
        self.value = None


class NeedsWideTypes(BaseException):
    """Ends a trace that met a 64-bit type, so that it can start again with them on. Users' code must not catch it."""


def live(entry: Entry | None) -> Entry | None:
    """``entry``, unless a backward pass has freed its node: the value is then a constant."""
    return None if entry is None or entry[0].freed else entry


def put(value: Value, device: Any) -> Value:
    """``value``, a NumPy or JAX array, committed to ``device``."""
    if value.dtype in WIDE:
        with jax.enable_x64(True):
            return jax.device_put(value, device)
    return jax.device_put(value, device)


def transfer(value: Value, entry: Entry | None, source: Any, target: Any) -> Traced:
    """Copy a value between devices, on the tape if it has an entry."""
    if source is target or isinstance(value, jax.core.Tracer):
        return value, entry
    return put(value, target), entry and (TransferNode(entry, value, source, target), 0)


def execute(
    kernel: Kernel, operands: Sequence[Value], parents: Sequence[Entry | None] | None = None
) -> tuple[Sequence[Value], Sequence[Value], Node | None]:
    """Run a kernel, giving its outputs, its updates and, if any float operand has a parent, its node."""
    wide = kernel.wide
    node = None
    dtypes = [getattr(operand, "dtype", None) for operand in operands]
    if not wide and not WIDE.isdisjoint(dtypes):
        wide = True
    if parents is not None:
        node = KernelNode(kernel, [p if dtype in FLOATS else None for p, dtype in zip(parents, dtypes, strict=True)])
    if wide:
        require_wide_types(kernel.name, operands)
        with jax.enable_x64(True):
            outputs, updates = kernel.run(*operands) if node is None else node.forward(operands, wide)
    else:
        outputs, updates = kernel.run(*operands) if node is None else node.forward(operands, wide)
    return outputs, updates, node


def execute_traced(kernel: Kernel, operands: Sequence[Traced]) -> list[Traced]:
    """``execute`` for values that come with their entries."""
    parents = [entry for _, entry in operands]
    outputs, _, node = execute(kernel, [value for value, _ in operands], parents if any(parents) else None)
    return [(output, None if node is None else (node, index)) for index, output in enumerate(outputs)]


def require_wide_types(name: str, operands: Sequence[Value] = ()) -> None:
    """Raise if 64-bit types are off and it is too late to turn them on: that must precede the outermost ``jit``."""
    if jax.enable_x64.value:
        return
    trace = STATE.trace
    if trace is not None and trace.restartable:
        raise NeedsWideTypes
    if any(isinstance(operand, jax.core.Tracer) for operand in operands):
        raise OperatorError(
            f"{name} needs float64 or int64, which JAX narrows to 32 bits inside your jit, grad or vmap. "
            "Call the outermost transformed function inside `with jax.enable_x64(True):`."
        )
