"""Changing the colours of ``(..., height, width, channels)``, in floats, on NumPy and JAX arrays alike."""

from __future__ import annotations

import numpy as np

from ._pixels import EIGENVALUES, EIGENVECTORS, LUMA, Pixels, namespace


def need_colours(data: Pixels) -> None:
    """Refuse images that are neither grey nor RGB."""
    if data.ndim not in (3, 4) or data.shape[-1] not in (1, 3):
        raise ValueError("data must be ([batch,] height, width, channels) with 1 or 3 channels. Put ToTensor last.")


def mixed(data: Pixels, matrix: Pixels) -> Pixels:
    """Each pixel times ``matrix``, ``(channels, new channels)``."""
    # A product of matrices would lose precision on accelerators, and start BLAS threads in every loader worker.
    planes = [sum(data[..., i] * weight for i, weight in enumerate(column)) for column in matrix.T]
    return namespace(data).stack(planes, axis=-1)


def _grey(data: Pixels) -> Pixels:
    return data if data.shape[-1] == 1 else mixed(data, np.array(LUMA, data.dtype)[:, None])


def brightness(data: Pixels, factor: Pixels) -> Pixels:
    """Scale the distance from black."""
    return data * factor


def contrast(data: Pixels, factor: Pixels) -> Pixels:
    """Scale the distance from each image's mean grey."""
    return data * factor + _grey(data).mean(axis=(-3, -2), keepdims=True) * (1 - factor)


def saturation(data: Pixels, factor: Pixels) -> Pixels:
    """Scale the distance from each pixel's grey."""
    return data if data.shape[-1] == 1 else data * factor + _grey(data) * (1 - factor)


def hue(data: Pixels, turns: Pixels) -> Pixels:
    """Go round the colour wheel, which keeps each pixel's largest and smallest value."""
    if data.shape[-1] == 1:
        return data
    xp = namespace(data)
    red, green, blue = (data[..., channel] for channel in range(3))
    top = xp.maximum(xp.maximum(red, green), blue)
    chroma = top - xp.minimum(xp.minimum(red, green), blue)
    arc = xp.where(top == red, green - blue, xp.where(top == green, blue - red + 2 * chroma, red - green + 4 * chroma))
    sixths = arc / xp.where(chroma > 0, chroma, 1) + 6 * turns
    phases = [(sixths + start) / 6 for start in (5, 3, 1)]
    phases = [6 * (phase - xp.floor(phase)) for phase in phases]
    return xp.stack([top - chroma * xp.clip(xp.minimum(phase, 4 - phase), 0, 1) for phase in phases], axis=-1)


def lighting(data: Pixels, alpha: Pixels) -> Pixels:
    """Add ImageNet's three principal colours, each times its eigenvalue and its part of ``alpha``."""
    if data.shape[-1] == 1:
        return data
    return data + (np.multiply(EIGENVECTORS, EIGENVALUES).astype(data.dtype) * alpha).sum(axis=1)
