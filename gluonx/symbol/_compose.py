"""Turning a call of an operator into a node."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from .. import attribute
from .. import name as naming
from .._core import BaseArray, Kinds, Symbolic, active_export
from .._errors import OperatorError
from ..context import Context
from ..formats import Entry, Node, is_label, label_key
from ..ops import OPERATORS, Kind, Operator
from ._attention import cached_attention, dot_product_attention, rotary_embedding, write_cache
from ._catalogue import catalogue
from ._forms import Declared, form_of
from ._nodes import complete
from ._spelling import spell
from ._text import to_text
from ._walk import unsized_shape

# ``Symbol``. Its methods call this module, so callers pass it in.
SymbolType: TypeAlias = Callable[[list[Entry]], Symbolic]

_ARRAYS = (Symbolic, BaseArray, jax.Array)


def labels_from(attr: Mapping[str, Any] | None) -> dict[str, str]:
    """``attr`` and the attributes of the enclosing scopes, as a node keeps them."""
    return {label_key(key): to_text(value) for key, value in attribute._current().get(attr).items()}


def single(value: Any, what: str) -> Symbolic:
    """``value`` as a symbol of one output."""
    if (export := active_export()) is not None and isinstance(value, (BaseArray, jax.Array)):
        value = export.lift(value)
    if not isinstance(value, Symbolic):
        raise TypeError(f"{what} must be a Symbol, not {type(value).__name__}. Symbols and arrays do not mix.")
    if len(value._heads) != 1:
        raise OperatorError(f"{what} is a group of {len(value._heads)} outputs. Choose one by indexing it.")
    return value


def entry_of(value: Any, what: str) -> Entry:
    """The one output that ``value`` is."""
    return single(value, what)._heads[0]


def _outputs_of(kind: SymbolType, node: Node) -> Any:
    """The node as a symbol. An export follows ``nd``, which gives several outputs as a list."""
    heads = [(node, index) for index in range(len(node.outputs))]
    if active_export() is not None and len(heads) > 1:
        return [kind([head]) for head in heads]
    return kind(heads)


def make(
    kind: SymbolType, op: str, hint: str, inputs: Sequence[Any], arguments: Mapping[str, Any], subgraphs: Any = ()
) -> Any:
    """A node of the graph operator ``op``. ``arguments`` has its options, other inputs, ``name`` and ``attr``."""
    arguments = dict(arguments)
    labels = {key: arguments.pop(key) for key in list(arguments) if is_label(key)}
    labels = labels_from((arguments.pop("attr", None) or {}) | labels)
    node = Node(op, naming._current().get(arguments.pop("name", None), hint), labels=labels, subgraphs=list(subgraphs))
    node.inputs = [entry_of(value, f"Each input of {op}") for value in inputs]
    named = {key: entry_of(value, f"{op}: {key}") for key, value in arguments.items() if isinstance(value, _ARRAYS)}
    # As with arrays, the result is of the first input's kind.
    if given := [*inputs, *(arguments[key] for key in named)]:
        first = single(given[0], op)
        kind, node.is_np = type(first), first._kind is Kinds.np  # type: ignore[assignment]
    node.options = {key: to_text(value) for key, value in arguments.items() if key not in named}
    try:
        complete(node, named)
    except ValueError as error:
        raise OperatorError(f"{op} '{node.name}': {error}.") from None
    if active_export() is not None and (shape := unsized_shape(node)):
        raise OperatorError(
            f"{hint.lstrip('_')} makes an empty array of shape {shape}, but in a graph a 0 stands for an unknown size. "
            "Leave the empty array out, or use export_stablehlo."
        )
    if op in catalogue() and "num_args" in catalogue()[op].required:
        node.options["num_args"] = str(len(node.inputs) + len(node.subgraphs))
    return _outputs_of(kind, node)


def _bind(op: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    """The inputs of an operator that takes any number, and all other arguments by name."""
    inputs: Sequence[Any]
    if op.variadic is None:
        if len(args) > len(op.positional):
            raise TypeError(f"{op.name} takes {len(op.positional)} positional arguments, but got {len(args)}.")
        given, inputs = dict(zip((argument.name for argument in op.positional), args, strict=False)), ()
    elif op.signature.parameters[op.variadic].annotation != "Array":
        given, inputs = {op.variadic: tuple(args)}, ()
    else:
        given, inputs = {}, args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args
    for key, value in kwargs.items():
        if key in given:
            raise TypeError(f"{op.name} got {key} both by position and by name.")
        if key not in op.arguments and key not in ("ctx", "num_args"):
            raise OperatorError(f"{op.name} has no argument {key!r}. It takes: {', '.join(op.arguments)}.")
        given[key] = value
    place = given.pop("ctx", None)
    if place is not None and not isinstance(place, Context) and "ctx" not in kwargs:
        given["dtype"] = place  # MXNet's symbols have dtype at this position
    given.pop("num_args", None)
    for key, value in list(given.items()):
        argument = op.arguments.get(key)
        if argument is None:
            continue
        if value is None and not (argument.nullable and argument.default is not None):
            del given[key]
        elif argument.kind is Kind.ARRAY:
            given[key] = single(value, f"{op.name}: {key}")
        elif isinstance(value, _ARRAYS) and argument.kind is not Kind.OPERAND:
            raise OperatorError(f"In a graph, the {key} of {op.name} must be a plain value, not an array.")
    return inputs, given


def compose(kind: SymbolType, path: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The symbol for a call of the operator at ``path``."""
    kwargs = dict(kwargs)
    if kwargs.pop("out", None) is not None:
        raise OperatorError(f"A graph cannot express {path} in place. Write `x = x + y`, and leave `out` out.")
    about = {key: kwargs.pop(key) for key in list(kwargs) if key in ("name", "attr") or is_label(key)}
    inputs, given = _bind(OPERATORS[path], args, kwargs)
    if path in _COMPOSITE:
        return _COMPOSITE[path](**given)
    if "data" in given and OPERATORS[path].variadic is not None:
        inputs = [given.pop("data"), *inputs]
    op, arguments, hint = spell(path, given)
    form = form_of(op)
    if not isinstance(form, Declared):
        raise OperatorError(f"MXNet's graphs have no operator for {path}.")
    return make(kind, op, hint, inputs, _as_listed(form, arguments) | about)


def _as_listed(form: Declared, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with the options that MXNet requires, and without those that it lacks and that change nothing."""
    listed, declared = catalogue()[form.name], form.op.arguments
    for key in listed.required - arguments.keys() - {"num_args"}:
        argument = declared.get(key)
        if argument is not None and argument.kind is Kind.HINT:
            arguments[key] = form.name
        elif argument is not None and argument.default is not inspect.Parameter.empty and key in ("begin", "end"):
            arguments[key] = argument.default
        elif key not in ("num_outputs", "num_arrays") or form.op.variadic is None:
            raise OperatorError(f"In a graph, {form.name} needs the argument {key}.")
    for key, value in list(arguments.items()):
        if key in declared and key not in listed.options and not isinstance(value, _ARRAYS):
            argument = declared[key]
            if argument.kind is Kind.HINT or np.array_equal(argument.convert(value), argument.default):
                del arguments[key]
            elif active_export() is not None:
                raise OperatorError(f"MXNet's {form.name} has no option for {key}={value!r}.")
    return arguments


def _moveaxis(tensor: Any, source: Any, destination: Any) -> Any:
    # Each axis of this empty array has its position as its size.
    return tensor.transpose(np.moveaxis(np.empty(range(tensor.ndim)), source, destination).shape)


_COMPOSITE: dict[str, Callable[..., Any]] = {
    "contrib.cached_attention": cached_attention,
    "contrib.dot_product_attention": dot_product_attention,
    "contrib.gelu_tanh": lambda data: data * 0.5 * (1 + ((data + 0.044715 * data**3) * (2 / np.pi) ** 0.5).tanh()),
    "contrib.isfinite": lambda data: abs(data) < np.inf,
    "contrib.isinf": lambda data: abs(data) == np.inf,
    "contrib.isnan": lambda data: data != data,
    "contrib.rotary_embedding": rotary_embedding,
    "contrib.write_cache": write_cache,
    "moveaxis": _moveaxis,
}
