"""``Trainer.compile``: which program a batch needs, and the ordinary loop for batches that none can serve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from .. import _processes, autograd, nd
from .._core import (
    ArrayType,
    Call,
    Program,
    ProgramCache,
    Structure,
    TraceSettings,
    active_trace,
    as_active_kind,
    as_kind,
    is_debugging,
    is_recording,
    map_leaves,
    off_mesh,
    owners_of,
    state_of,
    take_arrays,
    trace_call,
    types_of,
    watch_call,
)
from .._errors import UsageError
from .._parallel import RendezvousQueue, have_own_devices, run_program
from ..context import Context
from ..nd import NDArray
from ..parameter import Parameter
from ..utils import split_and_load, split_data
from ._gradients import GradientProgram
from ._means import refuse_means

if TYPE_CHECKING:
    from ._trainer import Trainer

_LABEL = "The function given to compile()"


class NeedsLoop(Exception):
    """Why a batch cannot run as one program. It completes "The loop is used because"."""


class NeedsLoopNow(NeedsLoop):
    """A reason that holds for this batch alone."""


def check_compilable(trainer: Trainer) -> None:
    """Raise ``NeedsLoop`` if no batch of this Trainer can run as one program."""
    if trainer._overrides("step", "_allreduce_grads", "_update"):
        raise NeedsLoop("the trainer has code of its own")
    if not trainer._method.compiles:
        raise NeedsLoop("the optimizer has its own update method")
    if not have_own_devices(trainer._contexts):
        raise NeedsLoop("the contexts share a device, or are of different kinds")


class CompiledStep:
    """A whole training step, made by ``Trainer.compile``. Call it with a batch."""

    def __init__(
        self, trainer: Trainer, fn: Callable[..., Any], micro_batches: int, batch_axis: int, ignore_stale_grad: bool
    ) -> None:
        if not callable(fn):
            raise TypeError(f"compile takes a function from a batch to its losses, not {fn!r}.")
        if not isinstance(micro_batches, int) or micro_batches < 1:
            raise UsageError(f"micro_batches must be a whole number of at least 1, not {micro_batches!r}.")
        self._trainer = trainer
        self._fn = fn
        self._micro_batches = micro_batches
        self._batch_axis = batch_axis
        self._ignore_stale_grad = ignore_stale_grad
        self._programs = ProgramCache("train_step", _LABEL)
        self._rendezvous = RendezvousQueue()
        self._last: GradientProgram | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active_trace() is not None or is_recording():
            raise UsageError("A compiled step records and differentiates by itself. Call it outside autograd.record().")
        trainer = self._trainer
        contexts = trainer._contexts
        if not contexts:
            raise UsageError("The Trainer's parameters have not been initialized. Call initialize() on the network.")
        arrays, structure = take_arrays(
            NDArray,
            map_leaves(
                lambda x: x if isinstance(x, NDArray) else as_active_kind(_as_array(x, contexts[0])), (args, kwargs)
            ),
        )
        arrays = as_kind(NDArray, arrays)  # the function still gets the kind that `structure` has
        size = self._batch_size(arrays)
        try:
            program = self._program_for(arrays, structure)
        except NeedsLoop:
            program = None
        total, results = self._run(program, arrays, size, joined=True)
        if not total:
            raise UsageError("The batch is empty.")
        return as_kind(structure.kind, results[0] if results else self._loop(arrays, structure, contexts, size, total))

    @off_mesh
    def _run(
        self, program: GradientProgram | None, arrays: Sequence[NDArray], size: int, joined: bool
    ) -> tuple[int, list[Any] | None]:
        """Take a step if all processes have this program. Gives their total ``size``, and the results if it was taken.

        Those are what the function returned on each context or, if ``joined``, one result for all.
        """
        trainer = self._trainer
        sizes, signatures = _processes.gather(size, program.signature if program else 0).T
        if program is None or len(set(signatures)) > 1:
            return int(sizes.sum()), None
        trainer._end_step()
        self._last, indices = program, list(program.trained)
        scaler = trainer._amp_loss_scaler
        outputs, grads = program(arrays, joined, scaler and scaler._take())
        trainer._apply(indices, grads, int(sizes.sum()), [each[0] for each in outputs])
        trainer._mark_updated(indices)
        program.program.replay(outputs[0], program.contexts[0])
        return int(sizes.sum()), list(map(program.program.result, outputs))

    @off_mesh
    def compiled(self) -> jax.stages.Compiled:
        """The program for the gradients of the latest even batch, for ``as_text()`` or ``memory_analysis()``."""
        if self._last is None:
            raise UsageError("There is no program yet. Call the step with a batch that splits evenly over the devices.")
        return self._last.compiled()

    def _batch_size(self, arrays: Sequence[NDArray]) -> int:
        axis = self._batch_axis
        sizes = {x.shape[axis] if -x.ndim <= axis < x.ndim else None for x in arrays}
        size = sizes.pop() if len(sizes) == 1 else None
        if size is None:
            raise UsageError(
                f"A compiled step splits each array along axis {axis}, so they need one size there, and their shapes "
                f"are {[x.shape for x in arrays]}. Let the function take other arrays from its closure."
            )
        return size

    def _losses(self, *args: Any, **kwargs: Any) -> Any:
        watch_call(self._fn)
        result = self._fn(*args, **kwargs)
        outputs = take_arrays(NDArray, result)[0]
        if not outputs or isinstance(result, dict) or not jax.numpy.issubdtype(outputs[0].dtype, np.floating):
            raise TypeError(
                "The function given to compile() must return the losses as a float NDArray, or a tuple that starts "
                f"with them, not {type(result).__name__}."
            )
        return map_leaves(lambda y: y.reshape(1) if isinstance(y, NDArray) and not y.ndim else y, result)

    @off_mesh
    def _program_for(self, arrays: Sequence[NDArray], structure: Structure) -> GradientProgram:
        """The one program for this batch. Raises ``NeedsLoop`` if there can be none."""
        trainer = self._trainer
        check_compilable(trainer)
        if is_debugging():  # the loop's kernels can be run again operator by operator, unlike a mesh's program
            raise NeedsLoopNow("jax.debug_nans or jax.debug_infs is on")
        if any(x._leaf for x in arrays):
            raise NeedsLoop("the data needs a gradient")
        size, contexts = self._batch_size(arrays), trainer._contexts
        each, rest = divmod(size, len(contexts) * self._micro_batches)
        if rest or not each:
            raise NeedsLoopNow(f"a batch of {size} does not divide evenly among {len(contexts)} contexts")
        traced = self._trace(structure, self._types(arrays, each), contexts[0])
        if self._is_divided():
            self._check_divisible(traced, arrays, structure, each)
        key = (tuple([parameter.grad_req for parameter in trainer._params]), *contexts)
        if any(map(trainer._method.is_lazy, range(len(trainer._params)), trainer._params)):
            raise NeedsLoop("a parameter is updated by the rows of its sparse gradient")
        program: GradientProgram | None = traced.derived.get(key)
        if program is None:
            program = traced.derived[key] = self._new_program(traced, contexts)
        if any(array._leaf for array in program.arrays.values()):
            raise NeedsLoop("an array that is not a parameter needs a gradient")
        if not program.is_possible:
            raise NeedsLoop("there is nothing to train, or a parameter is empty or is not a float")
        if trainer._method.owed(list(program.trained)):
            raise NeedsLoop("the optimizer has gathered gradients for parameters that this batch does not use")
        return program

    def _types(self, arrays: Sequence[NDArray], size: int) -> list[ArrayType]:
        return [(_resized(x.shape, self._batch_axis, size), x._type.dtype) for x in arrays]

    def _trace(self, structure: Structure, types: Sequence[ArrayType], ctx: Context) -> Program:
        def settings() -> TraceSettings:
            return {"owners": owners_of(self._trainer._params)}

        with state_of(recording=True, training=True):
            return self._programs.find("losses", self._losses, structure, types, ctx, settings=settings)

    def _is_divided(self) -> bool:
        return len(self._trainer._contexts) * self._micro_batches * _processes.count() > 1

    def _refuse_means(self, traced: Program, arrays: Sequence[NDArray], structure: Structure, size: int) -> None:
        def trace_for(other: int) -> Program:
            with state_of(recording=True, training=True):
                return trace_call("losses", self._losses, structure, self._types(arrays, other), traced._ctx)

        def accepted() -> bool:
            refuse_means(traced, size, trace_for)
            return True

        if size:
            traced.kernel.variant(refuse_means, accepted)

    def _check_divisible(self, traced: Program, arrays: Sequence[NDArray], structure: Structure, size: int) -> None:
        """Raise ``NeedsLoop`` if it matters that the loop calls the function for one shard after another."""
        self._refuse_means(traced, arrays, structure, size)
        if traced.writes or traced.spent:
            raise NeedsLoop("the function changes Python state")
        written = [i for i in traced.assigned + traced.updated if i >= traced.given and i != traced.flag]
        contexts = self._trainer._contexts
        if len(contexts) > 1 and not all(isinstance(traced.captures[i - traced.given], Parameter) for i in written):
            raise NeedsLoop("the function writes to an array that is not a parameter")
        for ctx in contexts[1:] if traced.reads_context else ():
            other = self._trace(structure, self._types(arrays, size), ctx)
            if other.kernel is not traced.kernel or list(map(_place, other.captures)) != list(
                map(_place, traced.captures)
            ):
                raise NeedsLoop("the function does something else on each context")

    def _new_program(self, traced: Program, contexts: list[Context]) -> GradientProgram:
        trainer = self._trainer
        program = GradientProgram(trainer, traced, contexts, self._micro_batches, self._batch_axis)
        unused = [each for each in trainer._params if each.grad_req != "null" and id(each) not in program.used]
        if unused and not self._ignore_stale_grad:
            raise UserWarning(
                f"Gradient of Parameter {trainer._label(unused[0])} would be stale: the function given to compile() "
                "does not use it. If only part of the model is meant to run, pass ignore_stale_grad=True to compile()."
            )
        trainer._refuse_passed_over(lambda each: id(each) in program.used)
        return program

    def _on_shard(self, shard: list[NDArray], structure: Structure) -> Any:
        ctx = shard[0].context
        program = self._trace(structure, types_of(shard), ctx)
        if self._is_divided():
            self._refuse_means(program, shard, structure, self._batch_size(shard))
        return run_program(_LABEL, self._rendezvous, program, shard, Call(ctx))

    def _loop(
        self, arrays: Sequence[NDArray], structure: Structure, contexts: list[Context], size: int, total: int
    ) -> Any:
        """The same step as Gluon's loop runs it, with ``fn`` compiled for each shard."""
        trainer, axis = self._trainer, self._batch_axis
        trainer._end_step()
        # Every process must take as many micro-batches as the others.
        count = self._micro_batches if _processes.count() > 1 else min(self._micro_batches, size)
        with autograd.record():
            chunks = [split_data(x, count, axis, even_split=False) for x in arrays]
        results = []
        requests: dict[Any, str] = {}
        try:
            for chunk in zip(*chunks, strict=True):
                with autograd.record():
                    shards = zip(*(split_and_load(x, contexts, axis, even_split=False) for x in chunk), strict=True)
                    outputs = [self._on_shard(list(shard), structure) for shard in shards]
                    results += [take_arrays(NDArray, output) for output in outputs]
                    losses, scaler = [found[0] for found, _ in results[-len(contexts) :]], trainer._amp_loss_scaler
                    losses = losses if scaler is None else [scaler._scaled(loss) for loss in losses]
                autograd.backward(losses)
                # Later micro-batches add to the gradients that this one wrote.
                for array in (*arrays, *(array for parameter in trainer._params for array in parameter._data or ())):
                    if array._leaf is not None and array._leaf.fresh:
                        requests.setdefault(array._leaf, array._leaf.grad_req)
                        array._leaf.grad_req = "add"
        finally:
            for leaf, request in requests.items():
                leaf.grad_req = request
        trainer._step_with(total, [found[0] for found, _ in results], self._ignore_stale_grad)
        columns = zip(*(found for found, _ in results), strict=True)
        return results[0][1].rebuild([nd.concat(*parts, dim=0) for parts in columns])


def _as_array(leaf: Any, ctx: Context) -> Any:
    """NumPy data as ``nd.array`` makes it, except that integers which float32 might round stay as they are."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    return nd.array(leaf, ctx, leaf.dtype) if leaf.dtype in (np.int32, np.int64) else nd.keeping_ids(leaf, ctx)


def _place(capture: object) -> object:
    return id(capture) if isinstance(capture, NDArray) else capture


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return tuple(size if position == axis % len(shape) else old for position, old in enumerate(shape))
