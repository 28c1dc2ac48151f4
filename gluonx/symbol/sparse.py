"""The operators of ``nd.sparse``, on symbols."""

from ..ops import SPARSE_OPERATORS as _SHARED
from ._namespace import export as _export

_top: dict[str, object] = {}
_export(_top, "", __name__)
globals().update({name: _top[name] for name in _SHARED})
__all__ = [*_SHARED]
__all__ += _export(globals(), "sparse", __name__)
