"""A block as a pure function on JAX arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._core import (
    AutoAxes,
    Kinds,
    Trace,
    as_kind,
    clear_flag,
    leaves_of,
    map_leaves,
    mesh_of,
    needs_nd,
    owners_of,
    raise_if_flagged,
    require_wide_types,
    share,
    state_of,
    take_arrays,
    trace_call,
    types_of,
    untraced,
    unwrapped,
    watch_call,
    without_mesh,
)
from .._dtypes import WIDE, as_dtype, precision_for
from .._errors import UsageError
from ..context import current_context
from ..nd import NDArray
from ..parameter import Parameter
from ._block import Block
from ._saving import deduplicated, to_save

Arrays = dict[str, jax.Array]
_KEEP_AS_PARAMETER = (
    "A pure function cannot do that. Keep it in a Parameter with grad_req='null', which `functional` returns in the "
    "state, and draw random numbers with F.random."
)


def functional(net: Block) -> tuple[Callable[..., tuple[Any, Arrays]], Arrays, Arrays]:
    """``net`` as ``apply, params, state``, for ``jax.jit``, ``grad``, ``vmap``, ``pmap``, Optax and the like.

    ``params`` has the trainable parameters and ``state`` the others, such as running statistics, as dicts of
    ``jax.Array`` under the keys of ``save_parameters(deduplicate=True)``. ``net.load_dict({**params, **state})`` puts
    them back.

    ``apply(params, state, *inputs, training=False, key=None, axis_name=None, **kwargs)`` gives ``(output, new_state)``
    and changes nothing. ``key`` is a JAX random key, needed if the network draws random numbers. ``axis_name`` names
    the mapped axis over which SyncBatchNorm pools its statistics.

    Example:
        >>> import jax
        >>> net = nn.Dense(1, in_units=3)
        >>> net.initialize()
        >>> apply, params, state = mx.functional(net)
        >>> x = jax.numpy.ones((2, 3))
        >>> grads = jax.grad(lambda params: apply(params, state, x)[0].sum())(params)
        >>> print(grads["weight"])
        [[2. 2. 2.]]
    """
    if not isinstance(net, Block):
        raise TypeError(f"functional takes a Block, not {type(net).__name__}.")
    return as_pure(net, net)


def as_pure(
    net: Block, forward: Callable[..., Any], checks: bool = True
) -> tuple[Callable[..., tuple[Any, Arrays]], Arrays, Arrays]:
    """``functional`` for any ``forward`` that uses the parameters of ``net``.

    Without ``checks``, a bad index or the like does not raise, and the function needs no call back to Python.
    """
    parameters = parameters_of(net)
    keys = {id(parameter): key for key, parameter in parameters.items()}
    # Copies, since donating these to a jitted step must not delete the network's own.
    values = {key: _own_copy(parameter) for key, parameter in parameters.items()}
    trained = {key for key, parameter in parameters.items() if parameter.grad_req != "null"}

    def apply(
        params: Mapping[str, Any],
        state: Mapping[str, Any],
        *inputs: Any,
        training: bool = False,
        key: Any = None,
        axis_name: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, Arrays]:
        if isinstance(training, jax.core.Tracer):
            raise TypeError("training must be a Python bool. Give jax.jit static_argnames='training'.")
        given = {**params, **state}
        _check(parameters, given)
        is_np = Kinds.in_use and needs_nd(inputs, kwargs)
        given, inputs, kwargs = unwrapped((given, inputs, kwargs))

        batch = leaves_of((inputs, kwargs))
        mesh = mesh_of([*batch, *given.values()])
        axes = AutoAxes(mesh, batch)

        def supply(array: Any, owner: Any) -> jax.Array:
            if id(owner) in keys:
                return entered[keys[id(owner)]] if mesh.explicit_axes else _as_value(given[keys[id(owner)]])
            with untraced():
                # A value that is tied to one device cannot meet those on a mesh.
                return share(array._value) if mesh.empty else _untied(array.asnumpy())

        def run(*args: Any, **kwargs: Any) -> Any:
            watch_call(net)
            return forward(*args, **kwargs)

        ctx = current_context()
        trace = Trace(ctx, supply, lambda: _first_key(net, axes.enter(key)))
        trace.axis_name, trace.pooling, trace.owners = axis_name, axis_name is not None, owners_of(parameters.values())
        trace.faults = [] if checks else None
        with axes.scope(), trace.running(training=bool(training), recording=bool(training)):
            # Not on demand, as that may be inside a loop's body.
            entered = {name: axes.enter(_as_value(value)) for name, value in given.items() if mesh.explicit_axes}
            args, kwargs = map_leaves(lambda leaf: _as_input(axes.enter(leaf)), (inputs, kwargs))
            args, kwargs = as_kind(Kinds.np, (args, kwargs)) if is_np else (args, kwargs)
            arrays, call = take_arrays(NDArray, (args, kwargs))
            try:
                outputs, structure = take_arrays(NDArray, run(*args, **kwargs))
            finally:
                outcome = trace.outcome()
            results = [array._value for array in outputs]
            written = {key: each.proxy._value for key, each in trace.captures.items() if each.proxy._buffer.version}
            owners, faults = trace.owners, trace.faults
        if faults and (flag := written.pop(id(clear_flag(NDArray, ctx)), None)) is not None:
            raise_if_flagged(axes.leave(flag, like=np.zeros(2)), faults)
        if outcome.carried or outcome.spent:
            with state_of(training=bool(training), recording=bool(training)):
                program = trace_call("functional", run, call, types_of(arrays), ctx, pooling=False)
            program.refuse_carried_state(f"{type(net).__name__}'s forward", _KEEP_AS_PARAMETER)
        for array in written:
            if id(owners.get(array)) not in keys:
                place = outcome.places.get(array)
                what = place.slot.describe(place.path) if place else "an array that is not one of its parameters"
                raise UsageError(f"{type(net).__name__}'s forward changes {what} in place. {_KEEP_AS_PARAMETER}")
        changed = {keys[id(owners[array])]: value for array, value in written.items()}
        if lost := changed.keys() - state.keys():
            raise UsageError(f"The forward pass changes {', '.join(sorted(lost))}. Pass these in state, not params.")
        changed = {name: axes.leave(value, like=given[name]) for name, value in changed.items()}
        return structure.rebuild(list(map(axes.leave, results))), {**state, **changed}

    params = {key: value for key, value in values.items() if key in trained}
    return apply, params, {key: value for key, value in values.items() if key not in trained}


def parameters_of(net: Block) -> dict[str, Parameter]:
    """The parameters that ``functional`` gives values for, under its keys."""
    parameters = deduplicated(to_save(net))
    if net._has_run:  # a child that is never called keeps its deferred shapes
        return {key: p for key, p in parameters.items() if p._data is not None or not p._deferred_init}
    return parameters


def _own_copy(parameter: Parameter) -> jax.Array:
    """Its value on its first device but not tied to it, so that ``jit`` may place it with the other arguments."""
    with without_mesh(), jax.default_device(parameter.list_ctx()[0]._device):
        return _untied(parameter._reduce().asnumpy())


def _untied(host: np.ndarray) -> jax.Array:
    with precision_for([host.dtype]):
        return jax.device_put(host)


def _as_value(value: Any) -> jax.Array:
    if isinstance(value, jax.Array):
        return value
    converted = jnp.asarray(value)
    if converted.dtype.kind in "iu" and not np.array_equal(np.asarray(value).astype(converted.dtype), value):
        raise UsageError(
            f"These integers do not fit JAX's {converted.dtype}. Call apply inside `with jax.enable_x64(True):`."
        )
    return converted


def _as_input(leaf: Any) -> Any:
    return NDArray(_as_value(leaf)) if isinstance(leaf, (jax.Array, np.ndarray)) else leaf


def _check(parameters: Mapping[str, Parameter], given: Mapping[str, Any]) -> None:
    problems = [f"'{key}' is not a parameter of the network" for key in given if key not in parameters]
    for key, parameter in parameters.items():
        if key not in given:
            problems.append(f"'{key}' is missing")
        elif given[key].shape != parameter.shape:
            problems.append(f"'{key}' has shape {given[key].shape}, but the parameter needs {parameter.shape}")
        elif as_dtype(parameter.dtype) in WIDE:
            require_wide_types(f"Parameter '{key}'", [given[key]])
    if problems:
        raise UsageError("\n  ".join(["params and state do not fit the network:", *problems]))


def _first_key(net: Block, key: Any) -> jax.Array:
    if key is None:
        raise UsageError(f"{type(net).__name__} draws random numbers. Pass key=jax.random.key(seed) to apply.")
    # Draws count upwards from the first key, so keys made from neighbouring seeds have to be moved apart.
    return jax.random.bits(key() if callable(key) else key, (2,), jnp.uint32)
