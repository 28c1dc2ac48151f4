"""A block as a StableHLO program, which runs without gluonx."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from .._errors import UsageError
from .._extras import require
from ..formats import File, writing
from ..nd import NDArray
from ._block import Block
from ._standalone import Standalone, input_types, per_input


def export_stablehlo(
    net: Block,
    filename: File,
    *inputs: Any,
    batch_axis: int | Sequence[int | None] | None = 0,
    platforms: Sequence[str] | None = None,
) -> jax.export.Exported:
    """Write the block's prediction, weights included, as a serialized ``jax.export.Exported``, and return that.

    A process that has only JAX runs it with ``jax.export.deserialize(content).call(*arrays)``.

    Args:
        inputs: Examples, which give the shapes and dtypes. Each is an array, or a container of arrays.
        batch_axis: The axis whose size is left free, or one for each input. None fixes an input's whole shape.
        platforms: Where it will run, such as ``["cpu", "cuda"]``. By default, the kind of device that JAX uses here.
    """
    require("flatbuffers", "export", "export_stablehlo")
    if not isinstance(net, Block):
        raise TypeError(f"export_stablehlo takes a Block, not {type(net).__name__}.")
    if not inputs or isinstance(filename, (NDArray, jax.Array, np.ndarray)):
        raise UsageError("export_stablehlo needs a file and example inputs, as in export_stablehlo(net, 'net.hlo', x).")
    free = [{} if axis is None else {axis: "batch"} for axis in per_input("batch_axis", batch_axis, inputs)]
    types, alone = input_types(inputs, free), Standalone(net, inputs)

    def predict(*arrays: Any) -> Any:
        return alone.predict(alone.weights, *arrays)

    predict.__name__ = type(net).__name__
    exported = alone.tracing(lambda: jax.export.export(jax.jit(predict), platforms=platforms)(*alone.plain(types)))
    content = exported.serialize()
    with writing(filename) as file:
        file.write(content)
    return exported
