"""What all symbolic cells share: their variables, first states, unrolling, and weights by gate."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ... import nd, symbol
from ..._errors import UsageError
from ...nd import NDArray
from ...symbol import Symbol

sym: Any = symbol  # its operators are added at run time
Weights: TypeAlias = dict[str, NDArray]
# Outputs, as one symbol or a list of steps, and states.
Result: TypeAlias = tuple[Any, list[Any]]


def time_axis(layout: str) -> int:
    """Where the steps are in a layout."""
    if layout.find("T") not in (0, 1):
        raise UsageError(f"layout must be 'NTC' or 'TNC', not {layout!r}.")
    return layout.find("T")


def in_form(length: int | None, sequence: Any, layout: str, merged: bool | None) -> Any:
    """A sequence as one symbol if ``merged``, as a list of steps if that is False, or else as it is."""
    axis = time_axis(layout)
    if isinstance(sequence, Symbol):
        if len(sequence) != 1:
            raise UsageError("A group of symbols is not a sequence. Give list(inputs) to use its outputs as steps.")
        if merged is None or merged:
            return sequence
        return list(sym.split(sequence, axis=axis, num_outputs=length, squeeze_axis=1))
    if not isinstance(sequence, (list, tuple)):
        raise UsageError(f"inputs must be a Symbol or a list, not {type(sequence).__name__}. Arrays need gluon.rnn.")
    if length not in (None, len(sequence)):
        raise UsageError(f"length is {length}, but inputs has {len(sequence)} steps. Make them agree.")
    return sym.Concat(*[sym.expand_dims(step, axis=axis) for step in sequence], dim=axis) if merged else sequence


class RNNParams:
    """Variables by name, after ``prefix``. Cells that are given the same one share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> Symbol:
        """The variable, which the first call makes with the options ``kwargs``."""
        name = self._prefix + name
        if name not in self._params:
            self._params[name] = symbol.var(name, **kwargs)
        return self._params[name]


class BaseRNNCell:
    """One step of a recurrent graph. A subclass defines ``state_info`` and ``__call__``.

    ``prefix`` starts the names of its nodes, and of its variables unless they come from ``params``, an ``RNNParams``.
    """

    _num_hidden: int

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix = prefix
        self._own_params = params is None
        self._params = RNNParams(prefix) if params is None else params
        self._modified = False
        self.reset()

    def reset(self) -> None:
        """Number the steps and states from 0 again, for another graph."""
        self._counter = self._init_counter = -1
        for cell in getattr(self, "_cells", ()):
            cell.reset()

    def __call__(self, inputs: Symbol, states: list[Any]) -> Result:
        """The output ``(batch, hidden)`` and the next states, for ``inputs`` of ``(batch, features)``."""
        raise NotImplementedError(f"{type(self).__name__} cannot take a single step. Call unroll().")

    @property
    def params(self) -> RNNParams:
        """Its variables."""
        self._own_params = False
        return self._params

    @property
    def state_info(self) -> list[Any]:
        """For each state, a dict of its ``shape``, in which 0 is the batch size, and its ``__layout__``."""
        raise NotImplementedError(f"{type(self).__name__} must define the property state_info.")

    @property
    def state_shape(self) -> list[tuple[int, ...]]:
        """The shapes in ``state_info``."""
        return [info["shape"] for info in self.state_info]

    @property
    def _gate_names(self) -> Sequence[str]:
        return ()

    def _need_unmodified(self) -> None:
        if self._modified:
            raise UsageError(f"This {type(self).__name__} is inside a modifier cell. Use that cell in its place.")

    def begin_state(self, func: Callable[..., Any] = sym.zeros, **kwargs: Any) -> list[Any]:
        """The first states, each ``func(name=..., **kwargs)`` with its ``state_info``. ``sym.var`` makes inputs."""
        self._need_unmodified()
        states = []
        for info in self.state_info:
            self._init_counter += 1
            states.append(func(name=f"{self._prefix}begin_state_{self._init_counter}", **kwargs | (info or {})))
        return states

    def _names_by_gate(self) -> dict[str, list[str]]:
        kinds = itertools.product(("i2h", "h2h"), ("weight", "bias")) if self._gate_names else ()
        return {
            f"{self._prefix}{side}_{kind}": [f"{self._prefix}{side}{gate}_{kind}" for gate in self._gate_names]
            for side, kind in kinds
        }

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        """A copy of ``args`` with this cell's arrays cut by gate, under names such as ``lstm_i2h_f_weight``."""
        args = dict(args)
        for name, gates in self._names_by_gate().items():
            joined, rows = taken(args, name), self._num_hidden
            args |= {gate: joined[i * rows : (i + 1) * rows].copy() for i, gate in enumerate(gates)}
        return args

    def pack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        """The reverse of ``unpack_weights``."""
        args = dict(args)
        for name, gates in self._names_by_gate().items():
            args[name] = nd.concat(*[taken(args, gate) for gate in gates], dim=0)
        return args

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> Result:
        """The outputs and last states of ``length`` steps.

        ``inputs`` is one symbol in ``layout``, or a list of ``(batch, features)``. The outputs are one symbol with
        ``merge_outputs``, a list with False, and with None whichever needs no further node.
        """
        self.reset()
        steps, outputs = in_form(length, inputs, layout, False), []
        states = self.begin_state() if begin_state is None else begin_state
        for step in steps:
            output, states = self(step, states)
            outputs.append(output)
        return in_form(length, outputs, layout, merge_outputs), states

    def _get_activation(self, inputs: Symbol, activation: Any, **kwargs: Any) -> Any:
        if isinstance(activation, str):
            return sym.Activation(inputs, act_type=activation, **kwargs)
        return activation(inputs, **kwargs)


def taken(args: Weights, name: str) -> NDArray:
    """An array that a cell needs, taken out of ``args``."""
    if name not in args:
        raise KeyError(f"The weights have no {name!r}. Check the cell's prefix, and whether they are packed already.")
    return args.pop(name)


def need_cell(cell: Any) -> None:
    """Refuse anything but a symbolic cell."""
    if not isinstance(cell, BaseRNNCell):
        raise UsageError(f"{type(cell).__name__} is not a symbolic cell. Gluon's cells go in those of gluon.rnn.")
