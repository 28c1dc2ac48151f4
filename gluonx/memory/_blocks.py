"""What planning needs of a Block. The ``block`` package imports this one, so Block itself cannot be named here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol

from ..parameter import ParameterDict


class _CallPlan(Protocol):
    @property
    def unplanned(self) -> Callable[..., object]: ...


class Network(Protocol):
    """A block whose forward pass can be traced and planned."""

    _has_run: bool

    @property
    def name(self) -> str: ...

    @property
    def _children(self) -> Mapping[str, Network]: ...

    def collect_params(self) -> ParameterDict: ...

    def _plan_calls(self) -> _CallPlan: ...
