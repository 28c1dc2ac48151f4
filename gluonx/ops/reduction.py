"""Operators that combine elements along axes. Results keep the input's dtype, and one number has shape ``(1,)``."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from .._dtypes import FLOATS, HALVES
from ._axes import at_least_1d, axis_index, axis_indices
from ._exact import holding
from ._numbers import convert, quotient, root, working_float, working_integer
from ._registry import Array, DType, Shape, one_of, operator
from .elementwise import abs_

_Axes = tuple[int, ...]
_Reducer = Callable[[Array, _Axes], Array]


def _reduce(reducer: _Reducer, data: Array, axis: Shape | None, keepdims: bool, exclude: bool = False) -> Array:
    axes = tuple(range(data.ndim))
    if axis:
        named = axis_indices(axis, data.ndim)
        axes = tuple(index for index in axes if (index in named) != bool(exclude))
    result = convert(reducer(data, axes), data.dtype)
    return at_least_1d(jnp.expand_dims(result, axes) if keepdims else result)


def _reduction(reducer: _Reducer, meaning: str, *names: str) -> Callable[..., Array]:
    def reduction(data: Array, axis: Shape | None = None, keepdims: bool = False, exclude: bool = False) -> Array:
        return _reduce(reducer, data, axis, keepdims, exclude)

    reduction.__name__ = reduction.__qualname__ = names[0]
    reduction.__doc__ = f"""{meaning}

    Args:
        axis: The axis or axes to remove. By default all are, which gives shape ``(1,)``.
        keepdims: Leave them in the result with size 1.
        exclude: Remove the other axes instead.
    """
    return operator(*names)(reduction)


def _mean(data: Array, axes: _Axes) -> Array:
    count = math.prod(data.shape[axis] for axis in axes)
    total = jnp.sum(data.astype(working_float(data.dtype)), axes)
    estimate = quotient(total, convert(count, total.dtype))
    if data.dtype in FLOATS:
        return estimate
    # An integer sum may overflow and a float one is inexact, but the sum of deviations from the estimate is neither.
    dtype = working_integer(data.dtype)
    centre = estimate.astype(dtype)
    shift, remainder = jnp.divmod(jnp.sum(data.astype(dtype) - jnp.expand_dims(centre, axes), axes, dtype), count)
    below = centre + shift
    return below + ((below < 0) & (remainder != 0))


# JAX would share the gradient among ties, where MXNet gives it whole to each.
@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 2))
def _float_extreme(reducer: _Reducer, data: Array, axes: _Axes) -> Array:
    # The CPU's reduction of a large array loses NaN under JAX 0.10.
    return jnp.where(jnp.isnan(data).any(axes), jnp.nan, reducer(data, axes))


@_float_extreme.defjvp
def _float_extreme_jvp(
    reducer: _Reducer, axes: _Axes, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    result = _float_extreme(reducer, primals[0], axes)
    return result, jnp.sum(jnp.where(primals[0] == jnp.expand_dims(result, axes), tangents[0], 0), axes)


def _extreme(reducer: _Reducer) -> _Reducer:
    return lambda data, axes: _float_extreme(reducer, data, axes) if data.dtype in FLOATS else reducer(data, axes)


sum_ = _reduction(jnp.sum, "The sum.", "sum", "sum_axis")
mean = _reduction(_mean, "The mean. That of integers is rounded towards zero.", "mean")
prod = _reduction(jnp.prod, "The product.", "prod")
nansum = _reduction(jnp.nansum, "The sum, counting NaN as 0.", "nansum")
nanprod = _reduction(jnp.nanprod, "The product, counting NaN as 1.", "nanprod")
max_ = _reduction(_extreme(jnp.max), "The largest element. Every tie gets the whole gradient.", "max", "max_axis")
min_ = _reduction(_extreme(jnp.min), "The smallest element. Every tie gets the whole gradient.", "min", "min_axis")


def _euclidean(data: Array, axes: _Axes) -> Array:
    # Rescale only where the squares would leave the float range, so that other results round as usual.
    largest = jnp.max(jnp.abs(lax.stop_gradient(data)), axes, initial=0)
    limit = float(jnp.finfo(data.dtype).max) ** 0.25
    at_risk = ((largest > limit) & jnp.isfinite(largest)) | ((largest < 1 / limit) & (largest > 0))
    scale = jnp.where(at_risk, jnp.where(largest > 1, limit**3, limit**-3), 1).astype(data.dtype)
    return scale * root(jnp.sum(jnp.square(data / jnp.expand_dims(scale, axes)), axes))


@operator()
def norm(
    data: Array, ord: int = 2, axis: Shape | None = None, out_dtype: DType | None = None, keepdims: bool = False
) -> Array:
    """The sum of magnitudes (``ord=1``) or the root of the sum of squares (``ord=2``) over ``axis``, or over all.

    The gradient at a vector of zeros is 0.
    """
    one_of("ord", ord, (1, 2))
    dtype = data.dtype if out_dtype is None else out_dtype
    wide = data.astype(jnp.promote_types(working_float(data.dtype), working_float(dtype)))
    result = _reduce(_euclidean, wide, axis, keepdims) if ord == 2 else sum_(abs_(wide), axis, keepdims)
    return convert(result, dtype)


def _position(find: Callable[..., Array], data: Array, axis: int | None, keepdims: bool) -> Array:
    axis = None if axis is None else axis_index(axis, data.ndim)
    dtype = holding(data.dtype, (data.size if axis is None else data.shape[axis]) - 1)
    return at_least_1d(find(data, axis, keepdims=bool(keepdims))).astype(dtype)


@operator()
def argmax(data: Array, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first largest element along ``axis``, or in the flattened array.

    It has the dtype of ``data``, or the 32-bit one of its kind if that could not hold every position.
    """
    return _position(jnp.argmax, data, axis, keepdims)


@operator()
def argmin(data: Array, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first smallest element along ``axis``, or in the flattened array. See ``argmax``."""
    return _position(jnp.argmin, data, axis, keepdims)


@operator()
def argmax_channel(data: Array) -> Array:
    """``argmax`` along axis 1."""
    return argmax(data, 1)


@operator()
def cumsum(a: Array, axis: int | None = None, dtype: DType | None = None) -> Array:
    """The running sums along ``axis``, or over the flattened array, after conversion to ``dtype`` if it is given.

    Booleans are counted in int32.
    """
    if dtype is not None:
        a = convert(a, dtype)
    elif a.dtype == bool:
        a = a.astype(jnp.int32)
    wide = a.astype("float32") if a.dtype in HALVES else a
    return jnp.cumsum(wide, None if axis is None else axis_index(axis, a.ndim)).astype(a.dtype)


@operator()
def moments(data: Array, axes: Shape | None = None, keepdims: bool = False) -> list[Array]:
    """The mean and the biased variance over ``axes``, or over all."""
    wide = data.astype(working_float(data.dtype))
    return [convert(_reduce(moment, wide, axes, keepdims), data.dtype) for moment in (_mean, jnp.var)]
