"""The functions of ``np`` that are ``jax.numpy``'s or NumPy's, and where MXNet departs from those."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..ops import keeping_nan, quotient
from ._wrapping import Entry, elementwise, on_values, wrapped

# For floats these are `nd`'s operators, under the same name unless another follows a colon.
_OPERATORS = """
    absolute:abs add arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh degrees exp expm1 floor hypot log
    log10 log1p log2 maximum minimum multiply negative power radians reciprocal sin sinh sqrt square subtract tan tanh
    true_divide:divide trunc
""".split()
_UFUNCS = """
    arctan2 bitwise_and bitwise_or bitwise_xor copysign divmod equal exp2 fabs float_power floor_divide fmax fmin fmod
    frexp gcd greater greater_equal heaviside invert isfinite isinf isnan lcm ldexp left_shift less less_equal logaddexp
    logical_and logical_not logical_or logical_xor modf not_equal positive remainder right_shift rint sign signbit
    spacing
""".split()
_FUNCTIONS = """
    all any append array_split atleast_1d atleast_2d atleast_3d average broadcast_arrays broadcast_to clip column_stack
    concatenate convolve copy corrcoef correlate cov cross cumprod cumsum diag diagflat diagonal diff dsplit dstack
    ediff1d empty_like expand_dims flip fliplr flipud full_like gradient hsplit hstack i0 interp isclose isin isneginf
    isposinf ix_ kron mean median meshgrid moveaxis nan_to_num nancumprod nancumsum nanmax nanmean nanmedian nanmin
    nanpercentile nanprod nanquantile nanstd nansum nanvar ones_like packbits pad percentile polyadd polyint polymul
    polysub polyval prod ptp quantile ravel real reshape resize roll rollaxis rot90 select sinc sort
    squeeze stack std sum swapaxes tile trace transpose trapezoid unpackbits unwrap vander var vsplit vstack
    zeros_like
""".split()
_PRODUCTS = "dot einsum inner matmul outer tensordot vdot".split()
_POSITIONS = """
    argmax argmin argpartition argsort count_nonzero diag_indices_from digitize lexsort nanargmax nanargmin searchsorted
    tril_indices_from triu_indices_from
""".split()
ON_VALUES = """
    apply_along_axis apply_over_axes argwhere bincount flatnonzero histogram histogram2d histogram_bin_edges histogramdd
    intersect1d nonzero piecewise poly polydiv polyfit roots setdiff1d setxor1d trim_zeros union1d unique unravel_index
""".split()
_ALIASES = """
    abs:absolute alltrue:all amax:max amin:min around:round bitwise_not:invert deg2rad:radians divide:true_divide
    fix:trunc mod:remainder product:prod rad2deg:degrees round_:round row_stack:vstack sometrue:any trapz:trapezoid
""".split()


def _true_divide(x: jax.Array, y: jax.Array) -> jax.Array:
    dtype = jnp.result_type(x, y)
    dtype = dtype if jnp.issubdtype(dtype, jnp.floating) else np.dtype("float32")
    return quotient(*(each.astype(dtype) for each in jnp.broadcast_arrays(x, y)))


def _power(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.power(*jnp.broadcast_arrays(x, y))


def _extreme(reduce: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    def function(a: jax.Array, axis: Any = None, out: None = None, keepdims: bool = False, initial: Any = None) -> Any:
        return keeping_nan(reduce(a, axis, keepdims=keepdims, initial=initial))

    return function


def _where(condition: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.where(condition, x, y)


def _take(a: jax.Array, indices: jax.Array, axis: Any = None, mode: str = "raise") -> jax.Array:
    return jnp.take(a, jnp.asarray(indices).astype("int32"), axis, mode="clip" if mode == "clip" else "wrap")


def _take_along_axis(arr: jax.Array, indices: jax.Array, axis: Any = -1) -> jax.Array:
    return jnp.take_along_axis(arr, indices.astype("int32"), axis)


def _delete(arr: jax.Array, obj: Any, axis: Any = None) -> jax.Array:
    size = arr.size if axis is None else arr.shape[axis]
    return jnp.take(arr, np.delete(np.arange(size), slice(*obj[1:]) if _is_slice(obj) else np.array(obj)), axis)


def _insert(arr: jax.Array, obj: Any, values: jax.Array, axis: Any = None) -> jax.Array:
    return jnp.insert(arr, slice(*obj[1:]) if _is_slice(obj) else np.array(obj), values, axis)


def _is_slice(obj: Any) -> bool:
    return isinstance(obj, tuple) and obj[:1] == ("slice",)


def _partition(a: jax.Array, kth: Any, axis: Any = -1) -> jax.Array:
    return jnp.sort(a, axis)  # which is partitioned at every position, on any backend


def _round(a: jax.Array, decimals: int = 0) -> jax.Array:
    if decimals <= 0 or not jnp.issubdtype(jnp.result_type(a), jnp.floating):
        return jnp.round(a, decimals)
    wide = jnp.asarray(a, jnp.promote_types(jnp.result_type(a), "float32"))
    return _true_divide(jnp.round(wide * 10.0**decimals), jnp.asarray(10.0**decimals, wide.dtype)).astype(a.dtype)


def _repeat(a: jax.Array, repeats: Any, axis: Any = None) -> jax.Array:
    return jnp.repeat(a, np.array(repeats) if isinstance(repeats, tuple) else repeats, axis)


def _split(ary: jax.Array, indices_or_sections: Any, axis: Any = 0) -> list[jax.Array]:
    if not isinstance(indices_or_sections, tuple):
        return jnp.split(ary, indices_or_sections, axis)
    before = (slice(None),) * (axis % ary.ndim)
    return [ary[(*before, slice(*ends))] for ends in itertools.pairwise([0, *indices_or_sections, None])]


def _triangle(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    def part(m: jax.Array, k: int = 0) -> jax.Array:
        return function(jnp.broadcast_to(m, m.shape * 2) if m.ndim == 1 else m, k)

    return part


_OWN: dict[str, Callable[..., Any]] = {"true_divide": _true_divide, "power": _power}
_SPECIAL: dict[str, Callable[..., Any]] = {
    "delete": _delete,
    "insert": _insert,
    "max": _extreme(jnp.max),
    "min": _extreme(jnp.min),
    "partition": _partition,
    "repeat": _repeat,
    "round": _round,
    "split": _split,
    "take": _take,
    "take_along_axis": _take_along_axis,
    "tril": _triangle(jnp.tril),
    "triu": _triangle(jnp.triu),
    "where": _where,
}


def _ufunc(name: str, operator: str | None = None) -> Entry:
    return Entry(name, elementwise(_OWN.get(name) or getattr(jnp, name), getattr(np, name).nin), operator)


TABLE = [
    *(_ufunc(row.partition(":")[0], row.rpartition(":")[2]) for row in _OPERATORS),
    *map(_ufunc, _UFUNCS),
    *(Entry(name, getattr(jnp, name)) for name in _FUNCTIONS),
    *(Entry(name, getattr(jnp, name), is_product=True) for name in _PRODUCTS),
    *(Entry(name, getattr(jnp, name), counts=True) for name in _POSITIONS),
    *(Entry(name, function) for name, function in _SPECIAL.items()),
]
FUNCTIONS = {entry.name: wrapped(entry) for entry in TABLE}
FUNCTIONS |= {name: on_values(name, getattr(np, name)) for name in ON_VALUES}
FUNCTIONS |= {alias: FUNCTIONS[name] for alias, name in (row.split(":") for row in _ALIASES)}
