"""The two methods of Symbol that make an Executor."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .._core import GRAD_REQS
from .._errors import OperatorError, UsageError
from ..context import Context
from ..nd import NDArray, sparse
from ..symbol import Symbol
from ._executor import Executor
from ._sparse import row_sparse_gradients
from ._types import types_in


def refuse_other_contexts(group2ctx: Mapping[str, Any] | None, ctx: Context) -> None:
    """Raise if parts of a graph are to run elsewhere than on ``ctx``."""
    if any(place != ctx for place in (group2ctx or {}).values()):
        raise NotImplementedError(
            "gluonx does not split one graph over several contexts. Leave the groups' contexts out, and pass "
            "memory_budget= if it does not fit. Or bind each part by itself, as a Module with inputs_need_grad."
        )


def _checked(ctx: Any, group2ctx: Mapping[str, Context] | None) -> Context:
    if not isinstance(ctx, Context):
        raise TypeError(f"ctx must be one context, such as cpu(), not {ctx!r}. For several, use a Module.")
    refuse_other_contexts(group2ctx, ctx)
    _ = ctx._device
    return ctx


def _by_name(given: Any, names: Sequence[str], what: str) -> dict[str, Any]:
    """The entries for ``names`` of a dict, or of a list in their order, without None."""
    if isinstance(given, list | tuple):
        if len(given) != len(names):
            raise OperatorError(f"{what} has {len(given)} entries, but the graph has {len(names)}: {names[:8]}.")
        given = dict(zip(names, given, strict=True))
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{what} must be a list or a dict, not a {type(given).__name__}.")
    return {name: given[name] for name in names if given and given.get(name) is not None}


def _requests(grad_req: Any, names: Sequence[str]) -> dict[str, str]:
    """The ``grad_req`` of each argument that is to have a gradient."""
    found = dict.fromkeys(names, grad_req) if isinstance(grad_req, str) else _by_name(grad_req, names, "grad_req")
    if bad := [req for req in found.values() if req not in GRAD_REQS]:
        raise UsageError(f"grad_req must be 'write', 'add' or 'null', not {bad[0]!r}.")
    return {name: req for name, req in found.items() if req != "null"}


def _arrays(given: Any, names: Sequence[str], what: str, ctx: Context, needed: Collection[str]) -> dict[str, NDArray]:
    found = _by_name(given, names, what)
    if missing := [name for name in needed if name not in found]:
        raise OperatorError(f"{what} has no array for {', '.join(missing[:8])}. simple_bind() makes all arrays itself.")
    for name, array in found.items():
        if not isinstance(array, NDArray):
            raise TypeError(f"In {what}, '{name}' must be an NDArray, not a {type(array).__name__}.")
        if array.context._device != ctx._device:
            raise OperatorError(f"In {what}, '{name}' is on {array.context}, not {ctx}. Move it with as_in_context().")
    return found


def bind(
    self: Symbol,
    ctx: Context,
    args: Any,
    args_grad: Any = None,
    grad_req: Any = "write",
    aux_states: Any = None,
    group2ctx: Mapping[str, Context] | None = None,
    shared_exec: Executor | None = None,
    *,
    memory_budget: Any = None,
) -> Executor:
    """An Executor that works on your arrays.

    Args:
        args, aux_states: An array for each of ``list_arguments()`` and ``list_auxiliary_states()``, as a list or
            a dict.
        args_grad: Arrays for the gradients that are wanted, likewise.
        grad_req: ``"write"``, ``"add"`` or ``"null"``, or those in a list or a dict.
        group2ctx: Refused if it names another context.
        shared_exec: Has no effect, since no memory is set aside for intermediate results.
        memory_budget: As for ``Block.hybridize``. It takes the place of any ``force_mirroring`` marks.
    """
    ctx, names, states = _checked(ctx, group2ctx), self.list_arguments(), self.list_auxiliary_states()
    arrays = _arrays(args, names, "args", ctx, names) | _arrays(aux_states, states, "aux_states", ctx, states)
    buffers = _arrays(args_grad, names, "args_grad", ctx, ())
    grads = {name: (buffers[name], req) for name, req in _requests(grad_req, names).items() if name in buffers}
    for name, (grad, _) in grads.items():
        if (grad.shape, grad.dtype) != (arrays[name].shape, arrays[name].dtype):
            raise OperatorError(f"The gradient of '{name}' must have its shape {arrays[name].shape} and its dtype.")
    symbol = self.__copy__()
    types = types_in(symbol, *({name: getattr(x, key) for name, x in arrays.items()} for key in ("shape", "dtype")))
    return Executor(symbol, ctx, types, arrays, grads, budget=memory_budget)


def simple_bind(
    self: Symbol,
    ctx: Context,
    grad_req: Any = "write",
    type_dict: Mapping[str, Any] | None = None,
    stype_dict: Mapping[str, str] | None = None,
    group2ctx: Mapping[str, Context] | None = None,
    shared_arg_names: Collection[str] | None = None,
    shared_exec: Executor | None = None,
    shared_buffer: dict[str, NDArray] | None = None,
    *,
    memory_budget: Any = None,
    **kwargs: Any,
) -> Executor:
    """``bind`` to new arrays of zeros, given the inputs' shapes by name, as in ``data=(32, 100)``.

    Args:
        type_dict: Dtypes by name. The others follow from them, or are float32.
        stype_dict: Has no effect. Storage is dense.
        shared_arg_names, shared_exec: Use that executor's arrays for these arguments, and for all auxiliary states.
        shared_buffer: Arrays to use for the other arguments where shape and dtype agree. New ones are added to it.
    """
    ctx, symbol, known = _checked(ctx, group2ctx), self.__copy__(), set(self.list_inputs())
    # As in MXNet, one set of shapes may serve a graph and its parts.
    types = types_in(symbol, *({k: v for k, v in each.items() if k in known} for each in (kwargs, type_dict or {})))
    arrays = {name: NDArray._zeros(*like, ctx) for name, like in types.variables.items()}
    buffers: dict[str, Any] = {}
    if shared_exec is not None:
        buffers = {name: shared_exec.grad_dict.get(name) for name in shared_arg_names or ()}
        for name, array in (shared_exec.arg_dict | shared_exec.aux_dict).items():
            if name in arrays and (name in buffers or name in shared_exec.aux_dict):
                if (array.shape, array.dtype, array.context) != (arrays[name].shape, arrays[name].dtype, ctx):
                    raise OperatorError(f"'{name}' cannot be shared: here it is {types.variables[name]} on {ctx}.")
                arrays[name] = array
    for name in symbol.list_arguments() if shared_buffer is not None else ():
        if name not in buffers and shared_buffer is not None:
            old, new = shared_buffer.get(name), arrays[name]
            fits = old is not None and (old.shape, old.dtype, old.context) == (new.shape, new.dtype, ctx)
            arrays[name] = shared_buffer[name] = old if fits and old is not None else new
    for name in row_sparse_gradients(symbol):
        if buffers.get(name) is None:
            buffers[name] = sparse.RowSparseNDArray._zeros(*types.variables[name], ctx)
    grads = {
        name: (arrays[name]._zeros_like() if buffers.get(name) is None else buffers[name], req)
        for name, req in _requests(grad_req, symbol.list_arguments()).items()
    }
    return Executor(symbol, ctx, types, arrays, grads, budget=memory_budget)
