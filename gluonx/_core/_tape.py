"""The tape: running a kernel on values, and the nodes that this leaves for backward."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import jax
import numpy as np
from jax.sharding import get_abstract_mesh

from .._compiler import forward_pass
from .._dtypes import FLOATS, WIDE
from .._errors import OperatorError
from ._forks import adoptable, is_cut_off
from ._kernel import Backward, Kernel, SharedKernel, simple_kernel
from ._meshes import AutoAxes, without_mesh
from ._nans import explained, is_from_check
from ._pending import Operand, Pending, Task, Value, current, linking, settled
from ._state import STATE, state_of
from ._timing import TIMERS
from ._types import Results, Shaped

if TYPE_CHECKING:
    from ._array import BaseArray
    from ._held import HeldBackward

_clock = itertools.count()
_COPY = simple_kernel("copy", lambda value: value)


class Leaf:
    """The end of the tape at an array with an attached gradient: that gradient, and whether to write or add to it."""

    __slots__ = ("grad", "grad_req", "fresh", "is_summed")
    freed = False

    def __init__(self, grad: BaseArray, grad_req: str) -> None:
        self.grad = grad
        self.grad_req = grad_req
        self.fresh = False  # whether backward has written it since the last update
        self.is_summed = False  # whether it has been summed over the contexts since then

    def release(self) -> None:
        """Let go of a gradient that is about to be replaced, so that the old and the new are never both in memory."""
        if self.grad_req == "write" and self.grad._view is None and STATE.trace is None:
            self.grad._write_zeros()
            self.fresh = False


# Where a value came from: a node and which of its outputs, or a leaf and 0.
Entry: TypeAlias = "tuple[Node | Leaf, int]"
# A value with its entry, which is None off the tape.
Tracked: TypeAlias = "tuple[Value, Entry | None]"
TrackedOperand: TypeAlias = "tuple[Operand, Entry | None]"
# The outputs of the nodes that have been replayed, for higher-order gradients.
Replayed: TypeAlias = "dict[Entry, Operand]"
# Takes a list of values, none of them pending, to other devices.
Mover: TypeAlias = Callable[..., Sequence[jax.Array]]


class Node:
    """One recorded call. ``parents`` has an entry for each operand that wants a gradient, and None for the others."""

    __slots__ = ("parents", "width", "time", "freed", "holds", "kept")

    def __init__(self, parents: Sequence[Entry | None], width: int) -> None:
        self.parents = parents
        self.width = width
        self.time = next(_clock)
        self.freed = False
        self.holds = 0  # how many held backward passes still need it
        self.kept: Sequence[Operand | None] = ()

    def keep(self, operands: Sequence[Operand]) -> None:
        """Keep the operands that no other node made. ``replay`` recomputes the rest."""
        self.kept = [
            value if parent is None or type(parent[0]) is Leaf else None
            for value, parent in zip(operands, self.parents, strict=True)
        ]

    def operands(self, known: Replayed) -> list[Operand]:
        """All of its operands, given the earlier nodes' outputs."""
        return [known[p] if v is None and p else v for v, p in zip(self.kept, self.parents, strict=True)]  # type: ignore[misc]

    def backward(self, heads: Sequence[Value | None]) -> Sequence[Value | None]:
        """The gradients of the operands that have parents, from those of the outputs."""
        raise NotImplementedError

    def replay(self, known: Replayed) -> Sequence[Operand]:
        """The outputs again, given the earlier nodes' outputs."""
        raise NotImplementedError

    def record_backward(
        self, heads: Sequence[Tracked | None], known: Replayed
    ) -> Sequence[tuple[Value | None, Entry | None]]:
        """``backward``, recorded on the tape for higher-order gradients."""
        raise NotImplementedError

    def free(self) -> None:
        """Let go of everything that was kept for backward."""
        self.parents = self.kept = ()
        self.freed = True


class KernelNode(Node):
    """A kernel's call."""

    __slots__ = ("kernel", "place", "wide", "pullback", "residuals")
    pullback: Backward
    residuals: Sequence[Operand]

    def __init__(self, kernel: Kernel, parents: Sequence[Entry | None]) -> None:
        super().__init__(parents, 0)
        self.kernel = kernel
        self.place = STATE.place

    def forward(self, operands: Sequence[Operand], wide: bool) -> Results:
        """Run the kernel and keep what backward needs."""
        sources = [parent[0] for parent in self.parents if parent is not None] if STATE.trace is None else ()
        tables = [i for i, source in enumerate(sources) if type(source) is Leaf and source.grad._stype == "row_sparse"]
        results, self.pullback, self.residuals = self.kernel.record(operands, self._tracked(), tuple(tables))
        self.keep(operands)
        self.wide = wide
        self.width = len(results[0])
        return results

    def backward(self, heads: Sequence[Value | None]) -> Sequence[Value | None]:
        if TIMERS:
            is_operator = isinstance(self.kernel, SharedKernel)
            with state_of(place=self.place):
                return TIMERS[0](f"_backward_{self.kernel.name}", is_operator, lambda: self._pull_back(heads))
        return self._pull_back(heads)

    def _pull_back(self, heads: Sequence[Value | None]) -> Sequence[Value | None]:
        try:
            if self.wide:
                with jax.enable_x64(True):
                    return self.pullback(self.residuals, heads)
            return self.pullback(self.residuals, heads)
        except Exception as error:
            if not is_from_check(error):
                raise
            with jax.enable_x64(self.wide or jax.enable_x64.value):
                raise explained(self.kernel, self.place, self.pullback, (self.residuals, heads), True) from None

    def replay(self, known: Replayed) -> Sequence[Operand]:
        return execute(self.kernel, self.operands(known))[0]

    def record_backward(
        self, heads: Sequence[Tracked | None], known: Replayed
    ) -> Sequence[tuple[Value | None, Entry | None]]:
        given = [head for head in heads if head is not None]
        operands = [*self.operands(known), *(value for value, _ in given)]
        kernel = self.kernel.derivative(operands, self._tracked(), tuple(head is not None for head in heads))
        entries = [*self.parents, *(entry for _, entry in given)]
        with state_of(place=self.place):
            return execute_tracked(kernel, list(zip(operands, entries, strict=True)))

    def free(self) -> None:
        super().free()
        self.residuals = ()

    def _tracked(self) -> tuple[bool, ...]:
        return tuple([parent is not None for parent in self.parents])


class MoveNode(Node):
    """Values copied or regrouped between devices by ``there``. ``back`` undoes it, and so moves the gradients."""

    __slots__ = ("there", "back", "outputs")

    def __init__(self, there: Mover, back: Mover, parents: Sequence[Entry | None]) -> None:
        super().__init__(parents, 0)
        self.there, self.back = there, back

    def forward(self, operands: Sequence[Operand]) -> Sequence[Value]:
        """Move the values, and keep what backward needs."""
        outputs = self.there(operands)
        self.keep(operands)
        self.outputs = [(output.shape, output.dtype, output.sharding) for output in outputs]
        self.width = len(outputs)
        return outputs

    def backward(self, heads: Sequence[Value | None]) -> Sequence[Value | None]:
        return [value for value, _ in self.record_backward([None if h is None else (h, None) for h in heads], {})]

    def replay(self, known: Replayed) -> Sequence[Operand]:
        return self.there(self.operands(known))

    def record_backward(
        self, heads: Sequence[Tracked | None], known: Replayed
    ) -> Sequence[tuple[Value | None, Entry | None]]:
        given = [
            head or (put(np.zeros(shape, dtype), sharding), None)
            for head, (shape, dtype, sharding) in zip(heads, self.outputs, strict=True)
        ]
        return list(itertools.compress(move(self.back, self.there, given), self.parents))


class Arrivals:
    """What backward needs to know of a rendezvous. Its nodes share it."""

    def __init__(self) -> None:
        self.size = 0  # how many contexts have joined
        self.is_final = False  # whether it has closed to further ones
        self.held: list[HeldBackward] = []  # the backward passes that are waiting at it


class RendezvousNode(Node):
    """One context's results of a rendezvous. Until that has run, its parents are the context's own operands."""

    __slots__ = ("arrivals", "spent")

    def __init__(self, parents: Sequence[Entry | None], width: int, arrivals: Arrivals) -> None:
        super().__init__(parents, width)
        self.arrivals = arrivals
        self.spent = False  # whether a held backward pass will free it

    def connect(self, results: Sequence[Tracked]) -> None:
        """Become the identity on these results, once the rendezvous has run."""
        self.parents = [entry for _, entry in results]
        self.keep([value for value, _ in results])

    def backward(self, heads: Sequence[Value | None]) -> Sequence[Value | None]:
        return list(itertools.compress(heads, self.parents))

    def replay(self, known: Replayed) -> Sequence[Operand]:
        return self.operands(known)

    def record_backward(
        self, heads: Sequence[Tracked | None], known: Replayed
    ) -> Sequence[tuple[Value | None, Entry | None]]:
        return [head or (None, None) for head in itertools.compress(heads, self.parents)]


class _Queued(Task):
    """A call on pending operands. It captured their values, so later writes to the arrays do not reach it."""

    def __init__(self, action: Callable[[list[jax.Array]], Sequence[Value]], operands: Sequence[Operand]) -> None:
        super().__init__()
        self.action, self.operands, self.place = action, operands, STATE.place

    def run(self) -> Sequence[Value]:
        with state_of(place=self.place):
            return self.action(list(map(settled, self.operands)))  # type: ignore[arg-type]  # numbers pass


def queue(
    action: Callable[[list[jax.Array]], Sequence[Value]], operands: Sequence[Operand], types: Sequence[Shaped]
) -> list[Value]:
    """Run ``action`` once no operand is pending. Its results, of these ``types``, are pending until then."""
    with linking():
        task = _Queued(action, operands)
        task.need(operands)
        results = [task.promise(like) for like in types]
        task.release()
    return [current(result) for result in results]


class NeedsWideTypes(BaseException):
    """Aborts a trace that met a 64-bit type, to restart it with x64 on. No ``except Exception`` may catch it."""


def live(entry: Entry | None) -> Entry | None:
    """``entry``, unless a backward pass has freed its node: the value is then a constant."""
    return None if entry is None or entry[0].freed else entry


def put(value: jax.Array | np.ndarray, device: jax.Device | jax.sharding.Sharding) -> jax.Array:
    """``value``, a NumPy or JAX array, committed to ``device``."""
    # ``device_put`` would return an alias of the same memory, which the ownership check cannot see.
    if isinstance(value, jax.Array) and _is_on(value, device):
        return value
    if is_cut_off() and not isinstance(value, jax.core.Tracer):
        value = adoptable(value, device)
    if value.dtype in WIDE:
        with jax.enable_x64(True):
            return jax.device_put(value, device)
    return jax.device_put(value, device)


def _is_on(value: jax.Array, device: jax.Device | jax.sharding.Sharding) -> bool:
    return not isinstance(value, jax.core.Tracer) and value.committed and value.sharding.device_set == {device}


def move(there: Mover, back: Mover, operands: Sequence[Tracked]) -> list[Tracked]:
    """``there(values)``, on the tape if any has an entry. If one is pending, ``there`` must preserve shapes."""
    values, parents = [value for value, _ in operands], [entry for _, entry in operands]
    node = MoveNode(there, back, parents) if any(parents) and values[0].dtype in FLOATS else None
    action = there if node is None else node.forward
    outputs = queue(action, values, values) if Pending in map(type, values) else action(values)
    return [(output, None if node is None else (node, index)) for index, output in enumerate(outputs)]


def transfer(value: Value, entry: Entry | None, source: jax.Device, target: jax.Device) -> Tracked:
    """Copy a value between devices, on the tape if it has an entry."""
    if source is target or isinstance(value, jax.core.Tracer):
        return value, entry
    return move(lambda each: [put(each[0], target)], lambda each: [put(each[0], source)], [(value, entry)])[0]


def execute(
    kernel: Kernel,
    operands: Sequence[Operand],
    parents: Sequence[Entry | None] | None = None,
    new_node: Callable[..., KernelNode] = KernelNode,
) -> tuple[Sequence[Value], Sequence[Value], Node | None]:
    """Run a kernel, or queue it if an operand is pending. Returns outputs, updates and, given parents, a node."""
    dtypes = [getattr(operand, "dtype", None) for operand in operands]
    wide = kernel.wide or not WIDE.isdisjoint(dtypes)
    node = None
    if parents is not None:
        node = new_node(kernel, [p if dtype in FLOATS else None for p, dtype in zip(parents, dtypes, strict=True)])
    if Pending not in map(type, operands):
        return *_run(kernel, operands, node, wide), node
    with jax.enable_x64(wide or jax.enable_x64.value):
        outputs, updates = kernel.result_types(operands)
    results = queue(
        lambda values: [*itertools.chain(*_run(kernel, values, node, wide))], operands, [*outputs, *updates]
    )
    return results[: len(outputs)], results[len(outputs) :], node


def _run(kernel: Kernel, operands: Sequence[Operand], node: KernelNode | None, wide: bool) -> Results:
    if TIMERS:
        return TIMERS[0](kernel.name, isinstance(kernel, SharedKernel), lambda: _run_now(kernel, operands, node, wide))
    return _run_now(kernel, operands, node, wide)


def _run_now(kernel: Kernel, operands: Sequence[Operand], node: KernelNode | None, wide: bool) -> Results:
    if get_abstract_mesh().empty:
        return _run_as_typed(kernel, operands, node, wide)
    with without_mesh():
        if node is not None or not (mesh := get_abstract_mesh()).explicit_axes:
            return _run_as_typed(kernel, operands, node, wide)
        axes = AutoAxes(mesh, operands)
        with axes.scope():
            outputs, updates = _run_as_typed(kernel, list(map(axes.enter, operands)), None, wide)
        return list(map(axes.leave, outputs)), list(map(axes.leave, updates))


def _run_as_typed(kernel: Kernel, operands: Sequence[Operand], node: KernelNode | None, wide: bool) -> Results:
    try:
        if not wide:
            return kernel.run(operands) if node is None else node.forward(operands, wide)
        require_wide_types(kernel.name, operands)
        with jax.enable_x64(True):
            return kernel.run(operands) if node is None else node.forward(operands, wide)
    except Exception as error:
        if not is_from_check(error):
            raise

        def again(*values: jax.Array) -> object:
            if node is None:
                return kernel.function(*values)
            found = forward_pass(kernel.function, values, node._tracked())
            return found.outputs, found.updates, found.saved

        with jax.enable_x64(wide or jax.enable_x64.value):
            raise explained(kernel, STATE.place, again, operands, False) from None


def execute_tracked(
    kernel: Kernel, operands: Sequence[TrackedOperand], new_node: Callable[..., KernelNode] = KernelNode
) -> list[Tracked]:
    """``execute`` for values that come with their entries."""
    parents = [entry for _, entry in operands]
    outputs, _, node = execute(kernel, [value for value, _ in operands], parents if any(parents) else None, new_node)
    return [(output, None if node is None else (node, index)) for index, output in enumerate(outputs)]


def untracked(value: Value) -> Tracked:
    """A value that is not on the tape."""
    return value, None


def without_leaf(tracked: Tracked) -> Tracked:
    """The value with an entry that another array can take. A leaf's copy gets a node, or it would be that leaf."""
    entry = tracked[1]
    return execute_tracked(_COPY, [tracked])[0] if entry is not None and isinstance(entry[0], Leaf) else tracked


def require_wide_types(name: str, operands: Sequence[Operand] = ()) -> None:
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
