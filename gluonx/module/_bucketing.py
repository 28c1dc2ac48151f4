"""BucketingModule: a graph for each kind of batch, over one set of parameters."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self

from .. import name, nd
from .._errors import UsageError
from ..model import by_role
from ..symbol import Symbol
from ..symbol import load as load_symbol
from ._base import Arrays, BaseModule
from ._module import Module


def _of_current(member: str) -> Any:
    def method(self: BucketingModule, *args: Any, **kwargs: Any) -> Any:
        return getattr(self._current(), member)(*args, **kwargs)

    method.__name__, method.__doc__ = member, f"``Module.{member}`` of the latest batch's bucket."
    return method


class BucketingModule(BaseModule):
    """Runs each batch on the Module for its ``bucket_key``, such as its sequences' length.

    Args:
        sym_gen: Gives ``(symbol, data_names, label_names)`` for a key.
        default_bucket_key: The key that ``bind`` is for. Its graph must have every parameter.

    The other arguments are those of ``Module``.
    """

    def __init__(
        self,
        sym_gen: Callable[[Any], tuple[Symbol, Any, Any]],
        default_bucket_key: Hashable = None,
        logger: Any = logging,
        context: Any = None,
        work_load_list: Any = None,
        fixed_param_names: Any = None,
        state_names: Any = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
        *,
        memory_budget: Any = None,
    ) -> None:
        super().__init__(logger)
        if default_bucket_key is None:
            raise UsageError("A BucketingModule needs a default_bucket_key, usually that of the longest sequences.")
        self._sym_gen, self._default_bucket_key, self._curr_bucket_key = sym_gen, default_bucket_key, default_bucket_key
        self._fixed_param_names, self._context = list(fixed_param_names or ()), context
        self._options = {"work_load_list": work_load_list, "state_names": state_names, "group2ctxs": group2ctxs}
        self._options |= {"compression_params": compression_params, "memory_budget": memory_budget}
        self._grad_req: Any = "write"
        self._monitors: list[Any] = []
        self._buckets: dict[Hashable, Module] = {}
        self._curr_module = self._buckets[default_bucket_key] = self._made(default_bucket_key)

    def _made(self, key: Hashable) -> Module:
        with name.NameManager():  # so that automatic names agree between the buckets
            symbol, data_names, label_names = self._sym_gen(key)
        # Another bucket need not have all of them.
        fixed = [x for x in self._fixed_param_names if key == self._default_bucket_key or x in symbol.list_arguments()]
        return Module(
            symbol, data_names, label_names, self.logger, self._context, fixed_param_names=fixed, **self._options
        )

    @property
    def _default(self) -> Module:
        return self._buckets[self._default_bucket_key]

    def _current(self) -> Module:
        self._require("binded")
        return self._curr_module

    symbol = property(lambda self: self._curr_module.symbol, doc="The graph of the latest batch's bucket.")
    data_names = property(lambda self: self._curr_module.data_names)
    output_names = property(lambda self: self._curr_module.output_names)
    data_shapes = property(lambda self: self._curr_module.data_shapes)
    label_shapes = property(lambda self: self._curr_module.label_shapes)
    output_shapes = property(lambda self: self._curr_module.output_shapes)
    backward, update, update_metric = map(_of_current, ("backward", "update", "update_metric"))
    get_outputs, get_input_grads = map(_of_current, ("get_outputs", "get_input_grads"))
    get_states, set_states = map(_of_current, ("get_states", "set_states"))

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: Any = "write",
    ) -> None:
        if shared_module is not None:
            raise UsageError("A BucketingModule takes no shared_module. Copy the parameters with set_params().")
        module = self._default
        module.bind(data_shapes, label_shapes, for_training, inputs_need_grad, force_rebind, None, grad_req)
        if force_rebind or not self.binded:
            self._curr_module, self._curr_bucket_key = module, self._default_bucket_key
            self._buckets, self._grad_req = {self._default_bucket_key: module}, grad_req
            self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def switch_bucket(self, bucket_key: Hashable, data_shapes: Any, label_shapes: Any = None) -> None:
        """Make a bucket the current one. The shapes are used if it is new."""
        self._require("params_initialized")
        if bucket_key not in self._buckets:
            module = self._made(bucket_key)
            modes = self.for_training, self.inputs_need_grad
            module.bind(data_shapes, label_shapes, *modes, False, self._default, self._grad_req)
            for monitor in self._monitors:
                module.install_monitor(monitor)
            self._buckets[bucket_key] = module
        self._curr_module, self._curr_bucket_key = self._buckets[bucket_key], bucket_key

    def get_params(self) -> tuple[Any, Any]:
        return self._default.get_params()

    def init_params(self, *args: Any, **kwargs: Any) -> None:
        self._default.init_params(*args, **kwargs)
        self.params_initialized = True

    def set_params(self, *args: Any, **kwargs: Any) -> None:
        self._default.set_params(*args, **kwargs)
        self.params_initialized = True

    def init_optimizer(self, *args: Any, **kwargs: Any) -> None:
        self._default.init_optimizer(*args, **kwargs)
        for module in self._buckets.values():
            module.borrow_optimizer(self._default)
        self.optimizer_initialized = True

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        key = self._default_bucket_key if data_batch.bucket_key is None else data_batch.bucket_key
        if key not in self._buckets and data_batch.provide_data is None:
            raise UsageError(
                f"The first batch of the bucket {key!r} must have provide_data, and provide_label for labels."
            )
        self._current()._exec_group._release()
        self.switch_bucket(key, data_batch.provide_data, data_batch.provide_label)
        self._curr_module.forward(data_batch, is_train)

    def install_monitor(self, mon: Any) -> None:
        for module in self._buckets.values():
            module.install_monitor(mon)
        self._monitors.append(mon)

    def save_checkpoint(self, prefix: Any, epoch: int, remove_amp_cast: bool = False) -> None:
        """Write the parameters, and the graph of each bucket that has been used. Keys must be integers for that."""
        prefix = os.fspath(prefix)
        if not all(hasattr(key, "__index__") for key in self._buckets):
            raise UsageError("Only buckets with integer keys fit this kind of checkpoint. Use save_params().")
        for key, module in self._buckets.items():
            module.symbol.save(f"{prefix}-{key}-symbol.json", remove_amp_cast)
        nd.save(f"{prefix}.buckets", nd.array(list(self._buckets), dtype="int32"))
        self.save_params(f"{prefix}-{epoch:04d}.params")

    @classmethod
    def load(cls, prefix: Any, epoch: int, sym_gen: Any = None, default_bucket_key: Any = None, **kwargs: Any) -> Self:
        """The module of such a checkpoint, yet to be bound."""
        prefix = os.fspath(prefix)
        keys = map(int, nd.load(f"{prefix}.buckets")[0].asnumpy())
        graphs = {key: load_symbol(f"{prefix}-{key}-symbol.json") for key in keys}
        return cls.load_dict(graphs, sym_gen, default_bucket_key, *by_role(f"{prefix}-{epoch:04d}.params"), **kwargs)

    @classmethod
    def load_dict(
        cls,
        sym_dict: Mapping[Any, Symbol] | None = None,
        sym_gen: Any = None,
        default_bucket_key: Any = None,
        arg_params: Arrays = None,
        aux_params: Arrays = None,
        **kwargs: Any,
    ) -> Self:
        """``load`` from graphs by key and parameters by name. ``sym_gen`` gives the inputs' names, and other graphs."""
        if sym_gen is None or arg_params is None:
            raise UsageError("Loading a BucketingModule needs sym_gen, default_bucket_key and the parameters.")

        def generate(key: Hashable) -> tuple[Symbol, Any, Any]:
            symbol, *names = sym_gen(key)
            return (sym_dict or {}).get(key, symbol), names[0], names[1]

        module = cls(generate, default_bucket_key, **kwargs)
        module._default._arg_params, module._default._aux_params = arg_params, aux_params or {}
        module.params_initialized = module._default.params_initialized = True
        return module
