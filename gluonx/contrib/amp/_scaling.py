"""Dynamic loss scaling, which keeps small gradients from vanishing in float16."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ... import nd
from ..._core import active_policy
from ..._dtypes import HALVES
from ..._errors import UsageError
from ...base import MXNetError
from ...trainer import Trainer

# Below 1, since gradients that are summed over a batch can overflow unscaled.
_FLOOR, _CEILING = 2.0**-8, 2.0**24
_STEPS_TO_DOUBLE = 2000
_LONG_RUN = 8
_STEPS_AT_FLOOR = 100


class LossScaler:
    """``loss_scale`` starts at 65,536, halves after each overflow, and doubles after 2,000 steps without one.

    It stays between 2**-8 and 2**24. Eight or more overflows in a row may be the fault of the batches, so it then
    doubles at each step until it is back or overflows. The 100th overflow in a row at the floor is an error.
    """

    # The present run of overflows: its length, how many were at the floor, and the scale to go back to after it.
    _run: tuple[float, ...] = (0, 0, 0)

    def __init__(self) -> None:
        self.loss_scale = 2.0**16
        self._calm_steps = 0
        self._in_gradients = 1.0  # the factor that the present gradients carry

    @property
    def _state(self) -> tuple[float, ...]:
        """What the Trainer saves."""
        return self.loss_scale, self._calm_steps, self._in_gradients, *(self._run if any(self._run) else ())

    @_state.setter
    def _state(self, state: tuple[float, ...]) -> None:
        # Older files may hold a scale that has fallen to 0.
        self.loss_scale, self._calm_steps, self._in_gradients = max(state[0], _FLOOR), int(state[1]), state[2] or 1.0
        self._run = state[3:] or (0, 0, 0 if state[0] >= _FLOOR else 2.0**16)

    def _overflowed(self, are_finite: bool) -> bool:
        """Whether this step's update must be skipped, given whether its gradients are finite."""
        length, at_floor, goal = self._run
        scale = self.loss_scale
        if are_finite:
            self._calm_steps += 1
            recovering = scale < goal and not 0 < length < _LONG_RUN
            if recovering or self._calm_steps % _STEPS_TO_DOUBLE == 0:
                self.loss_scale = min(2 * scale, _CEILING)
            self._run = 0, 0, goal if recovering else 0
            return False
        self._calm_steps, self.loss_scale = 0, max(scale / 2, _FLOOR)
        self._run = length + 1, at_floor + (scale <= _FLOOR), goal if length else scale / 2
        if self._run[1] >= _STEPS_AT_FLOOR:
            raise MXNetError(
                f"The gradients have been infinite or NaN for {length + 1:.0f} steps in a row, which were skipped, "
                f"and the loss scale is at its floor of {_FLOOR}. Look for NaN in the data and the weights, lower the "
                "learning rate, or use amp.init('bfloat16'), which overflows only where float32 does."
            )
        return True

    def _take(self) -> float:
        """The factor for a loss whose gradients are about to be computed."""
        self._in_gradients = self.loss_scale
        return self.loss_scale

    def _scaled(self, loss: nd.NDArray) -> nd.NDArray:
        return loss.astype("float32", copy=False) * self._take()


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
                # float16 cannot hold the scale itself.
                wide = grad.astype("float32") if grad._type.dtype in HALVES else grad
                grad._write((wide / scaler._in_gradients).astype(grad.dtype, copy=False)._value)
        scaler._in_gradients = 1.0
