"""``Trainer.compile``: which program a batch needs, and the ordinary loop for batches that none can serve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from .. import _processes, autograd, nd
from .._core import (
    ProgramCache,
    Structure,
    active_trace,
    is_recording,
    map_leaves,
    state_of,
    take_arrays,
    types_of,
)
from .._errors import UsageError
from .._parallel import RendezvousQueue, have_own_devices, run_program
from ..context import Context
from ..nd import NDArray
from ..utils import split_and_load, split_data
from ._fused import FusedStep

if TYPE_CHECKING:
    from ._trainer import Trainer

_LABEL = "The function given to compile()"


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
        self._resident: dict[int, Any] = {}
        self._last: FusedStep | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active_trace() is not None or is_recording():
            raise UsageError("A compiled step records and differentiates by itself. Call it outside autograd.record().")
        trainer = self._trainer
        trainer._end_step()
        contexts = trainer._contexts
        if not contexts:
            raise UsageError("The Trainer's parameters have not been initialized. Call initialize() on the network.")
        arrays, structure = take_arrays(NDArray, map_leaves(lambda x: _as_array(x, contexts[0]), (args, kwargs)))
        size = self._batch_size(arrays)
        fused = self._fused_for(arrays, structure, contexts, size)
        sizes, programs = _processes.gather(size, fused.signature if fused else 0).T
        if not sizes.sum():
            raise UsageError("The batch is empty.")
        if fused is None or len(set(programs)) > 1:
            return self._loop(arrays, structure, contexts, size, int(sizes.sum()))
        return self._run(fused, arrays, int(sizes.sum()))

    def _run(self, fused: FusedStep, arrays: Sequence[NDArray], batch_size: int, joined: bool = True) -> Any:
        self._last = fused
        result, self._resident = fused(arrays, batch_size, self._resident, joined)
        return result

    def compiled(self) -> Any:
        """The ``jax.stages.Compiled`` program of the latest even batch, for ``as_text()`` or ``memory_analysis()``."""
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
        result = self._fn(*args, **kwargs)
        outputs = take_arrays(NDArray, result)[0]
        if not outputs or isinstance(result, dict) or not jax.numpy.issubdtype(outputs[0].dtype, np.floating):
            raise TypeError(
                "The function given to compile() must return the losses as a float NDArray, or a tuple that starts "
                f"with them, not {type(result).__name__}."
            )
        return map_leaves(lambda y: y.reshape(1) if isinstance(y, NDArray) and not y.ndim else y, result)

    def _fused_for(
        self, arrays: Sequence[NDArray], structure: Structure, contexts: list[Context], size: int
    ) -> FusedStep | None:
        """The one program for this batch, if there can be one."""
        trainer = self._trainer
        each, rest = divmod(size, len(contexts) * self._micro_batches)
        wants_gradient = any(x._leaf for x in arrays)
        needs_host = trainer._amp_loss_scaler is not None or not trainer._method.compiles
        needs_host = needs_host or trainer._overrides("step", "_allreduce_grads", "_update")
        if rest or not each or wants_gradient or needs_host or not have_own_devices(contexts):
            return None
        types = [(_resized(x.shape, self._batch_axis, each), x._type.dtype) for x in arrays]
        with state_of(recording=True, training=True):
            program = self._programs.find("losses", self._losses, structure, types, contexts[0])
        requests = tuple([parameter.grad_req for parameter in trainer._params])
        options = (self._micro_batches, self._batch_axis, self._ignore_stale_grad)
        fused = program.kernel.variant((requests, *contexts), lambda: FusedStep(trainer, program, contexts, *options))
        return fused if fused.is_possible and not trainer._method.owed(list(fused.trained)) else None

    def _on_shard(self, shard: list[NDArray], structure: Structure) -> Any:
        ctx = shard[0].context
        program = self._programs.find("losses", self._losses, structure, types_of(shard), ctx)
        return run_program(_LABEL, self._rendezvous, program, shard, ctx)

    def _loop(
        self, arrays: Sequence[NDArray], structure: Structure, contexts: list[Context], size: int, total: int
    ) -> Any:
        """The same step as Gluon's loop runs it, with ``fn`` compiled for each shard."""
        trainer, axis = self._trainer, self._batch_axis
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
                for cell in (*arrays, *(cell for parameter in trainer._params for cell in parameter._data or ())):
                    if cell._leaf is not None and cell._leaf.fresh:
                        requests.setdefault(cell._leaf, cell._leaf.grad_req)
                        cell._leaf.grad_req = "add"
        finally:
            for leaf, request in requests.items():
                leaf.grad_req = request
        trainer._step_with(total, [found[0] for found, _ in results], self._ignore_stale_grad)
        columns = zip(*(found for found, _ in results), strict=True)
        return results[0][1].rebuild([nd.concat(*parts, dim=0) for parts in columns])


def _as_array(leaf: Any, ctx: Context) -> Any:
    return nd.array(leaf, ctx) if isinstance(leaf, np.ndarray) else leaf


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return tuple(size if position == axis % len(shape) else old for position, old in enumerate(shape))
