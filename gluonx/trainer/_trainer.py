"""The Trainer's public face, and the choice of which gradients an update uses."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from .. import _processes
from .._compiler import Rows
from .._core import Leaf, SomeRows, Watched, bounded_jit, computed, fails_late, off_mesh
from .._dtypes import precision_for
from .._errors import UsageError
from .._parallel import (
    Devices,
    GlobalArray,
    Sliced,
    end_step,
    have_own_devices,
    replica_devices,
    slicing_of,
    sum_of_rows,
    update_globally,
)
from ..block import Block
from ..context import Context, current_context
from ..formats import File, Pickled, name_of, read_states, write_states
from ..kvstore import KVStore, refuse_compression
from ..nd import NDArray
from ..optimizer import MismatchError, Optimizer, Updater, as_number, checking, create, is_before_1_6, translate
from ..parameter import Forthcoming, Parameter, ParameterDict, merge_shapes
from ._listing import common_contexts, distinct_parameters, passed_over, paths_of
from ._matching import moved, positions_of
from ._optax_update import OptaxUpdate
from ._sharding import ShardedUpdate, check_shard, is_weight
from ._step import CompiledStep
from ._update import OptimizerUpdate


class _Plan(NamedTuple):
    """What ``step`` or ``update`` asks of ``_update``. ``gradients`` is "sum", "mean" or "first"."""

    batch_size: float
    gradients: str
    loss: Any


class Trainer(Watched):
    """Applies an optimizer to parameters, once ``backward`` has given their gradients.

    The gradients of all contexts are summed in one all-reduce, and one compiled program updates weights and state in
    place on every device. A batch that fails, as for lack of memory, changes neither.

    Args:
        params: A Block, a ParameterDict, or a dict or list of parameters. One that appears twice is updated once.
        optimizer: The name of an optimizer, an ``Optimizer``, or an ``optax.GradientTransformation``. A transformation
            sees one dict of the trainable parameters by name, or by path if its masks or labels are keyed so.
            ``lr_mult`` scales its changes and ``wd_mult`` its decay, and each is refused where that would not be the
            same as another rate or decay.
        optimizer_params: The arguments of an optimizer given by name. For a transformation, only ``rescale_grad`` and
            ``multi_precision``.
        kvstore: ``"device"``, ``"local"``, ``"nccl"`` or None, which all mean this process's contexts. With
            ``"dist_sync"`` the gradients of all processes are summed, and all start from the values of process 0.
        compression_params: Must be None, since gradients are never compressed.
        update_on_kvstore: Has no effect. ``allreduce_grads`` and ``update`` are always available.
        shard: ``"states"`` splits the optimizer's state over the devices. ``"parameters"`` splits the weights and their
            gradients too, and ``compile`` then gathers a layer's weights only while it runs. Results do not change.

    Example:
        >>> net = nn.Dense(1, in_units=2)
        >>> net.initialize(mx.init.Zero())
        >>> trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.5})
        >>> with autograd.record():
        ...     losses = gluon.loss.L2Loss()(net(nd.ones((4, 2))), nd.ones(4))
        >>> losses.backward()
        >>> trainer.step(batch_size=4)
        >>> print(net.weight.data().asnumpy())
        [[0.5 0.5]]
    """

    _exposed = ("learning_rate", "optimizer", "_optimizer")
    _amp_loss_scaler: Any = None
    # A loss scale that was loaded before `amp.init_trainer` made the scaler.
    _loaded_loss_scale: tuple[float, ...] | None = None
    _kvstore = None
    _update_on_kvstore = False
    # Each parameter's path in the block that collected it, and those that the block left out.
    _paths: list[str] | None = None
    _passed_over: Sequence[tuple[str, Parameter]] = ()
    _plan: _Plan | None = None
    _shard: str | None = None
    _sharded_update: ShardedUpdate | None = None

    def __init__(
        self,
        params: Block | ParameterDict | Mapping[str, Parameter] | Iterable[Parameter],
        optimizer: Any,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: str | KVStore | None = "device",
        compression_params: Mapping[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
        *,
        shard: str | None = None,
    ) -> None:
        check_shard(shard)
        params = params.collect_params() if isinstance(params, Block) else params
        self._shard = shard
        distributed = _is_distributed(kvstore, compression_params)
        self._by_key = hasattr(params, "keys")
        self._params: list[Parameter] = []
        self._names: list[str] = []
        self._list(distinct_parameters(params))
        self._paths, self._passed_over = paths_of(params, self._params), passed_over(params)
        self._method: OptimizerUpdate | OptaxUpdate
        options = dict(optimizer_params or {})
        if isinstance(optimizer, (str, Optimizer)):
            optimizer = _attach(optimizer, options, {index: self._params[index] for index in self._turns})
            self._method = OptimizerUpdate(optimizer)
            self._scale = optimizer.rescale_grad
        elif all(callable(getattr(optimizer, method, None)) for method in ("init", "update")):
            self._scale = as_number("rescale_grad", options.pop("rescale_grad", 1.0))
            self._method = OptaxUpdate(optimizer, self._params, self._names, bool(options.pop("multi_precision", 0)))
            self._method.other_names = self._paths
            if options:
                raise UsageError(f"Build {', '.join(options)} into the Optax transformation, not optimizer_params.")
        else:
            raise TypeError(
                "optimizer must be a name such as 'sgd', an Optimizer such as SGD(), or an Optax transformation such "
                f"as optax.adam(0.001), not {optimizer!r}."
            )
        self._summed = False
        self._ever_updated: set[int] = set()
        self._distributed = False
        if shard:
            self._check_shardable()
        if distributed:
            self._span_processes()
        self._place_parameters(False)

    def _list(self, named: dict[str, Parameter]) -> None:
        common_contexts(param for param in named.values() if param.grad_req != "null" and param._has_contexts)
        self._names[:], self._params[:] = named.keys(), named.values()
        # MXNet updates a dict's parameters in the order of their keys, on which Nadam's numbers depend.
        self._turns = sorted(range(len(named)), key=self._names.__getitem__ if self._by_key else None)
        for param in self._params:
            param._has_trainer = True
            if isinstance(param, Forthcoming):
                param.trainers.add(self)

    def _take_in_members(self) -> None:
        """Put the parameters that a ``Forthcoming`` one has become in its place."""
        if self._ever_updated:
            raise UsageError(
                "A block has made its parameters after the Trainer's first update, too late to be trained. "
                "Call every block once before training, or give from_flax() example inputs."
            )
        self._list(distinct_parameters(dict(zip(self._names, self._params, strict=True))))
        self._paths = None
        if isinstance(self._method, OptimizerUpdate):
            self.optimizer.param_dict = {index: self._params[index] for index in self._turns}
        else:
            self._method.other_names = None
        self._place_parameters(self._distributed)

    def _check_shardable(self) -> None:
        if not self._method.compiles:
            raise UsageError(
                f"shard={self._shard!r} needs a built-in optimizer or an Optax transformation, and "
                f"{type(self.optimizer).__name__} has an update of its own. Use Optax, or leave shard out."
            )
        contexts = self._contexts
        if len({ctx._device for ctx in contexts}) > 1 and not have_own_devices(contexts):
            raise UsageError(f"shard={self._shard!r} needs different devices of one kind, and {contexts} are not.")

    @off_mesh
    def _place_parameters(self, from_first_process: bool) -> None:
        for param in self._params:
            param._sliced_everywhere = self._distributed if self._shard == "parameters" and is_weight(param) else None
            if from_first_process:
                param._take_first_processes_value()
            param._slice()

    def _sharded_on(self, devices: Devices) -> ShardedUpdate | None:
        if self._shard is None or devices.size == 1:
            return None
        if self._sharded_update is None or self._sharded_update.devices is not devices:
            self._check_shardable()
            self._sharded_update = ShardedUpdate(devices)
        return self._sharded_update

    def _span_processes(self) -> None:
        if self._distributed or _processes.count() == 1:
            return
        if not _processes.agree(len(self._params)):
            raise UsageError(f"Every process must train the same parameters, and this one has {len(self._params)}.")
        self._distributed = True
        if isinstance(self._method, OptimizerUpdate):
            self._method.distributed = True
        self._place_parameters(True)

    def compile(
        self, fn: Callable[..., Any], *, micro_batches: int = 1, batch_axis: int = 0, ignore_stale_grad: bool = False
    ) -> CompiledStep:
        """A function that runs ``record``, ``fn``, ``backward`` and ``step(batch size)`` as one program.

        It splits its array arguments along ``batch_axis`` over the parameters' contexts. It shares parameters, state
        and schedule with the ordinary loop. In a distributed run each process passes its own part of the batch, and
        this Trainer spans the processes from now on, as with ``kvstore="dist_sync"``.

        Args:
            fn: Gives the losses of a shard, usually ``(shard size,)``, or a tuple that starts with them. Their sum is
                minimized, and a mean over the shard is refused if there are several. The step returns the same,
                joined along axis 0 on the first context.
            micro_batches: Run the batch in this many consecutive parts, and update once from their summed gradients.
            ignore_stale_grad: Whether ``fn`` may leave some of the parameters unused.

        Example:
            >>> net, loss_fn = nn.Dense(1, in_units=2), gluon.loss.L2Loss()
            >>> net.initialize(mx.init.Zero())
            >>> trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.5})
            >>> step = trainer.compile(lambda x, y: loss_fn(net(x), y))
            >>> for _ in range(2):
            ...     print(step(nd.ones((4, 2)), nd.ones(4)).asnumpy())
            [0.5 0.5 0.5 0.5]
            [0.125 0.125 0.125 0.125]
        """
        step = CompiledStep(self, fn, micro_batches, batch_axis, ignore_stale_grad)
        self._span_processes()
        return step

    @property
    def optimizer(self) -> Any:
        """The ``Optimizer`` or the Optax transformation."""
        return self._method.optimizer

    _optimizer = optimizer

    @property
    def _updaters(self) -> list[Updater]:
        return [self._method.updater] if isinstance(self._method, OptimizerUpdate) else []

    @property
    def _contexts(self) -> list[Context]:
        placed = [param for param in self._params if param._has_contexts]
        return common_contexts([param for param in placed if param.grad_req != "null"] or placed[:1])

    @property
    def learning_rate(self) -> float:
        """The current rate. An Optax transformation has one only if built with ``optax.inject_hyperparams``."""
        return self._method.learning_rate()

    def set_learning_rate(self, lr: float) -> None:
        """Use the rate ``lr`` from the next update on. This compiles nothing."""
        self._method.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False, *, loss: Any = None) -> None:
        """Update the parameters from the sum of their gradients, which are left as they are.

        Args:
            batch_size: Divides the gradients. Pass 1 if the loss is already a mean.
            ignore_stale_grad: Whether to leave out gradients that no ``backward`` has written since the last update.
                Otherwise they raise ``UserWarning``, and nothing changes.
            loss: What ``backward`` was called on, as an array or a list of them, for an Optax transformation that
                needs it. That gets their sum divided by ``batch_size``.
        """
        batch_size, gradients = _divisor(batch_size), "sum"
        if self._summed and all(leaf.is_summed for leaf in self._leaves() if leaf.fresh):
            gradients = "first"  # summing them again would multiply them
        elif self._overrides("_allreduce_grads"):  # as the trainers of Horovod and BytePS do
            self._summed = False
            self._allreduce_grads()
            gradients = "first" if self._summed else "mean"
        self._carry_out(_Plan(batch_size, gradients, loss), ignore_stale_grad)

    def _carry_out(self, plan: _Plan, ignore_stale_grad: bool) -> None:
        self._plan = plan
        try:
            self._update(ignore_stale_grad)
        finally:
            self._plan = None

    def _leaves(self) -> list[Leaf]:
        return [shard._leaf for param in self._params for shard in param._data or () if shard._leaf is not None]

    def _step_with(self, batch_size: float, losses: Any, *ignore_stale_grad: bool) -> None:
        """``step``, with the losses only where they are needed, since a subclass may not take them."""
        self.step(batch_size, *ignore_stale_grad, **({"loss": losses} if self._method.needs_loss() else {}))

    def _overrides(self, *methods: str) -> bool:
        return any(name in vars(self) or getattr(type(self), name) is not getattr(Trainer, name) for name in methods)

    def allreduce_grads(self) -> None:
        """Give every context the sum of each parameter's gradients, to be read or changed before ``update``."""
        self._allreduce_grads()

    # MXNet has this and `_update`, and subclasses override them.
    def _allreduce_grads(self) -> None:
        self._finish_pending()
        parts = {}
        for index, param in enumerate(self._params):
            if param.grad_req != "null" and param._data is not None and (len(param._data) > 1 or self._distributed):
                fresh = _fresh_grads(param)
                # What an update has used is never summed again, but gradients that were written by hand are.
                if fresh or index not in self._ever_updated:
                    parts[index] = fresh or list(param._grad)
        indices = self._in_any_process(list(parts))
        for index in filter(self._has_rows, indices):
            param = self._params[index]
            rows = sum_of_rows(parts.get(index) or _no_gradient(param), self._distributed)
            for grad in param._grad:
                grad._buffer.write(rows)
        if indices := [index for index in indices if not self._has_rows(index)]:
            params = [self._params[index] for index in indices]
            devices = replica_devices(common_contexts(params), self._distributed)
            with precision_for({param._data[0]._type.dtype for param in params}):
                sums = devices.sum([parts.get(index) or _no_gradient(self._params[index]) for index in indices])
            for param, whole in zip(params, sums, strict=True):
                param._grad.write(devices, whole)
        self._summed = True
        for leaf in self._leaves():
            leaf.is_summed = True

    def update(self, batch_size: float, ignore_stale_grad: bool = False, *, loss: Any = None) -> None:
        """The rest of ``step`` after ``allreduce_grads``: update from the first context's gradients.

        Without ``allreduce_grads``, the contexts' gradients are taken to be summed already, and their mean is used.
        """
        self._carry_out(_Plan(_divisor(batch_size), "first" if self._summed else "mean", loss), ignore_stale_grad)

    def _update(self, ignore_stale_grad: bool = False) -> None:
        # A subclass that calls this by itself has set the optimizer's factor, as MXNet's `step` does.
        batch_size, gradients, loss = self._plan or _Plan(
            self._scale / self.optimizer.rescale_grad, "first" if self._summed else "mean", None
        )
        self._end_step()
        self._refuse_passed_over(lambda param: any(shard._fresh_grad for shard in param._data))
        indices = self._in_any_process(self._due(ignore_stale_grad))
        if owed := self._method.owed(indices):
            indices = sorted([*indices, *owed])
        if indices:
            self._apply(indices, self._combined(indices, owed, gradients), batch_size, loss)
        self._mark_updated(indices)

    def _combined(self, indices: list[int], owed: list[int], gradients: str) -> list[GlobalArray[NDArray]]:
        """The gradient that each parameter's update uses: its contexts' "sum" or "mean", or the "first" one's."""
        params = [self._params[index] for index in indices]
        contexts = common_contexts(params)
        everywhere = self._distributed and gradients == "sum"
        if gradients == "first" or (len(contexts) == 1 and not everywhere):
            return [
                GlobalArray(_no_gradient(p) if i in owed else p._grad[:1]) for i, p in zip(indices, params, strict=True)
            ]
        by_rows = {}
        for index in filter(self._has_rows, indices):
            param = self._params[index]
            rows = sum_of_rows(_fresh_grads(param) or _no_gradient(param), everywhere, gradients == "mean")
            by_rows[index] = GlobalArray([param._grad[0]._wrap(rows, contexts[0])])
        params = [self._params[index] for index in indices if index not in by_rows]
        wholes = iter(self._sums(params, contexts, gradients, everywhere) if params else ())
        return [by_rows.get(index) or next(wholes) for index in indices]

    def _has_rows(self, index: int) -> bool:
        """Whether the parameter's gradient is row-sparse, and its rows matter. Dense sums are faster where not."""
        param = self._params[index]
        return self._method.is_lazy(index, param) if self._method.compiles else param._grad[0].stype == "row_sparse"

    def _sums(
        self, params: list[Parameter], contexts: list[Context], gradients: str, everywhere: bool
    ) -> list[GlobalArray[NDArray]]:
        devices = replica_devices(contexts if gradients == "sum" else contexts[:1], everywhere)
        slicings = [slicing_of(param._data[0]._type, devices.size) if self._shard else None for param in params]
        with precision_for({param._data[0]._type.dtype for param in params}):
            parts = [_fresh_grads(param) or _no_gradient(param) for param in params]
            sums = devices.sum(parts, gradients == "mean", slicings)
        return [
            GlobalArray.of(NDArray, contexts[0], devices, Sliced(devices, slicing, total) if slicing else total)
            for total, slicing in zip(sums, slicings, strict=True)
        ]

    def _total(self, loss: Any) -> float:
        """The sum of the losses of all contexts and processes."""
        if loss is None:
            raise UsageError(
                "This Optax transformation needs the loss. Pass it, as in trainer.step(batch_size, loss=losses), or "
                "use trainer.compile."
            )
        own = sum(np.asarray(each, np.float64).sum() for each in (loss if isinstance(loss, list | tuple) else [loss]))
        return float(_processes.rows(np.array([own])).sum() if self._distributed else own)

    def _refuse_passed_over(self, is_used: Callable[[Parameter], bool]) -> None:
        for path, param in self._passed_over:
            if param.grad_req != "null" and param._data and not param._has_trainer and is_used(param):
                raise UsageError(
                    f"The loss depends on '{path}', which would never be trained: it is in a list or dict, where "
                    "collect_params() does not look. Use nn.Sequential, register_child() or self.params.get(), or set "
                    "its grad_req to 'null'."
                )

    def _end_step(self) -> None:
        self._finish_pending()
        end_step(self._params)

    def _mark_updated(self, indices: list[int]) -> None:
        for index in indices:
            for shard in self._params[index]._data:
                shard._fresh_grad = False
        self._ever_updated.update(indices)
        self._summed = False

    def _finish_pending(self) -> None:
        """Finish whatever waits for a context that never came, so that it cannot pair with the next batch."""
        for param in self._params:
            for shard in param._grad or param._data or ():
                shard._settle()

    def _in_any_process(self, indices: list[int]) -> list[int]:
        """The positions that this or another process has, since all must sum the same gradients."""
        if not self._distributed:
            return indices
        own = set(indices)
        wanted = _processes.gather(*(index in own for index in range(len(self._params))))
        return [index for index, column in enumerate(wanted.T) if column.any()]

    def _label(self, param: Parameter) -> str:
        """Its name for a message, and its path if that is known."""
        return f"'{param.name}'" + (f" ({self._paths[self._params.index(param)]})" if self._paths else "")

    def _due(self, ignore_stale_grad: bool) -> list[int]:
        """The positions of the parameters to update."""
        indices = []
        for index, param in enumerate(self._params):
            if param.grad_req == "null" or (ignore_stale_grad and param._data is None and param._deferred_init):
                continue
            # list_data says what a parameter without data needs.
            shards = param._data or param.list_data()
            stale = [shard for shard in shards if not shard._fresh_grad]
            if stale and not ignore_stale_grad:
                raise UserWarning(
                    f"Gradient of Parameter {self._label(param)} on context {stale[0].context} is stale: no backward "
                    "has written it since the last step. Check that the loss depends on it and that backward was "
                    "called. If only part of the model is meant to run, pass ignore_stale_grad=True to skip the rest."
                )
            if len(stale) < len(shards):
                indices.append(index)
        return indices

    @off_mesh
    def _apply(self, indices: list[int], grads: list[GlobalArray[NDArray]], batch_size: float, loss: Any) -> None:
        """Update the parameters at ``indices``. Every kind of step ends here."""
        params = [self._params[index] for index in indices]
        weights = [param._data[0] for param in params]
        devices = replica_devices(params[0]._ctx_list, self._distributed)
        sharded = self._sharded_on(devices)
        with precision_for({weight._type.dtype for weight in weights}):
            lazy = map(self._method.is_lazy, indices, params)
            given: list[Any] = [
                SomeRows.of(x[0]).padded() if is_lazy else x for x, is_lazy in zip(grads, lazy, strict=True)
            ]
            if sharded and self._shard == "parameters":
                given = [_keep_sliced(param, grad, devices) for param, grad in zip(params, given, strict=True)]
            values = self._computed(given, devices, weights[0].context)
            scaler = self._amp_loss_scaler
            if scaler is not None and scaler._overflowed(bool(_all_finite(values).addressable_data(0))):
                return
            total = self._total(loss) * self._scale / batch_size if self._method.needs_loss() else None
            rescale_grad = self._scale / batch_size / (scaler._in_gradients if scaler else 1)
            if isinstance(self._method, OptimizerUpdate):
                rescale_grad = self._method.clipped(rescale_grad, values)
            if self._method.compiles:
                apply, states, operands, idle = self._method.prepare(indices, weights, rescale_grad, sharded)
                if total is not None:
                    operands = operands._replace(loss=np.asarray(total, operands.numbers.dtype))
                arrays = [*(param._data for param in params), *(GlobalArray([state]) for state in states)]
                if sharded:
                    sharded.run(apply, arrays, [*given, *(param._data for param in idle)], operands)
                else:
                    values += [GlobalArray(param._data[:1]).read(devices) for param in idle]
                    update_globally(devices, arrays, apply, values, operands)
                return
        del values  # an optimizer may write to its gradients
        cast(OptimizerUpdate, self._method).run(indices, [grad[0] for grad in grads], weights, rescale_grad)
        for param in params:
            param._data.equalize(devices)

    def _computed(self, grads: list[GlobalArray[NDArray] | Rows], devices: Devices, ctx: Context) -> list[Any]:
        """The gradients' values, once it is sure that they can be computed. An update cannot be taken back."""
        values = [grad if isinstance(grad, Rows) else grad.operand(devices)[0] for grad in grads]
        try:
            for value in values if fails_late(ctx) else ():
                if not isinstance(value, Rows):
                    computed(value)
        except jax.errors.JaxRuntimeError:
            for leaf in self._leaves():
                leaf.grad._write_zeros()
                leaf.fresh = False
            raise
        return values

    def save_states(self, fname: File) -> None:
        """Save the optimizer's state, counts, hyperparameters and schedule, and any loss scale.

        The file is replaced atomically.
        """
        write_states(fname, self._snapshot())

    def load_states(self, fname: File) -> None:
        """Continue from what ``save_states`` wrote, here or in MXNet 1.x. A load that fails changes nothing.

        States find their parameters by path or by name, on any devices, and shapes may still be deferred. MXNet's
        pickles go by order. They are read as data, so no code in them runs.
        """
        saved = read_states(fname)
        with checking(name_of(fname)):
            restore = self._restorer(self._from_mxnet(saved.content) if isinstance(saved, Pickled) else saved)
        restore()

    def _identities(self, paths: list[str] | None = None) -> dict[str, Any]:
        """What tells its parameters apart in a file. ``paths`` outrank those that it knows."""
        return {
            "parameters": [param._shape and tuple(param._shape) for param in self._params],
            "paths": paths or self._paths,
            "keys": list(self._names),
            "names": [param.name for param in self._params],
        }

    def _positions_of(self, saved: dict[str, Any], paths: list[str] | None) -> list[int]:
        named = zip(self._names, self._params, strict=True)
        of_blocks = all(param._collector[0] and param.name == key for key, param in named)
        return positions_of(saved, self._identities(paths), of_blocks)

    @off_mesh
    def _snapshot(self, paths: list[str] | None = None) -> dict[str, Any]:
        saved = {**self._identities(paths), "rescale_grad": self._scale, **self._method.snapshot()}
        loss_scale = self._loaded_loss_scale if self._amp_loss_scaler is None else self._amp_loss_scaler._state
        return saved if loss_scale is None else saved | {"loss_scale": loss_scale}

    @off_mesh
    def _restorer(
        self, saved: dict[str, Any], contexts: list[Context] | None = None, paths: list[str] | None = None
    ) -> Callable[[], None]:
        """Check a snapshot, and give the function that puts it in place."""
        saved = moved(saved, self._positions_of(saved, paths))
        _check_shapes(self._params, saved["parameters"])
        scale, loss_scale = float(saved["rescale_grad"]), saved.get("loss_scale")
        if loss_scale is not None:
            factor, calm_steps, in_gradients, *run = loss_scale
            loss_scale = float(factor), int(calm_steps), float(in_gradients), *map(float, run)
        restore_method = self._method.restorer(saved, (contexts or self._contexts or [current_context()])[0])

        def restore() -> None:
            restore_method()
            self._scale = scale
            if self._amp_loss_scaler is None:
                self._loaded_loss_scale = loss_scale
            elif loss_scale is not None:
                self._amp_loss_scaler._state = loss_scale

        return restore

    def _from_mxnet(self, content: Any) -> dict[str, Any]:
        """The snapshot for what MXNet pickled."""
        if not isinstance(self._method, OptimizerUpdate):
            raise MismatchError("it is a pickle, as MXNet saved, which cannot continue an Optax transformation")
        order = range(len(self._params)) if is_before_1_6(content) else self._turns
        # A Module's states may be keyed by name.
        positions = {param.name: position for position, param in enumerate(self._params)} | dict(enumerate(order))
        saved = translate(content, self.optimizer, positions)
        shapes = [saved["weights"].get(position, [None])[0] for position in range(len(self._params))]
        return saved | {"parameters": shapes, "rescale_grad": self._scale}


def _are_all_finite(values: list[jax.Array]) -> jax.Array:
    return jax.numpy.stack([jax.numpy.isfinite(value).all() for value in jax.tree.leaves(values)]).all()


_all_finite = bounded_jit(_are_all_finite)


def _divisor(batch_size: Any) -> float:
    size = as_number("batch_size", batch_size)
    if not size or not math.isfinite(size):
        raise ValueError(f"batch_size divides the gradients, so it cannot be {size}.")
    return size


def _is_distributed(kvstore: Any, compression_params: Any) -> bool:
    refuse_compression(compression_params)
    return bool(kvstore) and (kvstore if isinstance(kvstore, KVStore) else KVStore(kvstore))._is_distributed


def _attach(optimizer: str | Optimizer, options: dict[str, Any], param_dict: dict[int, Parameter]) -> Optimizer:
    if isinstance(optimizer, str):
        optimizer = create(optimizer, **options)
    elif options:
        raise UsageError("optimizer_params applies only to an optimizer given by name. Pass them to its constructor.")
    optimizer.param_dict = param_dict
    return optimizer


def _fresh_grads(param: Any) -> list[NDArray]:
    return [grad for shard, grad in zip(param._data, param._grad, strict=True) if shard._fresh_grad]


def _keep_sliced(param: Parameter, total: GlobalArray[NDArray] | Rows, devices: Devices) -> GlobalArray[NDArray] | Rows:
    """Leave only slices of a parameter, and of its gradients, whose sum is ``total``. Gives that sum."""
    param._data.slice(devices)
    if isinstance(total, Rows):
        return total
    if not total.slicing_on(devices):
        total = GlobalArray([NDArray._wrap(total[0]._value, total[0].context)])
        total.slice(devices)
    param._grad.write_gradient(total, devices)
    return total


def _no_gradient(param: Parameter) -> list[NDArray]:
    """What this process adds for a parameter that only others have used."""
    return [param._data[0]._zeros_like()]


def _check_shapes(params: list[Parameter], shapes: list[tuple[int, ...] | None]) -> None:
    misfits = [
        f"'{param.name}' has shape {param.shape}, not the saved {shape}"
        for param, shape in zip(params, shapes, strict=True)
        if shape and merge_shapes(param.shape, shape) is None
    ]
    if misfits:
        raise MismatchError("; ".join(misfits))
