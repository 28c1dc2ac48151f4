"""Structural types for what the core takes from JAX."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import jax
import numpy as np

R_co = TypeVar("R_co", covariant=True)


class Shaped(Protocol):
    """Anything with a shape and a dtype: an array, an aval, or a value that has yet to be computed."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...


class Compiled(Protocol[R_co]):
    """The part of a ``jax.jit`` function's interface that kernels use."""

    def __call__(self, *arguments: object) -> R_co: ...

    @property
    def lower(self) -> Callable[..., Any]: ...

    @property
    def eval_shape(self) -> Callable[..., Any]: ...


# A kernel's outputs, which gradients flow through, and its updates, such as new running statistics.
Results: TypeAlias = tuple[Sequence[jax.Array], Sequence[jax.Array]]
ResultTypes: TypeAlias = tuple[Sequence[Shaped], Sequence[Shaped]]
