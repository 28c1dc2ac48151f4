"""Turning a function of ``jax.numpy`` into one on ``ndarray``, behind the dispatch that ``nd``'s operators use."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .._core import (
    BaseArray,
    Deferred,
    Kinds,
    Results,
    SharedKernel,
    active_export,
    active_policy,
    active_trace,
    apply,
    as_kind,
    call,
    context_of,
    fit_numbers,
    graph_writer,
    is_recording,
    live,
    upload,
)
from .._dtypes import FLOAT32, FLOATS, HALVES, WIDE, as_dtype
from .._errors import OperatorError
from ..base import MXNetError
from ..context import Context, _as_context
from ..ops import OPERATORS, Operator, rounded

# Arguments that decide a result's shape, or that JAX wants as plain values for another reason.
_STATIC = frozenset("axes axis decimals indices_or_sections kth obj pad_width repeats reps shape shift".split())
_RENAMED = {"newshape": "shape", "a_min": "min", "a_max": "max", "interpolation": "method"}
# NumPy's options for memory layout and the choice of algorithm, with the values that change no result here.
_IDLE = {"order": (None, "C", "K"), "kind": (None, "quicksort", "mergesort", "heapsort", "stable"), "subok": (False,)}
_NARROWER = {"float64": "float32", "int64": "int32", "uint64": "int32", "uint32": "int32"}
_OPERAND = object()


def converted(value: Any, ctx: Context | None = None, dtype: Any = None) -> Any:
    """An ``ndarray`` from host data. It is float32 unless ``dtype`` is given, or the data is an array itself."""
    ctx, Kinds.in_use = _as_context(ctx), True
    if dtype is None and isinstance(value, np.ndarray | np.generic):
        dtype = {"u": "uint8" if value.itemsize == 1 else "int64"}.get(value.dtype.kind, value.dtype)
    try:
        if value is None:
            raise TypeError("None holds no numbers")
        host = np.array(np.asarray(value), as_dtype(dtype), order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"An array needs numbers in a regular form, and a supported dtype: {error}") from None
    return Kinds.np._wrap(upload(host, ctx), ctx)


def plain(value: Any) -> Any:
    """An argument with tuples for its lists, and Python's numbers for its arrays."""
    if isinstance(value, BaseArray | np.ndarray | np.generic | jax.Array):
        host = np.asarray(value)
        is_whole = host.dtype in FLOATS and isinstance(value, BaseArray) and (host == np.floor(host)).all()
        value = (host.astype(np.int64) if is_whole else host).tolist()
    return tuple(map(plain, value)) if isinstance(value, list | tuple | range) else value


def _holds_arrays(value: Any) -> bool:
    return isinstance(value, BaseArray) or (isinstance(value, list | tuple) and any(map(_holds_arrays, value)))


def _template(value: Any, operands: list[Any], is_sequence: bool) -> Hashable:
    """``value`` with its arrays and numbers moved to ``operands``."""
    if isinstance(value, Deferred):
        if value.array is None:
            raise value.unknown("a function of np")
        value = value.array
    if isinstance(value, list | tuple | range) and (is_sequence or _holds_arrays(value)):
        items = tuple(_template(item, operands, False) for item in value)
        return items if is_sequence else (jax.numpy.array, items)
    if isinstance(value, list | tuple | range):
        host = np.asarray(value)
        value = host.astype({"f": "float32", "i": "int32"}.get(host.dtype.kind, host.dtype))
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray | jax.Array):  # JAX might adopt the user's memory
        value = value.copy() if isinstance(value, np.ndarray) else Kinds.np(value)
    if not isinstance(value, BaseArray | np.ndarray | int | float):
        return value
    operands.append(value)
    return _OPERAND


def _filled(template: Any, operands: Iterator[jax.Array]) -> Any:
    if type(template) is not tuple:
        return next(operands) if template is _OPERAND else template
    if template and template[0] is jax.numpy.array:
        return jax.numpy.array(_filled(template[1], operands))
    return [_filled(item, operands) for item in template]


class Entry(NamedTuple):
    """A row of the table.

    ``operator`` is one of ``nd``'s that is the same for floats. ``counts`` says that its integer results are positions
    or counts, which are int64. ``is_product`` says that mixed precision narrows its operands.
    """

    name: str
    function: Callable[..., Any]
    operator: str | None = None
    counts: bool = False
    is_product: bool = False


class _Kernel(SharedKernel):
    """A function with its plain arguments fixed. Tracing fills in how its results nest."""

    def __init__(self, entry: Entry, given: Any, fixed: Any, wanted: frozenset[np.dtype], low: np.dtype | None) -> None:
        self.entry, self.given, self.fixed, self.wanted, self.low = entry, given, fixed, wanted, low
        self.nesting: Any = None
        super().__init__(entry.name, lambda *operands: self._evaluate(operands), not WIDE.isdisjoint(wanted))

    def _evaluate(self, operands: Sequence[jax.Array]) -> Results:
        present = self.wanted | {x.dtype for x in operands if not getattr(x, "weak_type", True)}
        if self.low is not None:
            operands = [x.astype(self.low) if getattr(x, "dtype", None) in {FLOAT32, *HALVES} else x for x in operands]
        remaining = iter(operands)
        arguments = {key: _filled(each, remaining) for key, each in self.given} | dict(self.fixed)
        by_position = [arguments.pop(key) for key in sorted(key for key in arguments if isinstance(key, int))]
        outputs, self.nesting = jax.tree.flatten(self.entry.function(*by_position, **arguments))

        def typed(x: jax.Array) -> jax.Array:
            # Whether 64-bit types are on around this kernel must not matter.
            dtype = np.dtype("int64") if x.dtype.kind == "u" and np.dtype("int64") in present else x.dtype
            dtype = dtype if dtype in present else np.dtype(_NARROWER.get(dtype.name, dtype))
            if self.entry.counts and dtype.kind == "i" and np.dtype("int64") in self.wanted:
                dtype = np.dtype("int64")
            return jax.lax.convert_element_type(x, as_dtype(dtype))

        return [typed(jax.numpy.asarray(x)) for x in outputs], ()


_kernel_for = functools.lru_cache(maxsize=8192)(_Kernel)


def into(name: str, result: Any, out: Any) -> Any:
    """``result``, or ``out`` with its values."""
    if out is None:
        return result
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if not isinstance(out, BaseArray) or out.shape != result.shape:
        raise OperatorError(f"{name} gives an array of shape {result.shape}, so out must be one too.")
    if result._type.dtype in FLOATS and out._type.dtype not in FLOATS:
        raise TypeError(
            f"{name} gives floats, which an array of {out._type.dtype} cannot hold. Use astype() on either."
        )
    out._assign(result.astype(out.dtype, copy=False))
    return out


def _suits(args: Sequence[Any]) -> bool:
    """Whether these are floats of one dtype and Python's numbers, on which ``nd`` and NumPy agree."""
    dtypes = {x._type.dtype for x in args if isinstance(x, BaseArray)}
    if not all(isinstance(x, BaseArray | Deferred) or type(x) in (int, float) for x in args):
        return False
    return dtypes <= FLOATS and len(dtypes) <= 1 and not all(type(x) in (int, float) for x in args)


def can_count_wide() -> bool:
    """Whether int64 is to be had, as it is anywhere but under the user's own ``jit``."""
    trace = active_trace()
    return trace is None or trace.restartable or bool(jax.enable_x64.value)


def wrapped(entry: Entry, module: str = "gluonx.numpy") -> Callable[..., Any]:
    """The function that users call for a row of the table."""
    name, parameters = entry.name, inspect.signature(entry.function).parameters
    listed = [each for each in parameters.values() if each.kind < each.KEYWORD_ONLY]
    rest = listed.pop() if listed and listed[-1].kind is listed[-1].VAR_POSITIONAL else None
    operator: Operator | None = OPERATORS[entry.operator] if entry.operator else None
    on_host = getattr(np, name, None) if isinstance(getattr(np, name, None), np.ufunc) else None
    adds_up = name in ("sum", "nansum", "cumsum", "prod")

    def function(*args: Any, out: Any = None, ctx: Any = None, device: Any = None, **kwargs: Any) -> Any:
        if rest is None and len(args) == len(listed) + 1 and out is None:
            args, out = args[:-1], args[-1]
        Kinds.in_use = True
        if operator is not None and not kwargs and len(args) == len(listed) and _suits(args) and not active_export():
            return into(name, as_kind(Kinds.np, call(Kinds.np, operator, args, {})), out)
        if on_host is not None and out is None and all(isinstance(x, int | float | np.generic) for x in args):
            return on_host(*args, **kwargs)
        if write := graph_writer((*args, *kwargs.values())):
            return write(f"{module}.{name}".removeprefix("gluonx.numpy."), args, kwargs | {"out": out})
        given, fixed, operands, wanted = [], [], [], set()  # type: ignore[var-annotated]
        positions = {each.name: position for position, each in enumerate(listed) if each.kind is each.POSITIONAL_ONLY}
        pairs: list[tuple[Any, Any]] = [*enumerate(args), *kwargs.items()]
        for key, value in pairs:
            if isinstance(key, int):
                parameter = listed[key] if key < len(listed) else rest
                key = (
                    key if rest or parameter is None or parameter.kind is parameter.POSITIONAL_ONLY else parameter.name
                )
            else:
                key = key if key in parameters else _RENAMED.get(key, key)
                parameter, key = parameters.get(key), positions.get(key, key)
            label, annotation = (parameter.name, str(parameter.annotation)) if parameter else (key, "")
            if label == "out":
                out = value
            elif label in _IDLE and value in _IDLE[label]:  # type: ignore[index]
                continue
            elif label == "dtype" and value is not None:
                wanted.add(as_dtype(value))
                fixed.append((key, as_dtype(value)))
            elif label in _STATIC or not (
                "Array" in annotation or parameter is rest is not None or _holds_arrays(value)
            ):
                fixed.append((key, plain(value)))
            else:
                given.append((key, _template(value, operands, "Sequence" in annotation)))
        fit_numbers(operands)
        sums_truths = adds_up and not wanted and any(getattr(x, "dtype", 0) == np.bool_ for x in operands[:1])
        if (entry.counts or sums_truths) and can_count_wide():
            wanted.add(np.dtype("int64"))
        low = policy.low if entry.is_product and (policy := active_policy()) is not None else None
        try:
            kernel = _kernel_for(entry, tuple(given), tuple(fixed), frozenset(wanted), low)
            outputs, _ = apply(Kinds.np, kernel, operands, _as_context(ctx or device or context_of(operands)))
        except (ValueError, TypeError) as error:
            if isinstance(error, MXNetError):
                raise
            arrays = ", ".join(f"{x.shape} {x._type.dtype}" for x in operands if isinstance(x, BaseArray))
            raise OperatorError(f"np.{name}: {error} [{arrays}]") from error
        result = kernel.nesting.unflatten([as_kind(Kinds.np, output) for output in outputs])
        return into(name, result, out)

    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = module, f"NumPy's ``{name}`` for ``ndarray``, with gradients."
    return function


def elementwise(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """A ufunc with the arguments that NumPy names, whose result is rounded as an operator's is."""

    def rounded_results(*operands: jax.Array) -> Any:
        return jax.tree.map(rounded, function(*operands))

    names = ("x",) if count == 1 else ("x1", "x2")
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY, annotation="Array") for name in names]
    rounded_results.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return rounded_results


def on_values(name: str, function: Callable[..., Any], module: str = "gluonx.numpy") -> Callable[..., Any]:
    """NumPy's own function, for results whose shapes depend on values. No gradient passes through it."""

    def run(*args: Any, **kwargs: Any) -> Any:
        if write := graph_writer(args):  # which refuses it by name
            return write(f"{module}.{name}".removeprefix("gluonx.numpy."), args, kwargs)
        arrays: list[BaseArray] = []

        def host(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return type(value)(map(host, value))
            if not isinstance(value, BaseArray):
                return value
            arrays.append(value)
            return values_of(name, value)

        result = function(*host(args), **{key: host(value) for key, value in kwargs.items()})
        is_wide = any(x._type.dtype == np.float64 for x in arrays)

        def array(value: Any) -> Any:
            value = np.real_if_close(value) if np.iscomplexobj(value) else np.asarray(value)
            if np.iscomplexobj(value):
                raise OperatorError(
                    f"np.{name} gives complex numbers here, which arrays cannot hold. Use NumPy itself."
                )
            if value.dtype in FLOATS and is_recording() and any(live(x._entry) for x in arrays):
                raise MXNetError(
                    f"np.{name} has no gradient. Give it x.detach(), or call it outside autograd.record()."
                )
            return converted(value, context_of(arrays), "float32" if value.dtype == float and not is_wide else None)

        return jax.tree.map(array, tuple(result) if isinstance(result, tuple) else result)

    run.__name__ = run.__qualname__ = name
    run.__module__, run.__doc__ = module, f"NumPy's ``{name}``. It reads values, so it cannot be compiled."
    return run


def values_of(name: str, array: BaseArray) -> np.ndarray:
    """An array's values, on which the shape of the result of ``name`` depends."""
    if active_trace() is not None and not array._is_known():
        raise MXNetError(
            f"{name} needs an array's values, as the shape of its result may depend on them, and compiled code sees "
            "only shapes and dtypes. Use np.where(mask, x, 0), which keeps the shape, or leave hybridize() out."
        )
    return np.asarray(array)
