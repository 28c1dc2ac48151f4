"""Combining and copying the arrays that a parameter has on each of its contexts."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import jax

from .. import _processes
from .._parallel import devices_of, sum_over_devices
from ..context import Context
from ..nd import NDArray


@functools.partial(jax.jit, static_argnames="mean")
def _add(parts: list[list[jax.Array]], mean: bool) -> list[jax.Array]:
    return [functools.reduce(operator.add, [x / len(each) for x in each] if mean else each) for each in parts]


@functools.cache
def _add_processes(ctx: Context) -> Callable[..., list[jax.Array]]:
    return jax.jit(devices_of(ctx).mapped(sum_over_devices))


def combine(
    parts: Sequence[Sequence[NDArray]], ctx: Context, mean: bool = False, everywhere: bool = False
) -> list[jax.Array]:
    """The sum, or the mean, of each parameter's parts, on the device of ``ctx``. ``everywhere`` sums over processes."""
    totals = _add(jax.device_put([[part._value for part in each] for each in parts], ctx._device), mean)
    if not everywhere or _processes.count() == 1:
        return totals
    devices = devices_of(ctx)
    wholes = _add_processes(ctx)([devices.join([total if total.ndim else total[None]]) for total in totals])
    return [devices.split(whole)[0].reshape(total.shape) for whole, total in zip(wholes, totals, strict=True)]


def spread(values: list[jax.Array], replicas: Sequence[Sequence[NDArray]]) -> None:
    """Write each value, which is on the first context's device, into its parameter's array on every context."""
    on_device = {replicas[0][0].context._device: values}
    for cells in zip(*replicas, strict=True):
        device = cells[0].context._device
        if device not in on_device:
            on_device[device] = jax.device_put(values, device)
        for cell, value in zip(cells, on_device[device], strict=True):
            cell._write(value)
