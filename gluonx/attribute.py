"""Labels that every symbol made within a ``with`` block gets."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Self

__all__ = ["AttrScope"]


class AttrScope:
    """Within it, new symbols carry these string attributes, such as ``lr_mult="0.1"``. Inner scopes win."""

    def __init__(self, **kwargs: str) -> None:
        for key, value in kwargs.items():
            if not isinstance(value, str):
                raise ValueError(f"AttrScope takes strings, but {key} is {value!r}. Pass str({value!r}).")
        self._attr = kwargs

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """Its attributes, overridden by ``attr``."""
        return {**self._attr, **(attr or {})}

    def __enter__(self) -> Self:
        self._attr = _current().get(self._attr)
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])


_entered: ContextVar[tuple[AttrScope, ...]] = ContextVar("attribute_scopes", default=(AttrScope(),))


def _current() -> AttrScope:
    return _entered.get()[-1]
