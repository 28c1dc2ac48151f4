"""Operators about storage types. To them every array is dense, and ``nd`` gives the result its type."""

from __future__ import annotations

import jax.numpy as jnp

from ._layer_inputs import along
from ._registry import Array, Shape, one_of, operator, same_shape

STYPES = (None, "default", "csr", "row_sparse")
# Those of `nd` and `sym` that MXNet also has under `sparse`.
SPARSE_OPERATORS = """
    ElementWiseSum Embedding FullyConnected LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput abs
    adam_update add_n arccos arccosh arcsin arcsinh arctan arctanh broadcast_add broadcast_div broadcast_minus
    broadcast_mul broadcast_plus broadcast_sub cast_storage cbrt ceil clip concat cos cosh degrees dot elemwise_add
    elemwise_div elemwise_mul elemwise_sub exp expm1 fix floor ftrl_update gamma gammaln log log10 log1p log2 make_loss
    mean negative norm radians relu rint round rsqrt sgd_mom_update sgd_update sigmoid sign sin sinh slice sqrt square
    stop_gradient sum tan tanh trunc where zeros_like
""".split()


def check_stype(name: str, stype: str | None, shape: Shape) -> None:
    """Refuse a storage type that an array of this shape cannot have."""
    one_of(name, stype, STYPES)
    if (stype == "csr" and len(shape) != 2) or (stype == "row_sparse" and not shape):
        raise ValueError(f"an array of shape {shape} cannot be {stype}. Use 'default', or reshape it to a matrix.")


@operator(shapes=same_shape)
def cast_storage(data: Array, stype: str) -> Array:
    """A copy whose storage type is ``"default"``, ``"row_sparse"`` or, for a matrix, ``"csr"``."""
    check_stype("stype", stype, data.shape)
    return data


@operator("sparse.retain")
def retain(data: Array, indices: Array) -> Array:
    """``data``, of shape ``(rows, ...)``, with zeros outside the rows that ``indices``, of shape ``(k,)``, lists."""
    if not data.ndim or indices.ndim != 1:
        raise ValueError("data must have rows, and indices must be a vector.")
    is_listed = (
        jnp.zeros(len(data), bool).at[indices.astype("int32")].set(True, mode="drop", wrap_negative_indices=False)
    )
    return jnp.where(is_listed.reshape(along(0, data.ndim)), data, 0)
