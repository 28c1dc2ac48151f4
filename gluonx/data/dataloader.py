"""Batches from a data set, made ahead of time by workers."""

from __future__ import annotations

import functools
import pickle
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from multiprocessing.reduction import ForkingPickler as ForkingPickler  # GluonNLP imports it from here
from typing import Any

from .._errors import UsageError
from .._public_paths import publish as _publish
from ..context import cpu_pinned
from ._epoch import Epoch
from ._loading import UnsentError, default_batchify_fn, default_mp_batchify_fn, keep, load_batch
from ._loading import as_in_context as _as_in_context
from ._pool import Pool, ProcessPool, WorkerTimeoutError
from ._sampler_state import sampler_restorer, sampler_settings, sampler_state
from .sampler import BatchSampler, RandomSampler, SequentialSampler

__all__ = ["DataLoader", "DataLoaderV1", "default_batchify_fn", "default_mp_batchify_fn"]
_publish(__name__, {name: globals()[name] for name in ("default_batchify_fn", "default_mp_batchify_fn")})

_stand_ins: weakref.WeakKeyDictionary[Any, ProcessPool] = weakref.WeakKeyDictionary()
_CURE = "Open files and locks in the data set on first use, or pass thread_pool=True."


def _warn_of_slowness(error: Exception) -> None:
    warnings.warn(
        f"DataLoader is loading without workers, because something that its data set or batchify_fn uses cannot be "
        f"sent to another process: {error}. {_CURE}",
        RuntimeWarning,
        stacklevel=5,
    )


def _without_forking(pool: Any) -> Any:
    """``pool``, or workers set up like its own if those were forked, as GluonCV's are. JAX hangs in a fork."""
    pools = sys.modules.get("multiprocessing.pool")
    if pools is None or type(pool) is not pools.Pool or pool._ctx.get_start_method() != "fork":
        return pool
    if pool not in _stand_ins or not _stand_ins[pool].usable:
        _stand_ins[pool] = ProcessPool(pool._processes, pool._initializer, pool._initargs)
    return _stand_ins[pool]


class _MultiWorkerIter:
    """One epoch from a pool, in order. GluonCV subclasses it, so the attributes have MXNet's names."""

    def __init__(
        self,
        worker_pool: Any,
        batchify_fn: Any,
        batch_sampler: Any,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        worker_fn: Callable[..., Any] = load_batch,
        prefetch: int = 0,
        dataset: Any = None,
        data_loader: Any = None,
        timeout: float | None = 120,
        load_here: Callable[[Any], Any] | None = None,
    ) -> None:
        self._data_buffer: dict[int, Any] = {}
        self._worker_pool = _without_forking(worker_pool)
        self._batchify_fn = batchify_fn
        self._batch_sampler = batch_sampler
        self._pin_memory = pin_memory
        self._pin_device_id = pin_device_id
        self._worker_fn = worker_fn
        self._dataset = dataset
        self._data_loader = data_loader
        self._timeout = timeout
        self._load_here = load_here
        self._rcvd_idx = self._sent_idx = 0
        self._iter = iter(batch_sampler)
        if isinstance(batch_sampler, Epoch):
            batch_sampler.seeds = self._worker_pool.begin_epoch(batch_sampler.seeds, batch_sampler.handed)
        elif isinstance(self._worker_pool, Pool):
            self._worker_pool.begin_epoch()
        for _ in range(prefetch):
            self._push_next()

    def _push_next(self) -> None:
        samples = next(self._iter, None)
        if samples is not None:
            args = (list(samples), self._batchify_fn, self._dataset)
            self._data_buffer[self._sent_idx] = self._worker_pool.apply_async(self._worker_fn, args)
            self._sent_idx += 1

    def __next__(self) -> Any:
        try:
            self._push_next()
            if self._rcvd_idx == self._sent_idx:
                raise StopIteration
            self._rcvd_idx += 1
            batch = self._result(self._data_buffer.pop(self._rcvd_idx - 1))
        except BaseException as error:
            pool = self._worker_pool
            if isinstance(pool, Pool) and (
                isinstance(error, (KeyboardInterrupt, WorkerTimeoutError)) or not pool.usable
            ):
                pool.terminate()
            raise
        if self._worker_fn is not load_batch and isinstance(batch, bytes):  # worker functions written for MXNet
            batch = pickle.loads(batch)
        return _as_in_context(batch, cpu_pinned(self._pin_device_id)) if self._pin_memory else batch

    def _result(self, task: Any) -> Any:
        try:
            return task.get(self._timeout)
        except UnsentError as error:
            if self._load_here is None:
                raise UnsentError(f"A DataLoader worker cannot be sent {error}. {_CURE}") from None
            _warn_of_slowness(error)
        return self._load_here(task.samples)

    def next(self) -> Any:
        return self.__next__()

    def __iter__(self) -> _MultiWorkerIter:
        return self

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __del__(self) -> None:
        for task in getattr(self, "_data_buffer", {}).values():
            if hasattr(task, "cancelled"):  # at exit, this module's names may be gone
                task.cancelled = True


class DataLoader:
    """Iterates over a data set in batches.

    Parameters
    ----------
    dataset
        A Dataset, or any list or array.
    batch_size, shuffle, sampler, last_batch
        How indices are ordered and grouped: see ``BatchSampler``. Give at most one of ``shuffle`` and ``sampler``.
    batch_sampler
        Gives lists of indices, in place of those four.
    batchify_fn
        Makes a batch of a list of samples. The default stacks them, field by field.
    num_workers, thread_pool
        How many processes, or threads, make batches. They start with the first loop and end with the loader.
        With 0, batches are made when they are asked for.
    pin_memory, pin_device_id
        Label the batches ``cpu_pinned(pin_device_id)``.
    prefetch
        How many batches workers make ahead. The default is two for each.
    timeout
        The seconds to wait for a worker's batch, or None for no limit.
    auto_reload
        Start on an epoch's batches as soon as the loader is made or the last epoch ends.

    Examples
    --------
    >>> samples = gluon.data.ArrayDataset(nd.ones((5, 3)), nd.arange(5))
    >>> for x, y in gluon.data.DataLoader(samples, batch_size=3):
    ...     print(x.shape, y.asnumpy())
    (3, 3) [0. 1. 2.]
    (2, 3) [3. 4.]
    """

    # The epochs whose loops have not come to their end, with the latest last.
    _epochs: tuple[Epoch, ...] = ()
    # The epoch that `_iter` has started on, and the saved one that the next loop goes on with.
    _ahead: Epoch | None = None
    _resumed: dict[str, Any] | None = None

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float | None = 120,
        auto_reload: bool = False,
    ) -> None:
        if not hasattr(dataset, "__getitem__"):
            raise TypeError(f"DataLoader reads samples by index, which a {type(dataset).__name__} cannot give.")
        if timeout is not None and timeout <= 0:
            raise UsageError(f"timeout must be a positive number of seconds, not {timeout}.")
        if batch_sampler is None:
            if batch_size is None:
                raise UsageError("DataLoader needs a batch_size or a batch_sampler.")
            if sampler is None:
                sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
            elif shuffle:
                raise UsageError("Give DataLoader shuffle=True or a sampler, not both: the sampler sets the order.")
            batch_sampler = BatchSampler(sampler, batch_size, last_batch or "keep")
        elif batch_size is not None or shuffle or sampler is not None or last_batch is not None:
            raise UsageError("With a batch_sampler, leave out batch_size, shuffle, sampler and last_batch.")
        self._dataset = dataset
        self._batch_sampler = batch_sampler
        self._batchify_fn = default_batchify_fn if batchify_fn is None else batchify_fn
        self._num_workers = max(0, num_workers)
        self._pin_memory = pin_memory
        self._pin_device_id = pin_device_id
        self._prefetch = 2 * self._num_workers if prefetch is None else max(0, int(prefetch))
        self._thread_pool = thread_pool
        self._timeout = None if timeout == float("inf") else timeout
        self._worker_pool: Any = None
        self._iter: Iterator[Any] | None = None
        self.auto_reload = auto_reload
        if auto_reload:
            self.refresh()

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        # In a forked child, what was made ahead belongs to the parent's workers.
        if self._iter is None or self._ahead is None or (self._worker_pool and not self._worker_pool.usable):
            self._ahead = Epoch(self._batch_sampler, self._resumed)
            self._iter = self._prefetch_iter(self._ahead)
        batches, epoch = self._iter, self._ahead
        self._iter = self._ahead = self._resumed = None
        self._take_up(epoch)
        try:
            for batch in batches:
                epoch.hand_over()
                self._take_up(epoch)
                yield batch
        finally:
            epoch.is_open = False
        # An iterator that has given one batch was a look at the data, not a loop around this one.
        self._epochs = tuple(each for each in self._epochs if each.is_open and each.handed > 1)
        if self.auto_reload and self._iter is None:
            self.refresh()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_worker_pool": None, "_iter": None, "_ahead": None, "_epochs": ()}

    def refresh(self) -> None:
        """Start on the next loop's batches now, dropping any that were made ahead."""
        self.clean()
        self._ahead = Epoch(self._batch_sampler, self._resumed)
        self._iter = self._prefetch_iter(self._ahead)

    def clean(self) -> None:
        """Drop the batches that were made ahead for the next loop."""
        self._iter = self._ahead = None

    def _take_up(self, epoch: Epoch) -> None:
        self._epochs = (*(each for each in self._epochs if each.is_open and each is not epoch), epoch)

    @property
    def _knows_place(self) -> bool:
        """Whether the batches that it counts are those that the user gets."""
        return type(self).__iter__ is DataLoader.__iter__

    def _description(self) -> str:
        count = f"{len(self._dataset)} samples" if hasattr(self._dataset, "__len__") else "samples"
        return f"{count} through {sampler_settings(self._batch_sampler)}"

    def _snapshot(self, within_epoch: bool = True) -> dict[str, Any]:
        """Its place and its samplers' state, as plain data. Unless ``within_epoch``, unfinished loops are over."""
        unfinished = [each for each in self._epochs if each.is_open] or self._epochs
        epoch = unfinished[-1] if unfinished and within_epoch else self._ahead
        rest = self._resumed or (None if epoch is None else epoch.save())
        # A sampler that will be run again from the start of its epoch has its state from then.
        state = {} if rest and rest["start"] else sampler_state(self._batch_sampler)
        return {"description": self._description(), "epoch": rest, "samplers": state}

    def _restorer(self, saved: dict[str, Any]) -> Callable[[], None]:
        """Check a snapshot of a loader with the same description, and give the function that puts it in place."""
        restore_samplers = sampler_restorer(self._batch_sampler, saved["samplers"])
        Epoch(self._batch_sampler, saved["epoch"])

        def restore() -> None:
            self.clean()
            restore_samplers()
            self._epochs, self._resumed = (), saved["epoch"]

        return restore

    def _prefetch_iter(self, epoch: Epoch) -> Iterator[Any]:
        if self._num_workers and not (self._worker_pool and self._worker_pool.usable):
            self._start_workers()
        if not self._num_workers:
            return self._in_this_thread(epoch)
        return _MultiWorkerIter(
            self._worker_pool,
            self._batchify_fn if self._thread_pool else None,
            epoch,
            self._pin_memory,
            self._pin_device_id,
            prefetch=self._prefetch,
            dataset=self._dataset if self._thread_pool else None,
            timeout=self._timeout,
            load_here=functools.partial(load_batch, batchify_fn=self._batchify_fn, dataset=self._dataset),
        )

    def _in_this_thread(self, epoch: Epoch) -> Iterator[Any]:
        for samples in epoch:
            batch = load_batch(samples, self._batchify_fn, self._dataset)
            yield _as_in_context(batch, cpu_pinned(self._pin_device_id)) if self._pin_memory else batch

    def _start_workers(self) -> None:
        if self._thread_pool:
            self._worker_pool = Pool(self._num_workers)
            return
        try:
            self._worker_pool = ProcessPool(self._num_workers, keep, (self._dataset, self._batchify_fn))
        except pickle.PicklingError as error:
            _warn_of_slowness(error)
            self._num_workers = 0


class DataLoaderV1(DataLoader):
    """``DataLoader`` under its older name and signature."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
    ) -> None:
        order = batch_size, shuffle, sampler, last_batch, batch_sampler
        super().__init__(dataset, *order, batchify_fn, num_workers, pin_memory, pin_device_id, timeout=None)
