"""The operators of ``nd.contrib``, on symbols."""

from __future__ import annotations

from typing import Any

from ._compose import make as _make
from ._control_flow import cond, foreach, while_loop
from ._namespace import export as _export
from ._symbol import Symbol as _Symbol


def boolean_mask(data: Any, index: Any, axis: int = 0, **kwargs: Any) -> Any:
    """``nd.contrib.boolean_mask`` on symbols. A graph that holds it cannot be compiled."""
    return _make(_Symbol, "_contrib_boolean_mask", "boolean_mask", (data, index), kwargs | {"axis": axis})


__all__ = ["boolean_mask", "cond", "foreach", "while_loop"]
__all__ += _export(globals(), "contrib", __name__)
