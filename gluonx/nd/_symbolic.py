"""What ``nd`` knows of symbols: enough to hand a call over to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar


class Symbolic:
    """The base of ``sym.Symbol``."""

    __slots__ = ()
    _symbol_type: ClassVar[Any]
    _heads: list[Any]

    @staticmethod
    def _apply(path: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The symbol for a call of the operator at ``path``."""
        raise NotImplementedError
