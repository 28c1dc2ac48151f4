"""Layers beyond those of ``gluonx.nn``."""

from ._branches import Concurrent, HybridConcurrent, Identity
from ._sync_batchnorm import SyncBatchNorm, convert_sync_batchnorm

__all__ = ["Concurrent", "HybridConcurrent", "Identity", "SyncBatchNorm", "convert_sync_batchnorm"]
