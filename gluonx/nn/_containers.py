"""Blocks made of other blocks or of plain functions."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self, overload

from .. import nd
from .._errors import UsageError
from ..block import Block, HybridBlock, indented
from ..parameter import ParameterDict


class _Stack:
    """The list behaviour that both sequential containers share. It is mixed into a Block."""

    _children: Any
    _prefix: str
    register_child: Callable[..., None]

    def add(self, *blocks: Block) -> None:
        """Append ``blocks``, in order."""
        for block in blocks:
            if not isinstance(block, Block):
                raise UsageError(
                    f"{type(self).__name__}.add takes Blocks, not {block!r}. "
                    "Unpack a list with *, and wrap a function in nn.Lambda or nn.HybridLambda."
                )
        for block in blocks:
            self.register_child(block)

    def _emptied(self) -> Self:
        """A container like this one, with no children."""
        container: Callable[..., Self] = type(self)
        return container(prefix=self._prefix)

    @overload
    def __getitem__(self, key: int) -> Any: ...
    @overload
    def __getitem__(self, key: slice) -> Self: ...
    def __getitem__(self, key: int | slice) -> Any:
        """One child, or for a slice a new container that shares those children and numbers them from 0."""
        chosen = list(self._children.values())[key]
        if not isinstance(chosen, list):
            return chosen
        part = self._emptied()
        part.add(*chosen)
        return part

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._children.values()))

    def __len__(self) -> int:
        return len(self._children)

    def __repr__(self) -> str:
        lines = "\n".join(f"  ({name}): {indented(repr(child))}" for name, child in self._children.items())
        return f"{type(self).__name__}(\n{lines}\n)"


class Sequential(_Stack, Block):
    """Blocks that run one after another. Fill it with ``add``; it has a length, and can be indexed and sliced.

    Example:
        >>> net = nn.Sequential()
        >>> net.add(nn.Dense(4, activation="relu"), nn.Dense(2))
        >>> net.initialize()
        >>> net(nd.ones((2, 3))).shape
        (2, 2)
        >>> net[:1](nd.ones((2, 3))).shape  # the first layer alone
        (2, 4)
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)

    def forward(self, x: Any) -> Any:
        for block in self._children.values():
            x = block(x)
        return x

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Compile each hybrid child by itself."""
        apart = active and kwargs.get("memory_budget", self._budget_setting or self._resting_budget) is None
        if apart and self._children and all(isinstance(child, HybridBlock) for child in self._children.values()):
            warnings.warn(
                f"Every child of the Sequential {self.prefix!r} is a HybridBlock, so a HybridSequential would compile "
                "them as one program and run faster.",
                stacklevel=2,
            )
        super().hybridize(active, **kwargs)


class HybridSequential(_Stack, HybridBlock):
    """A ``Sequential`` of HybridBlocks, which ``hybridize`` compiles as one program.

    Example:
        >>> net = nn.HybridSequential()
        >>> net.add(nn.Dense(4, activation="relu"), nn.Dense(2))
        >>> net.initialize()
        >>> net.hybridize()
        >>> net(nd.ones((2, 3))).shape
        (2, 2)
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        for block in self._children.values():
            x = block(x)
        return x


def _function_name(layer: Block, function: str | Callable[..., Any]) -> str:
    if isinstance(function, str):
        if not callable(getattr(nd, function, None)):
            raise UsageError(f"{type(layer).__name__}: nd has no function named {function!r}.")
        return function
    if not callable(function):
        raise ValueError(f"{type(layer).__name__} takes a function or the name of one in nd, not {function!r}.")
    return getattr(function, "__name__", type(function).__name__)


def call_by_name(name: str, F: Any, *args: Any) -> Any:
    return getattr(F, name)(*args)


def call_nd(name: str, *args: Any) -> Any:
    return call_by_name(name, nd, *args)


class Lambda(Block):
    """A Block that calls ``function(*inputs)``. A string names a function of ``nd``, such as ``"tanh"``."""

    _calls_users_code = True

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func_name = _function_name(self, function)
        self._func_impl = functools.partial(call_nd, function) if isinstance(function, str) else function

    def forward(self, *args: Any) -> Any:
        return self._func_impl(*args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"


class HybridLambda(HybridBlock):
    """A HybridBlock that calls ``function(F, *inputs)``. A string names a function of ``F``, such as ``"tanh"``."""

    _calls_users_code = True

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func_name = _function_name(self, function)
        self._func = functools.partial(call_by_name, function) if isinstance(function, str) else function

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        return self._func(F, x, *args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"
