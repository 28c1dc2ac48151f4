"""Executor: forward and backward passes between arrays that last."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import autograd, nd
from .._core import ArrayType, Leaf, mark
from .._dtypes import FLOATS
from .._errors import OperatorError, UsageError
from ..base import MXNetError, _as_list
from ..block import Compute, watching_nodes
from ..context import Context
from ..nd import NDArray
from ..parameter import Parameter
from ..symbol import Symbol
from ._graph import Graph
from ._types import Types, types_in


def copy_into(target: NDArray, source: Any, name: str) -> None:
    """Give ``target`` the values of an NDArray or NumPy array of its shape, on any context and of any dtype."""
    if not isinstance(source, NDArray | np.ndarray):
        raise UsageError(f"The value of '{name}' must be an NDArray or a NumPy array, not a {type(source).__name__}.")
    if source.shape != target.shape:
        raise UsageError(f"'{name}' is bound with the shape {target.shape}, but its value has {source.shape}.")
    if isinstance(source, np.ndarray):
        source = nd.array(source, target.context, target.dtype)
    with autograd.pause():
        target._write(source.astype(target.dtype, copy=False)._operand_on(target.context)[0])


class Executor:
    """A graph with an array for each variable, gradient and output. Both you and it write to those in place.

    ``arg_dict``, ``grad_dict``, ``aux_dict`` and ``output_dict`` have them by name, and ``arg_arrays``,
    ``grad_arrays``, ``aux_arrays`` and ``outputs`` in the graph's order. A gradient that was not asked for is None.
    Nothing is compiled, and an array of zeros takes no memory, until the first ``forward``.
    """

    def __init__(
        self,
        symbol: Symbol,
        ctx: Context,
        types: Types,
        arrays: Mapping[str, NDArray],
        grads: Mapping[str, tuple[NDArray, str]],
        graph: Graph | None = None,
        budget: Any = None,
    ) -> None:
        """``grads`` has the arrays with their ``grad_req``. A ``graph`` is given if several executors share one."""
        self._symbol, self._ctx, self._types, self._grads = symbol, ctx, types, dict(grads)
        names = [name for name in symbol.list_arguments() if name in arrays]
        self.arg_dict = {name: arrays[name] for name in names}
        self.grad_dict = {name: grads[name][0] if name in grads else None for name in names}
        self.aux_dict = {name: arrays[name] for name in symbol.list_auxiliary_states()}
        self.arg_arrays = [self.arg_dict[name] for name in names]
        self.grad_arrays = [self.grad_dict[name] for name in names]
        self.aux_arrays = list(self.aux_dict.values())
        self.outputs = [NDArray._zeros(shape, dtype, ctx) for shape, dtype in types.outputs]
        if graph is None:
            graph = Graph(symbol, [], {name: self._parameter(name, array) for name, array in arrays.items()}, budget)
        self._graph = graph
        self._monitor: Callable[[Compute], Compute] | None = None
        # The latest pass: whether it trained, its outputs if they are on the tape, and the leaves that it read.
        self._was_training: bool | None = None
        self._recorded: list[NDArray] | None = None
        self._leaves: list[Leaf] = []

    def _parameter(self, name: str, array: NDArray) -> Parameter:
        grad, req = self._grads.get(name, (None, "null"))
        parameter = Parameter(name, req if array._type.dtype in FLOATS else "null", array.shape, array.dtype)
        parameter._adopt(array, grad)
        return parameter

    @functools.cached_property
    def output_dict(self) -> dict[str, NDArray]:
        """The outputs by name."""
        return dict(zip(self._symbol.list_outputs(), self.outputs, strict=True))

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        """Fill and return ``outputs``, after copying the keywords' arrays into the arguments of their names."""
        if unknown := kwargs.keys() - self.arg_dict.keys():
            raise TypeError(f"The graph has no argument {min(unknown)!r}. Its first are {list(self.arg_dict)[:8]}.")
        for name, value in kwargs.items():
            copy_into(self.arg_dict[name], value, name)
        self._run(bool(is_train), bool(is_train and self._grads))
        return self.outputs

    def _run(self, is_training: bool, records: bool) -> None:
        self._release()
        self._was_training, graph = None, self._graph
        inputs = [self.arg_dict[name]._twin() for name in graph._input_names]
        for name, array in zip(graph._input_names, inputs, strict=True):
            if name in self._grads and array._type.dtype in FLOATS:
                mark(array, *self._grads[name])
        with self._ctx, (autograd.record if records else autograd.pause)(is_training):
            results = graph.outputs_for(inputs, self._monitor)
        for output, result in zip(self.outputs, results, strict=True):
            output._write(result._read())
        self._was_training = is_training
        if records:
            self._recorded = results
            arrays = (*inputs, *(each._replica(self._ctx) for each in graph.params.values()))
            self._leaves = [leaf for array in arrays if (leaf := array._leaf) is not None]
            for leaf in self._leaves:
                leaf.fresh = False

    def _release(self) -> None:
        """Let go of what backward needs, so that its memory is free and the weights can be updated in place."""
        self._recorded, self._leaves = None, []

    def backward(self, out_grads: Any = None, is_train: bool = True) -> None:
        """Write or add the gradients of the latest ``forward``.

        ``out_grads`` has an array for each of the first outputs, or is a dict by name. The others count as 0, except
        that loss nodes, such as ``SoftmaxOutput`` and ``MakeLoss``, make their own gradient.
        """
        given = self._by_output(out_grads)
        if not self._grads:
            return
        if self._recorded is None and self._was_training is False:
            self._run(False, True)
        if self._recorded is None:
            raise MXNetError("backward() has no forward pass to go back through. Call forward(is_train=True) first.")
        heads = [(x, grad, is_loss) for x, grad, is_loss in zip(self._recorded, given, self._graph.losses, strict=True)]
        if not any(grad is not None or is_loss for _, grad, is_loss in heads):
            raise MXNetError(
                f"None of the outputs {self._symbol.list_outputs()[:8]} is a loss, so backward() needs out_grads. "
                "Pass them, or end the graph with MakeLoss."
            )
        seeds = [
            (x, x._zeros_like() if grad is None else grad)
            for x, grad, is_loss in heads
            if (grad is not None or is_loss) and x._entry is not None and x._type.dtype in FLOATS
        ]
        if seeds:
            outputs, grads = map(list, zip(*seeds, strict=True))
            autograd.backward(outputs, grads, retain_graph=True, train_mode=is_train)
        for leaf in self._leaves:
            if leaf.grad_req == "write" and not leaf.fresh:  # the outputs do not depend on it
                leaf.grad._write_zeros()

    def _by_output(self, out_grads: Any) -> list[NDArray | None]:
        if isinstance(out_grads, Mapping):
            if unknown := out_grads.keys() - self.output_dict.keys():
                raise UsageError(f"out_grads has {min(unknown)!r}, but the outputs are {list(self.output_dict)[:8]}.")
            out_grads = [out_grads.get(name) for name in self._symbol.list_outputs()]
        given = [] if out_grads is None else list(_as_list(out_grads))
        if not all(isinstance(grad, NDArray | None) for grad in given):
            raise TypeError("out_grads must be an NDArray, or a list or dict of them.")
        if len(given) > len(self.outputs):
            raise OperatorError(f"There are {len(given)} out_grads for {len(self.outputs)} outputs.")
        return given + [None] * (len(self.outputs) - len(given))

    def set_monitor_callback(
        self, callback: Callable[[str, NDArray], object] | None, monitor_all: bool = False
    ) -> None:
        """Call ``callback(name, array)`` for each node's outputs and, with ``monitor_all``, its inputs.

        The graph then runs node by node, which is slower, until you pass None.
        """
        self._monitor = callback and watching_nodes(lambda name, _, array: callback(name, array), monitor_all)

    def copy_params_from(
        self,
        arg_params: Mapping[str, Any],
        aux_params: Mapping[str, Any] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values into the arguments and the auxiliary states of their names."""
        groups = ("argument", self.arg_dict, arg_params or {}), ("auxiliary state", self.aux_dict, aux_params or {})
        for role, arrays, values in groups:
            if not allow_extra_params and (extra := values.keys() - arrays.keys()):
                raise ValueError(f"The graph has no {role} {min(extra)!r}. Leave it out, or allow extra parameters.")
        for _, arrays, values in groups:
            for name in filter(arrays.__contains__, values):
                copy_into(arrays[name], values[name], name)

    def reshape(self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Any) -> Executor:
        """An executor for other shapes of the arguments that the keywords name. It shares this one's memory.

        Other arguments may change their shapes only with ``partial_shaping``. An array may grow, and so get memory of
        its own, only with ``allow_up_sizing``.
        """
        arrays = self.arg_dict | self.aux_dict
        dtypes = {name: array.dtype for name, array in arrays.items()}
        names, found = self._symbol.list_arguments(), self._symbol.infer_shape_partial(**kwargs)[0]
        as_before = {name: arrays[name].shape for name, shape in zip(names, found, strict=True) if not shape}
        types = types_in(self._symbol, as_before | kwargs, dtypes)
        for name, (shape, _) in types.variables.items():
            change = f"'{name}' would change its shape from {arrays[name].shape} to {shape}"
            if shape != arrays[name].shape and name not in kwargs and not partial_shaping:
                raise OperatorError(f"{change}, and lose its values. If that is meant, pass partial_shaping=True.")
            if math.prod(shape) > arrays[name].size and not allow_up_sizing:
                raise OperatorError(f"{change}, which needs more memory. Pass allow_up_sizing=True.")
        arrays = {name: _resized(array, types.variables[name]) for name, array in arrays.items()}
        grads = {name: (_resized(grad, types.variables[name]), req) for name, (grad, req) in self._grads.items()}
        other = Executor(self._symbol, self._ctx, types, arrays, grads, budget=self._graph.budget)
        other.outputs = [_resized(*pair) for pair in zip(self.outputs, types.outputs, strict=True)]
        return other

    def get_optimized_symbol(self) -> Symbol:
        """The graph. XLA's changes to it are not graphs of MXNet's kind."""
        return self._symbol

    @property
    def _total_bytes(self) -> int:
        return self._graph.mirroring.peak_bytes(self._types.results, bool(self._grads))

    def debug_str(self) -> str:
        """The graph, and an estimate from its shapes and marks of the memory for intermediate results.

        It compiles nothing, so it knows nothing of a ``memory_budget``.
        """
        megabytes = self._total_bytes // 2**20
        return f"{self._symbol.debug_str()}Total {megabytes} MB allocated\nTotal 0 TempSpace resource requested\n"


def _resized(array: NDArray, like: ArrayType) -> NDArray:
    shape, size = like[0], math.prod(like[0])
    if shape == array.shape:
        return array
    return array.reshape(-1)[:size].reshape(shape) if 0 < size <= array.size else NDArray._zeros(*like, array.context)
