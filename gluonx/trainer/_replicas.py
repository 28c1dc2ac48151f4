"""Combining and copying the arrays that a parameter has on each of its contexts."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import jax

from ..context import Context
from ..nd import NDArray


@functools.partial(jax.jit, static_argnames="mean")
def _add(parts: list[list[jax.Array]], mean: bool) -> list[jax.Array]:
    return [functools.reduce(operator.add, [x / len(each) for x in each] if mean else each) for each in parts]


def combine(parts: Sequence[Sequence[NDArray]], ctx: Context, mean: bool = False) -> list[jax.Array]:
    """The sum, or the mean, of each parameter's parts, on the device of ``ctx``."""
    return _add(jax.device_put([[part._value for part in each] for each in parts], ctx._device), mean)


def spread(values: list[jax.Array], replicas: Sequence[Sequence[NDArray]]) -> None:
    """Write each value, which is on the first context's device, into its parameter's array on every context."""
    on_device = {replicas[0][0].context._device: values}
    for cells in zip(*replicas, strict=True):
        device = cells[0].context._device
        if device not in on_device:
            on_device[device] = jax.device_put(values, device)
        for cell, value in zip(cells, on_device[device], strict=True):
            cell._write(value)
