"""What ``nd`` knows of symbols: enough to hand a call over to them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, ParamSpec

from ._state import STATE

_P = ParamSpec("_P")


class Symbolic:
    """The base of ``sym.Symbol``."""

    __slots__ = ()
    _symbol_type: ClassVar[Any]
    _heads: list[Any]

    @staticmethod
    def _apply(path: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The symbol for a call of the operator at ``path``."""
        raise NotImplementedError


def exported_as(path: str) -> Callable[[Callable[_P, Any]], Callable[_P, Any]]:
    """Have a function that is no declared operator give way to the one at ``path`` under ``sym`` during an export."""

    def decorate(function: Callable[_P, Any]) -> Callable[_P, Any]:
        @functools.wraps(function)
        def either(*args: _P.args, **kwargs: _P.kwargs) -> Any:
            chosen = function if STATE.export is None else operator.attrgetter(path)(STATE.export.namespace)
            return chosen(*args, **kwargs)

        return either

    return decorate
