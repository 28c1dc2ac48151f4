"""A block as a StableHLO program, which runs without gluonx."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import numpy as np

from .._dtypes import precision_for
from .._errors import UsageError
from .._extras import require
from ..formats import File
from ..formats._files import writing
from ..nd import NDArray
from ..nd._state import state_of
from ..nd._trace import map_leaves
from ._block import Block
from ._functional import functional, parameters_of

_FREE_SIZE = (
    "The batch size is a symbol while a block is exported. Write x.shape[0] in place of len(x), do not compare it or "
    "convert it to a number, or fix it with batch_axis=None."
)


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
        inputs: Examples, which give the shapes and dtypes. Each is an array or a list of arrays.
        batch_axis: The axis whose size is left free, or one for each input. None fixes an input's whole shape.
        platforms: Where it will run, such as ``["cpu", "cuda"]``. By default, the kind of device that JAX uses here.
    """
    require("flatbuffers", "export", "export_stablehlo")
    if not isinstance(net, Block):
        raise TypeError(f"export_stablehlo takes a Block, not {type(net).__name__}.")
    if not inputs or isinstance(filename, (NDArray, jax.Array, np.ndarray)):
        raise UsageError("export_stablehlo needs a file and example inputs, as in export_stablehlo(net, 'net.hlo', x).")
    axes = batch_axis if isinstance(batch_axis, Sequence) else [batch_axis] * len(inputs)
    if len(axes) != len(inputs):
        raise UsageError(f"batch_axis has {len(axes)} entries, for {len(inputs)} inputs. Give one for each.")
    [batch] = jax.export.symbolic_shape("batch")
    types = [_types(given, axis, batch) for given, axis in zip(inputs, axes, strict=True)]
    if any(parameter._deferred_init for parameter in parameters_of(net).values()):
        with state_of(recording=False, training=False):
            net(*jax.tree.map(lambda x: NDArray(jax.numpy.zeros(x.shape, x.dtype)), _types(inputs, None, batch)))
    apply, params, state = functional(net)

    def refuse_to_draw() -> NoReturn:
        raise UsageError("It draws random numbers in prediction. Export gluonx.functional(net), which takes a key.")

    def predict(*arrays: Any) -> Any:
        return apply(params, state, *arrays, key=refuse_to_draw)[0]

    predict.__name__ = type(net).__name__
    with precision_for(leaf.dtype for leaf in jax.tree.leaves((types, params, state))):
        try:
            exported = jax.export.export(jax.jit(predict), platforms=platforms)(*types)
        except Exception as error:
            if any(sign in str(error) for sign in ("_DimExpr", "ymbolic dimension", "Shape polymorphism")):
                error.add_note(_FREE_SIZE)
            raise
    content = exported.serialize()
    with writing(filename) as file:
        file.write(content)
    return exported


def _types(nest: Any, axis: int | None, batch: Any) -> Any:
    def type_of(x: Any) -> jax.ShapeDtypeStruct:
        if not hasattr(x, "shape"):
            raise TypeError(f"Example inputs must be arrays, not {type(x).__name__}. Fix the rest in the block.")
        shape = list(x.shape)
        if axis is not None:
            if not -len(shape) <= axis < len(shape):
                raise UsageError(f"An input of shape {x.shape} has no batch axis {axis}. Give None for it.")
            shape[axis] = batch
        # NumPy's float64 is seldom meant, and JAX narrows it too.
        dtype = jax.dtypes.canonicalize_dtype(x.dtype) if isinstance(x, np.ndarray) else np.dtype(x.dtype)
        return jax.ShapeDtypeStruct(tuple(shape), dtype)

    return map_leaves(type_of, nest)
