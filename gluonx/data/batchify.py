"""Ways to make a batch of samples, to give a DataLoader as its ``batchify_fn``."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._core import on_nd
from .._dtypes import SUPPORTED, as_dtype
from .._errors import UsageError
from ..context import Context
from ._rows import adopt, stack

__all__ = ["Append", "AsList", "Group", "Pad", "Stack"]


class Stack:
    """Stacks samples of one shape into ``(batch, ...)``, keeping their dtype. Tuples give a batch for each field.

    ``use_shared_mem`` puts the result on ``cpu_shared(0)``.
    """

    def __init__(self, use_shared_mem: bool = False) -> None:
        self._ctx = Context("cpu_shared") if use_shared_mem else None

    @on_nd
    def __call__(self, data: Sequence[Any]) -> Any:
        return stack(data, self._ctx)


class Pad(Stack):
    """Pads the end of each axis to the batch's largest size there, and stacks the samples into ``(batch, ...)``.

    It works on the host, so no gradient passes through it.

    Args:
        val: What to pad with, 0 by default.
        dtype: The batch's dtype, by default that of the samples.
        round_to: If given, each size is rounded up to a multiple of it. Fewer shapes mean fewer compilations.
        use_shared_mem: As for ``Stack``.
    """

    def __init__(
        self, val: float | None = None, dtype: Any = None, round_to: int | None = None, use_shared_mem: bool = False
    ) -> None:
        if round_to is not None and not (isinstance(round_to, int | np.integer) and round_to > 0):
            raise UsageError(f"round_to must be a whole number from 1, or None, not {round_to!r}.")
        super().__init__(use_shared_mem)
        self._val = 0 if val is None else val
        self._dtype = None if dtype is None else as_dtype(dtype)
        self._round_to = round_to or 1

    @on_nd
    def __call__(self, data: Sequence[Any]) -> Any:
        try:
            samples = [_checked(np.asarray(sample)) for sample in data]
            sizes = np.array([sample.shape for sample in samples], int).max(0)
        except ValueError:
            raise UsageError(
                "Pad needs at least one sample, and all must be arrays or lists with the same number of axes. "
                "For samples with several fields, use Group(Pad(), Stack())."
            ) from None
        # An empty list would make whole numbers floats.
        dtype = self._dtype or np.result_type(*{x.dtype for x in [x for x in samples if x.size] or samples})
        with np.errstate(invalid="ignore"):
            val = np.asarray(self._val).astype(dtype)
        if dtype.kind in "biu" and val != self._val:
            raise UsageError(f"A batch of {dtype} cannot be padded with {self._val}. Give Pad a dtype that holds it.")
        batch = np.full((len(samples), *(-(-sizes // self._round_to) * self._round_to)), val)
        for number, sample in enumerate(samples):
            batch[number, ...][tuple(slice(size) for size in sample.shape)] = sample
        return adopt(batch, self._ctx)


class Append(Stack):
    """Gives a list with an array for each sample, so their shapes may differ.

    With ``expand``, each gets an axis of size 1 at ``batch_axis``. ``use_shared_mem`` is as for ``Stack``.
    """

    def __init__(self, expand: bool = True, batch_axis: int = 0, use_shared_mem: bool = False) -> None:
        super().__init__(use_shared_mem)
        self._expand, self._batch_axis = expand, batch_axis

    @on_nd
    def __call__(self, data: Sequence[Any]) -> Any:
        samples = (np.expand_dims(np.asarray(x), self._batch_axis) if self._expand else np.asarray(x) for x in data)
        return [adopt(sample.copy(), self._ctx) for sample in map(_checked, samples)]


def _checked(host: np.ndarray) -> np.ndarray:
    if host.dtype not in SUPPORTED:
        raise TypeError(
            f"Cannot make an array of samples of dtype {host.dtype}. Use AsList() to keep them as they are."
        )
    return host


class Group:
    """For samples with several fields: gives a tuple, in which the n-th function has batched every n-th field.

    The functions are given one by one or in a list, as in ``Group(Pad(), Stack())``. For samples that are dicts, a
    dict of them gives a dict of those fields.
    """

    def __init__(self, fn: Any, *args: Callable[..., Any]) -> None:
        self._keys = list(fn) if isinstance(fn, Mapping) and not args else None
        fn = fn if self._keys is None else list(fn.values())
        self._fn = (*fn,) if isinstance(fn, list | tuple) and not args else (fn, *args)
        if misfits := [each for each in self._fn if not callable(each) or isinstance(each, type)]:
            raise UsageError(
                f"Group takes functions that batch, such as Stack() with its brackets, not {misfits[0]!r}."
            )

    def __call__(self, data: Sequence[Any]) -> Any:
        if self._keys is not None:
            if any(not isinstance(sample, Mapping) or self._keys - sample.keys() for sample in data):
                raise UsageError(
                    f"Group has functions for {self._keys}, so each sample must be a dict with those keys."
                )
            return {key: fn([sample[key] for sample in data]) for key, fn in zip(self._keys, self._fn, strict=True)}
        if any(not isinstance(sample, list | tuple) or len(sample) != len(self._fn) for sample in data):
            raise UsageError(f"Group has {len(self._fn)} functions, so each sample must be a tuple of as many fields.")
        return tuple(fn([sample[number] for sample in data]) for number, fn in enumerate(self._fn))


class AsList:
    """Keeps the samples as they are, in a list. It is for fields that are not numbers, such as text."""

    def __call__(self, data: Sequence[Any]) -> list[Any]:
        return list(data)
