"""Turning a call of a function of ``np`` into nodes. What they would not compute in MXNet too is refused."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from .._core import BaseArray, Symbolic, active_export, as_kind, as_number, leaves_of, map_leaves
from .._dtypes import FLOAT32, FLOATS
from .._errors import OperatorError
from ._compose import make, single
from ._np_table import BINARY, ROWS, ROWS_OF_ND, Row, function_at, np
from ._walk import traced, zeros_of

# Functions that take no array make constants, and need no node.
_ROWS = {row.path: row for row in (*ROWS, *ROWS_OF_ND) if row.arguments[0].mark}
_OTHER_NAMES = {"newshape": "shape", "a_min": "min", "a_max": "max"}
# The positions of the operands that choose, and so keep their dtype.
_CHOOSING = {"where": 0, "take": 1}
_BOOL = numpy.dtype("bool")


class _Inexpressible(Exception):
    """Says which use of a function no graph holds."""


def _is_array(value: Any) -> bool:
    return isinstance(value, Symbolic | BaseArray)


def _node(op: str, *inputs: Any, **options: Any) -> Any:
    if not all(map(_is_array, inputs)):
        raise _Inexpressible(" of numbers, lists or NumPy's arrays")
    for key, value in options.items():
        if any(_is_array(leaf) or numpy.ndim(leaf) for leaf in leaves_of(value)):
            raise _Inexpressible(f" with an array as {key}")
    made = make(type(inputs[0]), op, op.lower(), inputs, options)
    return made if isinstance(made, list) or len(made._heads) == 1 else list(made)


def _by_row(row: Row, *args: Any, **kwargs: Any) -> Any:
    names = [each.name for each in row.arguments if each.name]
    if len(args) > len(names):
        raise _Inexpressible(f" with {len(args)} arguments")
    given = dict(zip(names, args, strict=False))
    given |= {key if key in names else _OTHER_NAMES.get(key, key): value for key, value in kwargs.items()}
    inputs: list[Any] = []
    options: dict[str, Any] = {}
    for mark, name, option, default in row.arguments:
        if mark:
            inputs += list(given.pop(name, ())) if mark == "*" else [given.pop(name, None)]
            options |= {"num_args": len(inputs)} if mark == "*" else {}
        elif given.get(name) is not None or (name == "axis" and name in given):
            options[option] = given.pop(name)
        elif default:
            options[option] = default
    if rest := [key for key, value in given.items() if value is not None] + list(options.keys() & {"out"}):
        raise _Inexpressible(f" with the argument {rest[0]}")
    number = options.get("axis" if row.op == "expand_dims" else "repeats", 0)
    if not isinstance(number, int | numpy.integer) or options.get("order", "C") != "C":
        raise _Inexpressible(f" with {options}")
    if isinstance(options.get("fill_value"), bool):
        options["fill_value"] = int(options["fill_value"])
    if row.op == "_np_cumsum" and (options.get("axis") or 0) < 0:  # MXNet counts only from the front here
        options["axis"] += inputs[0].ndim
    return _node(row.op, *inputs, **options)


def _binary(name: str, x: Any, y: Any) -> Any:
    both, right, left = BINARY[name]
    if name in ("arctan2", "copysign"):
        x, y = _as_array(x, y), _as_array(y, x)
    for op, array, number in ((right, x, as_number(y)), (left, y, as_number(x))):
        if number is not None:
            return _node(op, array, scalar=float(number), is_int=isinstance(number, int))
    return _node(both, x, y)


def _reshape(a: Any, shape: Any = None, order: str = "C", *, newshape: Any = None) -> Any:
    shape = newshape if shape is None else shape
    sizes = tuple(shape) if isinstance(shape, list | tuple) else (shape,)
    # An export can free the sizes of `nd`'s operator, which agrees unless they are its codes.
    if sizes and order == "C" and all(not _is_array(size) and (size > 0 or size == -1) for size in sizes):
        return _node("Reshape", a, shape=sizes)
    return _by_row(_ROWS["reshape"], a, sizes, order)


def _as_array(value: Any, like: Any) -> Any:
    """A number as an array, in place of an operator for numbers whose gradient MXNet gets wrong."""
    return value if as_number(value) is None else np.full_like(like, value)


def _where(condition: Any, x: Any, y: Any) -> Any:
    if as_number(x) is not None and as_number(y) is not None:
        return _node("_npi_where_scalar2", condition, x=float(x), y=float(y))
    return _node("_npi_where", condition, _as_array(x, y), _as_array(y, x))


def _var(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
    """In parts, as MXNet's own operator has a gradient of 0."""
    if out is not None:
        raise _Inexpressible(" in place")
    a = a if dtype is None else a.astype(dtype)
    squares = np.square(a - a.mean(axis, keepdims=True))
    mean = squares.mean(axis, keepdims=keepdims)
    if not ddof:
        return mean
    count = np.ones_like(squares).sum(axis, keepdims=keepdims)
    return mean * (count / (count - ddof))


def _concatenate(arrays: Any, axis: int | None = 0) -> Any:
    # With no axis, MXNet would take the inputs themselves to be flat, also where other nodes use them.
    return _by_row(_ROWS["concatenate"], [np.ravel(x) for x in arrays] if axis is None else arrays, axis or 0)


def _stacker(axis: int, *new_axes: tuple[int, ...]) -> Callable[[Any], Any]:
    """A way of stacking, as ``concatenate``. An input with ``n`` axes first gets ``new_axes[n]``, if given.

    MXNet's own operators for these overwrite the shapes of their inputs, also where other nodes use them.
    """

    def write(tup: Any) -> Any:
        if not all(map(_is_array, tup)):
            raise _Inexpressible(" of numbers or lists")
        parts = [functools.reduce(np.expand_dims, new_axes[x.ndim], x) if x.ndim < len(new_axes) else x for x in tup]
        return _concatenate(parts, min(axis, parts[0].ndim - 1))

    return write


def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    is_count = isinstance(indices_or_sections, int | numpy.integer)
    cuts = () if is_count else (0, *indices_or_sections)
    if any(map(_is_array, cuts)) or list(cuts) != sorted(cuts):
        raise _Inexpressible(" at positions that are negative or do not rise")
    parts = _node("_split_v2", ary, indices=cuts, axis=axis, sections=indices_or_sections if is_count else 0)
    return parts if isinstance(parts, list) else [parts]


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    if not isinstance(axes, list | tuple):
        return _node("_npi_tensordot_int_axes", a, b, axes=axes)
    first, second = (tuple(numpy.atleast_1d(each).tolist()) for each in axes)
    return _node("_npi_tensordot", a, b, a_axes_summed=first, b_axes_summed=second)


def _take(a: Any, indices: Any, axis: int | None = None, mode: str = "raise") -> Any:
    return _node("take", a.ravel() if axis is None else a, indices, axis=axis or 0, mode=mode)


def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise _Inexpressible(" with lists for subscripts")
    return _node("_npi_einsum", *operands, subscripts=subscripts.replace(" ", ""), num_args=len(operands))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord not in (None, "fro") and not (ord == 2 and isinstance(axis, int)):
        raise _Inexpressible(f" with ord={ord}")
    axes = (axis,) if isinstance(axis, int) else axis
    return _node("_npi_norm", x, ord=2, axis=axes, keepdims=keepdims, flag=-2 if axis is None else 1)


_WRITERS: dict[str, Callable[..., Any]] = {
    "append": lambda arr, values, axis=None: np.concatenate([arr, values], axis),
    "column_stack": _stacker(1, (0, 1), (1,)),
    "concatenate": _concatenate,
    "dstack": _stacker(2, (0, 1, 2), (0, 2), (2,)),
    "einsum": _einsum,
    "fabs": lambda x: np.absolute(x),
    "hstack": _stacker(1, (0,)),
    "inner": lambda a, b: _tensordot(a, b, (-1, -1)),
    "linalg.norm": _norm,
    "ones_like": lambda a, dtype=None: np.full_like(a, 1, dtype),
    "outer": lambda a, b: _tensordot(a.ravel(), b.ravel(), 0),
    "ravel": lambda a, order="C": _reshape(a, -1, order),
    "reshape": _reshape,
    "rint": lambda x: np.round(x),
    "split": _split,
    "std": lambda *args, **kwargs: np.sqrt(_written("var", args, kwargs)),
    "take": _take,
    "tensordot": _tensordot,
    "var": _var,
    "vdot": lambda a, b: _tensordot(a.ravel(), b.ravel(), 1),
    "where": _where,
    "zeros_like": lambda a, dtype=None: np.full_like(a, 0, dtype),
    **{name: lambda x, y, _name=name: _binary(_name, x, y) for name in BINARY},
}


def _written(path: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if path not in _WRITERS:
        return _by_row(_ROWS[path], *args, **kwargs)
    try:
        inspect.signature(_WRITERS[path]).bind(*args, **kwargs)
    except TypeError as error:
        raise _Inexpressible(f" with these arguments ({error})") from None
    return _WRITERS[path](*args, **kwargs)


def _with_casts(path: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The nodes, between casts wherever MXNet might promote dtypes otherwise than ``np`` does."""
    dtypes = {leaf.dtype for leaf in leaves_of((args, kwargs)) if _is_array(leaf)}
    if len(dtypes) == 1 and dtypes <= FLOATS:
        return _written(path, args, kwargs)
    types = {id(x): x._known_type("dtype") for x in leaves_of((args, kwargs)) if _is_array(x)}

    def run() -> list[Any]:
        given = map_leaves(lambda x: zeros_of(*types[id(x)]) if _is_array(x) else x, (args, kwargs))
        return leaves_of(function_at(path)(*given[0], **given[1]))

    wanted = common = (traced(run) or [])[0][1]
    if wanted == _BOOL and path in BINARY:  # MXNet compares only like with like
        is_mixed = any(isinstance(x, float) for x in args) and not dtypes & FLOATS
        common = FLOAT32 if is_mixed else numpy.result_type(*(dtypes & FLOATS or dtypes))
    elif path.startswith(("arg", "all", "any", "is", "logical_not")):  # whose results say nothing of their inputs
        common = numpy.result_type(*dtypes)
    if common == _BOOL and (path in BINARY or path.startswith(("arg", "transpose"))):  # which MXNet lacks for bools
        common = numpy.dtype("int32")

    def cast(x: Any) -> Any:
        return x.astype(common) if _is_array(x) and x.dtype != common else x

    args = [x if position == _CHOOSING.get(path) else map_leaves(cast, x) for position, x in enumerate(args)]
    kwargs = map_leaves(cast, dict(kwargs))
    return map_leaves(lambda y: y if y.dtype == wanted else y.astype(wanted), _written(path, args, kwargs))


def compose_np(path: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The symbol for a call of the function of ``np`` at ``path``, or a list of them."""
    name, kwargs = path if path.startswith("npx.") else f"np.{path}", dict(kwargs)
    if kwargs.pop("out", None) is not None:
        raise OperatorError(f"A graph cannot express {name} in place. Write `x = x + y`, and leave `out` out.")
    try:
        if path not in _WRITERS and path not in _ROWS:
            raise _Inexpressible("")
        given = map_leaves(lambda x: as_kind(np.ndarray, single(x, name)) if _is_array(x) else x, (list(args), kwargs))
        return (_written if active_export() is None else _with_casts)(path, *given)
    except _Inexpressible as use:
        raise OperatorError(f"A graph cannot hold {name}{use}. Use other functions, or export_stablehlo.") from None
