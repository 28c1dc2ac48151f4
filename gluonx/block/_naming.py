"""The prefixes that blocks get from the name scope in which they are made."""

from __future__ import annotations

from contextvars import ContextVar

from .. import name
from ..parameter import ParameterDict


class NameScope:
    """A block's scope: blocks made inside it take its prefix, share its shared parameters, and are numbered by it."""

    def __init__(self, prefix: str, params: ParameterDict, transparent: bool) -> None:
        self.prefix = prefix
        self.params = params
        self.transparent = transparent
        self.names = name.NameManager()

    def __enter__(self) -> NameScope:
        if not self.transparent:
            _entered.set((*_entered.get(), self))
            name.Prefix(self.prefix).__enter__()  # for the nodes of graphs
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.transparent:
            _entered.set(_entered.get()[:-1])
            name._current().__exit__()


_entered: ContextVar[tuple[NameScope, ...]] = ContextVar("name_scopes", default=())


def place(prefix: str | None, shared: ParameterDict | None, alias: str) -> tuple[str, ParameterDict]:
    """The full prefix and the parameter dictionary of a block that is being made."""
    scopes = _entered.get()
    scope = scopes[-1] if scopes else NameScope("", ParameterDict(), True)
    if prefix is None:
        prefix = (scope.names if scopes else name._current()).get(None, alias) + "_"
    if shared is not None:
        return scope.prefix + prefix, ParameterDict(shared.prefix, shared)
    return scope.prefix + prefix, ParameterDict(scope.params.prefix + prefix, scope.params._shared)
