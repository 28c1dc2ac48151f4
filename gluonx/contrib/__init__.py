"""Layers and tools beyond Gluon's core."""

from . import cnn, data, nn, rnn, text

__all__ = ["cnn", "data", "nn", "rnn", "text"]
