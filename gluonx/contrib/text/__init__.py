"""Counting tokens and numbering them."""

from . import utils, vocab

__all__ = ["utils", "vocab"]
