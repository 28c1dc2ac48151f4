"""Spatial transformers (Jaderberg et al. 2015), and cropping one image to another."""

from __future__ import annotations

import jax.numpy as jnp

from ._bilinear import interpolate
from ._exact import holding, need_coordinates
from ._layer_inputs import need_axes, need_rank, per_axis, widened
from ._registry import Array, Hint, Shape, one_of, operator

_AXES = "batch, channels, height, width"


@operator()
def BilinearSampler(data: Array, grid: Array, cudnn_off: Hint = None) -> Array:
    """Read ``(batch, channels, height, width)`` at the points of ``grid``, ``(batch, 2, *result's size)``.

    The grid holds x and then y, with -1 and 1 at the centres of the outer pixels. The image is 0 beyond them.
    """
    need_rank(data, 4, _AXES)
    need_axes("grid", grid, len(data), 2, "height", "width")
    need_coordinates("grid", grid, data)
    x, y = ((widened(grid[:, i]) + 1) * (data.shape[3 - i] - 1) / 2 for i in (0, 1))
    read = interpolate(jnp.moveaxis(data, 1, -1), (jnp.arange(len(data))[:, None, None],), y, x)
    return jnp.moveaxis(read, -1, 1).astype(data.dtype)


@operator()
def GridGenerator(data: Array, transform_type: str, target_shape: Shape = (0, 0)) -> Array:
    """A grid for ``BilinearSampler``, of shape ``(batch, 2, height, width)``.

    For ``"affine"``, ``data`` is ``(batch, 6)``, matrices of 2 by 3, and ``target_shape`` is the grid's size. For
    ``"warp"`` it is a flow in pixels, of the grid's own shape.
    """
    one_of("transform_type", transform_type, ("affine", "warp"))
    values = widened(data)
    if transform_type == "warp":
        need_axes("data", data, "batch", 2, "height", "width")
        size = data.shape[2:]
    else:
        need_axes("the affine matrices", data, "batch", 6)
        size = per_axis("target_shape", target_shape, 2, 1)
    pixels = jnp.indices(size, values.dtype)[::-1]
    half = jnp.array([max(side - 1, 1) / 2 for side in size[::-1]], values.dtype).reshape(2, 1, 1)
    dtype = holding(data.dtype, max(size) - 1) if data.dtype != values.dtype else data.dtype
    if transform_type == "warp":
        return ((values + pixels) / half - 1).astype(dtype)
    (x, y), matrix = pixels / half - 1, values.reshape(-1, 2, 3, 1, 1)
    return (matrix[:, :, 0] * x + matrix[:, :, 1] * y + matrix[:, :, 2]).astype(dtype)


@operator()
def SpatialTransformer(
    data: Array,
    loc: Array,
    target_shape: Shape = (0, 0),
    transform_type: str = "affine",
    sampler_type: str = "bilinear",
    cudnn_off: Hint = None,
) -> Array:
    """Resample ``(batch, channels, height, width)`` to ``target_shape`` by the affine maps ``loc``, ``(batch, 6)``."""
    one_of("transform_type", transform_type, ("affine",))
    one_of("sampler_type", sampler_type, ("bilinear",))
    need_coordinates("loc", loc, data)
    return BilinearSampler(data, GridGenerator(widened(loc), transform_type, target_shape))


@operator()
def Crop(*data: Array, offset: Shape = (0, 0), h_w: Shape = (0, 0), center_crop: bool = False) -> Array:
    """Cut ``(batch, channels, height, width)`` to the size ``h_w``, or to that of a second image.

    The part starts at ``offset``, or is in the middle with ``center_crop``.
    """
    one_of("the number of inputs", len(data), (1, 2))
    for image in data:
        need_rank(image, 4, _AXES)
    space = data[0].shape[2:]
    size = data[1].shape[2:] if len(data) == 2 else per_axis("h_w", h_w, 2, 1)
    start = [(space[i] - size[i]) // 2 for i in (0, 1)] if center_crop else per_axis("offset", offset, 2, 0)
    if any(not 0 <= start[i] <= space[i] - size[i] for i in (0, 1)):
        raise ValueError(f"a part of size {size} at {tuple(start)} does not fit in an image of size {space}.")
    return data[0][:, :, start[0] : start[0] + size[0], start[1] : start[1] + size[1]]
