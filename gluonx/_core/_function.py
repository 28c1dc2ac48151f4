"""Functions whose backward pass the user writes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from .._dtypes import FLOATS
from .._errors import OperatorError, UsageError
from ._array import BaseArray
from ._dispatch import apply
from ._kernel import Kernel
from ._pending import Value
from ._program import Program, types_of, watch_call
from ._state import STATE, state_of
from ._tape import Entry, Node, Replayed, Tracked, live
from ._taped import stop_following


def call_custom(name: str, forward: Callable[..., Any], backward: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """``forward(*inputs)``, with ``backward(*output gradients)`` as its gradient for the arrays among the inputs."""
    if STATE.export is not None:
        raise OperatorError(f"A graph cannot express the Python code of {name}. Write it with F's operators.")
    arrays = [x._local() for x in inputs if isinstance(x, BaseArray)]
    watch_call(getattr(backward, "__func__", None))
    with state_of(recording=False):
        result = forward(*inputs)
    several = isinstance(result, (list, tuple))
    outputs = list(result) if several else [result]
    if not all(isinstance(output, BaseArray) for output in outputs):
        raise TypeError(f"{name}.forward must return an NDArray or a tuple of them.")

    def gradients(*heads: BaseArray) -> list[BaseArray]:
        found = backward(*heads)
        found = list(found) if isinstance(found, (list, tuple)) else [found]
        if len(found) == len(inputs):
            found = [grad for grad, x in zip(found, inputs, strict=True) if isinstance(x, BaseArray)]
        if len(found) != len(arrays):
            raise UsageError(f"{name}.backward must return {len(arrays)} gradients, one per input, not {len(found)}.")
        return [_checked(name, grad, x) for grad, x in zip(found, arrays, strict=True)]

    if STATE.trace is not None:
        outputs = _attach_in_trace(name, gradients, arrays, outputs)
    else:
        parents = [x._operand_on(x._ctx)[1] if x._type.dtype in FLOATS else None for x in arrays]
        if not any(parents):
            return result
        node = _CustomNode(parents, gradients, outputs)
        outputs = [y._wrap(y._read(), y._ctx, (node, index)) for index, y in enumerate(outputs)]
    return (list if isinstance(result, list) else tuple)(outputs) if several else outputs[0]


def _checked(name: str, grad: object, array: BaseArray) -> BaseArray:
    if grad is None:
        return array._zeros_like()
    if not isinstance(grad, BaseArray):
        raise UsageError(f"{name}.backward must return NDArrays, not {type(grad).__name__}.")
    if grad.shape != array.shape:
        raise OperatorError(f"{name}.backward gave a gradient of shape {grad.shape} for an input of {array.shape}.")
    return grad.astype(array.dtype, copy=False).as_in_context(array._ctx)


class _CustomNode(Node):
    """A call of a user's function, whose backward pass is their Python code on arrays."""

    __slots__ = ("gradients", "outputs")

    def __init__(
        self, parents: Sequence[Entry | None], gradients: Callable[..., list[BaseArray]], outputs: list[BaseArray]
    ):
        super().__init__(parents, len(outputs))
        self.gradients = gradients
        self.outputs = [y._wrap(y._read(), y._ctx) for y in outputs]

    def backward(self, heads: Sequence[Value | None]) -> Sequence[Value]:
        return [value for value, _ in self._run([None if head is None else (head, None) for head in heads])]

    def replay(self, known: Replayed) -> Sequence[Value]:
        return [output._value for output in self.outputs]

    def record_backward(self, heads: Sequence[Tracked | None], known: Replayed) -> list[Tracked]:
        following = STATE.following_jax
        try:
            with state_of(recording=True):
                return self._run(heads)
        finally:
            if not following:
                stop_following()

    def _run(self, heads: Sequence[Tracked | None]) -> list[Tracked]:
        arrays = [
            y._zeros_like() if head is None else y._wrap(head[0], y._ctx, head[1])
            for head, y in zip(heads, self.outputs, strict=True)
        ]
        found = self.gradients(*arrays)
        return [(grad._value, live(grad._entry)) for grad, parent in zip(found, self.parents, strict=True) if parent]

    def free(self) -> None:
        super().free()
        self.gradients, self.outputs = None, []  # type: ignore[assignment]


def _attach_in_trace(
    name: str, gradients: Callable[..., list[BaseArray]], arrays: list[BaseArray], outputs: list[BaseArray]
) -> list[BaseArray]:
    """Give traced outputs the user's gradient. Backward is traced now, while the arrays that it saved are alive."""
    ctx = outputs[0]._ctx
    with state_of(recording=False):
        program = Program(outputs[0]._kind, f"{name}_backward", gradients, types_of(outputs), ctx, faults=None)
    saved = program.operands([], ctx)
    differentiable = [x._type.dtype in FLOATS for x in arrays]

    # The user gives a vjp, so this is the one place where custom_jvp cannot serve.
    @jax.custom_vjp
    def attach(
        inputs: Sequence[jax.Array], results: Sequence[jax.Array], kept: Sequence[jax.Array]
    ) -> Sequence[jax.Array]:
        return results

    def pull(kept: Sequence[jax.Array], heads: Sequence[jax.Array]) -> tuple[tuple[jax.Array | None, ...], None, None]:
        given = [h if h.dtype in FLOATS else np.zeros(y.shape, y.dtype) for h, y in zip(heads, outputs, strict=True)]
        found = core.jaxpr_as_fun(program.jaxpr)(*given, *kept)
        return tuple(grad if wanted else None for grad, wanted in zip(found, differentiable, strict=False)), None, None

    attach.defvjp(lambda inputs, results, kept: (results, kept), pull)
    first, second = len(arrays), len(arrays) + len(outputs)
    kernel = Kernel(name, lambda *all: (attach(all[:first], all[first:second], all[second:]), ()), program.wide)
    return apply(program.kind, kernel, [*arrays, *(output.detach() for output in outputs), *saved], ctx)[0]
