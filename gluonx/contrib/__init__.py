"""Layers and tools beyond Gluon's core."""

from . import amp, cnn, data, estimator, flax, io, nn, rnn, symbolic_rnn, text

__all__ = ["amp", "cnn", "data", "estimator", "flax", "io", "nn", "rnn", "symbolic_rnn", "text"]
