"""What the image operators share. Their arithmetic runs on NumPy and JAX arrays alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from .._dtypes import FLOATS
from ._numbers import working_float

Pixels: TypeAlias = Any

LUMA = (0.299, 0.587, 0.114)
# The principal components of ImageNet's colours (Krizhevsky et al. 2012), one to a column.
EIGENVALUES = (55.46, 4.794, 1.148)
EIGENVECTORS = ((-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.8140), (-0.5836, -0.6948, 0.4203))


def namespace(array: Pixels) -> Any:
    """``numpy`` or ``jax.numpy``, whichever ``array`` belongs to."""
    return np if isinstance(array, (np.ndarray, np.generic)) else jnp


def need_image(data: Pixels, axes: str = "height, width, channels") -> None:
    """Refuse anything but one image or a batch."""
    if data.ndim not in (3, 4):
        raise ValueError(f"data must be one image ({axes}) or a batch of them, but it has {data.ndim} axes.")


def floating(data: Pixels) -> Pixels:
    """``data`` in at least float32."""
    return data.astype(working_float(data.dtype), copy=False)


def saturated(values: Pixels, dtype: Any, rounded: bool = False) -> Pixels:
    """Floats as ``dtype``. Integers stop at their limits, and lose their fractions unless ``rounded``."""
    if dtype not in FLOATS:
        xp, limits = namespace(values), np.iinfo(dtype)
        values = xp.clip(xp.rint(values) if rounded else values, float(limits.min), float(limits.max))
    return values.astype(dtype, copy=False)


def uniforms(key: Any, count: int) -> Pixels:
    """``count`` float32 draws in (0, 1) from a JAX key or its two words in NumPy, the same from either."""
    words = key if isinstance(key, np.ndarray) else jax.random.key_data(key)
    start = _mixed(_mixed(words[:1]) ^ words[1:])
    bits = _mixed(start + np.arange(count, dtype="uint32") * np.uint32(0x9E3779B9))
    return ((bits >> 9).astype("float32") + 0.5) / 2**23


def _mixed(bits: Pixels) -> Pixels:
    """MurmurHash3's finalizer."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def switch(index: Pixels, branches: Sequence[Callable[[Pixels], Pixels]], data: Pixels) -> Pixels:
    """``branches[index](data)``, where ``index`` may be traced."""
    if namespace(index) is np:
        return branches[int(index)](data)
    return jax.lax.switch(index.astype("int32"), branches, data)
