"""The symbol that stands for an ``np.ndarray``."""

from __future__ import annotations

from typing import Any

import numpy

from .._core import active_export
from ..nd import NDArray
from . import _np_forms as _np_forms  # which adds its forms
from ._indexing import select
from ._methods import needs_values
from ._np_compose import compose_np
from ._np_table import np
from ._symbol import Symbol

_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
_METHODS = """
    __eq__ __ne__ __gt__ __ge__ __lt__ __le__ __neg__ __abs__ __invert__ all any argmax argmin argsort broadcast_to clip
    cumprod cumsum diagonal dot flatten max mean min nonzero prod ravel repeat reshape round sort squeeze std sum
    swapaxes take trace transpose var
""".split()


class NumpySymbol(Symbol):
    """A symbol whose methods and operators are those of ``np.ndarray``. Make one with ``as_np_ndarray()``."""

    __slots__ = ()
    _kind = np.ndarray

    item, tolist = needs_values("item()"), needs_values("tolist()")
    __float__, __int__ = needs_values("float()"), needs_values("int()")

    @property
    def dtype(self) -> numpy.dtype:
        """Its element type, if its shape is known."""
        return self._known_type("dtype")[1]

    def __len__(self) -> int:
        return self.shape[0] if len(self._heads) == 1 else len(self._heads)

    def __getitem__(self, key: Any) -> Any:
        """Part of the array, or one of several outputs."""
        if isinstance(key, str) or (len(self._heads) > 1 and active_export() is None):
            return self.as_nd_ndarray()[key].as_np_ndarray()
        return select(self, key)


for _name in (*_METHODS, *(f"__{side}{name}__" for name in _OPERATORS for side in ("", "r"))):
    setattr(NumpySymbol, _name, getattr(np.ndarray, _name))
for _name in dir(NDArray):
    if not hasattr(np.ndarray, _name):  # the stand-in for it says what to use instead
        setattr(NumpySymbol, _name, vars(np.ndarray).get(_name))
Symbol._of_np, Symbol._apply_np = NumpySymbol, staticmethod(compose_np)  # type: ignore[method-assign]
