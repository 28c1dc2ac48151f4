"""A block as a StableHLO program, which runs without gluonx."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import jax
import numpy as np

from .._core import Kinds, as_kind, leaves_of, map_leaves, needs_nd, state_of, take_arrays
from .._dtypes import precision_for
from .._errors import UsageError
from .._extras import require
from ..formats import File, writing
from ..nd import NDArray
from ._block import Block
from ._functional import as_pure, parameters_of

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
        inputs: Examples, which give the shapes and dtypes. Each is an array, or a container of arrays.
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
    kind: Any = Kinds.np if needs_nd(inputs, {}) else NDArray
    if any(parameter._deferred_init for parameter in parameters_of(net).values()):
        with state_of(recording=False, training=False):
            net(*map_leaves(lambda x: kind(jax.numpy.zeros(x.shape, x.dtype)), _types(inputs, None, batch)))
    # The program takes plain containers, and the block gets those that it was shown.
    count = itertools.count()
    numbered = map_leaves(lambda _: next(count), types)
    positions = jax.tree.leaves(_plain(numbered))

    def forward(*arrays: Any) -> Any:
        given = dict(zip(positions, as_kind(kind, take_arrays(NDArray, arrays)[0]), strict=True))
        return _plain(net(*map_leaves(given.__getitem__, numbered)))

    apply, params, state = as_pure(net, forward, checks=False)

    def refuse_to_draw() -> NoReturn:
        raise UsageError("It draws random numbers in prediction. Export gluonx.functional(net), which takes a key.")

    def predict(*arrays: Any) -> Any:
        return apply(params, state, *arrays, key=refuse_to_draw)[0]

    predict.__name__ = type(net).__name__
    with precision_for(leaf.dtype for leaf in leaves_of((types, params, state))):
        try:
            exported = jax.export.export(jax.jit(predict), platforms=platforms)(*_plain(types))
        except Exception as error:
            if any(sign in str(error) for sign in ("_DimExpr", "ymbolic dimension", "Shape polymorphism")):
                error.add_note(_FREE_SIZE)
            raise
    content = exported.serialize()
    with writing(filename) as file:
        file.write(content)
    return exported


def _plain(nest: Any) -> Any:
    """The nest in tuples, lists and dicts keyed by strings, which are all that a process without its classes loads."""
    if nest is None or isinstance(nest, NDArray):
        return nest
    if dataclasses.is_dataclass(nest) and jax.tree_util.all_leaves([nest]):
        nest = {field.name: getattr(nest, field.name) for field in dataclasses.fields(nest)}
    if isinstance(nest, Mapping):
        plain = {str(key): _plain(value) for key, value in nest.items()}
        if len(plain) != len(nest):
            raise UsageError(f"An exported dict's keys become strings, and those of {list(nest)} would not differ.")
        return plain
    if isinstance(nest, (tuple, list)):
        return (tuple if isinstance(nest, tuple) else list)(map(_plain, nest))
    if jax.tree_util.all_leaves([nest]):
        return nest
    children = jax.tree.flatten_with_path(nest, is_leaf=lambda node: node is not nest)[0]
    if all(isinstance(path[0], jax.tree_util.GetAttrKey) for path, _ in children):
        return {path[0].name: _plain(child) for path, child in children}
    return tuple(_plain(child) for _, child in children)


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
