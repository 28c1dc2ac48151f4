"""Running a batch as ``trainer.compile``'s one program, wherever that gives what the loop would."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ... import _processes
from ..._core import Kinds, Structure, as_kind, take_arrays, types_of
from ..._errors import UsageError
from ...block import Block
from ...nd import NDArray
from ...rnn import GRU, LSTM, RNN
from ...trainer import GradientProgram, NeedsLoop, NeedsLoopNow, Trainer, check_compilable
from ...utils import split_and_load
from ._events import BatchEnd, is_ours
from ._handlers import GradientUpdateHandler

# A full batch, a short one, and two to spare. Data that needs more would be compiled for again and again.
_MAX_SHAPES = 4
# The blocks of these modules keep nothing from call to call. Recurrent cells, for one, do.
_STATELESS = tuple(f"gluonx.{name}." for name in ("nn", "loss", "contrib.nn", "contrib.cnn", "model_zoo"))


class _Objective:
    """The function to compile, for the blocks that the Estimator has now."""

    def __init__(self, net: Block, loss: Block) -> None:
        self.net, self.loss = net, loss

    def __call__(self, data: NDArray, label: NDArray) -> tuple[NDArray, Any]:
        pred = self.net(data)
        loss = self.loss(pred, label)
        if not isinstance(loss, NDArray):
            raise TypeError(f"The loss gives a {type(loss).__name__}, not an NDArray.")
        return loss, pred


class Compiler:
    """An Estimator's compiled step. It lasts from fit to fit, so that the second compiles nothing."""

    def __init__(self) -> None:
        self._step: Any = None
        self._made_for: Any = None
        self.start([], None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiler, ()

    def start(self, handlers: Sequence[Any], wanted: bool | None) -> None:
        """Begin a fit. ``wanted`` is its argument ``compiled``."""
        self._handlers = [handler for handler in handlers if isinstance(handler, BatchEnd)]
        self._wanted = wanted
        self._shapes: set[Any] = set()
        self._obstacle: str | None = None
        self._failure: str | None = None

    def stop(self) -> None:
        """Let go of a fit's handlers, and so of their loaders' workers."""
        self._handlers = []

    def survey(self, estimator: Any) -> None:
        """Look at the Estimator again, since the user's code may have changed it."""
        try:
            if self._wanted is False:
                raise NeedsLoop("fit was given compiled=False")
            _check_handlers(estimator.batch_processor, self._handlers)
            check_compilable(estimator.trainer)
            if estimator.trainer._contexts != list(estimator.context):
                raise NeedsLoop("the trainer's parameters are not on the Estimator's contexts")
            for block in () if self._wanted else (estimator.net, estimator.loss):
                _refuse_users_code(block)
        except NeedsLoop as reason:
            self._refuse(reason)
            self._obstacle = str(reason)
            return
        self._obstacle = None
        made_for = estimator.trainer, estimator.batch_axis, estimator.net, estimator.loss
        if made_for != self._made_for:
            objective = _Objective(estimator.net, estimator.loss)
            self._step = estimator.trainer.compile(objective, batch_axis=estimator.batch_axis)
            self._made_for, self._failure = made_for, None

    def _refuse(self, reason: Exception) -> None:
        if self._wanted:
            raise UsageError(f"fit cannot honour compiled=True, because {reason}. Leave it out.") from reason.__cause__

    def run(self, estimator: Any, batch: Any) -> tuple[list[Any], list[Any], list[Any]] | None:
        """Train on a batch, and give each context's labels, predictions and losses. None leaves it to the loop."""
        program, size = None, 0
        try:
            program = self._program_for(estimator, batch)
            size = program.program.jaxpr.out_avals[0].shape[0] * len(estimator.context)
        except NeedsLoop as reason:
            estimator.loop_reason = str(reason)
        if self._step is None:  # the other processes still ask what this one has
            _processes.gather(0, 0)
            return None
        _, results = self._step._run(program, batch[:2] if program else (), size, joined=False)
        if results is None:
            if program is not None:
                estimator.loop_reason = "the processes' batches differ in shape"
            return None
        results = as_kind(batch[0]._kind, results) if Kinds.in_use else results
        label = split_and_load(batch[1], estimator.context, estimator.batch_axis)
        return label, [pred for _, pred in results], [loss for loss, _ in results]

    def _program_for(self, estimator: Any, batch: Any) -> GradientProgram:
        if self._obstacle or self._failure:
            raise NeedsLoop(self._obstacle or self._failure)
        try:
            arrays, structure = take_arrays(NDArray, (self._data_and_label(batch), {}))
            types = tuple(types_of(arrays))
            if types not in self._shapes and len(self._shapes) >= _MAX_SHAPES and not self._wanted:
                raise NeedsLoop("the batches' shapes keep changing")
            program = self._traced(arrays, structure, estimator.trainer)
        except NeedsLoopNow:
            raise
        except NeedsLoop as reason:
            self._refuse(reason)
            raise
        self._shapes.add(types)
        return program

    def _data_and_label(self, batch: Any) -> tuple[NDArray, ...]:
        if not isinstance(batch, list | tuple) or [isinstance(x, NDArray) for x in batch[:2]] != [True, True]:
            raise NeedsLoop("a batch does not start with two NDArrays")
        try:
            self._step._batch_size(batch[:2])
        except UsageError:
            raise NeedsLoop("data and labels differ in size along batch_axis") from None
        return tuple(batch[:2])

    def _traced(self, arrays: Sequence[NDArray], structure: Structure, trainer: Trainer) -> GradientProgram:
        try:
            program: GradientProgram = self._step._program_for(arrays, structure)
        except NeedsLoop:
            raise
        except Exception as error:
            # If the fault is not the trace's, the loop will meet it too, and raise it.
            self._failure = f"tracing failed ({type(error).__name__}: {str(error).rstrip('.')})"
            raise NeedsLoop(self._failure) from error
        trained = set(map(id, trainer._params))
        others = [each for each in program.parameters.values() if id(each) not in trained and each.grad_req != "null"]
        if others:
            self._failure = (
                f"'{others[0].name}' needs a gradient and is not the trainer's; "
                "set its grad_req to 'null' if it does not"
            )
            raise NeedsLoop(self._failure)
        return program


def _check_handlers(processor: Any, handlers: Sequence[Any]) -> None:
    if not is_ours(processor.fit_batch) or not is_ours(getattr(processor, "_get_data_and_label", None)):
        raise NeedsLoop(f"{type(processor).__name__} has its own way to run a batch")
    updaters = [handler for handler in handlers if isinstance(handler, GradientUpdateHandler)]
    if len(updaters) != 1 or not is_ours(updaters[0].batch_end):
        raise NeedsLoop("the update is not that of one plain GradientUpdateHandler")
    if handlers[0] is not updaters[0]:
        raise NeedsLoop(f"{type(handlers[0]).__name__} comes before the update")


def _refuse_users_code(block: Block) -> None:
    """Raise ``NeedsLoop`` if the loop would run the user's Python code for each batch, which may print or log."""
    label = f"{type(block).__name__} '{block.name}'"
    if block._forward_hooks or block._forward_pre_hooks:
        raise NeedsLoop(f"{label} has hooks")
    if _is_traced_anyway(block):
        return
    if not _is_stateless(block):
        raise NeedsLoop(f"{label} runs Python code for each batch; hybridize() it, or pass compiled=True")
    for child in block._children.values():
        _refuse_users_code(child)


def _is_traced_anyway(block: Any) -> bool:
    if not is_ours(block.__call__):
        return False
    plan = block._plan_calls()
    return plan.traces_training or (plan.compiled_method is not None and is_ours(block.forward))


def _is_stateless(block: Block) -> bool:
    functions = [each for each in vars(block).values() if callable(each) and not isinstance(each, Block | type)]
    functions = [each.func if isinstance(each, functools.partial) else each for each in functions]
    is_known = type(block) in (RNN, LSTM, GRU) or f"{type(block).__module__}.".startswith(_STATELESS)
    return is_known and all(map(is_ours, functions))
