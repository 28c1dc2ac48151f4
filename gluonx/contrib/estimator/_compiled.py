"""Running a batch as ``trainer.compile``'s one program, wherever that gives what the loop would."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Sequence
from typing import Any

from ... import _processes
from ..._core import take_arrays, types_of
from ..._errors import UsageError
from ..._parallel import have_own_devices
from ...block import Block
from ...nd import NDArray
from ...trainer import FusedStep, Trainer
from ...utils import split_and_load
from ._events import BatchEnd, is_ours
from ._handlers import GradientUpdateHandler

# A full batch, a short one, and two to spare. Data that needs more would be compiled for again and again.
_MAX_PROGRAMS = 4
# The blocks of these modules keep nothing from call to call. Recurrent cells, for one, do.
_STATELESS = tuple(
    f"gluonx.{name}." for name in ("nn", "loss", "rnn._layers", "contrib.nn", "contrib.cnn", "model_zoo")
)


class _NeedsLoop(Exception):
    """Why a batch cannot be compiled. It completes "The loop is used because"."""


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
        self._programs: set[Any] = set()
        self._revision = 0
        self._obstacle: str | None = None
        self._failure: str | None = None

    def stop(self) -> None:
        """Let go of a fit's handlers, and so of their loaders' workers."""
        self._handlers = []

    def survey(self, estimator: Any) -> None:
        """Look at the Estimator again, since the user's code may have changed it."""
        try:
            if self._wanted is False:
                raise _NeedsLoop("fit was given compiled=False")
            _check_handlers(estimator.batch_processor, self._handlers)
            _check_trainer(estimator.trainer, estimator.context)
            made_for = self._description(estimator)
        except _NeedsLoop as reason:
            self._refuse(reason)
            self._obstacle = str(reason)
            return
        self._obstacle = None
        if made_for != self._made_for:
            objective = _Objective(estimator.net, estimator.loss)
            self._step = estimator.trainer.compile(objective, batch_axis=estimator.batch_axis)
            self._made_for, self._failure = made_for, None
            self._revision += 1

    def _description(self, estimator: Any) -> Any:
        settings = [(block, _settings(block, strict=not self._wanted)) for block in (estimator.net, estimator.loss)]
        return estimator.trainer, estimator.batch_axis, settings

    def _refuse(self, reason: Exception) -> None:
        if self._wanted:
            raise UsageError(f"fit cannot honour compiled=True, because {reason}. Leave it out.") from reason.__cause__

    def run(self, estimator: Any, batch: Any) -> tuple[list[Any], list[Any], list[Any]] | None:
        """Train on a batch, and give each context's labels, predictions and losses. None leaves it to the loop."""
        fused, size = None, 0
        try:
            fused = self._program_for(estimator, batch)
            size = fused.program.jaxpr.out_avals[0].shape[0] * len(estimator.context)
        except _NeedsLoop as reason:
            estimator.loop_reason = str(reason)
        sizes, programs = _processes.gather(size, fused.signature if fused else 0).T
        if fused is None:
            return None
        if len(set(programs)) > 1:
            estimator.loop_reason = "the processes' batches differ in shape"
            return None
        estimator.trainer._end_step()
        results = self._step._run(fused, batch[:2], int(sizes.sum()), joined=False)
        label = split_and_load(batch[1], estimator.context, estimator.batch_axis)
        return label, [pred for _, pred in results], [loss for loss, _ in results]

    def _program_for(self, estimator: Any, batch: Any) -> FusedStep:
        if self._obstacle or self._failure:
            raise _NeedsLoop(self._obstacle or self._failure)
        try:
            size = self._size_of(batch)
        except _NeedsLoop as reason:
            self._refuse(reason)
            raise
        contexts = list(estimator.context)
        if not size or size % len(contexts):
            raise _NeedsLoop(f"a batch of {size} does not divide evenly among {len(contexts)} contexts")
        arrays, structure = take_arrays(NDArray, (tuple(batch[:2]), {}))
        key = self._revision, *types_of(arrays)
        is_new = key not in self._programs
        if is_new and len(self._programs) >= _MAX_PROGRAMS and not self._wanted:
            raise _NeedsLoop("the batches' shapes or the blocks' settings keep changing")
        self._programs.add(key)
        try:
            try:
                fused = self._step._fused_for(arrays, structure, contexts, size)
            except Exception as error:
                # If the fault is not the trace's, the loop will meet it too, and raise it.
                raise _NeedsLoop(f"tracing failed ({type(error).__name__}: {str(error).rstrip('.')})") from error
            if is_new:  # what the forward itself has set is no reason to trace it again
                self._made_for = self._description(estimator)
            return _checked(fused, estimator.trainer)
        except _NeedsLoop as reason:
            self._refuse(reason)
            self._failure = str(reason)
            raise

    def _size_of(self, batch: Any) -> int:
        if not isinstance(batch, list | tuple) or [isinstance(x, NDArray) for x in batch[:2]] != [True, True]:
            raise _NeedsLoop("a batch does not start with two NDArrays")
        if any(x._leaf for x in batch[:2]):
            raise _NeedsLoop("the data needs a gradient")
        try:
            return int(self._step._batch_size(batch[:2]))
        except UsageError:
            raise _NeedsLoop("data and labels differ in size along batch_axis") from None


def _check_handlers(processor: Any, handlers: Sequence[Any]) -> None:
    if not is_ours(processor.fit_batch) or not is_ours(getattr(processor, "_get_data_and_label", None)):
        raise _NeedsLoop(f"{type(processor).__name__} has its own way to run a batch")
    updaters = [handler for handler in handlers if isinstance(handler, GradientUpdateHandler)]
    if len(updaters) != 1 or not is_ours(updaters[0].batch_end):
        raise _NeedsLoop("the update is not that of one plain GradientUpdateHandler")
    if handlers[0] is not updaters[0]:
        raise _NeedsLoop(f"{type(handlers[0]).__name__} comes before the update")


def _check_trainer(trainer: Any, contexts: Sequence[Any]) -> None:
    if type(trainer) is not Trainer or not is_ours(trainer.step):
        raise _NeedsLoop("the trainer has code of its own")
    if not trainer._method.compiles:
        raise _NeedsLoop("the optimizer has its own update method")
    if trainer._amp_loss_scaler is not None:
        raise _NeedsLoop("a loss scale has to be checked on the host")
    if trainer._contexts != list(contexts):
        raise _NeedsLoop("the trainer's parameters are not on the Estimator's contexts")
    if not have_own_devices(contexts):
        raise _NeedsLoop("the contexts share a device, or are of different kinds")


def _checked(fused: FusedStep | None, trainer: Trainer) -> FusedStep:
    if fused is None:
        raise _NeedsLoop("there is nothing to train, or a parameter is empty, has no axes or is not a float")
    trained = set(map(id, trainer._params))
    others = [each for each in fused.parameters.values() if id(each) not in trained and each.grad_req != "null"]
    if others or any(array._leaf for array in fused.arrays.values()):
        name = f"'{others[0].name}'" if others else "an array"
        raise _NeedsLoop(f"{name} needs a gradient and is not the trainer's; set its grad_req to 'null' if it does not")
    return fused


def _settings(block: Block, strict: bool) -> list[Any]:
    """All that a trace would fix and that the loop reads anew. If ``strict``, the user's Python code is refused."""
    label = f"{type(block).__name__} '{block.name}'"
    if strict and (block._forward_hooks or block._forward_pre_hooks):
        raise _NeedsLoop(f"{label} has hooks")
    found: list[Any] = [block._compile_epoch, [each.grad_req for each in block._reg_params.values()]]
    if _is_traced_anyway(block):
        return found
    if strict and not _is_stateless(block):
        raise _NeedsLoop(f"{label} runs Python code for each batch; hybridize() it, or pass compiled=True")
    found += [repr(value) for name, value in vars(block).items() if name != "_has_run" and _is_plain(value)]
    return found + [_settings(child, strict) for child in block._children.values()]


def _is_traced_anyway(block: Any) -> bool:
    if not is_ours(block.__call__):
        return False
    plan = block._plan_calls()
    return plan.traces_training or (plan.compiled_method is not None and is_ours(block.forward))


def _is_stateless(block: Block) -> bool:
    functions = [each for each in vars(block).values() if callable(each) and not isinstance(each, Block | type)]
    functions = [each.func if isinstance(each, functools.partial) else each for each in functions]
    return f"{type(block).__module__}.".startswith(_STATELESS) and all(map(is_ours, functions))


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return bool(value) and all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, numbers.Number | str | None)
