"""How a Trainer updates by an ``Optimizer``: what it works out on the host, and the program that follows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .. import _processes, autograd
from .._compiler import Rows
from .._core import bounded_jit
from ..context import Context
from ..nd import NDArray
from ..optimizer import Apply, Optimizer, RuleOptimizer, State, Updater, arrays_of, leaves
from ..parameter import Parameter
from ..utils import global_norm
from ._sharding import ShardedUpdate

_norm_of = bounded_jit(global_norm)


class Prepared(NamedTuple):
    """An update that is ready to run as ``apply([*weights, *states], [*gradients, *idle weights], operands)``."""

    apply: Apply
    states: list[NDArray]
    operands: Any
    idle: Sequence[Parameter] = ()  # they are only read


class OptimizerUpdate:
    """Updates by an ``Optimizer``. ``OptaxUpdate`` has the same methods, and always compiles."""

    keys: Sequence[int | str] | None = None  # what the optimizer calls each parameter, if not by its position

    def __init__(self, optimizer: Optimizer) -> None:
        self.updater = Updater(optimizer)
        self.distributed = False

    @property
    def optimizer(self) -> Any:
        return self.updater.optimizer

    @property
    def compiles(self) -> bool:
        """Whether ``prepare`` applies. If not, the optimizer has its own code, which ``run`` calls."""
        methods = ("update", "update_multi_precision", "create_state_multi_precision")
        optimizer = self.optimizer
        return isinstance(optimizer, RuleOptimizer) and not any(optimizer._overrides(m, RuleOptimizer) for m in methods)

    def is_lazy(self, index: int, parameter: Parameter) -> bool:
        """Whether ``prepare``'s program takes this parameter's gradient as rows, and updates only those."""
        if not parameter._grad or parameter._grad[0].stype != "row_sparse" or not self.compiles:
            return False
        return bool(self.optimizer._is_lazy(*self._keys_of([index]), parameter._data[0]))

    def learning_rate(self) -> float:
        return self.optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        self.optimizer.set_learning_rate(lr)

    def needs_loss(self) -> bool:
        """Whether the operands of ``prepare`` have a ``loss`` to fill in."""
        return False

    def owed(self, indices: list[int]) -> list[int]:
        """The parameters, besides these, that must take part because gradients of earlier steps wait for them."""
        return []

    def prepare(
        self, indices: list[int], weights: list[NDArray], rescale_grad: float, sharded: ShardedUpdate | None
    ) -> Prepared:
        """Make missing state, then advance the counts and the schedule, for the parameters at ``indices``."""
        states, keys = [], self._keys_of(indices)
        for key, weight in zip(keys, weights, strict=True):
            states.append(self._state(key, weight))
            if sharded:
                sharded.keep(arrays_of(states[-1:]))
        self.optimizer.rescale_grad = rescale_grad
        operands = self.optimizer._advance(keys, weights)
        if self.distributed and operands.key is not None:
            # The processes' streams differ, and their weights must not.
            operands = operands._replace(key=_processes.from_first(operands.key))
        return Prepared(self.optimizer._apply(weights, states, sharded is not None), arrays_of(states), operands)

    def run(self, indices: list[int], grads: list[NDArray], weights: list[NDArray], rescale_grad: float) -> None:
        """Update by the optimizer's own code."""
        self.optimizer.rescale_grad = rescale_grad
        with autograd.pause():
            self.updater(self._keys_of(indices), grads, weights)

    def clipped(self, rescale_grad: float, grads: Sequence[jax.Array | Rows]) -> float:
        """The factor that also keeps the gradients within the optimizer's ``clip_global_norm``. It waits for them."""
        optimizer = self.optimizer
        if (limit := optimizer.clip_global_norm) is None:
            return rescale_grad
        optimizer._is_clipped = True
        [whole], _ = _norm_of(*(grad.values if isinstance(grad, Rows) else grad for grad in grads))
        norm = abs(rescale_grad) * np.asarray(whole.addressable_data(0)).item()
        return rescale_grad * limit / norm if limit < norm < math.inf else rescale_grad

    def _keys_of(self, indices: list[int]) -> list[Any]:
        return indices if self.keys is None else [self.keys[index] for index in indices]

    def _state(self, index: int | str, weight: NDArray) -> State:
        updater = self.updater
        state = updater._state_for(index, weight)
        master, state = state if updater.optimizer._keeps_master(weight._type.dtype) else (None, state)
        if state is None:
            # Momentum may have been raised from 0 since the state was made.
            state = updater.optimizer.create_state(index, weight if master is None else master)
            updater.states[index] = state if master is None else (master, state)
        return master, leaves(state)

    def snapshot(self) -> dict[str, Any]:
        """All that a resumed run needs, as ``write_states`` takes it."""
        return self.updater._snapshot(with_optimizer=True)

    def restorer(self, saved: dict[str, Any], ctx: Context) -> Callable[[], None]:
        """Check a snapshot, and give the function that puts it in place."""
        return self.updater._restorer(saved, ctx)
