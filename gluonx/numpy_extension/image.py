"""The operators of ``nd.image``, giving ``np``'s arrays."""

from ..ops import OPERATORS as _OPERATORS
from ._operators import operator as _operator

__all__ = sorted(path.removeprefix("image.") for path in _OPERATORS if path.startswith("image."))
globals().update({name: _operator(name, f"image.{name}", __name__) for name in __all__})
