"""SequentialModule: modules in a chain."""

from __future__ import annotations

import copy
import logging
from typing import Any, Self

from .._errors import UsageError
from ..parameter import DEFAULT_INIT
from ._base import Arrays, BaseModule


class SequentialModule(BaseModule):
    """Gives each module's outputs to the next as its data, and passes their gradients back."""

    META_TAKE_LABELS, META_AUTO_WIRING = "take_labels", "auto_wiring"

    def __init__(self, logger: Any = logging) -> None:
        super().__init__(logger)
        self._modules: list[Any] = []
        self._metas: list[dict[str, bool]] = []
        self._label_shapes: Any = None

    def add(self, module: BaseModule, *, take_labels: bool = False, auto_wiring: bool = False) -> Self:
        """Append a module, and return this one.

        With ``take_labels`` it gets the batch's labels. With ``auto_wiring`` its data are the earlier module's outputs
        in order, whatever their names.
        """
        self._modules.append(module)
        self._metas.append({"take_labels": take_labels, "auto_wiring": auto_wiring})
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    data_names = property(lambda self: self._modules[0].data_names if self._modules else [])
    output_names = property(lambda self: self._modules[-1].output_names if self._modules else [])
    data_shapes = property(lambda self: self._modules[0].data_shapes)
    label_shapes = property(lambda self: self._label_shapes)
    output_shapes = property(lambda self: self._modules[-1].output_shapes)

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
        if self.binded and not force_rebind:
            self.logger.warning("This module is bound already, and stays so. To change that, pass force_rebind=True.")
            return
        if shared_module is not None or not self._modules:
            raise UsageError("A SequentialModule takes no shared_module, and needs modules of its own: call add().")
        for position, (module, meta) in enumerate(zip(self._modules, self._metas, strict=True)):
            if meta["auto_wiring"]:
                data_shapes = [(name, each[1]) for name, each in zip(module.data_names, data_shapes, strict=True)]
            labels, needs_grad = label_shapes if meta["take_labels"] else None, for_training and position > 0
            module.bind(data_shapes, labels, for_training, inputs_need_grad or needs_grad, force_rebind, None, grad_req)
            data_shapes = module.output_shapes
        self._label_shapes = label_shapes if any(meta["take_labels"] for meta in self._metas) else None
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def get_params(self) -> tuple[Any, Any]:
        found: tuple[dict[str, Any], dict[str, Any]] = {}, {}
        for module in self._modules:
            for merged, own in zip(found, module.get_params(), strict=True):
                if repeated := merged.keys() & own.keys():
                    raise UsageError(f"Two modules have a parameter named {min(repeated)!r}. Rename one of them.")
                merged.update(own)
        return found

    def init_params(
        self,
        initializer: Any = DEFAULT_INIT,
        arg_params: Arrays = None,
        aux_params: Arrays = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if force_init or not self.params_initialized:
            self._require("binded")
            for module in self._modules:
                module.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra)
            self.get_params()
            self.params_initialized = True

    def init_optimizer(self, *args: Any, **kwargs: Any) -> None:
        self._require("params_initialized")
        for module in self._modules:
            module.init_optimizer(*args, **kwargs)
        self.optimizer_initialized = True

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require("params_initialized")
        for module, meta in zip(self._modules, self._metas, strict=True):
            batch = copy.copy(data_batch)
            if not meta["take_labels"]:
                batch.label = None
            module.forward(batch, is_train)
            data_batch = copy.copy(data_batch)
            data_batch.data = module.get_outputs()
            data_batch.provide_data = [(x, y.shape) for x, y in zip(module.output_names, data_batch.data, strict=True)]

    def backward(self, out_grads: Any = None) -> None:
        for position, module in reversed(list(enumerate(self._modules))):
            module.backward(out_grads)
            out_grads = module.get_input_grads() if position else None

    def update(self) -> None:
        for module in self._modules:
            module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._modules[-1].get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._modules[0].get_input_grads(merge_multi_context)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        for module, meta in zip(self._modules, self._metas, strict=True):
            if meta["take_labels"]:
                module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        for module in self._modules:
            module.install_monitor(mon)
