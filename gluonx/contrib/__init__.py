"""Layers and tools beyond Gluon's core."""

from . import amp, cnn, data, estimator, flax, nn, rnn, text

__all__ = ["amp", "cnn", "data", "estimator", "flax", "nn", "rnn", "text"]
