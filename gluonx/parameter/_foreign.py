"""Parameters for models that another library defines, and initializes in its own way."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._core import DeferredInitializationError
from .._defaults import takes_device
from ..nd import NDArray
from ._parameter import DEFAULT_INIT, FixedValue, Parameter


class Preset(Parameter):
    """A parameter that has its value from the start. The first ``initialize`` only moves it, and so does not warn."""

    def __init__(self, name: str, value: np.ndarray, trainable: bool) -> None:
        super().__init__(
            name, shape=value.shape, dtype=value.dtype.type, init=FixedValue(value), differentiable=trainable
        )
        super().initialize()
        self._has_been_placed = False

    @property
    def _awaits_initialize(self) -> bool:
        return not self._has_been_placed

    def _place(self, replicas: list[NDArray]) -> None:
        super()._place(replicas)
        self._has_been_placed = True

    @takes_device
    def initialize(
        self, init: Any = None, ctx: Any = None, default_init: Any = DEFAULT_INIT, force_reinit: bool = False
    ) -> None:
        if self._has_been_placed or force_reinit or init is not None:
            super().initialize(init, ctx, default_init, force_reinit or not self._has_been_placed)
        elif ctx is not None:
            self.reset_ctx(ctx)
        self._has_been_placed = True


class Forthcoming(Parameter):
    """Stands for parameters whose very number is unknown until the first call, and keeps what is set for them.

    ``members`` has them from then on. Its ``trainers`` are told, so that a Trainer may be made before that call.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name, allow_deferred_init=True)
        self.cast_to: Any = None
        self.members: list[Parameter] | None = None
        self.trainers: weakref.WeakSet[Any] = weakref.WeakSet()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"trainers": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"trainers": weakref.WeakSet()})

    # A ParameterDict from before the first call still holds this one, so what is done to it must reach its members.
    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("grad_req", "lr_mult", "wd_mult"):
            for member in vars(self).get("members") or ():
                setattr(member, name, value)

    def zero_grad(self) -> None:
        for member in self.members or ():
            member.zero_grad()

    @takes_device
    def reset_ctx(self, ctx: Any) -> None:
        super().reset_ctx(ctx)
        for member in self.members or ():
            member.reset_ctx(ctx)

    def cast(self, dtype: Any) -> None:
        if self.members is not None:
            raise self._not_ready()
        super().cast(dtype)
        self.cast_to = dtype

    def _not_ready(self) -> RuntimeError:
        if self.members is not None:
            return RuntimeError(f"'{self.name}' only stood for parameters that exist now. Call collect_params() again.")
        return DeferredInitializationError(
            f"'{self.name}' stands for parameters that its block makes in its first call. Run a batch through the "
            "network first, or give from_flax() example inputs."
        )

    def pass_settings_to(self, parameters: Iterable[Parameter]) -> None:
        """Give them its contexts, ``grad_req`` and multipliers."""
        for parameter in parameters:
            parameter.grad_req, parameter.lr_mult, parameter.wd_mult = self.grad_req, self.lr_mult, self.wd_mult
            if self._deferred_init:
                parameter.initialize(ctx=self.list_ctx())

    def become(self, parameters: Iterable[Parameter]) -> None:
        """Have these take its place."""
        self.members = list(parameters)
        for trainer in list(self.trainers):
            trainer._take_in_members()
