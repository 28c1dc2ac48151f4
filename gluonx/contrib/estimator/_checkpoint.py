"""Saving checkpoints under MXNet's names, and choosing the one to resume from."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
import warnings
from typing import Any

from ... import _processes
from ..._errors import UsageError
from ...base import MXNetError
from ...block import graph_of
from ...formats import Path, replacing_pair
from . import _resuming
from ._best import digest_of, measure
from ._events import BatchEnd, EpochEnd, Resumable, TrainBegin
from ._handlers import is_due
from ._monitor import check_monitor, check_updated, comparison, follows_validation, goal_of, new_score, worst
from ._resuming import Resumption
from ._sweep import catch_up
from .utils import _check_count


class CheckpointHandler(TrainBegin, BatchEnd, EpochEnd, Resumable):
    """Saves checkpoints such as ``model-epoch0batch4.params``, ``.states`` and ``.run``, and resumes from them.

    A hybridized network's graph is saved too, as ``model-symbol.json``.

    Args:
        model_dir, model_prefix: The folder, which is made if need be, and the start of each file's name.
        monitor, save_best, mode: Whether to keep the model with the best value of the metric ``monitor`` as
            ``model-best.params`` and ``.states``. A validation metric is judged at each validation, and any other at
            each checkpoint. ``mode`` is as for ``EarlyStoppingHandler``.
        verbose: 1 logs each save.
        epoch_period, batch_period: Save after every so many epochs, and so many batches. None is never.
        max_checkpoints: How many to keep besides the best, or None for all.
        resume_from_checkpoint: Whether to go on from the latest checkpoint, if there is one, up to the ``epochs`` or
            ``batches`` of the fit. The period of that unit must then be the only one set.
    """

    _seen = -1
    # The digest of the file that `best` is the score of. None if that is not known, and "" if there is no file.
    _best_file: str | None = None
    _knows_best = _is_resumed = False

    def __init__(
        self,
        model_dir: Path,
        model_prefix: str = "model",
        monitor: Any = None,
        verbose: int = 0,
        save_best: bool = False,
        mode: str = "auto",
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        max_checkpoints: int | None = 5,
        resume_from_checkpoint: bool = False,
    ) -> None:
        self.model_dir = model_dir
        self.model_prefix = model_prefix
        self.monitor = monitor
        self.verbose = verbose
        self.save_best = save_best
        self.epoch_period = _check_count("epoch_period", epoch_period)
        self.batch_period = _check_count("batch_period", batch_period)
        self.max_checkpoints = _check_count("max_checkpoints", max_checkpoints)
        self.resume_from_checkpoint = resume_from_checkpoint
        self.saved_checkpoints: list[str] = []
        self.current_epoch = self.current_batch = 0
        self.trained_epoch = self.trained_batch = -1
        self._has_graph = False
        if save_best:
            check_monitor(self, monitor)
            self.monitor_op = comparison(monitor, mode)
            self.best = worst(self.monitor_op)
        os.makedirs(model_dir, exist_ok=True)

    def _path(self, name: str) -> str:
        return os.path.join(self.model_dir, name)

    def _destination(self) -> str:
        return self._path(self.model_prefix)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_epoch = self.current_batch = 0
        self._has_graph = False
        if self.save_best:
            check_updated(self, estimator)
            self.best, self._seen, self._knows_best, self._is_resumed = worst(self.monitor_op), -1, False, False
            self._best_file = self._digest_of_best()
        if not self.resume_from_checkpoint:
            # Oldest first, so that the latest checkpoint is its fit's latest at every moment.
            for *_, name in self._found() if self._writes else ():
                open(self._path(f"{name}.earlier"), "wb").close()
        else:
            unit, other = ("epoch", "batch") if estimator.max_epoch else ("batch", "epoch")
            if getattr(self, f"{other}_period") or not getattr(self, f"{unit}_period"):
                raise UsageError(
                    f"To resume a fit that is counted by the {unit}, give CheckpointHandler a number as {unit}_period, "
                    f"and {other}_period=None."
                )
            self._resume_from_checkpoint(estimator)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._has_graph:
            self._has_graph = True
            self._save_symbol(estimator)
        self._after_training(estimator, is_due(self.current_batch + 1, self.batch_period))
        self.current_batch += 1

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self._after_training(estimator, is_due(self.current_epoch + 1, self.epoch_period))
        self.current_epoch += 1

    def _after_training(self, estimator: Any, is_checkpoint: bool) -> None:
        run = getattr(estimator, "_run", None)
        if run and self.save_best:
            # A handler after this one may validate too.
            self._judge_validation(estimator)
            run.after_event.append(functools.partial(self._judge_validation, estimator))
        if is_checkpoint:
            catch_up(estimator)
            self._save_checkpoint(estimator)

    def _judge_validation(self, estimator: Any) -> None:
        if follows_validation(self.monitor, estimator):
            self._judge(estimator)

    def _judge(self, estimator: Any) -> None:
        """Save the weights as the best if they have a new score, and that is the best."""
        score, run = new_score(self, estimator), getattr(estimator, "_run", None)
        if score is None or (run and score.batch != run.trained):
            return
        if not self.monitor_op(score.value, self.best):
            self._say(estimator, f"{self.monitor.name} did not improve from {self.best:.5f}")
            return
        if self._writes:
            self._save_params_and_trainer(estimator, f"{self.model_prefix}-best")
        self._say(estimator, f"{self.monitor.name} improved from {self.best:.5f} to {score.value:.5f}")
        self.best, self._best_file = score.value, self._digest_of_best()

    def _digest_of_best(self) -> str | None:
        return digest_of(self._path(f"{self.model_prefix}-best.params")) if self._writes else None

    def _save_symbol(self, estimator: Any) -> None:
        net, path = estimator.net, self._path(f"{self.model_prefix}-symbol.json")
        cause = "only a HybridBlock has one, after hybridize()"
        if getattr(net, "_active", False) and self._writes:
            try:
                graph = graph_of(net, net._example())[0]
            except Exception as error:  # the parameters are what matters, so training goes on
                cause = str(error).rstrip(".")
            else:
                graph.save(path)
                return
        estimator.logger.info(f"CheckpointHandler: the network's graph is not saved as {path}: {cause}.")

    def _say(self, estimator: Any, text: str) -> None:
        if self.verbose > 0:
            estimator.logger.info(f"[Epoch {self.current_epoch}] CheckpointHandler: {text}")

    def _save_checkpoint(self, estimator: Any) -> None:
        name = f"{self.model_prefix}-epoch{self.current_epoch}batch{self.current_batch}"
        run = getattr(estimator, "_run", None)
        if self._writes:
            if run:
                # While this file is empty the checkpoint is unfinished, which tells it from one of MXNet's.
                open(self._path(f"{name}.run"), "wb").close()
            self._save_params_and_trainer(estimator, name)
            self._remove(name, ".earlier", *(() if run else (".run",)))
        self._say(estimator, f"saving model at {self.model_dir} with prefix: {name}")
        if self.save_best and not follows_validation(self.monitor, estimator):
            self._judge(estimator)
        if run:
            # The handlers after this one may still change the rate, their own state or the random state.
            run.after_event.append(functools.partial(self._complete, name, run))
        else:
            self._keep(name)

    def _save_params_and_trainer(self, estimator: Any, file_prefix: str) -> None:
        path = self._path(file_prefix)
        with replacing_pair(f"{path}.params", f"{path}.states") as (parameters, states):
            estimator.trainer.save_states(states)
            estimator.net.save_parameters(parameters)

    def _complete(self, name: str, run: Any) -> None:
        _resuming.save(self._path(f"{name}.run"), run)
        self._keep(name)

    def _keep(self, name: str) -> None:
        """Count a finished checkpoint, and only now remove the oldest."""
        self.saved_checkpoints = [*(each for each in self.saved_checkpoints if each != name), name]
        while self.max_checkpoints is not None and len(self.saved_checkpoints) > self.max_checkpoints:
            self._remove(self.saved_checkpoints.pop(0), ".params", ".states", ".run", ".earlier")

    def _remove(self, name: str, *suffixes: str) -> None:
        for suffix in suffixes if self._writes else ():
            with contextlib.suppress(FileNotFoundError):
                os.remove(self._path(name + suffix))

    def _found(self) -> list[tuple[int, int, str]]:
        """The epoch, batch and name of each checkpoint in the folder that was finished, oldest first."""
        folder, stem = os.path.split(self._path(f"{self.model_prefix}-epoch"))
        found = []
        for file in os.listdir(folder):
            if match := re.fullmatch(rf"{re.escape(stem)}(\d+)batch(\d+)\.params", file):
                name = f"{self.model_prefix}-epoch{match[1]}batch{match[2]}"
                marker = self._path(f"{name}.run")
                if not os.path.exists(marker) or os.path.getsize(marker):
                    found.append((int(match[1]), int(match[2]), name))
        return sorted(found)

    def _resume_from_checkpoint(self, estimator: Any) -> None:
        limit, unit = ("max_epoch", "epochs") if estimator.max_epoch else ("max_batch", "batches")
        total, every = int(getattr(estimator, limit)), self._found()
        found = [each for each in every if not os.path.exists(self._path(f"{each[2]}.earlier"))]
        if not _processes.agree(found):
            raise UsageError(f"The processes see different checkpoints in '{self.model_dir}'. They must share it.")
        if every and not found:
            raise UsageError(
                f"The latest fit in '{self.model_dir}' finished no checkpoint. To go on with the fit before it, delete "
                "the .earlier files there. To start again, pass resume_from_checkpoint=False."
            )
        if not found:
            self.trained_epoch = self.trained_batch = -1
            estimator.logger.info(f"CheckpointHandler: No checkpoint found, training from scratch for {total} {unit}")
            if getattr(estimator, "_run", None):
                self._take_up_best(estimator)
            return
        resumption = self._load_latest(estimator, found)
        done = resumption.epoch if unit == "epochs" else resumption.batch
        if done >= total:
            raise ValueError(
                f"The checkpoint '{self._path(self.saved_checkpoints[-1])}' has reached the maximum number of {unit}, "
                f"{total}. Ask for more, or start again with resume_from_checkpoint=False."
            )
        setattr(estimator, limit, total - done)
        self.current_epoch, self.current_batch = resumption.epoch, resumption.batch
        if run := getattr(estimator, "_run", None):
            run.resumption = resumption
            resumption.restore_counts(run)
        estimator.logger.warning(
            f"CheckpointHandler: Checkpoint resumed from epoch {self.trained_epoch} batch {self.trained_batch}, "
            f"continue to train for {total - done} {unit} "
        )

    def _load_latest(self, estimator: Any, found: list[tuple[int, int, str]]) -> Resumption:
        """Load the latest checkpoint that can be loaded. If none can, the error is that of the latest."""
        errors: list[Exception] = []
        for position, (epoch, batch, name) in reversed(list(enumerate(found))):
            try:
                resumption = self._load(estimator, epoch, batch, self._path(name))
            except (MXNetError, ValueError, AssertionError) as error:
                errors.append(error)
                continue
            for failure in errors:
                warnings.warn(f"{failure} Resuming from the earlier checkpoint {name}.", stacklevel=2)
            self.trained_epoch, self.trained_batch = epoch, batch
            self.saved_checkpoints = [each for *_, each in found[: position + 1]]
            return resumption
        raise errors[0]

    def _load(self, estimator: Any, epoch: int, batch: int, path: str) -> Resumption:
        if os.path.exists(f"{path}.run"):
            return Resumption.load(f"{path}.run", estimator)
        if not os.path.exists(f"{path}.states"):
            raise UsageError(f"Cannot resume from '{path}.params', because '{path}.states' does not exist.")
        estimator.net.load_parameters(f"{path}.params", ctx=estimator.context)
        estimator.trainer.load_states(f"{path}.states")
        # A name has the index of the batch just run, or at an epoch's end the number run.
        return Resumption(epoch + 1, batch if estimator.max_epoch else batch + 1)

    def _resumed(self, estimator: Any) -> None:
        self.current_epoch, self.current_batch = estimator.current_epoch, estimator.current_batch
        self._take_up_best(estimator)

    def _take_up_best(self, estimator: Any) -> None:
        """Make ``best`` the score of the model that the folder has."""
        if not self.save_best:
            return
        path, present = self._path(f"{self.model_prefix}-best.params"), self._digest_of_best()
        # A model that became the best after the checkpoint can be judged again only by validation.
        is_other = self._best_file not in (None, present) and follows_validation(self.monitor, estimator)
        exists, is_unknown = _processes.gather(os.path.exists(path), is_other or not self._knows_best).max(axis=0)
        if not exists:
            self.best = worst(self.monitor_op)
        elif is_unknown and not math.isnan(score := measure(path, self.monitor, estimator)):
            self.best = score
        self._best_file, self._is_resumed = present, True

    def state_dict(self) -> dict[str, Any]:
        if not self.save_best:
            return {}
        return {"goal": goal_of(self), "best": float(self.best), "file": self._best_file, "seen": self._seen}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.save_best and not self._is_resumed and state.get("goal") == goal_of(self):
            self.best, self._best_file, self._seen = state["best"], state.get("file"), state.get("seen", -1)
            self._knows_best = True
