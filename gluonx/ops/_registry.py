"""How an operator is declared.

An operator is a pure function on ``jax.Array`` with MXNet's name, argument order and meaning. Its annotations say how
each argument reaches it, and any of them may add ``| None``:

``Array``      an array; ``*data: Array`` takes any number
``Operand``    an array or a Python number
``Scalar``     a number that arrives as a weakly typed 0-d tracer, so that a new value compiles nothing
``Shape``      a static tuple; a lone integer is wrapped
``DType``      a static ``numpy.dtype``
``str``        a static string
``Hint``       a performance hint of MXNet's, which is accepted and never passed
``Placement``  ``ctx``, declared only to fix its position, and never passed
anything else  a static value; strings such as ``"(2, 2)"`` are parsed and lists become tuples

An array of lengths, indices, labels or coordinates has one of the names in ``_EXACT``: mixed precision spares those.

Defaults are used as written. Two keyword-only arguments are supplied rather than passed by users: ``key: Key``, a
fresh random key, and ``training: bool``. An operator returns an array, a list of arrays, or ``Updating``. It raises
``ValueError`` on bad input, and the caller adds its name and the input shapes.
"""

from __future__ import annotations

import ast
import enum
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import numpy as np

from .._dtypes import as_dtype
from .._errors import OperatorError
from ._faults import Fault

Array: TypeAlias = jax.Array
Key: TypeAlias = jax.Array
Operand: TypeAlias = Any
Scalar: TypeAlias = Any
Shape: TypeAlias = tuple[Any, ...]
DType: TypeAlias = Any
Hint: TypeAlias = Any
Placement: TypeAlias = Any

# Takes the shapes of the arrays that are known and all static arguments, both by name; gives the other arrays' shapes.
ShapeRule: TypeAlias = Callable[[Mapping[str, Shape], Mapping[str, Any]], Mapping[str, Shape]]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Updating(NamedTuple):
    """An operator's result, with new values for the inputs that it changes, by argument name."""

    result: Array | list[Array]
    updates: dict[str, Array]


_EXACT = """
    data_lengths grid index index_vector indices label label_lengths length offset rois sequence_length trans
    valid_length
""".split()
_ALSO_EXACT = {"Embedding": "data", "SpatialTransformer": "loc", "fill_element_0index": "rhs", "where": "condition"}


class Kind(enum.Enum):
    """How an argument reaches the operator."""

    ARRAY = enum.auto()
    OPERAND = enum.auto()
    SCALAR = enum.auto()
    STATIC = enum.auto()
    HINT = enum.auto()
    PLACEMENT = enum.auto()


@dataclass(frozen=True, slots=True)
class Argument:
    """One argument that users may pass."""

    name: str
    kind: Kind
    default: Any
    convert: Callable[[Any], Any]
    nullable: bool  # whether None is a value of its own, rather than a request for the default


TRUTH_VALUES = {"true": True, "false": False}


def parse(value: Any) -> Any:
    """A hashable plain-Python form of a static argument."""
    if isinstance(value, str):
        if value.lower() in TRUTH_VALUES:
            return TRUTH_VALUES[value.lower()]
        try:
            value = ast.literal_eval(value)
        except (ValueError, SyntaxError):
            return value
    if isinstance(value, (tuple, list, range)):
        return tuple(map(parse, value))
    if isinstance(value, (np.generic, np.ndarray)):
        return parse(value.tolist())
    return value


def _parse_truth(value: Any) -> Any:
    if isinstance(parsed := parse(value), str):  # Python would take "no" for true
        raise OperatorError(f"{value!r} is not a truth value. Write True or False.")
    return parsed


def _parse_shape(value: Any) -> Shape | None:
    value = parse(value)
    return value if value is None or isinstance(value, tuple) else (value,)


def _parse_dtype(value: Any) -> np.dtype | None:
    return None if isinstance(value, str) and value == "None" else as_dtype(value)


def _parse_text(value: Any) -> Any:
    return None if value == "None" else value


_KINDS = {
    "Array": Kind.ARRAY,
    "Operand": Kind.OPERAND,
    "Scalar": Kind.SCALAR,
    "Hint": Kind.HINT,
    "Placement": Kind.PLACEMENT,
}
_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "Shape": _parse_shape,
    "DType": _parse_dtype,
    "str": _parse_text,
    "bool": _parse_truth,
}


class Operator:
    """A pure function and what its signature says about calling it."""

    def __init__(
        self,
        function: Callable[..., Any],
        names: Sequence[str],
        shapes: ShapeRule | None,
        draws: Callable[[Mapping[str, Any]], bool] | None,
        check: Callable[..., Iterable[Fault] | None] | None,
        patches: bool = False,
        varies: Mapping[str, Callable[[Any], bool]] | None = None,
    ) -> None:
        self.function = function
        self.names = tuple(names)
        self.name = self.names[0]
        self.shapes = shapes
        self.draws = draws
        self.check = check
        self.patches = patches
        self.varies = varies or {}
        self.signature = inspect.signature(function)
        key = self.signature.parameters.get("key")
        self.takes_key = key is not None and key.annotation != "Hint"
        self.takes_training = "training" in self.signature.parameters
        self.variadic: str | None = None
        self.arguments: dict[str, Argument] = {}
        self.positional: list[Argument] = []
        for name, parameter in self.signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                self.variadic = name
            elif name != "training" and not (name == "key" and self.takes_key):
                annotation = parameter.annotation.removesuffix(" | None")
                kind = _KINDS.get(annotation, Kind.STATIC)
                convert = _CONVERTERS.get(annotation, parse)
                nullable = kind is Kind.STATIC and annotation not in (parameter.annotation, "DType")
                self.arguments[name] = Argument(name, kind, parameter.default, convert, nullable)
                if parameter.kind is not parameter.KEYWORD_ONLY:
                    self.positional.append(self.arguments[name])
        arrays = [name for name, argument in self.arguments.items() if argument.kind is Kind.ARRAY]
        self.exact = [name for name in arrays if name in _EXACT or name == _ALSO_EXACT.get(self.name)]


OPERATORS: dict[str, Operator] = {}


def operator(
    *names: str,
    shapes: ShapeRule | None = None,
    draws: Callable[[Mapping[str, Any]], bool] | None = None,
    check: Callable[..., Iterable[Fault] | None] | None = None,
    patches: bool = False,
    varies: Mapping[str, Callable[[Any], bool]] | None = None,
) -> Callable[[_Function], _Function]:
    """Declare an operator, and return the function unchanged. A name declared again takes the later function.

    Args:
        names: Its paths under ``nd``, such as ``"concat"`` or ``"contrib.ROIAlign"``. The default is the function's.
        shapes: The rule that settles the deferred shapes of parameters passed to it.
        draws: Says from the static arguments and ``training`` whether it needs ``key``, which is otherwise None.
        check: Takes the operator's arguments by name, which may be traced, and gives the ``Fault``s to look for.
        patches: Whether it gives its first array with a small part set to new values, which may then be done in place.
        varies: For a static number, says which values an imperative call may trace, so that new ones compile nothing.
    """

    def declare(function: _Function) -> _Function:
        declared = Operator(function, names or (function.__name__,), shapes, draws, check, patches, varies)
        OPERATORS.update(dict.fromkeys(declared.names, declared))
        return function

    return declare


def same_shape(known: Mapping[str, Shape], static: Mapping[str, Any]) -> Mapping[str, Shape]:
    """The shape rule of an operator whose inputs and result all share one shape. ``"*"`` stands for every input."""
    return {"*": next(iter(known.values()))} if known else {}


def same_dtype(*arrays: Array | None) -> None:
    """Refuse a mixture of element types, which MXNet never promotes."""
    dtypes = list(dict.fromkeys(str(array.dtype) for array in arrays if array is not None))
    if len(dtypes) > 1:
        raise ValueError(f"the inputs mix {' and '.join(dtypes)}. Convert one with astype(), or cast() the block.")


def one_of(name: str, value: Any, choices: Sequence[Any]) -> None:
    """Refuse an option that is not among ``choices``."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
