"""A block as a pure function on JAX arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._core import Trace, require_wide_types, share, take_arrays, untraced, unwrapped
from .._dtypes import WIDE, as_dtype, precision_for
from .._errors import UsageError
from ..context import current_context
from ..nd import NDArray
from ..parameter import Parameter
from ._block import Block
from ._saving import deduplicated, to_save

Arrays = dict[str, jax.Array]


def functional(net: Block) -> tuple[Callable[..., tuple[Any, Arrays]], Arrays, Arrays]:
    """``net`` as ``apply, params, state``, for ``jax.jit``, ``grad``, ``vmap``, ``pmap``, Optax and the like.

    ``params`` has the trainable parameters and ``state`` the others, such as running statistics, as dicts of
    ``jax.Array`` under the keys of ``save_parameters(deduplicate=True)``. ``net.load_dict({**params, **state})`` puts
    them back.

    ``apply(params, state, *inputs, training=False, key=None, axis_name=None, **kwargs)`` gives ``(output, new_state)``
    and changes nothing. ``key`` is a JAX random key, needed if the network draws random numbers. ``axis_name`` names
    the mapped axis over which SyncBatchNorm pools its statistics.
    """
    if not isinstance(net, Block):
        raise TypeError(f"functional takes a Block, not {type(net).__name__}.")
    return as_pure(net, net)


def as_pure(net: Block, forward: Callable[..., Any]) -> tuple[Callable[..., tuple[Any, Arrays]], Arrays, Arrays]:
    """``functional`` for any ``forward`` that uses the parameters of ``net``."""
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
        given, inputs, kwargs = unwrapped((given, inputs, kwargs))

        def supply(array: Any, owner: Any) -> jax.Array:
            if id(owner) in keys:
                return _as_value(given[keys[id(owner)]])
            with untraced():
                return share(array._value)

        trace = Trace(current_context(), supply, lambda: _first_key(net, key))
        trace.axis_name, trace.pooling = axis_name, axis_name is not None
        with trace.running(training=bool(training), recording=bool(training)):
            args, kwargs = jax.tree.map(_as_input, (inputs, kwargs))
            outputs, structure = take_arrays(NDArray, forward(*args, **kwargs))
            output = structure.rebuild([array._value for array in outputs])
            changed = {
                keys[id(capture.owner)]: capture.proxy._value
                for capture in trace.captures.values()
                if id(capture.owner) in keys and capture.proxy._buffer.version
            }
        if lost := changed.keys() - state.keys():
            raise UsageError(f"The forward pass changes {', '.join(sorted(lost))}. Pass these in state, not params.")
        return output, {**state, **changed}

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
    host = parameter._reduce().asnumpy()
    with jax.default_device(parameter.list_ctx()[0]._device), precision_for([host.dtype]):
        return jax.device_put(host)


def _as_value(value: Any) -> jax.Array:
    return value if isinstance(value, jax.Array) else jnp.asarray(value)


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
