"""Layers and tools beyond Gluon's core."""

from . import cnn, data, nn, text

__all__ = ["cnn", "data", "nn", "text"]
