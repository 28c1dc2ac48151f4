"""Iterators around other iterators."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from typing import Any

from .._core import fork_error, keeping_switch
from .._errors import UsageError
from ._base import DataBatch, DataDesc, DataIter

_THREAD_NAME = "gluonx prefetch"
_SECONDS_AT_EXIT = 5


class _Wrapper(DataIter):
    current_batch: Any = None

    def next(self) -> DataBatch:
        """The next batch."""
        if not self.iter_next():
            raise StopIteration
        return self.current_batch

    def getdata(self) -> Any:
        """The present batch's data."""
        return self.current_batch.data

    def getlabel(self) -> Any:
        """The present batch's labels."""
        return self.current_batch.label

    def getindex(self) -> Any:
        """The numbers of the present batch's samples, or None."""
        return self.current_batch.index

    def getpad(self) -> Any:
        """How many samples only fill the present batch up."""
        return self.current_batch.pad


class ResizeIter(_Wrapper):
    """Epochs of ``size`` batches from ``data_iter``, which is reset whenever it runs out.

    With ``reset_internal=False`` an epoch goes on from where the last one stopped.
    """

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        if size < 0:
            raise UsageError(f"size is the number of batches in an epoch, and cannot be {size}.")
        super().__init__(data_iter.batch_size)
        self.data_iter = data_iter
        self.size = size
        self.reset_internal = reset_internal
        self.cur = 0
        for name in ("provide_data", "provide_label", "default_bucket_key"):
            if hasattr(data_iter, name):
                setattr(self, name, getattr(data_iter, name))

    def reset(self) -> None:
        """Start the next epoch."""
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether the epoch has one."""
        if self.cur >= self.size:
            return False
        batch = _next_or_none(self.data_iter)
        if batch is None:
            self.data_iter.reset()
            batch = _next_or_none(self.data_iter)
        if batch is None:
            raise UsageError(f"The {type(self.data_iter).__name__} in a ResizeIter gives no batch, even after reset().")
        self.current_batch = batch
        self.cur += 1
        return True


class PrefetchingIter(_Wrapper):
    """Makes the next batch in a thread while this one is used. Several iterators' arrays are joined in one batch.

    ``rename_data`` and ``rename_label`` have a dict for each iterator, from its arrays' names to new ones.
    """

    def __init__(
        self,
        iters: Any,
        rename_data: Sequence[Mapping[str, str]] | None = None,
        rename_label: Sequence[Mapping[str, str]] | None = None,
    ) -> None:
        self.iters = list(iters) if isinstance(iters, (list, tuple)) else [iters]
        self.n_iter = len(self.iters)
        if not self.iters:
            raise UsageError("PrefetchingIter needs at least one iterator.")
        for name, renames in (("rename_data", rename_data), ("rename_label", rename_label)):
            if renames is not None and (isinstance(renames, Mapping) or len(renames) != self.n_iter):
                raise UsageError(f"{name} must be a list with a dict for each of the {self.n_iter} iterators.")
        self.rename_data = rename_data
        self.rename_label = rename_label
        first = self.provide_data[0]
        super().__init__(first[1][max(DataDesc.get_batch_axis(getattr(first, "layout", None)), 0)])
        self._coming: list[Future[Any]] = []
        self._fetch()

    @property
    def provide_data(self) -> list[Any]:
        """The descriptions of all the iterators' data."""
        return _renamed([each.provide_data for each in self.iters], self.rename_data)

    @property
    def provide_label(self) -> list[Any]:
        """The descriptions of all the iterators' labels."""
        return _renamed([getattr(each, "provide_label", None) or [] for each in self.iters], self.rename_label)

    def _fetch(self) -> None:
        self._coming, self._fetcher = [Future() for _ in self.iters], os.getpid()
        for each, future in zip(self.iters, self._coming, strict=True):
            fetch = keeping_switch(_fetch_into)
            threading.Thread(target=fetch, args=(each, future), name=_THREAD_NAME, daemon=True).start()

    def _wait(self) -> None:
        if self._fetcher != os.getpid():
            raise fork_error("use the parent's PrefetchingIter")
        wait(self._coming)

    def reset(self) -> None:
        """Start the next epoch of each iterator."""
        self._wait()
        for each in self.iters:
            each.reset()
        self._fetch()

    def iter_next(self) -> bool:
        """Wait for the next batch, and say whether there is one. An iterator's error is raised here."""
        self._wait()
        try:
            batches = [future.result() for future in self._coming]
        except Exception:
            self._fetch()  # so that the caller may go on past a bad batch
            raise
        if all(batch is None for batch in batches):
            return False
        if any(batch is None for batch in batches) or len({batch.pad for batch in batches}) > 1:
            raise UsageError("The iterators of a PrefetchingIter need the same number of samples and batch size.")
        self.current_batch = DataBatch(
            [array for batch in batches for array in batch.data],
            [array for batch in batches for array in batch.label or ()],
            batches[0].pad,
            batches[0].index,
            getattr(batches[0], "bucket_key", None),
            self.provide_data,
            self.provide_label,
        )
        self._fetch()
        return True


def _next_or_none(iterator: Any) -> Any:
    try:
        return iterator.next()
    except StopIteration:
        return None


def _fetch_into(iterator: Any, future: Future[Any]) -> None:
    try:
        future.set_result(_next_or_none(iterator))
    except BaseException as error:
        future.set_exception(error)


@atexit.register
def _finish() -> None:
    # Python would kill the threads in the middle of a JAX call. One that is stuck must not keep the program alive.
    for thread in threading.enumerate():
        if thread.name == _THREAD_NAME:
            thread.join(_SECONDS_AT_EXIT)


def _renamed(described: list[Any], renames: Sequence[Mapping[str, str]] | None) -> list[Any]:
    if renames is None:
        return [each for descriptions in described for each in descriptions]
    return [
        DataDesc(names.get(each[0], each[0]), *each[1:], **getattr(each, "__dict__", {}))
        for descriptions, names in zip(described, renames, strict=True)
        for each in descriptions
    ]
