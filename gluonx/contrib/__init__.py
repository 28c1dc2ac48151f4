"""Layers and tools beyond Gluon's core."""

from . import cnn, nn

__all__ = ["cnn", "nn"]
