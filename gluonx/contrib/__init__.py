"""Layers and tools beyond Gluon's core."""

from . import nn

__all__ = ["nn"]
