"""Learning-rate schedules. Each is called with the number of the update, counted from 1, and gives its rate."""

from __future__ import annotations

import itertools
import logging
import math
from collections.abc import Sequence

from ._defaults import Default
from ._errors import UsageError

__all__ = ["CosineScheduler", "FactorScheduler", "LRScheduler", "MultiFactorScheduler", "PolyScheduler"]

_log = logging.getLogger(__name__)
_BASE_LR = Default(0.01)


class LRScheduler:
    """The base of schedules. A subclass overrides ``__call__(num_update)``.

    Args:
        base_lr: The rate once warm-up is over. A ``learning_rate`` that is given to the optimizer replaces it, and
            the optimizer's default rate serves if neither is given.
        warmup_steps: The number of the first update after warm-up.
        warmup_begin_lr: The rate that warm-up starts from.
        warmup_mode: ``"linear"`` rises to ``base_lr``; ``"constant"`` stays at ``warmup_begin_lr``.
    """

    def __init__(
        self, base_lr: float = _BASE_LR, warmup_steps: int = 0, warmup_begin_lr: float = 0, warmup_mode: str = "linear"
    ) -> None:
        if warmup_steps < 0:
            raise ValueError(f"warmup_steps cannot be negative, but is {warmup_steps}.")
        if warmup_begin_lr > base_lr:
            raise ValueError(f"warmup_begin_lr ({warmup_begin_lr}) cannot exceed base_lr ({base_lr}).")
        if warmup_mode not in ("linear", "constant"):
            raise ValueError(f"warmup_mode must be 'linear' or 'constant', not {warmup_mode!r}.")
        if base_lr is _BASE_LR:
            base_lr = float(base_lr)
        elif base_lr == _BASE_LR:
            self._was_given_rate = True  # any other rate says so itself
        self.base_lr = self.warmup_final_lr = base_lr
        self.warmup_steps = warmup_steps
        self.warmup_begin_lr = warmup_begin_lr
        self.warmup_mode = warmup_mode

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate of an update before ``warmup_steps``."""
        if num_update >= self.warmup_steps:
            raise UsageError(f"Update {num_update} is past the warm-up of {self.warmup_steps} steps.")
        if self.warmup_mode == "constant":
            return self.warmup_begin_lr
        return self.warmup_begin_lr + (self.warmup_final_lr - self.warmup_begin_lr) * num_update / self.warmup_steps

    def __call__(self, num_update: int) -> float:
        """The rate of update ``num_update``, which must never decrease from one call to the next."""
        raise NotImplementedError(f"{type(self).__name__} must override __call__(num_update).")


def _checked_factor(factor: float) -> float:
    if factor > 1:
        raise ValueError(f"factor lowers the rate, so it cannot exceed 1, but is {factor}.")
    return factor


def _report(num_update: int, rate: float) -> None:
    _log.info("From update %d the learning rate is %.5e", num_update, rate)


class FactorScheduler(LRScheduler):
    """Multiplies ``base_lr`` by ``factor`` after every ``step`` updates, down to ``stop_factor_lr``."""

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = _BASE_LR,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if step < 1:
            raise ValueError(f"step counts updates, so it must be at least 1, not {step}.")
        self.step = step
        self.factor = _checked_factor(factor)
        self.stop_factor_lr = stop_factor_lr
        self.count = 0

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        while self.count + self.step < num_update:
            self.count += self.step
            self.base_lr = max(self.base_lr * self.factor, self.stop_factor_lr)
            _report(num_update, self.base_lr)
        return self.base_lr


class MultiFactorScheduler(LRScheduler):
    """Multiplies ``base_lr`` by ``factor`` after each update whose number is in the increasing list ``step``."""

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = _BASE_LR,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if not hasattr(step, "__len__") or len(step) == 0:
            raise UsageError(f"step must list at least one update, not be {step!r}. For a period, use FactorScheduler.")
        if step[0] < 1 or any(later <= earlier for earlier, later in itertools.pairwise(step)):
            raise ValueError(f"step must increase and start at 1 or later, but is {step!r}.")
        self.step = list(step)
        self.cur_step_ind = 0
        self.factor = _checked_factor(factor)
        self.count = 0

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        for milestone in self.step[self.cur_step_ind :]:
            if milestone < num_update:
                self.count = milestone
                self.cur_step_ind += 1
                self.base_lr *= self.factor
                _report(num_update, self.base_lr)
        return self.base_lr


class _Annealing(LRScheduler):
    """A curve from ``base_lr_orig`` at the end of warm-up to ``final_lr`` at ``max_update``."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = _BASE_LR,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if max_update < 1:
            raise ValueError(f"max_update must be at least 1, not {max_update}.")
        self.base_lr_orig = self.base_lr
        self.max_update = max_update
        self.final_lr = final_lr
        self.max_steps = max_update - warmup_steps

    def _height(self, progress: float) -> float:
        """The curve, which falls from 1 to 0 as ``progress`` goes from 0 to 1."""
        raise NotImplementedError

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        done = min(num_update, self.max_update) - self.warmup_steps
        progress = done / self.max_steps if self.max_steps else 1.0
        self.base_lr = self.final_lr + (self.base_lr_orig - self.final_lr) * self._height(progress)
        return self.base_lr


class PolyScheduler(_Annealing):
    """Falls from ``base_lr`` to ``final_lr`` at update ``max_update``, as ``(1 - progress) ** pwr``.

    A ``base_lr`` that is given here starts the curve, whatever the optimizer's ``learning_rate``.
    """

    def __init__(
        self,
        max_update: int,
        base_lr: float = _BASE_LR,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _height(self, progress: float) -> float:
        return (1 - progress) ** self.power


class CosineScheduler(_Annealing):
    """Falls from ``base_lr`` to ``final_lr`` at update ``max_update``, along half a cosine wave.

    A ``base_lr`` that is given here starts the curve, whatever the optimizer's ``learning_rate``.
    """

    def _height(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2
