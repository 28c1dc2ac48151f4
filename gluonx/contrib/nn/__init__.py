"""Layers beyond those of ``gluonx.nn``."""

from ._branches import Concurrent, HybridConcurrent, Identity

__all__ = ["Concurrent", "HybridConcurrent", "Identity"]
