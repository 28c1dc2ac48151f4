"""The operators of ``nd.linalg``, on symbols."""

from ._namespace import export as _export

__all__ = _export(globals(), "linalg", __name__)
