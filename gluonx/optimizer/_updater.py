"""An optimizer together with the states of its weights."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import FLOAT32, as_dtype
from .._errors import UsageError
from ..context import Context, current_context
from ..formats import Pickled, read_states, write_states
from ..nd import NDArray
from ._base import Optimizer
from ._from_mxnet import translate
from ._snapshot import MismatchError, checking, from_plain, map_leaves, restorer, snapshot, to_plain


class Updater:
    """Calls an optimizer on weights, and keeps their states by index in ``states``."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Any, Any] = {}
        # What each state was made for: the weight's shape and dtype, whether it has a master copy, and its context.
        self._fits: dict[Any, tuple[tuple[int, ...], np.dtype, bool, Context | None]] = {}

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        """Update ``weight`` in place from a gradient of its shape. It also takes lists of each argument."""
        if not isinstance(weight, (list, tuple)):
            index, grad, weight = [index], [grad], [weight]
        calls: list[Any] = [(i, w, g, self._state_for(i, w)) for i, g, w in zip(index, grad, weight, strict=True)]
        if (size := self.optimizer.aggregate_num) > 0:
            groups = [[call for call in calls if call[1].dtype == t] for t in dict.fromkeys(w.dtype for w in weight)]
            chunks = [group[start : start + size] for group in groups for start in range(0, len(group), size)]
            calls = [tuple(map(list, zip(*chunk, strict=True))) for chunk in chunks]
        for call in calls:
            self.optimizer.update_multi_precision(*call)

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """``state`` with its arrays on ``context``."""
        return map_leaves(lambda leaf: leaf.as_in_context(context) if isinstance(leaf, NDArray) else leaf, state)

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states as bytes; with ``dump_optimizer``, the hyperparameters, counts and schedule too."""
        stream = io.BytesIO()
        write_states(stream, self._snapshot(dump_optimizer))
        return stream.getvalue()

    def set_states(self, states: bytes) -> None:
        """Take over what ``get_states`` gave, here or in MXNet, for an optimizer of the same class."""
        self._load(read_states(io.BytesIO(states)), "the states")

    def _load(self, saved: Any, source: str) -> None:
        with checking(source):
            saved = translate(saved.content, self.optimizer) if isinstance(saved, Pickled) else saved
            restore = self._restorer(saved, current_context())
        restore()

    def _state_for(self, index: Any, weight: NDArray) -> Any:
        """The weight's state: made if it is missing, and following the weight if that was moved or cast."""
        like = weight._type
        fit = (like.shape, like.dtype, self.optimizer._keeps_master(like.dtype), weight.context)
        if index not in self.states:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        elif self._fits.get(index) != fit:
            self.states[index] = self._refitted(index, weight, *self._fits.get(index, fit)[:3])
        self._fits[index] = fit
        return self.states[index]

    def _refitted(self, index: Any, weight: NDArray, shape: tuple[int, ...], dtype: np.dtype, had_master: bool) -> Any:
        if shape != weight.shape:
            name = getattr(self.optimizer.param_dict.get(index), "name", index)
            raise UsageError(
                f"The optimizer's state for parameter {name!r} has shape {shape}, but the parameter has shape "
                f"{weight.shape}. Load states that were saved for this network, or make a new Trainer."
            )
        state = self.sync_state_context(self.states[index], weight.context)
        if self.optimizer._overrides("create_state_multi_precision", Optimizer):
            return state  # only that optimizer knows its layout
        has_master = self.optimizer._keeps_master(weight.dtype)
        master, state = state if had_master else (None, state)
        old, new = FLOAT32 if had_master else dtype, FLOAT32 if has_master else weight.dtype
        if old != new:
            state = map_leaves(lambda x: x.astype(new) if isinstance(x, NDArray) and x.dtype == old else x, state)
        if not has_master:
            return state
        return weight.astype(FLOAT32) if master is None else master, state

    def _snapshot(self, with_optimizer: bool) -> dict[str, Any]:
        fits = {index: (shape, str(dtype), master) for index, (shape, dtype, master, _) in self._fits.items()}
        saved = {"optimizer": type(self.optimizer).__name__, "states": to_plain(self.states), "weights": fits}
        return saved | snapshot(self.optimizer) if with_optimizer else saved

    def _restorer(self, saved: dict[str, Any], ctx: Context) -> Callable[[], None]:
        """Check a snapshot, and give the function that puts it in place."""
        name = type(self.optimizer).__name__
        if saved["optimizer"] != name:
            raise MismatchError(f"it was saved by the optimizer {saved['optimizer']}, and this one is {name}")
        states = dict(from_plain(saved["states"], ctx))
        fits = {i: (shape, as_dtype(dtype), master, None) for i, (shape, dtype, master) in saved["weights"].items()}
        restore_optimizer = restorer(self.optimizer, saved, ctx) if "hyperparameters" in saved else lambda: None

        def restore() -> None:
            self.states, self._fits = states, dict(fits)
            restore_optimizer()

        return restore


def get_updater(optimizer: Optimizer) -> Updater:
    """A function ``updater(index, grad, weight)`` that keeps the states for ``optimizer``."""
    return Updater(optimizer)
