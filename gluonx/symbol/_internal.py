"""The operators of ``nd._internal``, on symbols."""

from ._namespace import export as _export

__all__ = _export(globals(), "_internal", __name__)
