"""NumPy's linear algebra. As in MXNet, ``svd`` gives the reduced factors."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ._wrapping import Entry, on_values, wrapped


def _svd(a: jax.Array, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    return jnp.linalg.svd(a, full_matrices=full_matrices, compute_uv=compute_uv)


def _pinv(a: jax.Array, rcond: jax.Array | float = 1e-15, hermitian: bool = False) -> jax.Array:
    return jnp.linalg.pinv(a, rcond, hermitian)


def _norm(x: jax.Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> jax.Array:
    if ord not in (None, "fro") and (ord != 2 or isinstance(axis, tuple) or (axis is None and x.ndim != 1)):
        return jnp.linalg.norm(x, ord, axis, keepdims)
    squares = jnp.sum(x * x, axis, keepdims=keepdims)
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))  # no NaN in the gradient at 0


_NAMES = "cholesky cond det eigh eigvalsh inv matrix_power matrix_rank multi_dot qr slogdet solve tensorinv tensorsolve"
_TABLE = [Entry(name, getattr(jnp.linalg, name)) for name in _NAMES.split()]
_TABLE += [Entry("norm", _norm), Entry("pinv", _pinv), Entry("svd", _svd)]
_FUNCTIONS = {entry.name: wrapped(entry, __name__) for entry in _TABLE}
_FUNCTIONS |= {name: on_values(name, getattr(np.linalg, name), __name__) for name in ("eig", "eigvals", "lstsq")}

__all__ = sorted(_FUNCTIONS)
globals().update(_FUNCTIONS)
