"""The operators of ``nd.image``, on symbols."""

from ._namespace import export as _export

__all__ = _export(globals(), "image", __name__)
