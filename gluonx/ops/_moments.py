"""The two steps of every normalization layer: find the moments, then standardize with them.

Backward keeps only the input and the moments. The centred and the standardized data, which are each as large as the
input, are computed again.
"""

from __future__ import annotations

import functools
import math

import jax
from jax import lax

from ._layer_inputs import need_input_size, need_shape, widened
from ._numbers import convert, quotient
from ._registry import Array, Shape


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def moments(data: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """The mean and the biased variance over ``axes``, which are kept with size 1, in at least float32."""
    wide = widened(data)
    # Any error in the mean of equal values would be divided by the root of eps.
    mean = quotient(wide.sum(axes, keepdims=True), convert(math.prod(data.shape[axis] for axis in axes), wide.dtype))
    return mean, lax.square(wide - mean).mean(axes, keepdims=True)


@moments.defjvp
def _moments_jvp(
    axes: tuple[int, ...], primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    # The centred data sums to zero, so the mean's tangent does not reach the variance's. That saves a pass.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def variance_tangent(data: Array, mean: Array, tangent: Array) -> Array:
        return 2 * ((widened(data) - mean) * widened(tangent)).mean(axes, keepdims=True)

    (data,), (tangent,) = primals, tangents
    mean, variance = moments(data, axes)
    return (mean, variance), (widened(tangent).mean(axes, keepdims=True), variance_tangent(data, mean, tangent))


@functools.partial(jax.checkpoint, static_argnums=(5,), prevent_cse=False)
def standardize(data: Array, mean: Array, variance: Array, gamma: Array, beta: Array, eps: float) -> Array:
    """``(data - mean) / sqrt(variance + eps) * gamma + beta`` in the dtype of ``data``. The others broadcast to it."""
    wide = widened(data)
    mean, variance, gamma, beta = (array.astype(wide.dtype) for array in (mean, variance, gamma, beta))
    return ((wide - mean) * (lax.rsqrt(variance + eps) * gamma) + beta).astype(data.dtype)


def check_parameters(data: Array, shape: Shape, **parameters: Array) -> None:
    """Refuse parameters of another shape or dtype. 16-bit data may have float32 parameters."""
    dtypes = (data.dtype, widened(data).dtype)
    for name, parameter in parameters.items():
        if parameter.ndim == len(shape) == 1 and len({each.shape for each in parameters.values()}) == 1:
            need_input_size("channels", parameter.shape[0], shape[0])
        need_shape(name, parameter, shape)
        if parameter.dtype not in dtypes:
            raise ValueError(f"data is {data.dtype} but {name} is {parameter.dtype}. Use astype(), or cast the block.")
