"""Operators on images. On the CPU they compile nothing, unless they are being traced or recorded."""

from ..ops._registry import OPERATORS as _OPERATORS
from ._host import preferring_host as _preferring_host
from ._namespace import export as _export

__all__ = _export(globals(), "image", __name__)
globals().update({name: _preferring_host(_OPERATORS[f"image.{name}"], globals()[name]) for name in __all__})
