"""The pure part of a compiled step: a traced loss function's gradients on each device, and their sums."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._compiler import AXIS, BUCKET_BYTES, CPU_OPTIONS, overlapped, size_of
from .._core import Kernel, Results
from .._parallel import SPLIT, WHOLE, Devices, Slicing, sum_over_devices

# Values by their position among the operands of the traced function.
ByPosition = dict[int, jax.Array]
# Positions of operands, each with the way that it is cut up.
Slicings = tuple[tuple[int, Slicing], ...]


class StepResults(NamedTuple):
    outputs: list[jax.Array]
    changed: ByPosition  # what the function wrote, such as running statistics
    gradients: ByPosition  # each device's own, for the weights that are whole
    sums: ByPosition  # over all devices, if there are several


class _Given(NamedTuple):
    """What all micro-batches share."""

    function: Callable[..., Results]
    captured: ByPosition
    scale: jax.Array | None


class DeviceStep(NamedTuple):
    """How a traced function's kernel becomes the gradients' program. It holds no parameter, so that it can be shared.

    The function gives ``returned`` outputs, and then new values for the operands at ``written``. The operands in
    ``sliced`` come packed, and so do the sums of the gradients in ``scattered``.
    """

    returned: int
    written: tuple[int, ...]
    flag: int | None
    draws: int
    trained: tuple[int, ...]
    micro_batches: int
    devices: Devices | None
    sliced: Slicings
    scattered: Slicings

    def compile(self, kernel: Kernel) -> Any:
        """The ``jit`` from the batch, a key, the captures, gradients to add to and a loss scale to ``StepResults``."""
        on_each, devices = functools.partial(self._on_each_device, kernel.function), self.devices
        if devices is None:
            return kernel.compile(on_each, "train_step")

        def train_step(batch: Any, key: Any, captured: ByPosition, earlier: ByPosition, scale: Any) -> StepResults:
            in_specs = (SPLIT, SPLIT, _specs(captured, self.sliced), _specs(earlier, self.sliced), WHOLE)
            out_specs = StepResults(SPLIT, WHOLE, WHOLE, _specs(self.trained, self.scattered))  # type: ignore[arg-type]
            return devices.mapped(on_each, in_specs, out_specs)(batch, key, captured, earlier, scale)

        if devices.local[0].platform != "cpu":
            return jax.jit(train_step)
        if self.sliced:  # these options keep the barriers that stop XLA from gathering every weight at once
            kernel = Kernel(kernel.name, kernel.function, kernel.wide, CPU_OPTIONS, kernel.calls_back, kernel.is_quick)
        return kernel.compile(train_step, "train_step")

    def _on_each_device(
        self,
        function: Callable[..., Results],
        batch: list[jax.Array],
        key: jax.Array | None,
        captured: ByPosition,
        earlier: ByPosition,
        scale: jax.Array | None,
    ) -> StepResults:
        given, sliced = _Given(function, captured, scale), dict(self.sliced)
        state = {position: captured[position] for position in self.written if position in captured}
        if self.devices is None and self.micro_batches == 1:
            return self._micro_step(given, state, batch, key, earlier, ())
        if self.micro_batches == 1:
            summed = self.trained if sliced or _gains_from_overlap(self, captured) else ()
            outputs, state, own, sums = self._micro_step(given, state, [x[0] for x in batch], key, earlier, summed)
            outputs = [y[None] for y in outputs]
        else:

            def accumulate(carry: tuple[Any, ...], batch: list[jax.Array]) -> tuple[Any, list[jax.Array]]:
                state, totals, key = carry
                outputs, state, own, sums = self._micro_step(given, state, batch, key, totals, sliced)
                key = None if key is None else key + np.array((0, self.draws), np.uint32)
                return (state, own | sums, key), outputs

            first = {i: earlier[i] if i in earlier else jnp.zeros_like(captured[i]) for i in self.trained}
            (state, own, _), outputs = lax.scan(accumulate, (state, first, key), batch)
            sums = {i: own.pop(i) for i in self.trained if i in sliced}
        if self.devices is None:
            return StepResults(outputs, state, own, {})
        if self.flag is not None:  # every process must raise, or the others would wait for it
            flags = lax.all_gather(state[self.flag], AXIS)
            state[self.flag] = flags[jnp.argmax(flags[:, 0] != 0)]
        return StepResults(outputs, state, own, sums | self._sums({i: own[i] for i in own if i not in sums}))

    def _micro_step(
        self,
        given: _Given,
        state: ByPosition,
        batch: list[jax.Array],
        key: jax.Array | None,
        earlier: ByPosition,
        summed: Collection[int],
    ) -> StepResults:
        """One forward and backward, whose gradients add to ``earlier``. It takes the sums of those in ``summed``."""
        sliced = dict(self.sliced)

        def total_loss(weights: ByPosition, values: ByPosition) -> tuple[jax.Array, tuple[Any, ...]]:
            values, keys = values | weights, [] if key is None else [key]
            outputs, updates = given.function(*batch, *(values[i] for i in sorted(values)), *keys)
            written = zip(self.written, [*outputs[self.returned :], *updates], strict=True)
            losses = outputs[0] if given.scale is None else outputs[0].astype(given.scale.dtype) * given.scale
            return losses.sum(), (list(outputs[: self.returned]), {i: x for i, x in written if i in state})

        def differentiated(wholes: ByPosition) -> tuple[ByPosition, tuple[Any, ...]]:
            values = given.captured | wholes | state
            grads, rest = jax.grad(total_loss, has_aux=True)({i: values[i] for i in self.trained}, values)
            grads |= {i: before + grads[i] for i, before in earlier.items() if i not in sliced}
            return {i: grads.pop(i) for i in self.trained if i in summed}, (grads, *rest)

        if not summed:
            own, outputs, state = differentiated({})[1]
            return StepResults(outputs, state, own, {})
        slices = {position: given.captured[position] for position in sliced}
        sent, sums, (own, outputs, state) = overlapped(
            differentiated, slices, lambda i, part: sliced[i].gather(part), self._sums, batch
        )
        sums |= {i: before + sums[i] for i, before in earlier.items() if i in sliced}
        return StepResults(outputs, state, own | {i: sent[i] for i in sent if i not in sliced}, sums)

    def _sums(self, gradients: ByPosition) -> ByPosition:
        slicings = list(map(dict(self.scattered).get, gradients))
        return dict(zip(gradients, sum_over_devices(list(gradients.values()), slicings), strict=True))


def _gains_from_overlap(step: DeviceStep, captured: ByPosition) -> bool:
    """Whether there is more than one bucket, and a device that can send one while it computes, as a CPU cannot."""
    is_on_cpu = step.devices is None or step.devices.local[0].platform == "cpu"
    return not is_on_cpu and sum(size_of(captured[position]) for position in step.trained) > BUCKET_BYTES


def _specs(positions: Iterable[int], slicings: Slicings) -> dict[int, jax.sharding.PartitionSpec]:
    packed = dict(slicings)
    return {position: packed[position].spec if position in packed else WHOLE for position in positions}
