"""What a Trainer with ``shard=`` keeps in slices, and its update on those."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax

from .._compiler import Rows
from .._core import Cache
from .._dtypes import FLOATS, as_dtype
from .._errors import UsageError
from .._parallel import Devices, GlobalArray, Sliced, on_slices, slicing_of, update_globally
from ..nd import NDArray
from ..optimizer import Apply
from ..parameter import Constant, Parameter

SHARDS = (None, "states", "parameters")


def check_shard(shard: object) -> None:
    """Raise unless ``shard`` is one of ``SHARDS``."""
    if not isinstance(shard, str | None) or shard not in SHARDS:
        raise UsageError(f"shard must be None, 'states' or 'parameters', not {shard!r}.")


def is_weight(parameter: Parameter) -> bool:
    """Whether it is or could be trained. Running statistics are not, and may differ between contexts."""
    return parameter._differentiable and not isinstance(parameter, Constant) and as_dtype(parameter.dtype) in FLOATS


class ShardedUpdate:
    """Runs an optimizer's programs on a mesh of several ``devices``, each of which does its slice of the work."""

    def __init__(self, devices: Devices) -> None:
        self.devices = devices
        self._programs: Cache[Any] = Cache()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(None), ()

    def keep(self, states: Sequence[NDArray]) -> None:
        """Cut up arrays of the optimizer's state. Call it as they are made, so that few are ever whole."""
        for state in states:
            GlobalArray([state]).slice(self.devices)

    def first_state(
        self, function: Callable[[list[jax.Array]], list[jax.Array]], weights: Sequence[GlobalArray[NDArray]]
    ) -> list[NDArray]:
        """``function(weights)``, made in slices."""
        devices, ctx = self.devices, weights[0][0].context
        values, given = zip(*(weight.operand(devices) for weight in weights), strict=True)
        types = jax.eval_shape(function, [jax.ShapeDtypeStruct(x[0].shape, x[0]._type.dtype) for x in weights])
        slicings = [slicing_of(like, devices.size) for like in types]
        results = on_slices(function, devices, [given], slicings)(list(values))
        return [
            NDArray._wrap(Sliced(devices, slicing, x), ctx) if slicing else GlobalArray.of(NDArray, ctx, devices, x)[0]
            for x, slicing in zip(results, slicings, strict=True)
        ]

    def run(
        self,
        apply: Apply,
        arrays: Sequence[GlobalArray[NDArray]],
        others: Sequence[GlobalArray[NDArray] | Rows],
        operands: object,
    ) -> None:
        """Set ``arrays`` to ``apply(arrays, others, operands)`` in place. Each stays sliced, or stays whole."""
        devices = self.devices
        kept = tuple([array.slicing_on(devices) for array in arrays])
        values, given = zip(*((x, None) if isinstance(x, Rows) else x.operand(devices) for x in others), strict=True)
        key = apply, kept, given
        program = self._programs.get(key) or self._programs.add(
            key, on_slices(apply, devices, [kept, given], kept, donate_argnums=0)
        )
        update_globally(devices, arrays, program, list(values), operands, in_slices=True)
