"""Blocks: the tree of layers that a model is."""

from ._block import Block
from ._functional import functional
from ._hybrid import HybridBlock
from ._stablehlo import export_stablehlo
from ._symbol_block import SymbolBlock

__all__ = ["Block", "HybridBlock", "SymbolBlock", "export_stablehlo", "functional"]
