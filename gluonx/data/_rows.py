"""Taking samples out of arrays and stacking them on the host, which compiles nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import nd
from .._core import Kinds, active_trace, is_np_array, is_recording, upload
from .._dtypes import SUPPORTED
from .._errors import OperatorError
from ..context import Context, current_context
from ..nd import NDArray


def adopt(host: np.ndarray, ctx: Context | None = None, like: Any = None) -> NDArray:
    """An array of the same dtype, without a copy if possible. Nothing may write to ``host`` afterwards.

    It is ``np``'s in NumPy mode, or if ``like`` is.
    """
    ctx = ctx or current_context()
    kind: Any = Kinds.np if Kinds.in_use and (is_np_array() or isinstance(like, Kinds.np)) else NDArray
    return kind._wrap(upload(host, ctx), ctx)


def _is_plain(array: NDArray) -> bool:
    """Whether going through NumPy loses neither a gradient nor a trace."""
    return active_trace() is None and not (is_recording() and array._entry) and array._is_known()


def rows(data: Any, indices: Sequence[Any]) -> NDArray | None:
    """The batch of ``data[i]`` for each index in one step, or None if the samples have to be taken one by one."""
    # The elements of an `nd` vector have an axis.
    has_rows = type(data) in (NDArray, Kinds.np) and data.ndim > data._fewest_axes
    if has_rows and not data.context._is_gpu and _is_plain(data):
        ctx = data.context
    elif type(data) is np.ndarray and data.dtype in SUPPORTED:
        ctx = None
    else:
        return None
    if not all(type(index) is int or isinstance(index, np.integer) for index in indices):
        return None
    try:
        return adopt(np.ascontiguousarray(np.asarray(data)[np.array(indices)]), ctx, data)
    except IndexError:
        return None


def stack(samples: Sequence[Any], ctx: Context | None) -> Any:
    """The samples along a new first axis. Tuples give a list and dicts a dict, with a batch for each field."""
    if not len(samples):
        raise ValueError("Cannot make a batch of no samples.")
    first = samples[0]
    if isinstance(first, tuple):
        if any(not isinstance(sample, (tuple, list)) or len(sample) != len(first) for sample in samples):
            raise ValueError(f"The first sample is a tuple of {len(first)}, so every sample of the batch must be.")
        return [stack(field, ctx) for field in zip(*samples, strict=True)]
    if isinstance(first, Mapping):
        if any(not isinstance(sample, Mapping) or sample.keys() != first.keys() for sample in samples):
            raise ValueError(f"The first sample is a dict of {list(first)}, so every sample of the batch must be.")
        return {key: stack([sample[key] for sample in samples], ctx) for key in first}
    if isinstance(first, NDArray):
        ctx = ctx or first.context
        if not all(_is_plain(sample) for sample in samples if isinstance(sample, NDArray)):
            return nd.stack(*samples).as_in_context(ctx)
        samples = [np.asarray(sample) for sample in samples]
    try:
        host = np.array(samples, order="C")
    except ValueError:
        shapes = dict.fromkeys(str(getattr(sample, "shape", "a list")) for sample in samples)
        raise OperatorError(
            f"Cannot stack samples of different shapes ({', '.join(list(shapes)[:4])}). "
            "Resize them in a transform, or give DataLoader a batchify_fn that pads them."
        ) from None
    if host.dtype not in SUPPORTED:
        raise TypeError(
            f"Cannot make an array of samples of type {type(first).__name__} (dtype {host.dtype}). "
            "Convert them in a transform, or give DataLoader a batchify_fn."
        )
    return adopt(host, ctx, first)
