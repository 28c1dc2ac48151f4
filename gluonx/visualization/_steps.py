"""Which values each step of a Block's forward takes and gives, from its program or else from the tape."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jax.extend import core

from .._compiler import variables
from .._core import ArrayType, Leaf, types_of
from .._dtypes import FLOATS
from ..block import Block, Call, Prediction, Watcher, calls_of, predict
from ..parameter import Parameter

# The name of a step that stands for a whole call, and so matters only if that is drawn as one box.
CALLED = "called"


class Step(NamedTuple):
    """An operator that ``call`` ran itself. Values are keys. ``is_source`` if it varies even with no inputs."""

    name: str
    call: Call
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    is_source: bool = False


class Flow(NamedTuple):
    """The steps in order, with the keys of the network's inputs, outputs and parameters, and the known types."""

    prediction: Prediction
    steps: list[Step]
    inputs: list[Any]
    outputs: list[Any]
    parameters: dict[Any, Parameter]
    types: dict[Any, ArrayType]


def _calls_in(eqn: Any) -> Iterator[int]:
    """The outermost calls in the body of a loop or a branch."""
    for inner in (each for jaxpr in core.jaxprs_in_params(eqn.params) for each in jaxpr.eqns):
        yield from calls_of(inner)[:1] or _calls_in(inner)


def _traced(prediction: Prediction, program: Any) -> Flow:
    jaxpr, steps = program.jaxpr.jaxpr, []
    for eqn in jaxpr.eqns:
        call = prediction.calls[max(calls_of(eqn), default=0)]
        name = str(eqn.params.get("name", eqn.primitive.name))
        if inside := dict.fromkeys(type(prediction.calls[position].block).__name__ for position in _calls_in(eqn)):
            name += f" of {' and '.join(inside)}"
        steps.append(Step(name, call, variables(eqn.invars), eqn.outvars))
    captured = zip(jaxpr.invars[program.given :], program.captures, strict=False)
    values = [*jaxpr.invars, *(var for step in steps for var in step.outputs)]
    return Flow(
        prediction,
        steps,
        jaxpr.invars[: program.given],
        variables(jaxpr.outvars[: program.returned]),
        {var: owner for var, owner in captured if isinstance(owner, Parameter)},
        {var: (var.aval.shape, var.aval.dtype) for var in values if hasattr(var.aval, "shape")},
    )


class _Follower(Watcher):
    """Follows arrays from block to block as the network runs and, if it ``is_recording``, through operators too."""

    def __init__(self, is_recording: bool) -> None:
        super().__init__()
        self.is_recording = is_recording
        self.steps: list[Step] = []
        self.types: dict[Any, ArrayType] = {}
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.marked: list[Any] = []
        self._seen: set[Any] = set()
        self._taken: dict[Call, list[Any]] = {}

    def key_of(self, array: Any) -> Any:
        key = array._entry or super().key_of(array)
        self.types[key] = types_of([array])[0]
        return key

    def _record(self, array: Any) -> None:
        if self.is_recording and array._entry is None and array._type.dtype in FLOATS:
            array._entry = (Leaf(array, "write"), 0)  # Backward never runs, so nothing is written.
            self.marked.append(array)

    def begin(self, arrays: list[Any]) -> None:
        for array in arrays:
            self._record(array)
        self.inputs = list(map(self.key_of, arrays))
        self._seen.update(self.inputs)

    def _account_for(self, arrays: list[Any], call: Call) -> list[Any]:
        """Add the steps by which ``call`` made these arrays."""
        nodes: set[Any] = set()
        waiting = [array._entry for array in arrays]
        while waiting:
            entry = waiting.pop()
            if entry and entry not in self._seen and not isinstance(entry[0], Leaf) and entry[0] not in nodes:
                nodes.add(entry[0])
                waiting += entry[0].parents
        for node in sorted(nodes, key=lambda node: node.time):
            name, outputs = (
                getattr(getattr(node, "kernel", None), "name", "copy"),
                [(node, i) for i in range(node.width)],
            )
            self.steps.append(Step(name, call, list(filter(None, node.parents)), outputs))
            self._seen.update(outputs)
        for array in arrays:
            if self.key_of(array) not in self._seen:  # it was made off the tape, where nothing can be followed
                self._record(array)
                self.steps.append(Step("Python code", call, [], [self.key_of(array)], is_source=True))
                self._seen.add(self.key_of(array))
        return list(map(self.key_of, arrays))

    def enter(self, call: Call, arrays: list[Any]) -> None:
        super().enter(call, arrays)
        self._taken[call] = self._account_for(arrays, call.parent or call)

    def leave(self, call: Call, arrays: list[Any]) -> None:
        self.outputs = self._account_for(arrays, call)
        # The tape has neither integer inputs nor these parameters.
        self.steps.append(Step(CALLED, call, self._taken[call], []))
        self.steps.append(Step("", call, list(call.block._reg_params.values()), []))
        super().leave(call, arrays)


def flow_of(net: Block, inputs: Sequence[Any]) -> Flow:
    """What a prediction of ``net`` does."""
    followers: list[_Follower] = []

    def follower(is_recording: bool) -> Watcher:
        followers.append(_Follower(is_recording))
        return followers[-1]

    try:
        prediction = predict(net, inputs, (lambda: follower(True), lambda: follower(False)))
    finally:
        for array in (array for each in followers for array in each.marked):  # some may be the network's own
            array._entry = None
    if prediction.program is not None:
        return _traced(prediction, prediction.program)
    last = followers[-1]
    return Flow(prediction, last.steps, last.inputs, last.outputs, {p: p for p in prediction.shapes}, last.types)
