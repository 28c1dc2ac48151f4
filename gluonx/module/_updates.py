"""A Module's updates, by a Trainer."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from typing import Any

from .._errors import UsageError
from ..formats import File, name_of, read_states
from ..model import _create_kvstore
from ..optimizer import Optimizer, create
from ..parameter import Parameter
from ..trainer import Trainer
from ._group import DataParallelExecutorGroup


class Updates:
    """An optimizer with its states for a group's parameters.

    The optimizer knows each by the key that it has in MXNet: its name where a store would hold the states, and else a
    number. Multipliers, saved states and the counts of an optimizer that serves several modules all depend on that.
    """

    def __init__(self, group: DataParallelExecutorGroup, kvstore: Any, optimizer: Any, options: Any) -> None:
        names, count = group.param_names, len(group.contexts)
        self._parameters = [group._parameters[name] for name in names]
        self.store, self.is_on_store = _create_kvstore(kvstore, count, {p.name: p._data[0] for p in self._parameters})
        self._device_id = group.contexts[0].device_id
        copies = 1 if self.is_on_store else count
        by_index = {position * copies + k: name for position, name in enumerate(names) for k in range(copies)}
        rescale_grad = 1 / (group.batch_size * (self.store.num_workers if self.store else 1))
        if isinstance(optimizer, str):
            options = {"rescale_grad": rescale_grad, **dict(options or {})}
            optimizer = create(optimizer, sym=group.symbol, param_idx2name=by_index, **options)
        elif not isinstance(optimizer, Optimizer):
            raise UsageError(f"optimizer must be a name such as 'sgd', or an Optimizer, not {optimizer!r}.")
        elif optimizer.rescale_grad != rescale_grad:
            warnings.warn(
                f"The optimizer's rescale_grad is {optimizer.rescale_grad}, where 1 / batch size is {rescale_grad}. "
                "It is used as it is, which is right if the loss is a mean.",
                stacklevel=3,
            )
        optimizer.idx2name = optimizer.idx2name or by_index
        self.optimizer, own = optimizer, optimizer.param_dict
        trainer: Any = Trainer(self._parameters, optimizer, kvstore=self.store)
        optimizer.param_dict = own
        self._keys = trainer._method.keys = names if self.is_on_store else list(by_index)[::copies]
        self._trainer, self._copies, self.updater = trainer, copies, trainer._method.updater

    def covers(self, parameters: Collection[Parameter]) -> bool:
        """Whether it can update all of these."""
        return set(parameters) <= set(self._parameters)

    def step(self, trained: Collection[Parameter]) -> None:
        """Update these parameters from whatever their gradients hold."""
        for parameter in self._parameters:
            for shard in parameter._data if parameter.grad_req != "null" else ():
                shard._fresh_grad = parameter in trained
        # Modules on different contexts count their updates apart, even with one optimizer.
        self.optimizer._set_current_context(self._device_id)
        self._trainer._scale = self.optimizer.rescale_grad
        self._trainer.step(1, ignore_stale_grad=True)

    def save(self, fname: File) -> None:
        """Write the states. Without a store, MXNet has one for each context."""
        self.updater._save(fname, None if self.is_on_store else {k: range(k, k + self._copies) for k in self._keys})  # type: ignore[arg-type, operator]

    def load(self, fname: File) -> None:
        """Read states that were saved on any number of contexts, with a store or without."""
        saved = read_states(fname)
        content = getattr(saved, "content", None)
        states = content[0] if isinstance(content, tuple) and content else content
        trained = sum(parameter.grad_req != "null" for parameter in self._parameters)
        copies = max(1, len(states) // max(1, trained)) if isinstance(states, Mapping) else 1
        keys: dict[Any, Any] = {i * copies + k: key for i, key in enumerate(self._keys) for k in range(copies)}
        keys |= {parameter.name: key for parameter, key in zip(self._parameters, self._keys, strict=True)}
        self.updater._load(saved, name_of(fname), keys)
