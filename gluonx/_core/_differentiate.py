"""``backward`` and ``grad`` on arrays: marking leaves, and checking the heads before the tape is walked."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
import numpy as np

from .._dtypes import FLOATS
from .._errors import OperatorError, UsageError
from ..base import MXNetError
from ..context import Context
from . import _held
from ._array import A, BaseArray, upload, without_gradient
from ._backward import gradients
from ._pending import Value, settled
from ._state import STATE, state_of
from ._tape import Entry, Leaf, Tracked, put

GRAD_REQS = ("write", "add", "null")


def mark(array: BaseArray, grad: BaseArray, grad_req: str) -> None:
    """Make ``array`` a leaf whose gradient lands in ``grad``."""
    if grad_req not in GRAD_REQS:
        raise UsageError(f"grad_req must be 'write', 'add' or 'null', not {grad_req!r}.")
    array._local()._entry = None if grad_req == "null" else (Leaf(grad, grad_req), 0)


def copy_to(array: A, ctx: Context) -> A:
    """A copy of ``array`` on ``ctx``. Values are immutable, so on one device it needs no work."""
    value, entry = array._local()._copied_to(ctx)
    return array._wrap(without_gradient(value) if STATE.paused_in_trace else value, ctx, entry)


@functools.lru_cache(maxsize=64)
def _small_ones(shape: tuple[int, ...], dtype: np.dtype, device: jax.Device) -> jax.Array:
    return put(np.ones(shape, dtype), device)


def _ones_like(head: BaseArray) -> Value:
    if head.size <= 4096 and STATE.trace is None:
        return _small_ones(head.shape, head._type.dtype, head._ctx._device)
    return upload(np.ones(head.shape, head.dtype), head._ctx)


def seeds(
    heads: Sequence[BaseArray], head_grads: Sequence[BaseArray | None], create_graph: bool = False
) -> list[tuple[Entry, Tracked]]:
    """Each head's entry with its gradient."""
    if len(heads) != len(head_grads):
        raise UsageError(f"There are {len(heads)} heads but {len(head_grads)} head gradients.")
    found = []
    for head, grad in zip(heads, head_grads, strict=True):
        if not isinstance(head, BaseArray) or not (grad is None or isinstance(grad, BaseArray)):
            kind = type(grad if isinstance(head, BaseArray) else head).__name__
            raise TypeError(f"Heads and their gradients must be NDArrays, not {kind}.")
        head = head._local()
        head._read()
        if head._entry is None:
            raise MXNetError(
                "This array is not on the tape, so there is nothing to differentiate. Compute it, mean() and sum() "
                "included, inside `with autograd.record():` from parameters or from arrays with attach_grad()."
            )
        if head._type.dtype not in FLOATS:
            raise OperatorError(f"Only float arrays have gradients, and this head is {head._type.dtype}.")
        found.append((head._entry, (_ones_like(head), None) if grad is None else _seed(head, grad, create_graph)))
    return found


def _seed(head: BaseArray, grad: BaseArray, create_graph: bool) -> Tracked:
    if grad.size != head.size:
        raise OperatorError(f"A head of shape {head.shape} cannot take a gradient of shape {grad.shape}.")
    with state_of(recording=create_graph):
        grad = grad.astype(head.dtype, copy=False)
        return (grad if grad.shape == head.shape else grad.reshape_like(head))._local()._operand_on(head._ctx)


def backward(
    heads: Sequence[BaseArray], head_grads: Sequence[BaseArray | None], retain_graph: bool, train_mode: bool
) -> None:
    """Fill the gradient buffers of the leaves that ``heads`` were computed from."""
    found = seeds(heads, head_grads)
    with state_of(recording=False, training=train_mode):
        _held.backward(found, [head._local()._read() for head in heads], retain_graph)


def grad(
    heads: Sequence[BaseArray],
    head_grads: Sequence[BaseArray | None],
    variables: Sequence[A],
    retain_graph: bool,
    create_graph: bool,
    train_mode: bool,
) -> list[A]:
    """The gradients of ``heads`` for ``variables``, as new arrays."""
    arrays = [variable._local() for variable in variables]
    entries = []
    for position, array in enumerate(arrays):
        if array._entry is None:
            raise MXNetError(f"Variable {position} is not on the tape. Call its attach_grad() before the recording.")
        entries.append(array._entry)
    found = seeds(heads, head_grads, create_graph)
    given = [(entry, (settled(value), source)) for entry, (value, source) in found]
    for head in heads:
        settled(head._local()._read())
    with state_of(recording=False, training=train_mode):
        totals = gradients(given, retain_graph, create_graph, set(entries))
    for position, entry in enumerate(entries):
        if entry not in totals:
            raise MXNetError(f"The heads were not computed from variable {position}. Leave it out of `variables`.")
    return [x._kind._wrap(totals[e][0], x._ctx, totals[e][1]) for x, e in zip(arrays, entries, strict=True)]
