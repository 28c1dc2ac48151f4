"""Dynamic loss scaling, which keeps small gradients from vanishing in float16."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from ... import nd
from ..._core import active_policy
from ..._errors import UsageError
from ...trainer import Trainer

_LARGEST_SCALE = 2.0**24
_STEPS_TO_DOUBLE = 2000


class LossScaler:
    """``loss_scale`` starts at 65,536, halves after each overflow, and doubles after 2,000 steps without one."""

    def __init__(self) -> None:
        self.loss_scale = 2.0**16
        self._calm_steps = 0
        self._in_gradients = 1.0  # the factor that the present gradients carry

    @property
    def _state(self) -> tuple[float, int, float]:
        """What the Trainer saves."""
        return self.loss_scale, self._calm_steps, self._in_gradients

    @_state.setter
    def _state(self, state: tuple[float, int, float]) -> None:
        self.loss_scale, self._calm_steps, self._in_gradients = state

    def _overflowed(self, grads: Sequence[nd.NDArray]) -> bool:
        """Whether this step's update must be skipped. It waits for the gradients."""
        overflowed = not nd.multi_all_finite(*grads, num_arrays=len(grads)).asscalar()
        self._calm_steps = 0 if overflowed else self._calm_steps + 1
        if overflowed:
            self.loss_scale /= 2
        elif self._calm_steps % _STEPS_TO_DOUBLE == 0:
            self.loss_scale = min(2 * self.loss_scale, _LARGEST_SCALE)
        return overflowed

    def _scaled(self, loss: nd.NDArray) -> nd.NDArray:
        self._in_gradients = self.loss_scale
        return loss.astype("float32", copy=False) * self.loss_scale


def init_trainer(optimizer_or_trainer: Trainer) -> None:
    """Have a Trainer undo the loss scale and skip steps that overflow. With bfloat16 it has nothing to do."""
    if (policy := active_policy()) is None:
        raise UsageError("Call amp.init() before amp.init_trainer().")
    if not isinstance(optimizer_or_trainer, Trainer):
        raise TypeError(f"init_trainer takes a gluon.Trainer, not {type(optimizer_or_trainer).__name__}.")
    trainer = optimizer_or_trainer
    trainer._amp_loss_scaler = LossScaler() if policy.low.name == "float16" else None
    if trainer._amp_loss_scaler is not None and trainer._loaded_loss_scale is not None:
        trainer._amp_loss_scaler._state, trainer._loaded_loss_scale = trainer._loaded_loss_scale, None


@contextlib.contextmanager
def scale_loss(loss: Any, optimizer_or_trainer: Trainer) -> Iterator[Any]:
    """A ``with`` block that gives a loss, or a list of them, times the loss scale. Use it inside ``record()``."""
    scaler = optimizer_or_trainer._amp_loss_scaler
    if scaler is None and ((policy := active_policy()) is None or policy.low.name == "float16"):
        raise UsageError("Call amp.init_trainer(trainer) before amp.scale_loss().")
    if scaler is None:
        yield loss
    else:
        yield [scaler._scaled(each) for each in loss] if isinstance(loss, (list, tuple)) else scaler._scaled(loss)


def unscale(optimizer_or_trainer: Trainer) -> None:
    """Divide the gradients by the loss scale now, so that they can be read or clipped before the step."""
    scaler = optimizer_or_trainer._amp_loss_scaler
    if scaler is not None:
        for parameter in optimizer_or_trainer._params:
            for grad in parameter._grad or ():
                grad._write((grad / scaler._in_gradients)._value)
        scaler._in_gradients = 1.0
