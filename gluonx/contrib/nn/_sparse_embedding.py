"""Gluon's embedding for sparse storage."""

from __future__ import annotations

from typing import Any

from ...nn import Embedding, Init


class SparseEmbedding(Embedding):
    """``Embedding(sparse_grad=True)``, for which ``Ftrl`` is lazy too. Its weight is stored densely."""

    _weight_stype = "row_sparse"

    def __init__(
        self, input_dim: int, output_dim: int, dtype: Any = "float32", weight_initializer: Init = None, **kwargs: Any
    ) -> None:
        super().__init__(input_dim, output_dim, dtype, weight_initializer, sparse_grad=True, **kwargs)
