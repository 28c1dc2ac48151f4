"""Initializers that draw at random. They draw on the host, from the stream that ``gluonx.random.seed`` sets."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from .. import random
from ..ops import one_of
from ._base import Initializer, fill, register

if TYPE_CHECKING:
    from ..nd import NDArray


def _uniform(shape: tuple[int, ...], bound: float) -> np.ndarray:
    return (random._host_generator().random(shape, dtype=np.float32) - 0.5) * (2 * bound)


def _normal(shape: tuple[int, ...], sigma: float) -> np.ndarray:
    return random._host_generator().standard_normal(shape, dtype=np.float32) * sigma


@register
class Uniform(Initializer):
    """Draws evenly between ``-scale`` and ``scale``."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        fill(arr, _uniform(arr.shape, self.scale))


@register
class Normal(Initializer):
    """Draws from a normal distribution with mean 0 and standard deviation ``sigma``."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        fill(arr, _normal(arr.shape, self.sigma))


@register
class Orthogonal(Initializer):
    """Makes the rows or the columns, whichever are fewer, of the weight seen as ``(shape[0], -1)`` orthogonal.

    Args:
        scale: The length of each.
        rand_type: ``"uniform"`` or ``"normal"``, the distribution of the matrix that is orthogonalized.
    """

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        one_of("Orthogonal's rand_type", rand_type, ("uniform", "normal"))
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale = scale
        self.rand_type = rand_type

    def _init_weight(self, name: str, arr: NDArray) -> None:
        draw = _uniform if self.rand_type == "uniform" else _normal
        matrix = draw((arr.shape[0], math.prod(arr.shape[1:])), 1.0).astype("float64")
        left, _, right = np.linalg.svd(matrix, full_matrices=False)
        fill(arr, self.scale * (left if left.shape == matrix.shape else right).reshape(arr.shape))


@register
class Xavier(Initializer):
    """Draws a weight of shape ``(out, in, *kernel)`` at the scale ``sqrt(magnitude / fan)``.

    Args:
        rnd_type: ``"uniform"``, for which the scale is the bound, or ``"gaussian"``, for which it is the deviation.
        factor_type: Which fan: ``"in"`` or ``"out"``, each times the kernel's size, or their mean ``"avg"``.
        magnitude: The numerator of the scale's square.
    """

    def __init__(self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3) -> None:
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type = rnd_type
        self.factor_type = factor_type
        self.magnitude = float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        # Checked here, since subclasses give these attributes meanings of their own.
        one_of("Xavier's rnd_type", self.rnd_type, ("uniform", "gaussian"))
        one_of("Xavier's factor_type", self.factor_type, ("avg", "in", "out"))
        if len(arr.shape) < 2:
            raise ValueError(
                f"{type(self).__name__} needs at least 2 axes, but '{name}' has shape {arr.shape}. "
                "Give that parameter its own initializer, such as init='zeros'."
            )
        fan_out, fan_in = (size * math.prod(arr.shape[2:]) for size in arr.shape[:2])
        fan = {"avg": (fan_in + fan_out) / 2, "in": fan_in, "out": fan_out}[self.factor_type]
        draw = _uniform if self.rnd_type == "uniform" else _normal
        fill(arr, draw(arr.shape, math.sqrt(self.magnitude / fan)))


@register
class MSRAPrelu(Xavier):
    """He initialization for a rectifier of negative ``slope``: Gaussian Xavier of magnitude ``2 / (1 + slope**2)``."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))
        self._kwargs = {"factor_type": factor_type, "slope": slope}
