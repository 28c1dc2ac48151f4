"""Layers beyond those of ``gluonx.nn``."""

from ..._public_paths import publish as _publish
from ...nn import (
    Concurrent,
    HybridConcurrent,
    Identity,
    PixelShuffle1D,
    PixelShuffle2D,
    PixelShuffle3D,
    SyncBatchNorm,
    convert_sync_batchnorm,
)
from ._attention import MultiHeadAttention, TransformerBlock
from ._cache import KeyValueCache
from ._sparse_embedding import SparseEmbedding

__all__ = [
    "Concurrent",
    "HybridConcurrent",
    "Identity",
    "KeyValueCache",
    "MultiHeadAttention",
    "PixelShuffle1D",
    "PixelShuffle2D",
    "PixelShuffle3D",
    "SparseEmbedding",
    "SyncBatchNorm",
    "TransformerBlock",
    "convert_sync_batchnorm",
]

_publish(__name__, globals())
