"""One executor for each context, each with a slice of the batch."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, MutableMapping, Sequence
from typing import Any

from .. import autograd, nd
from .._core import GRAD_REQS, Cache
from .._dtypes import FLOATS, as_dtype
from .._errors import OperatorError, UsageError
from ..base import _as_list
from ..context import Context
from ..executor import Executor, Graph, Types, copy_into, refuse_other_contexts, row_sparse_gradients, types_in
from ..executor_manager import _split_input_slice
from ..io import DataDesc
from ..nd import NDArray
from ..parameter import Parameter
from ..symbol import Symbol
from ._inputs import descriptions


def _batch_axes(shapes: Sequence[DataDesc]) -> list[int]:
    return [DataDesc.get_batch_axis(each.layout) for each in shapes]


def _joined(parts: Sequence[NDArray], axis: int) -> NDArray:
    with autograd.pause():
        if axis < 0 or len(parts) == 1:
            return parts[0].copy()
        return nd.concat(*(part.as_in_context(parts[0].context) for part in parts), dim=axis)


class DataParallelExecutorGroup:
    """The executors of a Module, in ``execs``. They share one compiled graph and one set of parameters.

    ``param_arrays``, ``grad_arrays`` and ``aux_arrays`` have a list by context for each name. A fixed parameter's
    gradients are None. ``workload`` has each context's share of a batch, and the rest is as for ``Module``.
    """

    def __init__(
        self,
        symbol: Symbol,
        contexts: Sequence[Context],
        workload: Sequence[float],
        data_shapes: Any,
        label_shapes: Any,
        param_names: Sequence[str],
        for_training: bool,
        inputs_need_grad: bool,
        shared_group: DataParallelExecutorGroup | None = None,
        logger: Any = logging,
        fixed_param_names: Collection[str] | None = None,
        grad_req: Any = "write",
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        *,
        memory_budget: Any = None,
    ) -> None:
        self.symbol, self.contexts, self.workload, self.logger = symbol, list(contexts), workload, logger
        if len(set(self.contexts)) != len(self.contexts) or len(workload) != len(self.contexts):
            raise UsageError(f"The contexts {self.contexts} must all differ, and each must have one work load.")
        for position, ctx in enumerate(self.contexts):
            _ = ctx._device
            groups = group2ctxs[position] if isinstance(group2ctxs, list) else group2ctxs or {}
            refuse_other_contexts({k: _as_list(v)[position % len(_as_list(v))] for k, v in (groups or {}).items()}, ctx)
        self.param_names, self.state_names = list(param_names), list(state_names or ())
        self.fixed_param_names = list(fixed_param_names or ())
        self.arg_names, self.aux_names = symbol.list_arguments(), symbol.list_auxiliary_states()
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self.grad_req = self._requests(grad_req if for_training else "null", [each[0] for each in data_shapes])
        self.output_names = symbol.list_outputs()
        self.output_layouts = [DataDesc.get_batch_axis(output.attr("__layout__")) for output in symbol]
        self.execs: list[Executor] = []
        self._budget = memory_budget
        self._monitors: list[Any] = []
        self._parameters: dict[str, Parameter] = {}
        self._offered: Mapping[str, Parameter] = {}
        # Marks that are set from now on do not reach it.
        self._bound, self._sparse = symbol.__copy__(), row_sparse_gradients(symbol)
        self._graphs: dict[tuple[str, ...], Graph] = {}
        self._types: Cache[Types] = Cache()
        if shared_group is not None:
            self._share(shared_group)
        self.bind_exec(data_shapes, label_shapes)

    def _share(self, other: DataParallelExecutorGroup) -> None:
        if other.contexts != self.contexts:
            raise UsageError(f"Modules on {self.contexts} and on {other.contexts} cannot share their parameters.")
        self._offered = other._parameters
        if other.symbol is self.symbol and (other.param_names, other._budget) == (self.param_names, self._budget):
            self._bound, self._graphs, self._types = other._bound, other._graphs, other._types

    def _requests(self, grad_req: Any, data_names: Sequence[str]) -> dict[str, str]:
        usual = grad_req if isinstance(grad_req, str) else "write"
        wanted = {*self.param_names, *(data_names if self.inputs_need_grad else ())}.difference(self.fixed_param_names)
        found = {name: usual if name in wanted else "null" for name in self.arg_names}
        if isinstance(grad_req, list | tuple) and len(grad_req) == len(found):
            grad_req = dict(zip(found, grad_req, strict=True))
        if isinstance(grad_req, Mapping):
            found |= grad_req
        if not isinstance(grad_req, str | Mapping) or not set(found.values()) <= set(GRAD_REQS):
            raise ValueError("grad_req must be 'write', 'add' or 'null', or a dict of those, or one for each argument.")
        return found

    def bind_exec(self, data_shapes: Any, label_shapes: Any, shared_group: Any = None, reshape: bool = False) -> None:
        """Make the executors for these shapes. The parameters, and the programs of earlier shapes, stay."""
        data, labels = descriptions(data_shapes), descriptions(label_shapes)
        sizes = {
            x.name: x.shape[axis]
            for x, axis in zip(data + labels, _batch_axes(data + labels), strict=True)
            if axis >= 0
        }
        if len(set(sizes.values())) != 1 and (len(self.contexts) > 1 or not sizes):
            raise UsageError(f"The inputs must agree on one batch size, and theirs are {sizes}. Check their layouts.")
        batch_size = next(iter(sizes.values()))
        slices = _split_input_slice(batch_size, self.workload)
        execs = [self._executor(position, data + labels, part) for position, part in enumerate(slices)]
        for monitor in self._monitors:
            monitor.exes[:] = [each for each in monitor.exes if each not in self.execs]
        self.execs, self.batch_size, self.slices = execs, batch_size, slices
        self.data_shapes, self.data_names, self.data_layouts = data, [x.name for x in data], _batch_axes(data)
        self.label_shapes = None if label_shapes is None else labels
        self.label_names, self.label_layouts = [x.name for x in labels], _batch_axes(labels)
        self._collect_arrays()
        for monitor in self._monitors:
            for executor in execs:
                monitor.install(executor)

    def reshape(self, data_shapes: Any, label_shapes: Any) -> None:
        """``bind_exec``, unless the shapes are as before."""
        if (descriptions(data_shapes), descriptions(label_shapes)) != (self.data_shapes, self.label_shapes or []):
            self.bind_exec(data_shapes, label_shapes)

    def _executor(self, position: int, inputs: list[DataDesc], part: slice) -> Executor:
        ctx, shapes, dtypes = self.contexts[position], {}, {}
        for each, axis in zip(inputs, _batch_axes(inputs), strict=True):
            if each.name in self.arg_names:
                shape = list(each.shape)
                if axis >= 0 and len(self.contexts) > 1:
                    shape[axis] = part.stop - part.start
                shapes[each.name], dtypes[each.name] = tuple(shape), as_dtype(each.dtype)
        names = [name for name in self.arg_names if name not in self.param_names]
        key = (*shapes.items(), *dtypes.values())
        if (types := self._types.get(key)) is None:
            types = types_in(self._bound, shapes, dtypes, may_lack=set(names) - set(self.state_names))
            self._types.add(key, types)
        parameters = {name: self._parameter(name, types) for name in self.param_names + self.aux_names}
        arrays = {name: NDArray._zeros(*types.variables[name], ctx) for name in names if name in types.variables}
        if (given := tuple(arrays)) not in self._graphs:
            self._graphs[given] = Graph(self._bound, given, parameters, self._budget)
        for name, old in self.execs[position].arg_dict.items() if self.execs else ():
            if name in given and old.shape == arrays[name].shape and old.dtype == arrays[name].dtype:
                arrays[name] = old  # as states must be
        grads = {
            name: (x._zeros_like(), self.grad_req[name]) for name, x in arrays.items() if self.grad_req[name] != "null"
        }
        for name, parameter in parameters.items():
            arrays[name] = parameter._data[position]
            if self.grad_req.get(name, "null") != "null" and parameter.grad_req != "null":
                grads[name] = parameter._grad[position], parameter.grad_req
        return Executor(self._bound, ctx, types, arrays, grads, self._graphs[given])

    def _parameter(self, name: str, types: Types) -> Parameter:
        shape, dtype = types.variables[name]
        parameter = self._parameters.get(name) or self._offered.get(name)
        if parameter is None:
            grad_stype = "row_sparse" if name in self._sparse else "default"
            parameter = Parameter(name, "null", shape, dtype.type, grad_stype=grad_stype)
            parameter._place([NDArray._zeros(shape, dtype, ctx) for ctx in self.contexts])
        if (parameter.shape, as_dtype(parameter.dtype)) != (shape, dtype):
            raise OperatorError(
                f"For these inputs the parameter '{name}' would be {shape} of {dtype}, but it is {parameter.shape} of "
                f"{as_dtype(parameter.dtype)}. If it is an input, list it in data_names or label_names."
            )
        if self.grad_req.get(name, "null") != "null" and parameter.grad_req == "null" and dtype in FLOATS:
            parameter.grad_req = self.grad_req[name]
        self._parameters[name] = parameter
        return parameter

    def _collect_arrays(self) -> None:
        def by_context(kind: str, names: Sequence[str]) -> list[list[Any]]:
            return [[getattr(each, kind).get(name) for each in self.execs] for name in names]

        def with_slices(names: Sequence[str]) -> list[list[tuple[slice, NDArray]]]:
            return [list(zip(self.slices, arrays, strict=True)) for arrays in by_context("arg_dict", names)]

        self.data_arrays = with_slices(self.data_names)
        self.label_arrays = None if self.label_shapes is None else with_slices(self.label_names)
        self.param_arrays, self.state_arrays = (by_context("arg_dict", x) for x in (self.param_names, self.state_names))
        self.aux_arrays = by_context("aux_dict", self.aux_names)
        self.grad_arrays = by_context("grad_dict", self.param_names) if self.for_training else None
        self.input_grad_arrays = by_context("grad_dict", self.data_names) if self.inputs_need_grad else None

    @property
    def _total_exec_bytes(self) -> int:
        return sum(each._total_bytes for each in self.execs)

    def set_params(
        self, arg_params: Mapping[str, Any], aux_params: Mapping[str, Any], allow_extra: bool = False
    ) -> None:
        """Copy these values to every context."""
        for executor in self.execs:
            executor.copy_params_from(arg_params, aux_params, allow_extra)

    def get_params(self, arg_params: MutableMapping[str, NDArray], aux_params: MutableMapping[str, NDArray]) -> None:
        """Copy each parameter's mean over the contexts into the array of its name, or add one that is on the CPU."""
        for arrays, names in ((arg_params, self.param_names), (aux_params, self.aux_names)):
            for name in names:
                mean = self._parameters[name]._reduce()
                if name in arrays:
                    copy_into(arrays[name], mean, name)
                else:
                    arrays[name] = mean

    def _part(self, array: Any, axis: int, position: int) -> Any:
        if axis < 0 or len(self.contexts) == 1 or array is None:
            return array
        with autograd.pause():
            return array[(slice(None),) * axis + (self.slices[position],)]

    def _load(self, batch: Any, kind: str, names: Sequence[str], axes: Sequence[int]) -> None:
        for position, executor in enumerate(self.execs):
            is_sliced = isinstance(batch, list)
            arrays = getattr(batch[position] if is_sliced else batch, kind, None)
            for name, axis, array in zip(names, axes, arrays or (), strict=False):
                if name in executor.arg_dict:
                    copy_into(executor.arg_dict[name], array if is_sliced else self._part(array, axis, position), name)

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Run a batch of the bound shapes, or a list with one for each context. Absent labels stay as they were."""
        self._load(data_batch, "data", self.data_names, self.data_layouts)
        self._load(data_batch, "label", self.label_names, self.label_layouts)
        self._release()
        for executor in self.execs:
            executor.forward(self.for_training if is_train is None else is_train)

    def _release(self) -> None:
        for executor in self.execs:
            executor._release()

    def backward(self, out_grads: Any = None) -> None:
        """Each executor's ``backward``, with its slice of ``out_grads``."""
        if not self.for_training:
            raise UsageError("This module was bound with for_training=False, so it has no gradients. Bind it again.")
        given = [] if out_grads is None else _as_list(out_grads)
        if len(given) > len(self.output_names):
            raise OperatorError(f"There are {len(given)} out_grads for {len(self.output_names)} outputs.")
        for position, executor in enumerate(self.execs):
            parts = zip(given, self.output_layouts, strict=False)
            executor.backward([self._output_part(*each, index, position) for index, each in enumerate(parts)])

    def _output_part(self, grad: Any, axis: int, index: int, position: int) -> Any:
        """An output need not have one row for each sample, so this goes by what ``get_outputs`` joined."""
        if axis < 0 or len(self.execs) == 1 or grad is None:
            return grad
        sizes = [each.outputs[index].shape[axis] for each in self.execs]
        with autograd.pause():
            return grad.slice_axis(axis=axis, begin=sum(sizes[:position]), end=sum(sizes[: position + 1]))

    def get_output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        """The name and shape of each output, as ``get_outputs`` joins it."""
        found = []
        for index, (name, axis) in enumerate(zip(self.output_names, self.output_layouts, strict=True)):
            shape = list(self.execs[0].outputs[index].shape)
            if axis >= 0:
                shape[axis] = sum(each.outputs[index].shape[axis] for each in self.execs)
            found.append((name, tuple(shape)))
        return found

    def get_outputs(self, merge_multi_context: bool = True, begin: int = 0, end: int | None = None) -> list[Any]:
        """The outputs from ``begin`` to ``end``, as for ``Module.get_outputs``."""
        parts = list(map(list, zip(*(each.outputs[begin:end] for each in self.execs), strict=True)))
        return list(map(_joined, parts, self.output_layouts[begin:end])) if merge_multi_context else parts

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The data's gradients, like ``get_outputs``."""
        if self.input_grad_arrays is None:
            raise UsageError("The data have no gradients. Bind the module with inputs_need_grad=True.")
        parts = self.input_grad_arrays
        return list(map(_joined, parts, self.data_layouts)) if merge_multi_context else parts

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The arrays of ``state_names``, like ``get_outputs``."""
        return [_joined(parts, 0) for parts in self.state_arrays] if merge_multi_context else self.state_arrays

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Set those from what ``get_states`` or ``get_outputs`` gave, or all to one ``value``."""
        if (states is None) == (value is None):
            raise UsageError("set_states takes either states or a value.")
        for index, (name, arrays) in enumerate(zip(self.state_names, self.state_arrays, strict=True)):
            for position, array in enumerate(arrays):
                if states is None:
                    array[:] = value
                else:
                    given = states[index]
                    is_sliced = isinstance(given, list | tuple)
                    copy_into(array, given[position] if is_sliced else self._part(given, 0, position), name)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Give a metric each context's labels and outputs in turn."""
        for position, executor in enumerate(self.execs):
            given = (labels[position] if pre_sliced else labels) or ()
            names = self.label_names or [f"label{index}" for index in range(len(given))]
            triples = zip(names, given, self.label_layouts or [0] * len(given), strict=False)
            own = {name: x if pre_sliced else self._part(x, axis, position) for name, x, axis in triples}
            eval_metric.update_dict(own, dict(zip(self.output_names, executor.outputs, strict=True)))

    def install_monitor(self, mon: Any) -> None:
        """Have a ``Monitor`` watch its executors, also those for later shapes."""
        self._monitors.append(mon)
        for executor in self.execs:
            mon.install(executor)
