"""The Estimator: its arguments, their defaults, and the handlers that it adds."""

from __future__ import annotations

import copy
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from ... import _processes
from ..._defaults import takes_device
from ..._errors import UsageError
from ...block import Block
from ...context import Context, cpu, gpu, num_gpus
from ...data import DataLoader
from ...loss import Loss
from ...metric import Loss as LossMetric
from ...parameter import ParameterDict
from ...trainer import Trainer
from ._compiled import Compiler
from ._events import EVENTS, _check_event_handlers, closing
from ._handlers import GradientUpdateHandler, MetricHandler, ValidationHandler
from ._history import History
from ._logging import LoggingHandler
from ._pooling import add_sums, share_batch
from ._progress import ProgressHandler
from ._run import Run
from ._stopping import StoppingHandler
from ._sweep import TRAINING, VALIDATION, Sweep, samples_in
from .batch_processor import BatchProcessor, Shards, split_batch
from .utils import _check_count, _check_handler_metric_ref, _check_metrics, _suggest_metric_for_loss

__all__ = ["Estimator"]


class _Logger(logging.Logger):
    def __init__(self, level: int) -> None:
        super().__init__("Estimator", level)
        self.addHandler(logging.StreamHandler(sys.stdout))

    def setLevel(self, level: int | str) -> None:
        super().setLevel(level)
        # Python forgets its earlier answers only for the loggers that `getLogger` made.
        vars(self).get("_cache", {}).clear()


class Estimator:
    """Trains and evaluates a network, calling event handlers on the way.

    Args:
        net: The network. Parameters that are not yet initialized are initialized on ``context``.
        loss: A ``gluon.loss.Loss``, called as ``loss(net(data), label)``.
        train_metrics: A metric or a list of them. By default, the loss, after accuracy for softmax cross-entropy.
            Their names get the prefix ``"training "``.
        val_metrics: The same for validation, with the prefix ``"validation "``. By default, copies of the others.
        initializer: For the parameters that are not yet initialized.
        trainer: By default, SGD at a rate of 0.001, with a warning.
        context: A context or a list of them. By default, where the parameters are, or else ``gpu(0)`` or ``cpu(0)``.
        val_net, val_loss: What validation uses in place of ``net`` and ``loss``.
        batch_processor: A ``BatchProcessor``, or anything with its two methods.

    Attributes:
        logger: A ``logging.Logger`` of its own, which writes to standard output.
        history: The ``History`` of the latest fit, even of one that was interrupted.
        max_epoch, max_batch: How many the fit is to run, less those that a checkpoint had done.
        current_epoch, current_batch: How many are finished, with those of a checkpoint.
        stop_training: A handler may set it to end the fit.
        compiled_batches, loop_batches: How many batches of the fit ran as the compiled step, and in Gluon's loop.
        loop_reason: Why the latest of the latter did, or None.
    """

    logger: Any = None
    _run: Run | None = None
    _sweep: Sweep | None = None

    @takes_device
    def __init__(
        self,
        net: Block,
        loss: Loss,
        train_metrics: Any = None,
        val_metrics: Any = None,
        initializer: Any = None,
        trainer: Trainer | None = None,
        context: Context | Sequence[Context] | None = None,
        val_net: Block | None = None,
        val_loss: Loss | None = None,
        batch_processor: Any = None,
    ) -> None:
        if not isinstance(net, Block):
            raise UsageError(f"net must be a Block, not {net!r}.")
        self.net = net
        self.loss = self._check_loss(loss)
        self.val_net = net if val_net is None else val_net
        self.val_loss = self.loss if val_loss is None else self._check_loss(val_loss)
        self._train_metrics, self._val_metrics = _check_metrics(train_metrics), _check_metrics(val_metrics)
        self.batch_processor = self._check_batch_processor(batch_processor)
        self.context = self._check_context(context)
        self._initialize(initializer)
        self.trainer = self._check_trainer(trainer)
        self._add_default_training_metrics()
        self._add_validation_metrics()
        self.logger = _Logger(logging.ERROR if _processes.index() else logging.INFO)
        self.history = History()
        self.max_epoch: int | None = None
        self.max_batch: int | None = None
        self.batch_axis = self.current_epoch = self.current_batch = self.compiled_batches = self.loop_batches = 0
        self.stop_training = False
        self.loop_reason: str | None = None
        self._compiler = Compiler()

    @property
    def device(self) -> list[Context]:
        """Gluon 2's name for ``context``."""
        return self.context

    def __getstate__(self) -> dict[str, Any]:
        # Its own logger writes to this process's streams, so only the level is kept.
        logger = self.logger.level if isinstance(self.logger, _Logger) else self.logger
        return vars(self) | {"logger": logger, "_compiler": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        logger = _Logger(state["logger"]) if isinstance(state["logger"], int) else state["logger"]
        vars(self).update(state, logger=logger, _compiler=Compiler())

    @property
    def train_metrics(self) -> list[Any]:
        """The metrics that ``fit`` updates."""
        return self._train_metrics

    @property
    def val_metrics(self) -> list[Any]:
        """The metrics that ``evaluate`` updates."""
        return self._val_metrics

    def fit(
        self,
        train_data: DataLoader,
        val_data: DataLoader | None = None,
        epochs: int | None = None,
        event_handlers: Any = None,
        batches: int | None = None,
        batch_axis: int = 0,
        *,
        compiled: bool | None = None,
    ) -> History:
        """Train for a number of ``epochs`` or of ``batches``, and return the history.

        Args:
            train_data, val_data: Loaders of ``(data, label)``. Validation comes after each epoch.
            event_handlers: A handler or a list of them. Unless there is one of the kind, a ``GradientUpdateHandler``,
                a ``MetricHandler``, a ``ValidationHandler`` and, as ``LoggingHandler``, a ``ProgressHandler`` are
                added.
            batch_axis: The axis along which a batch is split over the contexts.
            compiled: Whether a batch runs as ``trainer.compile``'s one program. By default it does where that changes
                nothing. True also traces blocks that are not hybridized, and raises if the step cannot be compiled.
        """
        _check_loader("train_data", train_data)
        if bool(_check_count("epochs", epochs)) == bool(_check_count("batches", batches)):
            raise ValueError("fit needs either epochs or batches, as a number from 1 up, and not both.")
        if compiled not in (None, True, False):
            raise UsageError(f"compiled must be True, False or None, not {compiled!r}.")
        self.max_epoch, self.max_batch, self.batch_axis = epochs, batches, batch_axis
        handlers = self._prepare_default_handlers(val_data, event_handlers)
        Run(self, train_data, handlers, None if compiled is None else bool(compiled)).train()
        return self.history

    def evaluate(self, val_data: DataLoader, batch_axis: int = 0, event_handlers: Any = None) -> None:
        """Run ``val_net`` over a loader, and leave the scores in ``val_metrics``.

        The handlers get the events of one epoch. A ``MetricHandler`` and a ``ProgressHandler`` are added as in ``fit``.
        """
        _check_loader("val_data", val_data)
        handlers = self._prepare_default_validation_handlers(event_handlers)
        _, epoch_begin, batch_begin, batch_end, epoch_end, _ = self._categorize_handlers(handlers)
        sweep = Sweep(self, VALIDATION, val_data, batch_axis, handlers)
        # A handler that the fit has too is closed when that ends.
        own = [each for each in handlers if self._run is None or each not in self._run.handlers]
        pools = self._run is not None and self._run.pools_validation
        with closing(own), sweep.running():
            for metric in self.val_metrics:
                metric.reset()
            for handler in epoch_begin:
                handler.epoch_begin(self)
            for batch in val_data:
                for handler in batch_begin:
                    handler.batch_begin(self, batch=batch)
                _, label, pred, loss = self.batch_processor.evaluate_batch(self, batch, batch_axis)
                sweep.count(samples_in(batch, batch_axis), loss)
                for handler in batch_end:
                    handler.batch_end(self, batch=batch, pred=pred, label=label, loss=loss)
                if pools:
                    share_batch(sweep.metrics, (label, pred, loss))
            while pools and share_batch(sweep.metrics, None):
                pass  # the others have batches left
            sweep.catch_up()
            if pools:
                add_sums(sweep.tracked)
            sweep.tick()
            for handler in epoch_end:
                handler.epoch_end(self)
        if self._run is not None:
            self._run.note_evaluation(sweep)

    # The private methods have MXNet's names, since subclasses and tests call them.

    def _check_loss(self, loss: Any) -> Loss:
        if not isinstance(loss, Loss):
            raise ValueError(f"A loss must be an instance of gluon.loss.Loss, such as L2Loss(), not {loss!r}.")
        return loss

    def _check_batch_processor(self, batch_processor: Any) -> Any:
        if batch_processor is None:
            return BatchProcessor()
        if not all(callable(getattr(batch_processor, name, None)) for name in ("fit_batch", "evaluate_batch")):
            raise ValueError(f"batch_processor needs the methods fit_batch and evaluate_batch: {batch_processor!r}.")
        return batch_processor

    def _check_context(self, context: Any) -> list[Context]:
        if not context:
            return self._default_context()
        contexts = list(context) if isinstance(context, list | tuple) else [context]
        for ctx in contexts:
            if not isinstance(ctx, Context):
                raise ValueError(f"context must be a Context, such as cpu(), or a list of them, not {context!r}.")
        for ctx in contexts:
            if ctx.device_type == "gpu" and not 0 <= ctx.device_id < num_gpus():
                raise UsageError(f"{ctx} is not available: this process has {num_gpus()} GPUs. Choose another context.")
        return contexts

    def _default_context(self) -> list[Context]:
        if placed := next((each for each in self.net.collect_params().values() if not each._awaits_initialize), None):
            return list(placed.list_ctx())
        if num_gpus() > 1:
            warnings.warn(
                "There are multiple GPUs, and only gpu(0) is used. To use more, pass context=[gpu(0), gpu(1)].",
                stacklevel=5,
            )
        return [gpu(0) if num_gpus() else cpu()]

    def _is_initialized(self) -> bool:
        return not any(each._awaits_initialize for each in self.net.collect_params().values())

    def _initialize(self, initializer: Any) -> None:
        parameters = self.net.collect_params()
        if self._is_initialized():
            if initializer:
                warnings.warn(
                    "Network already fully initialized, so the initializer is not used. To start afresh, call "
                    "net.initialize(initializer, force_reinit=True).",
                    stacklevel=4,
                )
            return
        target: Block | ParameterDict = self.net
        if not all(each._awaits_initialize for each in parameters.values()):
            target = ParameterDict()
            target.update({key: each for key, each in parameters.items() if each._awaits_initialize})
        target.initialize(**({"init": initializer} if initializer else {}), ctx=self.context)

    def _check_trainer(self, trainer: Any) -> Trainer:
        if trainer is None:
            warnings.warn("No trainer specified, so SGD is used, at a learning rate of 0.001.", stacklevel=4)
            return Trainer(self.net.collect_params(), "sgd", {"learning_rate": 0.001})
        if not isinstance(trainer, Trainer):
            raise ValueError(f"trainer must be a gluon.Trainer, as in Trainer(params, 'adam'), not {trainer!r}.")
        return trainer

    def _get_data_and_label(self, batch: Any, ctx: Sequence[Context], batch_axis: int = 0) -> tuple[Shards, Shards]:
        return split_batch(batch, ctx, batch_axis)

    def _add_default_training_metrics(self) -> None:
        if not self._train_metrics:
            self._train_metrics = _check_metrics(_suggest_metric_for_loss(self.loss))
            self._train_metrics.append(LossMetric(self.loss.name.rstrip("0123456789")))
        for metric in self._train_metrics:
            metric.name = f"{TRAINING} {metric.name}"

    def _add_validation_metrics(self) -> None:
        self._val_metrics = self._val_metrics or copy.deepcopy(self._train_metrics)
        for metric in self._val_metrics:
            renamed = metric.name.replace(TRAINING, VALIDATION)
            metric.name = renamed if renamed != metric.name else f"{VALIDATION} {metric.name}"

    def _prepare_default_handlers(self, val_data: Any, event_handlers: Any) -> list[Any]:
        given = _check_event_handlers(event_handlers)
        stopping = StoppingHandler()
        stopping.max_epoch, stopping.max_batch = self.max_epoch, self.max_batch
        defaults: dict[type, Any] = {
            GradientUpdateHandler: GradientUpdateHandler(),
            MetricHandler: MetricHandler(self.train_metrics),
        }
        if val_data is not None and not any(isinstance(handler, ValidationHandler) for handler in given):
            _check_loader("val_data", val_data)
            defaults[ValidationHandler] = ValidationHandler(val_data, self.evaluate)
        defaults[LoggingHandler] = ProgressHandler(self.train_metrics)
        return _merged([*given, stopping], defaults, [*self.train_metrics, *self.val_metrics])

    def _prepare_default_validation_handlers(self, event_handlers: Any) -> list[Any]:
        given = _check_event_handlers(event_handlers)
        defaults = {MetricHandler: MetricHandler(self.val_metrics), LoggingHandler: ProgressHandler(self.val_metrics)}
        # Whoever replaces both defaults may use metrics of their own.
        replaced = all(any(isinstance(handler, kind) for handler in given) for kind in defaults)
        return _merged(given, defaults, None if replaced else self.val_metrics)

    def _categorize_handlers(self, event_handlers: Sequence[Any]) -> tuple[list[Any], ...]:
        """The handlers of train_begin, epoch_begin, batch_begin, batch_end, epoch_end and train_end."""
        return tuple([each for each in event_handlers if isinstance(each, kind)] for kind in EVENTS.values())


def _merged(given: list[Any], defaults: dict[Any, Any], known_metrics: list[Any] | None) -> list[Any]:
    """The handlers, with the default of each kind that is missing, in the order of their priorities."""
    if known_metrics is not None:
        for handler in given:
            _check_handler_metric_ref(handler, known_metrics)
    added = [default for kind, default in defaults.items() if not any(isinstance(each, kind) for each in given)]
    return sorted(given + added, key=lambda handler: getattr(handler, "priority", 0))


def _check_loader(name: str, loader: Any) -> None:
    if not isinstance(loader, DataLoader):
        raise ValueError(
            f"{name} must be a gluon.data.DataLoader, not a {type(loader).__name__}. For arrays, write "
            "DataLoader(ArrayDataset(data, label), batch_size)."
        )
