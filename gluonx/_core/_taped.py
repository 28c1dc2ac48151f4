"""Recording the user's own JAX code on the tape.

While recording, JAX code gets a recorded array as a ``Taped`` tracer. ``_TapeTrace`` is then JAX's interpreter until
the recording ends: it runs each primitive eagerly, as a kernel with a tape node if an operand is taped.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from .._compiler import calls_back, has_called_onednn, jax_evaluator, jax_interpreter
from .._dtypes import FLOATS, WIDE
from ..base import MXNetError
from ._array import BaseArray, without_gradient
from ._cache import Cache
from ._dispatch import apply
from ._kernel import InlineKernel, Kernel
from ._meshes import off_mesh
from ._ownership import share
from ._pending import Pending, settled
from ._state import STATE, state_of
from ._tape import live
from ._types import Results, Shaped

_OFF_THE_TAPE = (
    "A recorded array reaches JAX code from inside a JAX transformation, where backward cannot see it. Take x.asjax() "
    "before the transformation and pass it as an argument, hybridize the block, or use x.detach() if no gradient is "
    "wanted."
)


def _to_real(value: jax.Array) -> jax.Array:
    """The tape differentiates only NDArray's float types, so complex and 8-bit floats are converted to those."""
    if jnp.issubdtype(value.dtype, jnp.complexfloating):
        return jnp.stack([value.real, value.imag])
    return value.astype("float32") if value.dtype not in FLOATS and jnp.issubdtype(value.dtype, jnp.floating) else value


def _from_real(value: jax.Array, dtype: np.dtype) -> jax.Array:
    if value.dtype == dtype:
        return value
    return jax.lax.complex(*value) if jnp.issubdtype(dtype, jnp.complexfloating) else value.astype(dtype)


def _of_value(name: str) -> property:
    return property(lambda self: getattr(self.to_concrete_value(), name))


class Taped(jax.core.Tracer):
    """A ``jax.Array`` that has a place on the tape. Unlike other tracers it has a value, which can be read."""

    def __init__(self, array: BaseArray, like: Shaped) -> None:
        super().__init__(_TRACE, jax.core.ShapedArray(like.shape, like.dtype, getattr(like, "weak_type", False)))
        self.array = array

    def to_concrete_value(self) -> jax.Array:
        """Its value, off the tape."""
        return share(_from_real(settled(self.array._read()), self.dtype))

    def full_lower(self) -> jax.Array:
        """JAX asks for this when the tape's interpreter is not running, as after the recording."""
        if not (_is_recording() and live(self.array._entry)):
            return self.to_concrete_value()
        if STATE.following_jax and jax_interpreter() not in (jax_evaluator(), None):
            return self
        raise MXNetError(_OFF_THE_TAPE)

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        return self.to_concrete_value().__array__(*args, **kwargs)

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        return self.to_concrete_value().__dlpack__(*args, **kwargs)

    def __float__(self) -> float:
        return float(self.to_concrete_value())

    def __int__(self) -> int:
        return int(self.to_concrete_value())

    def __format__(self, spec: str) -> str:
        return format(self.to_concrete_value(), spec)

    def __str__(self) -> str:
        return str(self.to_concrete_value())

    def __repr__(self) -> str:
        return repr(self.to_concrete_value())

    def __reduce__(self) -> str | tuple[object, ...]:
        return self.to_concrete_value().__reduce__()

    def block_until_ready(self) -> Taped:
        """Wait for its value."""
        self.to_concrete_value().block_until_ready()
        return self

    item, tolist, tobytes, devices = map(_of_value, ("item", "tolist", "tobytes", "devices"))
    device, sharding, committed = map(_of_value, ("device", "sharding", "committed"))
    unsafe_buffer_pointer = _of_value("unsafe_buffer_pointer")


class _Step(NamedTuple):
    kernel: Kernel
    results: Sequence[Shaped]


@off_mesh
def _step(name: str, function: Callable[..., object], types: Sequence[Shaped], kind: type[Kernel]) -> _Step:
    """Trace ``function`` into a kernel of class ``kind``, whose operands and results are converted by ``_to_real``."""
    jaxpr = jax.make_jaxpr(function)(*types)
    if any(isinstance(constant, Taped) for constant in jaxpr.consts):
        raise MXNetError(_OFF_THE_TAPE)

    def run(*operands: jax.Array) -> Results:
        given = [_from_real(value, like.dtype) for value, like in zip(operands, types, strict=True)]
        return [_to_real(result) for result in core.jaxpr_as_fun(jaxpr)(*given)], ()

    kernel = kind(name, run, jax.enable_x64.value, calls_back=any(map(calls_back, jaxpr.jaxpr.eqns)))
    return _Step(kernel, jaxpr.out_avals)


_STEPS: defaultdict[core.Primitive, Cache[_Step]] = defaultdict(Cache)


def _primitive_step(
    primitive: core.Primitive, params: dict[str, object], types: tuple[jax.ShapeDtypeStruct, ...]
) -> _Step:
    def bind(*operands: jax.Array) -> object:
        return primitive.bind(*operands, **params)

    steps, key = _STEPS[primitive], (*params.items(), types, jax.enable_x64.value)
    return steps.get(key) or steps.add(key, _step(primitive.name, bind, types, Kernel))


def _types(operands: Sequence[jax.Array]) -> tuple[jax.ShapeDtypeStruct, ...]:
    return tuple(jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in map(jax.typeof, operands))


def _run(step: _Step, operands: Sequence[jax.Array]) -> list[jax.Array]:
    first = next(x.array for x in operands if isinstance(x, Taped))
    with state_of(trace=None, recording=True):
        given = [x.array if isinstance(x, Taped) else jnp.asarray(x) for x in operands]
        arrays = apply(first._kind, step.kernel, given, first._ctx)[0]
        return [_taped_if_needed(array, like) for array, like in zip(arrays, step.results, strict=True)]


def _taped_if_needed(array: BaseArray, like: Shaped) -> jax.Array:
    wants_gradient = array._entry is not None and array._type.dtype in FLOATS
    # Reading a pending value would close a SyncBatchNorm's rendezvous early.
    return (
        Taped(array, like)
        if wants_gradient or type(array._read()) is Pending
        else share(_from_real(array._value, like.dtype))
    )


def _is_recording() -> bool:
    """Whether the tape is on. ``functional``'s trace is JAX code like any other, whatever mode it runs in."""
    return STATE.recording if STATE.trace is None else STATE.trace.recorded_outside


def _is_followed(operands: Sequence[jax.Array]) -> bool:
    return _is_recording() and any(isinstance(operand, Taped) for operand in operands)


def _values(operands: Sequence[jax.Array]) -> list[jax.Array]:
    return [operand.to_concrete_value() if isinstance(operand, Taped) else operand for operand in operands]


class _TapeTrace(jax.core.Trace):
    @property
    def is_eager(self) -> bool:
        """Whether gluonx's kernels run at once, on plain values."""
        return STATE.trace is None

    def stage_value(self, value: jax.Array) -> jax.Array:
        with jax.core.eval_context():
            return value if isinstance(value, Taped) else jax_evaluator().stage_value(value)

    def process_primitive(
        self, primitive: core.Primitive, operands: Sequence[jax.Array], params: dict[str, Any], /
    ) -> Any:
        with jax.core.eval_context():
            if not _is_followed(operands):
                return jax_evaluator().process_primitive(primitive, _values(operands), params)
            step = _primitive_step(primitive, params, _types(operands))
            try:
                results = _run(step, operands)
            except (ValueError, NotImplementedError):  # it has no gradient, which matters only if backward gets here
                results = _run(step._replace(kernel=InlineKernel(primitive.name, step.kernel.function)), operands)
        return results if primitive.multiple_results else results[0]

    def _process(self, method: str, position: int, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """One of the interpreter's methods that take Python functions, with its operands at ``position``."""
        operands = arguments[position]

        def process(*values: jax.Array) -> Any:
            with core.take_current_trace() as trace:
                return getattr(trace, method)(*arguments[:position], values, *arguments[position + 1 :], **options)

        with jax.core.eval_context():
            if not _is_followed(operands):
                return process(*_values(operands))
            return _run(_step(arguments[0].name, process, _types(operands), InlineKernel), operands)

    def process_call(self, *arguments: Any, **options: Any) -> Any:
        return self._process("process_call", 2, arguments, options)

    def process_custom_jvp_call(self, *arguments: Any, **options: Any) -> Any:
        return self._process("process_custom_jvp_call", 3, arguments, options)

    def process_custom_vjp_call(self, *arguments: Any, **options: Any) -> Any:
        return self._process("process_custom_vjp_call", 4, arguments, options)

    def process_shard_map(self, primitive: Any, function: Any, operands: Any, *arguments: Any, **options: Any) -> Any:
        if _is_followed(operands):
            raise MXNetError("backward cannot see through a bare shard_map. Wrap it in jax.jit.")
        with jax.core.eval_context():
            process = jax_evaluator().process_shard_map  # type: ignore[attr-defined]
            return process(primitive, function, _values(operands), *arguments, **options)


_TRACE = _TapeTrace()


def _handed_over(array: BaseArray) -> jax.Array:
    value = share(array._value)
    # `unsafe_buffer_pointer` would wait for it while holding the GIL, which a convolution needs.
    if has_called_onednn() and not array._ctx._is_gpu and not isinstance(value, jax.core.Tracer):
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # it raises again when it is read
            value.block_until_ready()
    return value


def for_jax(array: BaseArray) -> jax.Array:
    """The array as JAX code gets it. Where backward cannot follow, it raises."""
    if not STATE.recording or STATE.trace is not None:
        return without_gradient(array._value) if STATE.paused_in_trace else _handed_over(array)
    if jax_interpreter() is jax_evaluator():
        # The user's code runs after this returns, so no `with` can scope it. `stop_following` undoes it.
        core.set_current_trace(_TRACE).__enter__()
        STATE.following_jax = True
    value = array._read()
    if isinstance(value, jax.core.Tracer) or not STATE.following_jax:
        if live(array._entry):
            raise MXNetError(_OFF_THE_TAPE)
        return _handed_over(array)
    if value.dtype in WIDE & FLOATS and live(array._entry) and not jax.enable_x64.value:
        raise MXNetError(
            "JAX code would narrow this recorded float64 array to float32. Run it inside `with jax.enable_x64(True):`, "
            'hybridize the block, or convert the array with astype("float32").'
        )
    value, entry = array._copied_to(array._ctx)
    if isinstance(value, jax.core.Tracer) and entry is not None:  # jit would keep it for its later calls
        raise MXNetError(_OFF_THE_TAPE)
    return _taped_if_needed(array._wrap(value, array._ctx, entry), value)


def stop_following() -> None:
    """Give JAX its own interpreter back."""
    STATE.following_jax = False
    if jax_interpreter() is _TRACE:
        core.set_current_trace(jax_evaluator()).__enter__()
