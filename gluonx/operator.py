"""Operators written in Python. Declare one with ``register`` and call it with ``nd.Custom``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ._errors import UsageError
from .context import Context
from .nd import REGISTERED, NDArray
from .ops import OPERATORS

__all__ = ["CustomOp", "CustomOpProp", "get_all_registered_operators", "register"]

_Prop = TypeVar("_Prop", bound=type)
_Arrays = list[NDArray]


class CustomOp:
    """The computation of one call. Its methods always see real values, even in a hybridized block."""

    def forward(self, is_train: bool, req: list[str], in_data: _Arrays, out_data: _Arrays, aux: _Arrays) -> None:
        """Fill ``out_data``, which starts as zeros. ``aux`` may be changed in place."""

    def backward(
        self, req: list[str], out_grad: _Arrays, in_data: _Arrays, out_data: _Arrays, in_grad: _Arrays, aux: _Arrays
    ) -> None:
        """Fill ``in_grad``, which starts as zeros."""

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        """Put ``src`` into ``dst`` as ``req`` asks: ``"write"``, ``"inplace"``, ``"add"`` or ``"null"``."""
        if req in ("write", "inplace"):
            dst[:] = src
        elif req == "add":
            addend = dst.zeros_like()
            addend[:] = src
            dst += addend
        elif req != "null":
            raise UsageError(f"req must be 'write', 'inplace', 'add' or 'null', not {req!r}. Pass req[i].")


class CustomOpProp:
    """Describes an operator. Its constructor gets the keyword arguments of ``nd.Custom``, as strings."""

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        """The names of the inputs."""
        return ["data"]

    def list_outputs(self) -> list[str]:
        """The names of the outputs."""
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the arrays that follow the inputs, and that have no gradient."""
        return []

    def infer_shape(self, in_shape: list[list[int]]) -> tuple[Sequence[Any], ...]:
        """The shapes of the inputs, outputs and auxiliary states. By default outputs are like the first input."""
        return in_shape, (in_shape[0],) * len(self.list_outputs()), ()

    def infer_type(self, in_type: list[Any]) -> tuple[Sequence[Any], ...]:
        """The dtypes of the inputs, outputs and auxiliary states. By default they follow the first input."""
        return in_type, in_type[:1] * len(self.list_outputs()), in_type[:1] * len(self.list_auxiliary_states())

    def infer_storage_type(self, in_stype: list[str]) -> tuple[list[str], ...]:
        """``"default"`` for each input, output and auxiliary state. Storage is dense, so nothing calls this."""
        return tuple(["default"] * len(x) for x in (in_stype, self.list_outputs(), self.list_auxiliary_states()))

    def infer_storage_type_backward(
        self, ograd_stype: Any, in_stype: Any, out_stype: Any, igrad_stype: Any, aux_stype: Any
    ) -> tuple[list[str], ...]:
        """``"default"`` for each array of backward. Storage is dense, so nothing calls this."""
        return tuple(["default"] * len(x) for x in (ograd_stype, in_stype, out_stype, igrad_stype, aux_stype))

    def declare_backward_dependency(self, out_grad: list[int], in_data: list[int], out_data: list[int]) -> list[int]:
        """What backward reads. It is a hint: backward is given everything."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: Context, in_shapes: list[list[int]], in_dtypes: list[Any]) -> CustomOp:
        """A new ``CustomOp``, which serves one forward pass and its backward pass."""
        return CustomOp()


def register(reg_name: str) -> Callable[[_Prop], _Prop]:
    """A decorator that makes a ``CustomOpProp`` subclass callable as ``nd.Custom(..., op_type=reg_name)``."""
    if not isinstance(reg_name, str):
        raise TypeError(f"register takes a name, not {reg_name!r}. Write @register('name') above the class.")

    def declare(prop_cls: _Prop) -> _Prop:
        REGISTERED[reg_name] = prop_cls
        return prop_cls

    return declare


def get_all_registered_operators() -> list[str]:
    """The paths under ``nd`` of the built-in operators."""
    return sorted(OPERATORS)
