"""What all modules share: the loops that fit, score and predict."""

from __future__ import annotations

import itertools
import logging
import time
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from .. import metric, nd
from .._errors import UsageError
from ..base import _as_list
from ..io import DataBatch
from ..model import BatchEndParam, by_role, with_roles
from ..nd import NDArray
from ..parameter import DEFAULT_INIT

Arrays = Mapping[str, Any] | None
SGD_OPTIONS = (("learning_rate", 0.01),)
_STAGES = {"binded": "bind()", "params_initialized": "init_params()", "optimizer_initialized": "init_optimizer()"}


def _call(callbacks: Any, *arguments: Any) -> None:
    for callback in () if callbacks is None else _as_list(callbacks):
        callback(*arguments)


class BaseModule:
    """A computation with parameters, which is bound to shapes, initialized, given an optimizer and then run.

    A subclass defines the properties and the methods that raise ``NotImplementedError``. It gets ``fit``, ``score``
    and ``predict`` from those.
    """

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = self.params_initialized = self.optimizer_initialized = False
        self.for_training = self.inputs_need_grad = False
        self._symbol: Any = None
        self._total_exec_bytes = 0

    def _require(self, stage: str) -> None:
        """Raise unless the attribute ``stage``, and those that come before it, are set."""
        for name, method in _STAGES.items():
            if not getattr(self, name):
                raise UsageError(f"This {type(self).__name__} is not ready for that. Call its {method} first.")
            if name == stage:
                return

    def _undefined(self, name: str) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} must define {name}.")

    def forward_backward(self, data_batch: Any) -> None:
        """``forward`` in training, and then ``backward``."""
        self.forward(data_batch, is_train=True)
        self.backward()

    def _add_to_metric(self, eval_metric: Any, batch: Any) -> None:
        if isinstance(batch, list):
            self.update_metric(eval_metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    def _predictions(
        self, eval_data: Any, num_batch: int | None, reset: bool, row_ids: Any
    ) -> Iterator[tuple[int, Any]]:
        self._require("params_initialized")
        if reset:
            eval_data.reset()
        for number, batch in enumerate(itertools.islice(eval_data, num_batch)):
            self.prepare(batch, sparse_row_id_fn=row_ids)
            self.forward(batch, is_train=False)
            yield number, batch

    def score(
        self,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        score_end_callback: Any = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: Any = None,
    ) -> list[tuple[str, Any]]:
        """The names and values of a metric over an iterator's batches, or over the first ``num_batch``."""
        eval_metric, actual_num_batch = metric.create(eval_metric), 0
        eval_metric.reset()
        for nbatch, eval_batch in self._predictions(eval_data, num_batch, reset, sparse_row_id_fn):
            self._add_to_metric(eval_metric, eval_batch)
            _call(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
            actual_num_batch += 1
        _call(score_end_callback, BatchEndParam(epoch, actual_num_batch, eval_metric, locals()))
        return eval_metric.get_name_value()

    def iter_predict(
        self, eval_data: Any, num_batch: int | None = None, reset: bool = True, sparse_row_id_fn: Any = None
    ) -> Iterator[tuple[list[NDArray], int, Any]]:
        """For each batch, its outputs without the padding, its number, and the batch."""
        for number, batch in self._predictions(eval_data, num_batch, reset, sparse_row_id_fn):
            outputs = self.get_outputs()
            yield [x[: len(x) - batch.pad].copy() if batch.pad else x.copy() for x in outputs], number, batch

    def predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: Any = None,
    ) -> Any:
        """The outputs for an iterator, joined along axis 0, or the first output for one array.

        A lone output is not put in a list, unless ``always_output_list`` is set. With ``merge_batches=False`` there
        is a list of outputs for each batch.
        """
        if isinstance(eval_data, NDArray | np.ndarray):
            self.forward(DataBatch([eval_data if isinstance(eval_data, NDArray) else nd.array(eval_data)]), False)
            return self.get_outputs()[0]
        if not hasattr(eval_data, "reset"):
            raise ValueError(f"predict takes an array or a DataIter, not a {type(eval_data).__name__}.")
        batches = [outputs for outputs, *_ in self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)]
        if not merge_batches or not batches:
            return batches
        if len(set(map(len, batches))) > 1:
            raise UsageError("The batches have different numbers of outputs. Pass merge_batches=False.")
        merged = [nd.concatenate(list(parts)) for parts in zip(*batches, strict=True)]
        return merged if always_output_list or len(merged) != 1 else merged[0]

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = SGD_OPTIONS,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        initializer: Any = DEFAULT_INIT,
        arg_params: Arrays = None,
        aux_params: Arrays = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Any = None,
        sparse_row_id_fn: Any = None,
    ) -> None:
        """``bind``, ``init_params`` and ``init_optimizer``, and then train from ``begin_epoch`` until ``num_epoch``.

        Each callback may be a list. Those of an epoch get its number, the symbol, the arguments and the auxiliary
        states. The others get a ``model.BatchEndParam``. After each epoch, ``eval_data`` is scored.
        """
        if num_epoch is None:
            raise UsageError("fit needs num_epoch, the number of the epoch at which to stop.")
        self.bind(
            data_shapes=train_data.provide_data,
            label_shapes=train_data.provide_label,
            for_training=True,
            force_rebind=force_rebind,
        )
        if monitor is not None:
            self.install_monitor(monitor)
        self.init_params(
            initializer=initializer,
            arg_params=arg_params,
            aux_params=aux_params,
            allow_missing=allow_missing,
            force_init=force_init,
        )
        self.init_optimizer(kvstore=kvstore, optimizer=optimizer, optimizer_params=optimizer_params)
        validation_metric = eval_metric if validation_metric is None else validation_metric
        eval_metric = metric.create(eval_metric)
        for epoch in range(begin_epoch, num_epoch):
            tic, data_iter = time.time(), iter(train_data)
            eval_metric.reset()
            if (data_batch := next(data_iter, None)) is None:
                raise UsageError("train_data has no batches. If it has been read before, call its reset().")
            for nbatch in itertools.count():
                if monitor is not None:
                    monitor.tic()
                self.forward_backward(data_batch)
                self.update()
                self._add_to_metric(eval_metric, data_batch)
                # Callbacks may reset the metric, so the last batch must be known before they run.
                next_data_batch = next(data_iter, None)
                if end_of_batch := next_data_batch is None:
                    scores = eval_metric.get_global_name_value()
                else:
                    self.prepare(next_data_batch, sparse_row_id_fn=sparse_row_id_fn)
                if monitor is not None:
                    monitor.toc_print()
                _call(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
                if end_of_batch:
                    break
                data_batch = next_data_batch
            for name, value in scores:
                self.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.time() - tic)
            arg_params, aux_params = self.get_params()
            self.set_params(arg_params, aux_params)  # every context goes on from the mean statistics
            _call(epoch_end_callback, epoch, self.symbol, arg_params, aux_params)
            if eval_data is not None:
                callbacks = {"score_end_callback": eval_end_callback, "batch_end_callback": eval_batch_end_callback}
                for name, value in self.score(eval_data, validation_metric, epoch=epoch, **callbacks):
                    self.logger.info("Epoch[%d] Validation-%s=%f", epoch, name, value)
            train_data.reset()

    def set_params(
        self,
        arg_params: Arrays,
        aux_params: Arrays,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """``init_params`` from values alone."""
        self.init_params(
            initializer=None,
            arg_params=arg_params,
            aux_params=aux_params,
            allow_missing=allow_missing,
            force_init=force_init,
            allow_extra=allow_extra,
        )

    def save_params(self, fname: Any) -> None:
        """Write the parameters as a checkpoint's ``.params`` file."""
        nd.save(fname, with_roles(*self.get_params()))

    def load_params(self, fname: Any) -> None:
        """Set the parameters from such a file."""
        self.set_params(*by_role(fname))

    def prepare(self, data_batch: Any, sparse_row_id_fn: Any = None) -> None:
        """Get ready for a batch. Storage is dense, so there are no rows to fetch with ``sparse_row_id_fn``."""

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The arrays of its ``state_names``, which it keeps from batch to batch."""
        self._require("params_initialized")
        return []

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Set those from arrays like the ones that ``get_states`` gives, or all to one ``value``."""
        if states or value:
            raise UsageError(f"A {type(self).__name__} has no states to set.")

    @property
    def symbol(self) -> Any:
        """Its graph, if it has one."""
        return self._symbol

    @property
    def data_names(self) -> Any:
        """The names of its data."""
        self._undefined("data_names")

    @property
    def output_names(self) -> Any:
        """The names of its outputs."""
        self._undefined("output_names")

    @property
    def data_shapes(self) -> Any:
        """A ``DataDesc`` for each array of the data that it is bound to."""
        self._undefined("data_shapes")

    @property
    def label_shapes(self) -> Any:
        """The same for the labels, or None."""
        self._undefined("label_shapes")

    @property
    def output_shapes(self) -> Any:
        """The name and shape of each output."""
        self._undefined("output_shapes")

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
        """Settle all shapes from those of the inputs, each a ``DataDesc`` or a pair ``(name, shape)``.

        Args:
            inputs_need_grad: Whether ``backward`` is to give the data's gradients too.
            force_rebind: Whether to bind a module that is bound already. It keeps its parameters.
            shared_module: A bound module whose parameters and optimizer this one is to use.
            grad_req: ``"write"``, ``"add"`` or ``"null"``, or those in a dict by name or a list by argument.
        """
        self._undefined("bind")

    def get_params(self) -> tuple[Any, Any]:
        """The arguments and the auxiliary states by name, on the CPU. Each is the mean over the contexts."""
        self._undefined("get_params")

    def init_params(
        self,
        initializer: Any = DEFAULT_INIT,
        arg_params: Arrays = None,
        aux_params: Arrays = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Give the parameters these values, or where there are none, those of ``initializer``.

        A dict that is given must be complete, unless ``allow_missing`` is set. A module that has been initialized
        changes only with ``force_init``.
        """
        self._undefined("init_params")

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = SGD_OPTIONS,
        force_init: bool = False,
    ) -> None:
        """Choose the optimizer. One given by name divides the gradients by the batch size, and follows the graph's
        ``lr_mult`` and ``wd_mult``. An ``Optimizer`` is used as it is.
        """
        self._undefined("init_optimizer")

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Run a ``DataBatch`` of any size. ``is_train`` defaults to the ``for_training`` of ``bind``."""
        self._undefined("forward")

    def backward(self, out_grads: Any = None) -> None:
        """Compute the gradients. Outputs that are not losses take theirs from ``out_grads``."""
        self._undefined("backward")

    def update(self) -> None:
        """Take one step of the optimizer, from the sum of the contexts' gradients."""
        self._undefined("update")

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The latest outputs. Each is joined along the batch or, without ``merge_multi_context``, a list by context."""
        self._undefined("get_outputs")

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The data's gradients, like ``get_outputs``."""
        self._undefined("get_input_grads")

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Add the latest outputs to a metric. With ``pre_sliced``, there is a list of labels for each context."""
        self._undefined("update_metric")

    def install_monitor(self, mon: Any) -> None:
        """Have a ``Monitor`` watch it."""
        self._undefined("install_monitor")
