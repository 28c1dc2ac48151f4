"""What every recurrent cell has: states, a step, and a loop over steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from .. import nd
from .._core import active_trace, on_nd
from .._errors import UsageError
from ..block import Block, HybridBlock
from ..parameter import ParameterDict
from ._sequences import checked_axis, first_states, in_form, last_valid, masked


def make_state(func: Callable[..., Any], name: str, options: dict[str, Any]) -> Any:
    """One first state. The functions of ``np`` take no labels for a graph."""
    if str(getattr(func, "__module__", "")).startswith("gluonx.numpy"):
        return func(**{key: value for key, value in options.items() if key != "__layout__"})
    return func(name=name, **options)


class RecurrentCell(Block):
    """One step of a recurrent network: ``cell(inputs, states)`` gives ``(output, new_states)``.

    A subclass defines ``state_info`` and ``forward``. ``inputs`` is ``(batch, features)``, and ``states`` a list.
    """

    _unguarded = (*Block._unguarded, "_counter", "_init_counter")  # they only number the nodes of a graph

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self._modified = False
        self.reset()

    def reset(self) -> None:
        """Start a new sequence, forgetting dropout masks and earlier outputs. ``unroll`` does this itself."""
        self._init_counter = self._counter = -1
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child.reset()

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """A dict for each state, with its ``shape`` and ``__layout__``."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info(self, batch_size=0).")

    @on_nd
    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any) -> list[Any]:
        """The states for the first step, each made by ``func(shape=..., **kwargs)``."""
        self._refuse_if_modified()
        states = []
        for info in self.state_info(batch_size):
            self._init_counter += 1
            states.append(make_state(func, f"{self._prefix}begin_state_{self._init_counter}", (info or {}) | kwargs))
        return states

    def _refuse_if_modified(self) -> None:
        if self._modified:
            raise UsageError(
                f"{type(self).__name__} '{self.name}' is already wrapped in a modifier. Use the modifier in its place."
            )

    @on_nd
    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, Any]:
        """Run ``length`` steps, and give the outputs and the last states.

        Args:
            inputs: One array in ``layout``, or a list of ``(batch, features)`` steps.
            begin_state: The first states; zeros by default.
            merge_outputs: True for one array in ``layout``, False for a list, None for whichever comes naturally.
            valid_length: ``(batch,)`` lengths. Later outputs are 0, and the states are those of the last valid step.
        """
        self.reset()
        axis = checked_axis(self, length, inputs, layout)
        states = first_states(self, begin_state, inputs, axis)
        outputs, history = [], [states]
        for step in in_form(inputs, axis, False, length):
            output, states = self(step, states)
            outputs.append(output)
            if valid_length is not None:
                history.append(states)
        if valid_length is None:
            return in_form(outputs, axis, merge_outputs), states
        states = [last_valid(steps, valid_length) for steps in zip(*history, strict=True)]
        return masked(outputs, axis, valid_length, merge_outputs is None or merge_outputs), states

    def _get_activation(self, F: Any, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        """Apply an activation that is given by name or as a callable."""
        return (
            F.Activation(inputs, act_type=activation, **kwargs) if isinstance(activation, str) else activation(inputs)
        )

    def forward(self, inputs: Any, states: Any) -> Any:
        """One step."""
        self._counter += 1
        return super().forward(inputs, states)


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A cell that can be compiled. Define ``hybrid_forward(self, F, inputs, states, **params)``."""

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)


class OuterCell(HybridRecurrentCell):
    """A cell around other cells. Hybridized, it compiles only those, so that what it or they remember still works."""

    def forward(self, inputs: Any, states: Any) -> Any:
        self._counter += 1
        return self._run_hybrid_forward(inputs, states)


class Remembered:
    """An attribute that holds an array from one step to the next, and is None at first.

    Each trace has values of its own, since an array made in one cannot outlive it.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = f"_remembered_{name}"
        self._traced: WeakKeyDictionary[Any, dict[int, dict[str, Any]]] = WeakKeyDictionary()

    def _values(self, cell: Any) -> dict[str, Any]:
        return (
            vars(cell)
            if active_trace() is None
            else self._traced.setdefault(active_trace(), {}).setdefault(id(cell), {})
        )

    def __get__(self, cell: Any, owner: type | None = None) -> Any:
        return self if cell is None else self._values(cell).get(self._key)

    def __set__(self, cell: Any, value: Any) -> None:
        self._values(cell)[self._key] = value


def need_cell(owner: Any, cell: Any) -> None:
    """Refuse anything but a cell."""
    if not isinstance(cell, RecurrentCell):
        raise UsageError(f"{type(owner).__name__} takes recurrent cells, such as LSTMCell, not {type(cell).__name__}.")


def need_states(owner: Any, states: Any, count: int) -> None:
    """Refuse anything but a list of ``count`` states. Indexing an array instead would take a row for a state."""
    if not isinstance(states, (list, tuple)) or len(states) != count:
        got = f"{len(states)}" if isinstance(states, (list, tuple)) else f"a bare {type(states).__name__}"
        raise UsageError(
            f"{type(owner).__name__} '{owner.name}' takes a list of {count} states, but got {got}. "
            "Make them with begin_state(batch_size=...)."
        )


def need_batch(owner: Any, inputs: Any, state: Any) -> None:
    """Refuse the empty state of ``begin_state()``, which broadcasts with one sample to none."""
    if isinstance(state, nd.NDArray) and isinstance(inputs, nd.NDArray) and state.size == 0 and inputs.size != 0:
        raise UsageError(
            f"{type(owner).__name__} '{owner.name}' got states for no samples. "
            "Make them with begin_state(batch_size=x.shape[0])."
        )
