"""Exporting a Block."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from .._errors import UsageError
from ..block import Block, Standalone, input_types, per_input
from ..formats import Path
from ._files import library, write
from ._model import graph_of, trace


def export(
    net: Block,
    path: Path,
    *inputs: Any,
    batch_axis: int | Sequence[int | None] | None = 0,
    free_axes: Mapping[int, str] | Sequence[Mapping[int, str] | None] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> str:
    """Write the block's prediction, weights included, as an ONNX file, and return its path.

    With an example of shape ``(2, 3, 224, 224)``, the file takes ``(batch, 3, 224, 224)`` for any ``batch``.

    Args:
        inputs: Examples, which give the shapes and dtypes. Each is an array, or a container of arrays.
        batch_axis: The axis whose size is left free, or one for each input. None is for an input that has no batch.
        free_axes: Other axes to leave free, with a name for each size, such as ``{1: "length"}``, or one such dict for
            each input. Axes of one name must have one size.
        input_names: One for each array. By default ``data``, or ``data0``, ``data1`` and so on, or a dict's keys.
        output_names: The same for the results, whose default is ``output``.
    """
    library()
    if not isinstance(net, Block):
        raise TypeError(f"onnx.export takes a Block, not {type(net).__name__}. For a Symbol, use onnx.export_model.")
    if not inputs or not isinstance(path, (str, os.PathLike)):
        raise UsageError("onnx.export needs a path and example inputs, as in onnx.export(net, 'net.onnx', x).")
    batches, others = per_input("batch_axis", batch_axis, inputs), per_input("free_axes", free_axes, inputs)
    if not all(each is None or isinstance(each, Mapping) for each in others):
        raise UsageError(f"free_axes must give each axis a name, as {{1: 'length'}} does, and not be {free_axes!r}.")
    free = [
        ({} if axis is None else {axis: "batch"}) | dict(more or {}) for axis, more in zip(batches, others, strict=True)
    ]
    alone = Standalone(net, inputs)
    traced = trace(alone, alone.plain(input_types(inputs, free)))
    names = (
        _names(input_names, traced.inputs, "input", "data"),
        _names(output_names, traced.outputs, "output", "output"),
    )
    write(graph_of(traced, *names, {}), type(net).__name__, path)
    return os.fspath(path)


def _names(given: Sequence[str] | None, nest: Any, kind: str, stem: str) -> list[str]:
    paths = [path for path, _ in jax.tree.leaves_with_path(nest)]
    numbered = [stem] if len(paths) == 1 else [f"{stem}{number}" for number in range(len(paths))]
    if given is None:
        keys = [getattr(path[-1], "key", None) if path else None for path in paths]
        return [key if key and keys.count(key) == 1 else name for key, name in zip(keys, numbered, strict=True)]
    names = [given] if isinstance(given, str) else list(given)
    if len(names) != len(paths) or not all(name and isinstance(name, str) for name in names):
        raise UsageError(f"{kind}_names must have a string for each of the {len(paths)} {kind}s, and is {given!r}.")
    return names
