"""Calling a declared operator: binding its arguments, finding its kernel, and explaining its errors."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from .._compiler import CPU_OPTIONS, Inexact
from .._dtypes import WIDE, precision_for
from .._errors import OperatorError
from ..context import Context, _as_context
from ..ops import DRAWN_BY_POSITION, Argument, Kind, Operator, Updating, parse, same_shape
from ._array import BaseArray, context_of
from ._deferred import Deferred
from ._dispatch import apply, apply_in_place, draw_keys, tracked_on
from ._faults import check_values
from ._kernel import SharedKernel
from ._mixed import Policy
from ._ownership import runs_at_once
from ._patches import is_worth_putting_off, patched
from ._state import STATE
from ._symbolic import Symbolic
from ._types import Compiled, Results, Shaped
from ._waiting import computed
from ._warming import Warming

T = TypeVar("T")

_VARIADIC = "*"
# These label a node of a graph, and mean nothing to an array.
_LABELS = ("name", "attr", "__layout__")
_EMPTY = inspect.Parameter.empty
# A random draw of a new size is cut from one of these lengths.
_DRAW_LENGTHS = [4**power for power in range(6, 12)]


class OperatorKernel(SharedKernel):
    """An operator with its static arguments fixed. ``names`` says which argument each operand is."""

    def __init__(self, op: Operator, names: tuple[str, ...], given: dict[str, Any], policy: Policy | None) -> None:
        self.op = op
        self.policy = policy
        self.names = names
        self.given = given
        missing = [a.name for a in op.arguments.values() if a.default is _EMPTY and a.name not in (*names, *given)]
        if missing:
            raise OperatorError(f"{op.name} needs the argument {' and '.join(missing)}.")
        self.static = {a.name: a.default for a in op.arguments.values() if a.kind is Kind.STATIC} | given
        self.draws = op.takes_key and (op.draws is None or op.draws(self.static))
        self.asked_stype = self.static.get("stype") or self.static.get("forward_stype") or "default"
        # Tracing fills these in.
        self.returns_list = False
        self.updated: list[int] = []
        wide = any(isinstance(value, np.dtype) and value in WIDE for value in self.static.values())
        options = (
            CPU_OPTIONS
            if op.name in ("Convolution", "Deconvolution", "Pooling", "RNN") and jax.default_backend() == "cpu"
            else None
        )
        super().__init__(op.name, lambda *operands: self._evaluate(operands), wide, options)

    def bind(self, operands: Sequence[T]) -> tuple[list[T], dict[str, Any]]:
        """The positional and keyword arguments of the operator's function."""
        keywords = dict(self.given)
        positional = list(keywords.pop(_VARIADIC, ()))
        for name, operand in zip(self.names, operands, strict=False):
            if name == _VARIADIC:
                positional.append(operand)
            else:
                keywords[name] = operand
        return positional, keywords

    def _evaluate(self, operands: Sequence[jax.Array]) -> Results:
        if self.policy is not None:
            operands = self.policy.cast(self.op, self.static, self.names, operands)
        positional, keywords = self.bind(operands)
        if self.op.takes_key:
            keywords["key"] = jax.random.wrap_key_data(operands[-1], impl="threefry2x32") if self.draws else None
        result = self.op.function(*positional, **keywords)
        result, updates = result if isinstance(result, Updating) else (result, {})
        self.updated = [self.names.index(name) for name in updates]
        self.returns_list = isinstance(result, (list, tuple))
        # A weakly typed result would promote like a Python number, and recompile every kernel that it reaches.
        outputs = [_strongly_typed(output) for output in (result if isinstance(result, (list, tuple)) else [result])]
        return outputs, list(updates.values())

    def _compile_alone(self) -> Compiled[Results]:
        program = super()._compile_alone()
        if self.name in DRAWN_BY_POSITION and isinstance(program, Warming):
            program.stand_in = self._cut_from_longer_draw
        return program

    def _cut_from_longer_draw(self, operands: Sequence[Any], types: Sequence[Shaped]) -> list[np.ndarray]:
        size = math.prod(types[0].shape)
        length = next((length for length in _DRAW_LENGTHS if length >= size), size)
        arrays = [name for name, operand in zip(self.names, operands, strict=False) if hasattr(operand, "shape")]
        # XLA orders the arithmetic for a single number otherwise, as nothing is broadcast.
        if size < 2 or types[0].shape == (length,) or arrays not in ([], ["data"]) or not _is_partitionable():
            raise Inexact
        given = self.given if arrays else self.given | {_VARIADIC if self.op.variadic else "shape": (length,)}
        longer = _kernel_for(self.op, self.names, tuple(given.items()), self.policy)
        with jax.default_device(operands[0].device if arrays else jax.default_device.value):
            [draws], _ = longer.run([np.empty(length, operands[0].dtype), *operands[1:]] if arrays else operands)
        return [np.asarray(computed(draws))[:size].reshape(types[0].shape)]


def _is_partitionable() -> bool:
    return bool(jax.config.values["jax_threefry_partitionable"])


def _strongly_typed(value: jax.Array) -> jax.Array:
    return jax.lax.convert_element_type(value, value.dtype)


@functools.lru_cache(maxsize=8192)
def _kernel_for(
    op: Operator, names: tuple[str, ...], static: tuple[tuple[str, Hashable], ...], policy: Policy | None
) -> OperatorKernel:
    return OperatorKernel(op, names, dict(static), policy)


# A fast path by operator, modes and argument types, for calls that pass only arrays and numbers, by position.
_BY_FORM: dict[Hashable, OperatorKernel] = {}


def as_number(value: object) -> float | None:
    """A Python number that JAX can take as a weakly typed operand, or None if ``value`` is no number."""
    if type(value) is float:
        return value
    if isinstance(value, (np.generic, np.ndarray)) and value.ndim == 0:
        value = value.item()
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, float) else None


def fit_numbers(operands: list[Any], wide: bool = False) -> None:
    """Turn integers that are too large for the types in use into floats, in place."""
    for position, operand in enumerate(operands):
        if type(operand) is int and not -(2**31) <= operand < 2**31:
            wide = wide or any(isinstance(other, BaseArray) and other._type.dtype in WIDE for other in operands)
            if not (wide and -(2**63) <= operand < 2**63):
                operands[position] = float(operand)


def _as_operand(
    array_type: type[BaseArray], op: Operator, name: str, kind: Kind, value: object
) -> BaseArray | Deferred | float:
    if kind is not Kind.ARRAY:
        number = as_number(parse(value) if isinstance(value, str) else value)
        if number is not None:
            return number
    if isinstance(value, Deferred):
        return value if value.array is None else value.array
    if isinstance(value, jax.Array):
        return array_type(value)
    wanted = {Kind.ARRAY: "an NDArray", Kind.OPERAND: "an NDArray or a number"}.get(kind, "a number")
    cure = " Convert it with nd.array()." if isinstance(value, (np.ndarray, list, tuple)) else ""
    raise TypeError(f"{op.name}: {name} must be {wanted}, not {type(value).__name__}.{cure}")


def call(array_type: type[BaseArray], op: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Run an operator on arguments as users write them. Without an array among those, it gives an ``array_type``."""
    export = STATE.export
    form = None if kwargs or export else (op, STATE.training, STATE.policy, *map(type, args))
    if kernel := _BY_FORM.get(form):
        return _run(array_type, kernel, list(args), None, None)
    if export is not None:
        return export.namespace.Symbol._apply(op.name, args, kwargs)
    if args and isinstance(args[0], Symbolic):
        return args[0]._apply(op.name, args, kwargs)
    names: list[str] = []
    operands: list[Any] = []
    static: list[tuple[str, Hashable]] = []
    out = ctx = None
    pairs: list[tuple[Argument, Any]] = []
    if op.variadic is None:
        pairs += zip(op.positional, args, strict=False)
        if len(args) > len(op.positional):
            out = args[len(op.positional)]
            if len(args) > len(op.positional) + 2 or not (out is None or isinstance(out, (BaseArray, list, tuple))):
                raise TypeError(f"{op.name} takes {len(op.positional)} positional arguments, but got {len(args)}.")
    elif op.signature.parameters[op.variadic].annotation != "Array":
        static.append((_VARIADIC, parse(args)))
    else:
        arrays = args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args
        names += [_VARIADIC] * len(arrays)
        operands += [
            x if isinstance(x, BaseArray) else _as_operand(array_type, op, "each input", Kind.ARRAY, x) for x in arrays
        ]
    for name, value in kwargs.items():
        argument = op.arguments.get(name)
        if argument is not None:
            if args and op.variadic is None and argument in op.positional[: len(args)]:
                raise TypeError(f"{op.name} got {name} both by position and by name.")
            pairs.append((argument, value))
        elif name == "out":
            out = value
        elif name == "ctx":
            ctx = value
        elif name == "device":
            if kwargs.get("ctx") is not None:
                raise TypeError(f"{op.name} got both ctx and device. Give only one of them.")
            ctx = value
        elif name not in _LABELS and not (name == "num_args" and int(value) == len(operands)):
            raise OperatorError(f"{op.name} has no argument {name!r}. It takes: {', '.join(op.arguments)}.")
    for argument, value in pairs:
        kind = argument.kind
        if (value is None and not argument.nullable) or kind is Kind.HINT:
            continue
        if argument.name in op.varies and runs_at_once() and op.varies[argument.name](number := parse(value)):
            names.append(argument.name)
            operands.append(number)
            form = None  # another value may have to be static
        elif kind is Kind.STATIC:
            static.append((argument.name, argument.convert(value)))
        elif kind is Kind.PLACEMENT:
            ctx = value
        else:
            names.append(argument.name)
            operands.append(
                value if isinstance(value, BaseArray) else _as_operand(array_type, op, argument.name, kind, value)
            )
    if out is not None and context_of(operands) is None and isinstance(out, BaseArray):
        ctx = ctx or out._ctx
        implied = {"shape": out._type.shape, "dtype": out._type.dtype} | dict(static)
        static = [(name, value) for name, value in implied.items() if name in op.arguments and value is not None]
        if _VARIADIC in implied:
            static.append((_VARIADIC, implied[_VARIADIC] or out._type.shape))
    if op.takes_training:
        static.append(("training", STATE.training))
    try:
        kernel = _kernel_for(op, tuple(names), tuple(static), STATE.policy)
    except TypeError as error:
        raise TypeError(f"{op.name} takes plain Python values for {', '.join(dict(static))}: {error}.") from None
    for stype in (kernel.asked_stype, *[x._stype for x in operands if isinstance(x, BaseArray)]):
        if stype in BaseArray._sparse_types:
            sparse = BaseArray._sparse_types[stype]
            return sparse._operate(kernel, operands, out, lambda given, to: _run(array_type, kernel, given, ctx, to))
    if form and len(operands) == len(args) and all(isinstance(x, BaseArray) or type(x) in (int, float) for x in args):
        _BY_FORM[form] = kernel
    return _run(array_type, kernel, operands, ctx, out)


def _run(
    array_type: type[BaseArray], kernel: OperatorKernel, operands: list[Any], ctx: Context | None, out: object
) -> Any:
    for operand in operands:
        if isinstance(operand, Deferred):
            return _settle(array_type, kernel, operands, ctx, out)
        if type(operand) is int:
            fit_numbers(operands, kernel.wide)
    ctx = _as_context(ctx or context_of(operands))
    try:
        if out is not None and _writes_in_place(kernel, operands, out, ctx):
            return out
        run = _apply_patch if kernel.op.patches else apply
        outputs, updates = run(array_type, kernel, [*operands, draw_keys(ctx)] if kernel.draws else operands, ctx)
    except (ValueError, TypeError) as error:
        raise OperatorError(f"{kernel.name}: {error}{_describe(kernel, operands)}") from error
    if (check := kernel.op.check) is not None:
        check_values(lambda *values: check(**kernel.bind(values)[1]), operands)
    for position, value in zip(kernel.updated, updates, strict=True):
        operands[position]._update(value)
    if out is not None:
        return write_out(kernel.name, outputs, out)
    return outputs if kernel.returns_list and len(outputs) != 1 else outputs[0]


def _apply_patch(
    kind: type[BaseArray], kernel: OperatorKernel, operands: Sequence[Any], ctx: Context
) -> tuple[list[BaseArray], Sequence[Any]]:
    """``apply``, with the work put off until the result is read if that may spare a copy."""
    is_in_order = kernel.names[0] == kernel.op.positional[0].name
    if STATE.recording or not (is_in_order and runs_at_once() and is_worth_putting_off(operands[0]._type.shape)):
        return apply(kind, kernel, operands, ctx)
    values = [value for value, _ in tracked_on(operands, ctx)]
    with precision_for([value.dtype for value in values]):
        kernel.result_types(values)  # raises now on bad shapes
    return [operands[0]._kind._wrap(patched(kernel, values), ctx)], ()


def _writes_in_place(kernel: OperatorKernel, operands: Sequence[BaseArray | float], out: object, ctx: Context) -> bool:
    """Carry out ``x += y`` and the like in the memory of ``x``, and return whether that was possible."""
    if not (operands and out is operands[0] and isinstance(out, BaseArray) and out._ctx == ctx):
        return False
    return not (kernel.draws or kernel.op.check or kernel.options) and apply_in_place(kernel, out, operands[1:])


def _describe(kernel: OperatorKernel, operands: Sequence[object]) -> str:
    arrays = [
        f"{name.replace(_VARIADIC, 'input')} {operand._type.shape} {operand._type.dtype}"
        for name, operand in zip(kernel.names, operands, strict=True)
        if isinstance(operand, BaseArray)
    ]
    return f" [{', '.join(arrays)}]" if arrays else ""


def write_out(name: str, outputs: Sequence[BaseArray], out: Any) -> Any:
    """Assign an operator's outputs to the user's ``out``, an array or a list of them, and return that."""
    targets = list(out) if isinstance(out, (list, tuple)) else [out]
    if not all(isinstance(target, BaseArray) for target in targets):
        raise TypeError(f"{name}: out must be an NDArray or a list of them, not {type(out).__name__}.")
    if STATE.policy is not None and len(outputs) == len(targets):
        outputs = [y.astype(x.dtype, copy=False) for y, x in zip(outputs, targets, strict=True)]
    made, offered = ([f"{x._type.shape} {x._type.dtype}" for x in arrays] for arrays in (outputs, targets))
    if made != offered:
        raise OperatorError(f"{name} gives {', '.join(made)}, which cannot be written to {', '.join(offered)}.")
    for target, output in zip(targets, outputs, strict=True):
        target._assign(output)
    return out


def _settle(
    array_type: type[BaseArray], kernel: OperatorKernel, operands: list[Any], ctx: Context | None, out: object
) -> Any:
    """Infer the shapes of the ``Deferred`` operands by the operator's rule, initialize them, and run it."""
    op = kernel.op
    named = list(zip(kernel.names, operands, strict=True))
    known = {name: operand._type.shape for name, operand in named if isinstance(operand, BaseArray)}
    first = next(operand for operand in operands if isinstance(operand, Deferred))

    def finish(shapes: Mapping[str, Sequence[int]]) -> Any:
        settled = []
        for name, operand in named:
            if isinstance(operand, Deferred):
                shape = shapes.get(name, shapes.get("*"))
                if shape is None:
                    raise operand.unknown(op.name)
                operand = operand.settle(tuple(shape))
            settled.append(operand)
        return _run(array_type, kernel, settled, ctx, out)

    if op.shapes is None:
        raise first.unknown(op.name)
    if op.shapes is same_shape and not known:
        # The result has the parameter's shape, so whichever operator receives it next can settle both.
        return Deferred(first.name, first.declared, lambda shape: finish({"*": shape}), first._kind, first.label)
    try:
        shapes = op.shapes(known, kernel.static)
    except (ValueError, LookupError) as error:
        raise OperatorError(f"{op.name}: {error}{_describe(kernel, operands)}") from error
    return finish(shapes)


def expose(array_type: type[BaseArray], op: Operator, path: str, module: str) -> Callable[..., Any]:
    """The function that users call for an operator."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return call(array_type, op, args, kwargs)

    return described(function, op, path, module)


def described(function: Callable[..., Any], op: Operator, path: str, module: str) -> Callable[..., Any]:
    """``function`` with the name, docstring and signature of an operator."""
    function.__name__ = function.__qualname__ = path.rpartition(".")[2]
    function.__module__ = module
    function.__doc__ = op.function.__doc__
    visible = [p for p in op.signature.parameters.values() if p.name in op.arguments or p.name == op.variadic]
    extras = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in ("out", "name")]
    function.__signature__ = inspect.Signature([*visible, *extras])  # type: ignore[attr-defined]
    return function
