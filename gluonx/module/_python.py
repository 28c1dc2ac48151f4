"""Modules without parameters that are written in Python, for use in a SequentialModule."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any

from .. import nd
from .._errors import UsageError
from ..nd import NDArray
from ._base import BaseModule


class PythonModule(BaseModule):
    """A subclass defines ``_compute_output_shapes``, ``forward``, ``backward`` and the ``get`` methods."""

    def __init__(
        self,
        data_names: Sequence[str],
        label_names: Sequence[str] | None,
        output_names: Sequence[str],
        logger: Any = logging,
    ) -> None:
        super().__init__(logger)
        self._data_names, self._output_names = list(data_names), output_names
        self._label_names = None if label_names is None else list(label_names)
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    data_names = property(lambda self: self._data_names)
    output_names = property(lambda self: self._output_names)
    data_shapes = property(lambda self: self._data_shapes)
    label_shapes = property(lambda self: self._label_shapes)
    output_shapes = property(lambda self: self._output_shapes)

    def _compute_output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        self._undefined("_compute_output_shapes")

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
        if [each[0] for each in data_shapes] != self._data_names or grad_req != "write":
            raise UsageError(f"A PythonModule takes the data {self._data_names} in that order, and grad_req='write'.")
        self._data_shapes, self._label_shapes = data_shapes, label_shapes
        self._output_shapes = self._compute_output_shapes()
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def get_params(self) -> tuple[Any, Any]:
        return {}, {}

    def init_params(self, *args: Any, **kwargs: Any) -> None:
        self.params_initialized = True

    def init_optimizer(self, *args: Any, **kwargs: Any) -> None:
        self.optimizer_initialized = True

    def update(self) -> None:
        pass

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        if pre_sliced:
            raise UsageError("A PythonModule runs on one context, so its labels cannot be pre_sliced.")
        if self._label_shapes is not None:
            eval_metric.update(labels, self.get_outputs())


class PythonLossModule(PythonModule):
    """Outputs its one input, whose gradient is ``grad_func(scores, labels)``."""

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        logger: Any = logging,
        grad_func: Callable[[NDArray, NDArray], Any] | None = None,
    ) -> None:
        if len(data_names) != 1 or len(label_names) != 1:
            raise UsageError("A PythonLossModule takes one array of scores and one of labels.")
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        self._name, self._grad_func = name, grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        return [(self._output_names[0], self._data_shapes[0][1])]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._scores = data_batch.data[0]
        if self.for_training if is_train is None else is_train:
            self._labels = data_batch.label[0]

    def backward(self, out_grads: Any = None) -> None:
        if out_grads is not None:
            raise UsageError("A PythonLossModule makes its own gradient, so it takes no out_grads.")
        self._backward_impl()

    def _backward_impl(self) -> None:
        if self._grad_func is None:
            self._undefined("_backward_impl, or be given a grad_func")
        grad = self._grad_func(self._scores, self._labels)
        self._scores_grad = grad if isinstance(grad, NDArray) else nd.array(grad)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores if merge_multi_context else [self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]

    def install_monitor(self, mon: Any) -> None:
        """It has no arrays for a Monitor to watch."""
