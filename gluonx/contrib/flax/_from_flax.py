"""A Flax module as a Block."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen, nnx

from ... import autograd, nd
from ..._core import (
    active_trace,
    context_of,
    draw_keys,
    is_sharded,
    map_leaves,
    on_nd,
    share,
    take_arrays,
    untraced,
    unwrapped,
)
from ..._dtypes import FLOATS, SUPPORTED, as_dtype, precision_for
from ..._errors import OperatorError, UsageError
from ..._streams import STREAMS
from ...block import HybridBlock, is_symbolic
from ...context import Context, current_context
from ...nd import NDArray
from ...parameter import Forthcoming, Parameter, ParameterDict, Preset
from ._dependence import passed_on, uses_key
from ._modules import Arrays, Call, Linen, NeedsKey, Nnx


def from_flax(module: Any, *given: Any, prefix: str | None = None) -> FlaxBlock:
    """An NNX or Linen module as a Block, whose parameters train with ``Trainer`` and save with the rest.

    An NNX module brings its values, and is left as it is. For a Linen module, ``given`` is its variables, or example
    inputs to make them from; with neither, they are made in the first call or taken from the first load.

    The module is in training mode when ``autograd`` is. Its batch statistics are parameters with ``grad_req="null"``,
    and it draws from gluonx's random streams.
    """
    return FlaxBlock(module, *given, prefix=prefix)


class FlaxBlock(HybridBlock):
    """What ``from_flax`` makes. It takes the module's arguments, with NDArrays for arrays, and gives NDArrays."""

    def __init__(self, module: Any, *given: Any, prefix: str | None = None) -> None:
        if not isinstance(module, (nnx.Module, linen.Module)) or not callable(module):
            raise TypeError(f"from_flax takes an instance of an NNX or Linen module with a __call__, not {module!r}.")
        self._kind = type(module).__name__
        super().__init__(prefix)
        self._fixed: Arrays = {}  # variables that no Parameter can hold
        self._drawing_modes: set[bool] = set()
        self._module: Any
        if isinstance(module, nnx.Module):
            if given:
                raise UsageError(f"The NNX module {self._kind} has its variables already. Pass it alone.")
            self._module = Nnx(module)
            self._hold(Nnx.arrays_of(module))
            return
        if module.scope is not None:
            module, variables = module.unbind()
            given = given or (variables,)
        self._module = Linen(module)
        if len(given) == 1 and isinstance(given[0], Mapping) and given[0].keys() & {"params", "batch_stats"}:
            self._hold(self._module.arrays_of(given[0]))
        elif len(given) == 1 and isinstance(given[0], Mapping):
            raise UsageError(f"Give from_flax all of {self._kind}'s variables, as in {{'params': ...}}.")
        elif given:
            self._hold(self._initial_arrays((given, {})))
        else:
            self._set_parameters({"variables": Forthcoming(f"{self.prefix}variables")})

    def _alias(self) -> str:
        return self._kind.lower()

    def __repr__(self) -> str:
        return f"FlaxBlock({self._kind})"

    def unwrap(self, ctx: Context | None = None) -> Any:
        """Its present values in Flax's form: a new NNX module, or a Linen module's variables.

        They are those on ``ctx``, or by default the mean of the contexts' copies.
        """
        values = {key: p._reduce() if ctx is None else p.data(ctx) for key, p in self._reg_params.items()}
        with precision_for(value._type.dtype for value in values.values()):
            return self._module.unwrap(self._fixed | {key: jnp.array(x.asnumpy()) for key, x in values.items()})

    def cast(self, dtype: Any) -> None:
        """Convert its float parameters to ``dtype``. Counters stay integers."""
        for parameter in self._reg_params.values():
            if as_dtype(parameter.dtype) in FLOATS:
                parameter.cast(dtype)

    @property
    def _forthcoming(self) -> Forthcoming | None:
        found = self._reg_params.get("variables")
        return found if isinstance(found, Forthcoming) else None

    def _set_parameters(self, parameters: Mapping[str, Parameter]) -> None:
        self._reg_params = dict(parameters)
        self._params = ParameterDict(self.prefix)
        self._params.update({parameter.name: parameter for parameter in parameters.values()})

    def _hold(self, arrays: Arrays, forthcoming: Forthcoming | None = None) -> None:
        """Make a parameter of each array, with the settings that ``forthcoming`` has kept."""
        parameters, dtype = {}, forthcoming and forthcoming.cast_to
        for key, value in arrays.items():
            value = value if hasattr(value, "dtype") else jnp.asarray(value)
            trained = self._module.is_trained(key) and jnp.issubdtype(value.dtype, jnp.inexact)
            if value.dtype in SUPPORTED and value.size:
                name, host = self.prefix + key.replace(".", "_"), np.asarray(value)
                parameters[key] = Preset(name, host.astype(dtype) if dtype and host.dtype in FLOATS else host, trained)
            elif trained and value.size:
                raise TypeError(f"{self._kind}'s parameter {key} is {value.dtype}, which no NDArray can be.")
            else:
                self._fixed[key] = value
        if forthcoming is not None:
            forthcoming.pass_settings_to(parameters.values())
        self._set_parameters(parameters)

    def _initial_arrays(self, call: Call) -> Arrays:
        def example(x: Any) -> Any:
            if isinstance(x, NDArray):
                x = share(x._read()) if x._buffer.trace is None else x._type
            is_array = hasattr(x, "shape") and hasattr(x, "dtype")
            has_value = isinstance(x, (jax.Array, np.ndarray)) and not isinstance(x, jax.core.Tracer)
            return x if not is_array else jnp.asarray(x) if has_value else jnp.zeros(x.shape, x.dtype)

        with untraced():
            key = jax.random.key(STREAMS.host.integers(2**31))
            return self._module.initial(map_leaves(example, call), key)

    @contextlib.contextmanager
    def _expecting(self, values: Mapping[str, Any]) -> Iterator[None]:
        """During a load: take the variables that are still to come from ``values``, unless the load fails."""
        forthcoming = self._forthcoming
        if forthcoming is None or not values:
            yield
            return
        self._hold({key: np.zeros(value.shape, value.dtype) for key, value in values.items()}, forthcoming)
        try:
            yield
        except BaseException:
            self._set_parameters({"variables": forthcoming})
            raise
        forthcoming.become(self._reg_params.values())

    @on_nd
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the module."""
        if is_symbolic(args, kwargs):
            raise OperatorError("A graph cannot express a Flax module. Deploy it with gluonx.export_stablehlo().")
        ctx = context_of(take_arrays(NDArray, (args, kwargs))[0]) or current_context()
        if (forthcoming := self._forthcoming) is not None:
            with forthcoming._lock, ctx:
                if self._forthcoming is not None:  # another thread may have come first
                    self._hold(self._initial_arrays((args, kwargs)), forthcoming)
                    forthcoming.become(self._reg_params.values())
        own = {key: parameter.data(ctx) for key, parameter in self._reg_params.items()}
        # A trace sees to 64-bit types itself.
        dtypes = (
            [] if active_trace() else [x._type.dtype for x in [*own.values(), *take_arrays(NDArray, (args, kwargs))[0]]]
        )
        with precision_for(dtypes):
            output, changed = self._apply(self._fixed | unwrapped(own), unwrapped((args, kwargs)), ctx)
            for key, value in changed.items():
                self._write_back(key, value, own.get(key), ctx)
            return jax.tree.map(
                lambda y: NDArray(y, None if is_sharded(y) else ctx) if isinstance(y, jax.Array) else y, output
            )

    def _apply(self, arrays: Arrays, call: Call, ctx: Context) -> tuple[Any, Arrays]:
        """The output, and the variables that changed."""
        training = autograd.is_training()

        def run(key: Any, given: Arrays = arrays) -> tuple[Any, Arrays]:
            return self._module.apply(given, call, training, key)

        key, (output, after) = self._with_key(run, training, ctx)
        changed = {name: value for name, value in after.items() if name in arrays and value is not arrays[name]}
        if active_trace() is not None and any(map(self._module.is_trained, changed)):
            for name in passed_on(lambda given: run(key, arrays | given)[1], {name: arrays[name] for name in changed}):
                del changed[name]
        return output, changed

    def _with_key(self, run: Callable[[Any], Any], training: bool, ctx: Context) -> tuple[Any, Any]:
        """A key and ``run(key)``. Drawing one that is not needed would make ``functional`` ask for it."""
        if training not in self._drawing_modes:
            try:
                if active_trace() is not None:  # a failed try must leave nothing in the program
                    jax.eval_shape(lambda: run(None)[1])
                return None, run(None)
            except NeedsKey:
                if uses_key(run):
                    self._drawing_modes.add(training)
        words = draw_keys(ctx) if training in self._drawing_modes else jnp.zeros(2, jnp.uint32)
        key = jax.random.wrap_key_data(words, impl="threefry2x32")  # type: ignore[arg-type]  # it takes NumPy too
        return key, run(key)

    def _write_back(self, key: str, value: Any, array: NDArray | None, ctx: Context) -> None:
        if array is None or np.shape(value) != array.shape:
            raise OperatorError(
                f"{self._kind} changes its variable {key} to {jax.typeof(value).str_short()}. A Block's state keeps "
                "its shape, and is of a dtype that NDArrays have, such as float32 or int32."
            )
        array._update(nd.from_jax(jnp.asarray(value, array.dtype), ctx)._local()._read())
