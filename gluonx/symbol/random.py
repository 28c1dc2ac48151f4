"""The operators of ``nd.random``, on symbols."""

from ._namespace import export as _export

__all__ = _export(globals(), "random", __name__)
