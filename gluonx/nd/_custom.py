"""``nd.Custom``: running a user's ``CustomOp``, directly or as a call from compiled code back to Python."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from .._core import (
    ArrayType,
    Deferred,
    Kernel,
    Results,
    active_trace,
    apply,
    call_custom,
    context_of,
    exported_as,
    is_training,
    state_of,
    types_of,
    untraced,
    upload,
    write_out,
)
from .._dtypes import FLOATS, WIDE, as_dtype
from .._errors import OperatorError
from ..context import Context, _as_context
from ._ndarray import NDArray

REGISTERED: dict[str, type] = {}
# How many CustomOps of one compiled call site may wait for their backward pass. Older ones are made again.
_MOST_WAITING = 256
_TICKET: ArrayType = ((), np.dtype("int32"))


@exported_as("Custom")
def Custom(*data: Any, op_type: str, out: Any = None, name: str | None = None, **kwargs: Any) -> Any:
    """Run the operator that ``operator.register(op_type)`` declared, giving its output or a list of several.

    The arrays are its inputs and then its auxiliary states, by position or by name. Other keyword arguments reach its
    ``CustomOpProp`` as strings.
    """
    if op_type not in REGISTERED:
        raise OperatorError(f"No operator is registered as {op_type!r}. Import the module that registers it first.")
    ctx = kwargs.pop("ctx", None)
    named = {key: kwargs.pop(key) for key, value in list(kwargs.items()) if isinstance(value, (NDArray, Deferred))}
    prop = REGISTERED[op_type](**{key: str(value) for key, value in kwargs.items()})
    names = [*prop.list_arguments(), *prop.list_auxiliary_states()]
    if len(data) > len(names) or set(names[len(data) :]) != set(named):
        given = f"{len(data)} by position" + (f" and {', '.join(named)} by name" if named else "")
        raise OperatorError(f"{op_type} takes the arrays {names}, but got {given}.")
    arrays = [*data, *(named[key] for key in names[len(data) :])]
    for key, array in zip(names, arrays, strict=True):
        if not isinstance(array, (NDArray, Deferred)):
            raise TypeError(f"{op_type}: {key} must be an NDArray, not {type(array).__name__}.")
    call = _Call(op_type, prop, names, arrays)
    ctx = _as_context(ctx or context_of(arrays))
    if active_trace() is None and not any(isinstance(array._type, jax.core.Tracer) for array in arrays):
        outputs = _run_now(call, arrays, ctx)
    else:
        outputs, updates = apply(NDArray, _kernel_of(call), arrays, ctx)
        for state, value in zip(arrays[call.inputs :], updates, strict=True):
            state._update(value)
    if out is not None:
        return write_out(op_type, outputs, out)
    return outputs[0] if len(outputs) == 1 else outputs


class _Call:
    """A ``CustomOpProp`` with the types of one call. Making it settles the deferred parameters in ``arrays``."""

    def __init__(self, name: str, prop: Any, names: list[str], arrays: list[Any]) -> None:
        self.name, self.prop, self.training = name, prop, is_training()
        self.inputs = len(prop.list_arguments())
        known = [list(x.declared or () if isinstance(x, Deferred) else x.shape) for x in arrays[: self.inputs]]
        in_shapes, out_shapes, *aux_shapes = prop.infer_shape(known)
        for position, shape in enumerate([*in_shapes, *itertools.chain(*aux_shapes)][: len(arrays)]):
            if isinstance(arrays[position], Deferred):
                arrays[position] = arrays[position].settle(tuple(shape))
            if arrays[position].shape != tuple(shape):
                found = arrays[position].shape
                raise OperatorError(f"{name}: infer_shape wants {tuple(shape)} for {names[position]}, not {found}.")
        for array in arrays:
            if isinstance(array, Deferred):
                raise array.unknown(f"the infer_shape of {name}")
        self.types = types_of(arrays)
        out_dtypes = prop.infer_type([dtype.type for _, dtype in self.types[: self.inputs]])[1]
        count = len(prop.list_outputs())
        if not len(out_shapes) == len(out_dtypes) == count:
            raise OperatorError(
                f"{name} lists {count} outputs, but infers {len(out_shapes)} shapes and {len(out_dtypes)} dtypes."
            )
        self.out_types = [(tuple(map(int, s)), as_dtype(d)) for s, d in zip(out_shapes, out_dtypes, strict=True)]

    def forward(self, arrays: list[Any], ctx: Context) -> tuple[Any, list[Any]]:
        """A new CustomOp, and its outputs."""
        types = self.types[: self.inputs]
        op = self.prop.create_operator(ctx, [list(shape) for shape, _ in types], [dtype.type for _, dtype in types])
        outputs = _zeros(self.out_types, ctx)
        op.forward(
            is_train=self.training,
            req=["write"] * len(outputs),
            in_data=arrays[: self.inputs],
            out_data=list(outputs),
            aux=arrays[self.inputs :],
        )
        return op, outputs

    def backward(self, op: Any, arrays: list[Any], outputs: list[Any], heads: Sequence[Any], ctx: Context) -> list[Any]:
        """The gradients of the inputs."""
        grads = _zeros(self.types[: self.inputs], ctx)
        op.backward(
            req=["write"] * len(grads),
            out_grad=list(heads),
            in_data=arrays[: self.inputs],
            out_data=outputs,
            in_grad=list(grads),
            aux=arrays[self.inputs :],
        )
        return grads


def _zeros(types: Sequence[ArrayType], ctx: Context) -> list[Any]:
    return [NDArray._zeros(*each, ctx) for each in types]


def _snapshots(arrays: Sequence[Any]) -> list[Any]:
    return [array._wrap(array._value, array._ctx) for array in arrays]


def _run_now(call: _Call, arrays: list[Any], ctx: Context) -> list[Any]:
    saved: list[Any] = []

    def forward(*inputs: Any) -> list[Any]:
        states = arrays[call.inputs :]
        op, outputs = call.forward([*(x.detach() for x in inputs), *states], ctx)
        saved.extend([op, _snapshots(inputs) + states, _snapshots(outputs)])
        return _snapshots(outputs)

    def backward(*heads: Any) -> list[Any]:
        op, inputs, outputs = saved
        return call.backward(op, inputs, outputs, heads, ctx)

    return call_custom(call.name, forward, backward, arrays[: call.inputs])


def _on_host(
    function: Callable[..., list[Any]],
    types: Sequence[ArrayType],
    values: Sequence[jax.Array | np.ndarray],
    training: bool,
) -> list[jax.Array]:
    """Call ``function`` on CPU arrays from compiled code.

    The callback's thread has 64-bit types off, so such values cross as pairs of words.
    """
    ctx, dtypes = Context("cpu"), [value.dtype for value in values]

    def callback(*crossed: Any) -> list[np.ndarray]:
        hosts = [
            np.array(x).view(d)[..., 0] if d in WIDE else np.array(x) for x, d in zip(crossed, dtypes, strict=True)
        ]
        with untraced(), state_of(training=training), ctx:
            results = [y.asnumpy() for y in function(*(NDArray._wrap(upload(x, ctx), ctx) for x in hosts))]
        return [y[..., None].view("uint32") if y.dtype in WIDE else y for y in results]

    words = [lax.bitcast_convert_type(x, np.uint32) if x.dtype in WIDE else x for x in values]
    crossing = [jax.ShapeDtypeStruct(*(((*s, 2), np.uint32) if d in WIDE else (s, d))) for s, d in types]
    found = jax.pure_callback(callback, crossing, *words, vmap_method="sequential")
    return [lax.bitcast_convert_type(y, d) if d in WIDE else y for y, (_, d) in zip(found, types, strict=True)]


def _kernel_of(call: _Call) -> Kernel:
    """The call as a kernel whose updates are the auxiliary states.

    A CustomOp may keep things on ``self`` for backward, so a recorded one waits under a ticket, which is a residual.
    """
    ctx, inputs, count = Context("cpu"), call.inputs, len(call.out_types)
    result_types = [*call.out_types, *call.types[inputs:]]
    waiting: dict[int, Any] = {}
    tickets = itertools.count()

    def forward(*arrays: Any) -> list[Any]:
        return [*call.forward(list(arrays), ctx)[1], *arrays[inputs:]]

    def recorded_forward(*arrays: Any) -> list[Any]:
        ticket = next(tickets) % 2**31
        waiting[ticket], outputs = call.forward(list(arrays), ctx)
        waiting.pop(ticket - _MOST_WAITING, None)
        return [*outputs, *arrays[inputs:], NDArray._wrap(upload(np.array(ticket, "int32"), ctx), ctx)]

    def backward(ticket: Any, *given: Any) -> list[Any]:
        remaining = iter(given)
        before, outputs, states, heads = (
            list(itertools.islice(remaining, n)) for n in (len(call.types), count, len(call.types) - inputs, count)
        )
        op = waiting.pop(int(ticket), None)
        if op is None:
            op, again = call.forward(_snapshots(before), ctx)
            if not _equal(again, outputs):
                raise OperatorError(
                    f"{call.name} cannot repeat its forward pass for this backward. Do not hybridize it."
                )
        unchanged = _snapshots(states)
        grads = call.backward(op, before[:inputs] + states, outputs, heads, ctx)
        if not _equal(states, unchanged):
            raise OperatorError(f"{call.name} changes an auxiliary state in a compiled backward. Do that in forward.")
        return grads

    @jax.custom_vjp
    def run(*values: jax.Array) -> list[jax.Array]:
        return _on_host(forward, result_types, values, call.training)

    def push(*values: jax.Array) -> tuple[list[jax.Array], list[jax.Array]]:
        *results, ticket = _on_host(recorded_forward, [*result_types, _TICKET], values, call.training)
        return results, [ticket, *values, *results]

    def pull(kept: list[jax.Array], heads: list[jax.Array]) -> tuple[jax.Array | None, ...]:
        given = [h if t[1] in FLOATS else np.zeros(*t) for h, t in zip(heads, call.out_types, strict=False)]
        grads = _on_host(backward, call.types[:inputs], [*kept, *given], call.training)
        return *(grad if grad.dtype in FLOATS else None for grad in grads), *[None] * (len(call.types) - inputs)

    def function(*values: jax.Array) -> Results:
        results = run(*values)
        return results[:count], results[count:]

    run.defvjp(push, pull)
    return Kernel(call.name, function, any(dtype in WIDE for _, dtype in call.out_types), calls_back=True)


def _equal(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return all(x.asnumpy().tobytes() == y.asnumpy().tobytes() for x, y in zip(these, those, strict=True))
