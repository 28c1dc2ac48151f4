"""Which function of ``np`` or ``npx`` each operator of a graph in NumPy mode is."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import numpy, numpy_extension

np: Any = numpy
npx: Any = numpy_extension

_UNARY = """
    absolute arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh degrees exp expm1 floor isfinite isinf
    isnan isneginf isposinf log log10 log1p log2 logical_not negative radians reciprocal sign sin sinh sqrt square tan
    tanh trunc
""".split()
# An operator, the function if the operator is not named after it, and the function's arguments in order. An input
# starts with @, and a list of them with *. `name>option` renames, and `=text` is written where no value is given.
_ROWS = """
    _np_all @a axis out keepdims; _np_any @a axis out keepdims; _np_copy @a; _np_cumsum @a axis dtype; _np_diag @v k
    _np_diagflat @v k; _np_diagonal @a offset axis1 axis2; _np_dot @a @b; _np_max @a axis out keepdims
    _np_min @a axis out keepdims; _np_moveaxis @a source destination; _np_prod @a axis dtype out keepdims
    _np_reshape @a shape>newshape order; _np_roll @a shift axis; _np_squeeze @a axis; _np_transpose @a axes
    _np_sum @a axis dtype out keepdims; _np_trace @a offset axis1 axis2; _npi_argmax @a axis out keepdims
    _npi_argmin @a axis out keepdims; _npi_around:round @a decimals; _npi_bitwise_not:invert @x; _npi_fix:trunc @x
    _npi_column_stack *tup; _npi_concatenate *arrays axis; _npi_dstack *tup; _npi_hstack *tup; _npi_vstack *tup
    _npi_stack *arrays axis; _npi_diff @a n axis; _npi_flip @m axis=None; _npi_full_like @a fill_value dtype
    _npi_matmul @a @b; _npi_mean @a axis dtype out keepdims; _npi_nan_to_num @x copy nan posinf neginf
    _npi_std @a axis dtype out ddof keepdims; _npi_var @a axis dtype out ddof keepdims
    _npi_tril @m k; _npi_where @condition @x @y; _npi_tensordot_int_axes:tensordot @a @b axes=2; _npi_polyval @p @x
    _npi_broadcast_to @array shape; _npi_solve:linalg.solve @a @b; _npi_tensorinv:linalg.tensorinv @a ind
    _npi_tensorsolve:linalg.tensorsolve @a @b axes>a_axes
    _npi_zeros shape dtype; _npi_ones shape dtype; _npi_arange start stop step dtype; _npi_eye N M k dtype
    _npi_logspace start stop num endpoint base dtype; _npi_indices dimensions dtype; _npi_blackman M dtype
    _npi_hamming M dtype; _npi_hanning M dtype; _npx_relu:npx.relu @data; _npx_sigmoid:npx.sigmoid @data
    _npx_reshape:npx.reshape @a newshape reverse order; _linalg_det:linalg.det @a
    _linalg_slogdet:linalg.slogdet @a
"""
# These functions are written as operators of `nd`, which also run them.
_ROWS_OF_ND = """
    expand_dims @a axis; SwapAxis:swapaxes @a axis1>dim1 axis2>dim2; tile @A reps; repeat @a repeats axis
    sort @a axis=-1; argsort @a axis=-1 >dtype=int64; clip @a min>a_min=-inf max>a_max=inf
    _linalg_inverse:linalg.inv @a
"""
_COMMUTING = "add multiply maximum minimum hypot lcm bitwise_and bitwise_or bitwise_xor equal not_equal".split()
_MIRRORED = {"greater": "less", "less": "greater", "greater_equal": "less_equal", "less_equal": "greater_equal"}
_ORDERED = "subtract true_divide mod power arctan2 copysign ldexp".split()


class Argument(NamedTuple):
    """An argument of a function. ``mark`` is @ for an input, * for a list of them, and empty for an option."""

    mark: str
    name: str
    option: str
    default: str


class Row(NamedTuple):
    """An operator whose inputs and options are the arguments of the function at ``path``."""

    op: str
    path: str
    arguments: tuple[Argument, ...]


def _rows(text: str) -> list[Row]:
    rows = []
    for head, *words in (row.split() for row in re.split("[;\n]", text.strip())):
        op, _, path = head.partition(":")
        parts = (re.findall(r"^([@*]?)(\w*)>?(\w*)=?(.*)", word)[0] for word in words)
        arguments = tuple(Argument(mark, name, option or name, default) for mark, name, option, default in parts)
        rows.append(Row(op, path or re.sub("^_npi?_", "", op), arguments))
    return rows


def function_at(path: str) -> Callable[..., Any]:
    """The function of ``np`` at ``path``, or of ``npx`` if it starts so."""
    return getattr(npx, path[4:]) if path.startswith("npx.") else operator.attrgetter(path)(np)


def _binary(name: str) -> tuple[str, str, str]:
    both = f"broadcast_{name}" if name in ("maximum", "minimum") else f"_npi_{name}"
    right = f"_{name}_scalar" if name in ("maximum", "minimum", "hypot") else f"_npi_{name}_scalar"
    return both, right, right if name in _COMMUTING else f"_npi_{_MIRRORED.get(name, 'r' + name)}_scalar"


ROWS = _rows(_ROWS + ";".join(f"_npi_{name} @x" for name in _UNARY))
ROWS_OF_ND = _rows(_ROWS_OF_ND)
# For each function of two operands: its operators for two arrays, for a number on the right, and for one on the left.
BINARY = {name.replace("mod", "remainder"): _binary(name) for name in (*_COMMUTING, *_MIRRORED, *_ORDERED)}
