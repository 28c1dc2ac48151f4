"""Operators on images. On the CPU they compile nothing, unless they are being traced or recorded."""

from .._core import preferring_host as _preferring_host
from ..ops import OPERATORS as _OPERATORS
from ._namespace import export as _export
from ._ndarray import NDArray as _NDArray

__all__ = _export(globals(), "image", __name__)
globals().update({name: _preferring_host(_NDArray, _OPERATORS[f"image.{name}"], globals()[name]) for name in __all__})
