"""Gluon's embedding for sparse storage."""

from __future__ import annotations

from typing import Any

from ...nn import Embedding, Init


class SparseEmbedding(Embedding):
    """``Embedding`` under another name, since the weight and its gradient are always stored densely."""

    def __init__(
        self, input_dim: int, output_dim: int, dtype: Any = "float32", weight_initializer: Init = None, **kwargs: Any
    ) -> None:
        super().__init__(input_dim, output_dim, dtype, weight_initializer, sparse_grad=True, **kwargs)
