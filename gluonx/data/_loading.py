"""Making one batch, and saying which sample was at fault."""

from __future__ import annotations

import reprlib
import threading
from collections.abc import Callable
from typing import Any

from .._core import as_one_kind
from ..context import Context
from ..nd import NDArray
from ._rows import stack
from .dataset import _whole_batch

NO_SAMPLE = -1


class UnsentError(RuntimeError):
    """A batch needs something that a module holds, and that could not be copied to the worker."""


class _Worker(threading.local):
    dataset: Any = None
    batchify_fn: Any = None

    def __init__(self) -> None:
        # The position in the batch of the sample being read. A process's owner can read it after the process dies.
        self.progress: Any = [NO_SAMPLE]


WORKER = _Worker()


def default_batchify_fn(data: Any) -> Any:
    """Stack samples into ``(batch, ...)``, keeping their dtype. Tuples give a list, with an array for each field."""
    return as_one_kind(stack(data, None))


def default_mp_batchify_fn(data: Any) -> Any:
    """``default_batchify_fn`` with the result on ``cpu_shared(0)``."""
    return as_one_kind(stack(data, Context("cpu_shared")))


def as_in_context(data: Any, ctx: Context) -> Any:
    """A batch with its arrays on ``ctx``. Tuples become lists."""
    if isinstance(data, NDArray):
        return data.as_in_context(ctx)
    if isinstance(data, dict):
        return {key: as_in_context(value, ctx) for key, value in data.items()}
    return [as_in_context(item, ctx) for item in data] if isinstance(data, (list, tuple)) else data


def keep(dataset: Any, batchify_fn: Callable[[Any], Any]) -> None:
    """Give this worker process what it needs for every batch."""
    WORKER.dataset, WORKER.batchify_fn = dataset, batchify_fn


def describe(samples: list[Any], position: int) -> str:
    """The sample at ``position``, or failing that the whole batch."""
    if 0 <= position < len(samples):
        return f"sample {samples[position]}"
    brief = reprlib.Repr()
    brief.maxlist = 32
    return f"the batch of samples {brief.repr(samples)}"


def load_batch(samples: Any, batchify_fn: Any, dataset: Any) -> Any:
    """The batch for a list of indices. Without a ``dataset``, it uses what this worker was given to keep."""
    if dataset is None:
        dataset, batchify_fn = WORKER.dataset, WORKER.batchify_fn
    samples, progress = list(samples), WORKER.progress
    position = progress[0] = NO_SAMPLE
    try:
        if batchify_fn is default_batchify_fn and (batch := _whole_batch(dataset, samples)) is not None:
            return as_one_kind(batch)
        loaded = []
        for position, index in enumerate(samples):
            progress[0] = position
            loaded.append(dataset[index])
        position = progress[0] = NO_SAMPLE
        return batchify_fn(loaded)
    except StopIteration as error:  # it would pass for the end of the epoch
        raise RuntimeError(f"StopIteration was raised while loading {describe(samples, position)}.") from error
    except Exception as error:
        _add_to_message(error, f"(while loading {describe(samples, position)})")
        raise


def _add_to_message(error: Exception, text: str) -> None:
    if isinstance(error, OSError) and error.strerror:
        error.strerror = f"{error.strerror} {text}"
        error.args = (error.errno, error.strerror)
    elif len(error.args) < 2 and all(isinstance(part, (str, int)) for part in error.args):
        error.args = (" ".join([*map(str, error.args), text]),)
    if text not in str(error):
        error.add_note(text)
