"""The compiler's figure for the memory of a recorded forward pass and its backward pass."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, SingleDeviceSharding

from ..context import Context
from ..nd._jaxprs import size_of
from ..nd._kernel import Kernel, Mask
from ..nd._mesh import AXIS, WHOLE
from ..nd._program import Program


def peak_bytes(program: Program, tracked: Mask, ctx: Context) -> int:
    """Compile the programs that a call on ``ctx`` would run, which JAX then keeps for that call, and run nothing."""
    kernel, sharding = program.kernel, SingleDeviceSharding(ctx._device)
    if program.pooled:  # one device's share of the program
        mesh = Mesh(np.array([ctx._device]), (AXIS,))
        function = jax.shard_map(kernel.function, mesh=mesh, in_specs=WHOLE, out_specs=WHOLE, check_vma=False)
        kernel = Kernel(kernel.name, function, kernel.wide, kernel.options)

    def placed(each: Any) -> Any:
        return jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=sharding, weak_type=each.weak_type)

    with jax.enable_x64(program.wide):
        operands = [placed(each) for each in program.jaxpr.in_avals]
        if program.draws:
            operands[-1] = np.zeros(2, np.uint32)
        forward = kernel.compiled_recorder(tracked).lower(*operands)
        outputs, _, saved, pullback = forward.out_info
        pool = [*operands, *map(placed, outputs), *map(placed, saved)]
        backward = pullback.run.lower([pool[source] for source in pullback.sources], list(map(placed, outputs)))
        first, second = (lowered.compile().memory_analysis() for lowered in (forward, backward))
    held, heads = sum(map(size_of, [*outputs, *saved])), sum(map(size_of, outputs))
    input_gradients = sum(size_of(x) for x, wanted in zip(operands[: program.given], tracked, strict=False) if wanted)
    return held + max(first.temp_size_in_bytes, heads + input_gradients + second.temp_size_in_bytes)
