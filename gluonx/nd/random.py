"""Samplers. ``gluonx.random.seed`` seeds them."""

from ._namespace import export as _export

__all__ = _export(globals(), "random", __name__)
