"""Module: a graph with its parameters and its optimizer, on one context or several."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Sequence
from typing import Any, Self

from .._errors import OperatorError, UsageError
from ..base import MXNetError, _as_list
from ..context import Context, cpu
from ..executor import copy_into
from ..initializer import InitDesc, create
from ..io import DataDesc
from ..kvstore import refuse_compression
from ..memory import parse_budget
from ..model import load_checkpoint, save_checkpoint
from ..nd import NDArray
from ..parameter import DEFAULT_INIT, Parameter
from ..symbol import Symbol
from ._base import SGD_OPTIONS, Arrays, BaseModule
from ._group import DataParallelExecutorGroup
from ._inputs import _check_input_names, _parse_data_desc
from ._updates import Updates


def _names(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


class Module(BaseModule):
    """Trains and runs a Symbol. ``BaseModule`` describes the methods.

    Args:
        data_names, label_names: The variables that a batch fills. All others are parameters.
        context: One context or a list. Each gets a slice of the batch, which only ``SyncBatchNorm`` looks beyond.
        work_load_list: The contexts' shares of a batch, if they are not equal.
        fixed_param_names: Parameters that are not trained.
        state_names: Variables that keep what ``set_states`` gave them.
        group2ctxs, compression_params: Refused, unless they ask for nothing.
        memory_budget: As for ``Block.hybridize``, on each context. It takes the place of ``force_mirroring`` marks.
    """

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Context | Sequence[Context] | None = None,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
        *,
        memory_budget: Any = None,
    ) -> None:
        super().__init__(logger)
        if not isinstance(symbol, Symbol):
            raise TypeError(f"A Module takes a Symbol, not {type(symbol).__name__}. Call a Block on sym.var('data').")
        refuse_compression(compression_params)
        self._symbol, self._group2ctxs = symbol, group2ctxs
        self._budget = None if memory_budget is None else parse_budget(memory_budget)
        self._context = list(_as_list(cpu() if context is None else context))
        self._work_load_list = work_load_list or [1] * len(self._context)
        self._data_names, self._label_names = _names(data_names), _names(label_names)
        self._state_names, self._fixed_param_names = _names(state_names), _names(fixed_param_names)
        for kind in ("data", "label", "state", "fixed_param"):
            _check_input_names(symbol, getattr(self, f"_{kind}_names"), kind, throw=kind != "label")
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        self._param_names = [name for name in dict.fromkeys(symbol.list_arguments()) if name not in inputs]
        self._aux_names, self._output_names = symbol.list_auxiliary_states(), symbol.list_outputs()
        self._arg_params: Any = None
        self._aux_params: Any = None
        self._exec_group: Any = None
        self._labels: list[DataDesc] | None = None
        self._updates: Any = None
        self._preload_opt_states: str | None = None

    @classmethod
    def load(cls, prefix: Any, epoch: int, load_optimizer_states: bool = False, **kwargs: Any) -> Self:
        """The module of a checkpoint, yet to be bound. ``kwargs`` are the constructor's."""
        symbol, arguments, states = load_checkpoint(prefix, epoch)
        module = cls(symbol, **kwargs)
        module._arg_params, module._aux_params, module.params_initialized = arguments, states, True
        if load_optimizer_states:
            module._preload_opt_states = f"{os.fspath(prefix)}-{epoch:04d}.states"
        return module

    def save_checkpoint(
        self, prefix: Any, epoch: int, save_optimizer_states: bool = False, remove_amp_cast: bool = True
    ) -> None:
        """Write ``prefix-symbol.json``, ``prefix-0001.params`` and, if asked, ``prefix-0001.states``."""
        if save_optimizer_states:  # first, so that the parameters of an epoch are never there without them
            self.save_optimizer_states(f"{os.fspath(prefix)}-{epoch:04d}.states")
        save_checkpoint(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast)

    def _group(self, stage: str = "params_initialized") -> DataParallelExecutorGroup:
        self._require(stage)
        return self._exec_group

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        """The names of its labels."""
        return self._label_names

    @property
    def output_names(self) -> list[str]:
        return self._output_names

    @property
    def data_shapes(self) -> list[DataDesc]:
        return self._group("binded").data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        return self._group("binded").label_shapes

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        return self._group("binded").get_output_shapes()

    # Programs read these of MXNet's Module.
    _data_shapes, _label_shapes = data_shapes, label_shapes
    _optimizer = property(lambda self: self._updates and self._updates.optimizer)
    _updater = property(lambda self: self._updates and self._updates.updater)
    _kvstore = property(lambda self: self._updates and self._updates.store)
    _update_on_kvstore = property(lambda self: self._updates and self._updates.is_on_store)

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
        if inputs_need_grad and not for_training:
            raise UsageError("inputs_need_grad needs for_training=True.")
        # Binding again keeps the parameters, and so their optimizer.
        earlier = self._exec_group if shared_module is None else shared_module._group()
        group = DataParallelExecutorGroup(
            self._symbol,
            self._context,
            self._work_load_list,
            *_parse_data_desc(self._data_names, self._label_names, data_shapes, label_shapes),
            self._param_names,
            for_training,
            inputs_need_grad,
            earlier,
            self.logger,
            self._fixed_param_names,
            grad_req,
            self._state_names,
            self._group2ctxs,
            memory_budget=self._budget,
        )
        if shared_module is not None:
            if extra := [name for name in group._parameters if name not in earlier._parameters]:
                raise UsageError(f"The shared module lacks the parameters {extra[:8]}, so they would have no values.")
        elif self.params_initialized and earlier is None:
            group.set_params(*self._values(group, None, self._arg_params, self._aux_params, False))
        self._exec_group, self._total_exec_bytes = group, group._total_exec_bytes
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad
        if shared_module is not None:
            self._arg_params, self._aux_params = shared_module._arg_params, shared_module._aux_params
            self.params_initialized = True
            if shared_module.optimizer_initialized:
                self.borrow_optimizer(shared_module)

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Bind to other shapes, with the same parameters. ``forward`` does this when a batch needs it."""
        self._group("binded").reshape(*_parse_data_desc(self._data_names, self._label_names, data_shapes, label_shapes))

    def get_params(self) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        if self.binded or not self.params_initialized:
            self._group().get_params(arguments := {}, states := {})  # type: ignore[var-annotated]
            self._arg_params, self._aux_params = arguments, states
        return self._arg_params, self._aux_params

    def _sync_params_from_devices(self) -> None:
        self.get_params()

    def _values(
        self, group: DataParallelExecutorGroup, initializer: Any, args: Arrays, auxs: Arrays, allow_missing: bool
    ) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        """New values for the arguments and the auxiliary states, on the CPU."""
        attributes = self._symbol.attr_dict()

        def values(names: list[str], given: Arrays, what: str) -> dict[str, NDArray]:
            missing = [name for name in names if name not in (given or ())]
            if missing and not allow_missing and (given is not None or initializer is None):
                raise MXNetError(
                    f"{what} has no value for {', '.join(missing[:8])}. Add it, or pass allow_missing=True."
                )
            found = {}
            for name in sorted(names):
                like = group._parameters[name]._data[0]._type
                array = NDArray._zeros(like.shape, like.dtype, cpu())
                if given is not None and name in given:
                    copy_into(array, given[name], name)
                elif initializer is not None:
                    initializer(InitDesc(name, attributes.get(name)), array)
                else:
                    continue
                found[name] = array
            return found

        return values(self._param_names, args, "arg_params"), values(self._aux_names, auxs, "aux_params")

    def init_params(
        self,
        initializer: Any = DEFAULT_INIT,
        arg_params: Arrays = None,
        aux_params: Arrays = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if self.params_initialized and not force_init:
            warnings.warn("This module's parameters have values, and keep them. Pass force_init=True.", stacklevel=2)
            return
        group = self._group("binded")
        if isinstance(initializer, str):
            initializer = create(initializer)
        group.set_params(*self._values(group, initializer, arg_params, aux_params, allow_missing))
        self.params_initialized = True
        self.get_params()

    def set_params(
        self,
        arg_params: Arrays,
        aux_params: Arrays,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """``init_params`` from values alone.

        Values for other names are passed over. With ``allow_missing`` one of those could be a misspelling, so they
        then need ``allow_extra``.
        """
        known = set(self._symbol.list_inputs())
        extra = [name for name in (*(arg_params or ()), *(aux_params or ())) if name not in known]
        if extra and allow_missing and not allow_extra:
            raise ValueError(f"The graph has no parameter {extra[0]!r}. Leave it out, or pass allow_extra=True.")
        super().set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = SGD_OPTIONS,
        force_init: bool = False,
    ) -> None:
        group = self._group()
        if self.optimizer_initialized and not force_init:
            self.logger.warning("This module has an optimizer, and keeps it. To change that, pass force_init=True.")
            return
        updates = Updates(group, kvstore, optimizer, optimizer_params)
        if self._preload_opt_states is not None:
            updates.load(self._preload_opt_states)
        self._updates, self._preload_opt_states, self.optimizer_initialized = updates, None, True

    def _trained(self) -> set[Parameter]:
        group = self._exec_group
        return {group._parameters[name] for name in self._param_names if group.execs[0].grad_dict[name] is not None}

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Use the optimizer and the states of the module whose parameters this one shares."""
        shared_module._require("optimizer_initialized")
        self._require("binded")
        if not shared_module._updates.covers(self._trained()):
            raise UsageError("That module has other parameters. Bind this one with shared_module= that one first.")
        self._updates, self.optimizer_initialized = shared_module._updates, True

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        group = self._group()
        parts = data_batch if isinstance(data_batch, list) else [data_batch]
        if len(parts) != len(group.execs) and isinstance(data_batch, list):
            raise UsageError(f"A list needs a batch for each of {len(group.execs)} contexts, and has {len(parts)}.")
        if len(parts[0].data) < len(group.data_shapes):
            raise UsageError(f"The module takes the data {group.data_names}, but the batch has {len(parts[0].data)}.")
        data = _described(parts, "data", group.data_shapes)
        # Labels count again after batches that had none. A module that never had any passes them over to predict.
        labels = self._labels = group.label_shapes or self._labels
        if labels is None and self.for_training:
            labels = [DataDesc(name, ()) for name in self._label_names]
        if labels and len(getattr(parts[0], "label", None) or ()) >= len(labels):
            group.reshape(data, _described(parts, "label", labels))
        elif data != group.data_shapes:
            self._reshape_unlabelled(data)
        group.forward(data_batch, is_train)

    def _reshape_unlabelled(self, data: list[DataDesc]) -> None:
        group = self._exec_group
        try:
            group.reshape(data, None)
        except OperatorError:
            # The outputs depend on a label whose shape nothing tells, so only its batch size is taken to change.
            if not group.label_shapes:
                raise
            size = data[0].shape[group.data_layouts[0]]
            labels = [
                DataDesc(x.name, tuple(size if i == axis else n for i, n in enumerate(x.shape)), x.dtype, x.layout)
                for x, axis in zip(group.label_shapes, group.label_layouts, strict=True)
            ]
            group.reshape(data, labels)

    def backward(self, out_grads: Any = None) -> None:
        self._group().backward(out_grads)

    def update(self) -> None:
        self._group("optimizer_initialized")._release()
        self._updates.step(self._trained())

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._group().get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._group().get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return self._group().get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        self._group().set_states(states, value)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._group().update_metric(eval_metric, labels, pre_sliced)

    def save_optimizer_states(self, fname: Any) -> None:
        """Write the optimizer's states, such as momenta, for gluonx and MXNet. The file has no counts or rates."""
        self._require("optimizer_initialized")
        self._updates.save(fname)

    def load_optimizer_states(self, fname: Any) -> None:
        """Continue from such a file. For the schedule to continue too, give the optimizer ``begin_num_update``."""
        self._require("optimizer_initialized")
        self._updates.load(fname)

    def install_monitor(self, mon: Any) -> None:
        self._group("binded").install_monitor(mon)


def _described(parts: list[Any], kind: str, before: list[DataDesc]) -> list[DataDesc]:
    """The descriptions ``before``, with the shapes of a batch that is given in parts."""
    found = []
    for index, each in enumerate(before):
        arrays, axis = [getattr(part, kind)[index] for part in parts], DataDesc.get_batch_axis(each.layout)
        shape = tuple(sum(x.shape[i] for x in arrays) if i == axis else n for i, n in enumerate(arrays[0].shape))
        found.append(DataDesc(each.name, shape, each.dtype, each.layout))
    return found
