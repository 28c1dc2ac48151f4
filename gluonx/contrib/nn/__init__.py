"""Layers beyond those of ``gluonx.nn``."""

from ..._public_paths import publish as _publish
from ._attention import MultiHeadAttention, TransformerBlock
from ._branches import Concurrent, HybridConcurrent, Identity
from ._pixel_shuffle import PixelShuffle1D, PixelShuffle2D, PixelShuffle3D
from ._sparse_embedding import SparseEmbedding
from ._sync_batchnorm import SyncBatchNorm, convert_sync_batchnorm

__all__ = [
    "Concurrent",
    "HybridConcurrent",
    "Identity",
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
