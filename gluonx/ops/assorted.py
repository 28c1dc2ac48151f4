"""Small operators that belong to no larger family."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from ._axes import equal_shapes
from ._layer_inputs import widened
from ._numbers import convert, working_float
from ._registry import Array, DType, Hint, Scalar, operator, same_dtype, same_shape

_INT64 = np.dtype("int64")


@operator("contrib.quadratic", shapes=same_shape)
def quadratic(data: Array, a: Scalar = 0, b: Scalar = 0, c: Scalar = 0) -> Array:
    """``a * data ** 2 + b * data + c``."""
    return convert(data * (a * data + b) + c, data.dtype)


@operator("contrib.allclose")
def allclose(a: Array, b: Array, rtol: Scalar = 1e-5, atol: Scalar = 1e-8, equal_nan: bool = True) -> Array:
    """Whether ``abs(a - b) <= atol + rtol * abs(b)`` everywhere, as a uint8 with no axes."""
    same_dtype(a, b)
    equal_shapes(a, b)
    return jnp.allclose(a, b, rtol, atol, bool(equal_nan)).astype("uint8")


@operator("_internal._all_finite")
def all_finite(*data: Array) -> Array:
    """1 if no array holds an infinity or a NaN, and otherwise 0, as a float32 of shape ``(1,)``."""
    return jnp.stack([jnp.isfinite(array).all() for array in data]).all(keepdims=True).astype("float32")


@operator("_internal._count_in_bins")
def count_in_bins(data: Array, edges: Array, dtype: DType = _INT64) -> Array:
    """How many elements lie between each two ascending ``edges``. Only the last bin includes its upper edge."""
    if edges.ndim != 1 or len(edges) < 2:
        raise ValueError("bins must be a vector of at least two edges.")
    data, edges = (x.astype(working_float(data.dtype)).ravel() for x in (data, edges))
    bins = jnp.searchsorted(edges[1:-1], data, side="right")
    return jnp.zeros(len(edges) - 1, dtype).at[bins].add(((data >= edges[0]) & (data <= edges[-1])).astype(dtype))


@operator("contrib.fft")
def fft(data: Array, compute_size: Hint = None) -> Array:
    """The Fourier transform along the last axis, which doubles: real and imaginary parts alternate."""
    spectrum = jnp.fft.fft(widened(data))
    return jnp.stack([spectrum.real, spectrum.imag], -1).reshape(*data.shape[:-1], -1).astype(data.dtype)


@operator("contrib.ifft")
def ifft(data: Array, compute_size: Hint = None) -> Array:
    """The real part of the inverse of ``fft``, not divided by the length."""
    if not data.ndim or data.shape[-1] % 2:
        raise ValueError("the last axis must hold pairs of real and imaginary parts.")
    pairs = widened(data)
    return jnp.fft.ifft(pairs[..., ::2] + 1j * pairs[..., 1::2], norm="forward").real.astype(data.dtype)
