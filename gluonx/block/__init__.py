"""Blocks: the tree of layers that a model is."""

from ._block import Block
from ._functional import functional
from ._hybrid import HybridBlock

__all__ = ["Block", "HybridBlock", "functional"]
