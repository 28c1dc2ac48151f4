"""Exporting a Symbol, with MXNet's arguments."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from .. import symbol
from .._dtypes import as_dtype
from .._errors import UsageError
from ..block import Standalone, SymbolBlock, check_pair, input_types
from ..formats import Path
from ..parameter import read_named, without_roles
from ._files import library, write
from ._graph import is_number
from ._model import Traced, graph_of, trace

# An input's position, and one of its axes.
Axis: TypeAlias = tuple[int, int]


def export_model(
    sym: Path | symbol.Symbol,
    params: Path | Mapping[str, Any] | Sequence[Mapping[str, Any]],
    in_shapes: Sequence[Sequence[int]] | None = None,
    in_types: Any = np.float32,
    onnx_file_path: Path = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Sequence[Sequence[int | None]] | None = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Sequence[Sequence[int]] | None = None,
) -> Path:
    """Write a graph's prediction, weights included, as an ONNX file, and return ``onnx_file_path``.

    Args:
        sym: A Symbol, or the path of a ``-symbol.json`` file.
        params: The path of a ``.params`` file, a dict of arrays, or ``[arg_params, aux_params]``.
        in_shapes: A shape for each variable that is not in ``params``, in the graph's order, such as
            ``[(1, 3, 224, 224)]``. A loss's label needs none. ``input_shape`` is an older name for it.
        in_types: The dtype of all inputs, or a list with one for each. ``input_type`` is an older name for it.
        verbose: Print the nodes that are written.
        dynamic: Leave sizes free. Without ``dynamic_input_shapes``, those are all that the graph does not fix.
        dynamic_input_shapes: The shapes again, with None for each free size, such as ``[(None, 3, 224, 224)]``.
        run_shape_inference: Store the shapes of the values inside the graph too.
    """
    library()
    if not isinstance(onnx_file_path, (str, os.PathLike)):
        raise TypeError(f"onnx_file_path must be a path, not {type(onnx_file_path).__name__}.")
    if dynamic_input_shapes is not None and not dynamic:
        raise UsageError("dynamic_input_shapes takes effect only with dynamic=True. Add that.")
    shapes, types = in_shapes if input_shape is None else input_shape, in_types if input_type is None else input_type
    examples = _examples(shapes, types)
    graph, values = _loaded(sym, params)
    names = _inputs(graph, values, len(examples))
    net = SymbolBlock(graph, [symbol.var(name) for name in names])
    weights = {key: value for key, value in values.items() if key in net.params}
    net.load_dict(weights, cast_dtype=True, dtype_source="saved")
    alone = Standalone(net, examples, lambda *arrays: net._evaluate(list(arrays)))
    traced = trace(alone, examples)
    if dynamic:
        traced = _freed(traced, names, dynamic_input_shapes)
    made = graph_of(traced, names, _outputs(graph, names), {key: p.name for key, p in alone.parameters.items()})
    write(made, "graph", onnx_file_path, run_shape_inference)
    for node in made.nodes if verbose else ():
        print(f"{', '.join(node.outputs)} = {node.op}({', '.join(node.inputs)})")
    return onnx_file_path


def _examples(shapes: Any, types: Any) -> list[jax.ShapeDtypeStruct]:
    if not _are_shapes(shapes) or not all(is_number(size) and size > 0 for shape in shapes for size in shape):
        raise UsageError(
            f"in_shapes must be a list with a whole shape for each input, such as [(1, 3, 224, 224)], not {shapes!r}. "
            "Free sizes go in dynamic_input_shapes."
        )
    types = types if isinstance(types, (list, tuple)) else [types] * len(shapes)
    if len(types) != len(shapes):
        raise UsageError(f"in_types has {len(types)} entries, for {len(shapes)} shapes. Give one for each.")
    return [jax.ShapeDtypeStruct(tuple(map(int, x)), as_dtype(kind)) for x, kind in zip(shapes, types, strict=True)]


def _are_shapes(shapes: Any) -> bool:
    return isinstance(shapes, (list, tuple)) and all(isinstance(shape, (list, tuple)) for shape in shapes)


def _loaded(sym: Any, params: Any) -> tuple[symbol.Symbol, dict[str, Any]]:
    graph = symbol.load(sym) if isinstance(sym, (str, os.PathLike)) else sym
    if not isinstance(graph, symbol.Symbol):
        raise TypeError(f"sym must be a Symbol or a path, not {type(sym).__name__}. For a Block, use onnx.export.")
    if isinstance(params, (str, os.PathLike)):
        if graph is not sym:
            check_pair(graph, sym, params)
        params = read_named(params)
    parts = params if isinstance(params, (list, tuple)) else [params]
    if not all(isinstance(part, Mapping) for part in parts):
        raise TypeError(
            f"params must be a path, a dict of arrays or a list of such dicts, not {type(params).__name__}."
        )
    return graph, without_roles({key: value for part in parts for key, value in part.items()})


def _inputs(graph: symbol.Symbol, values: Mapping[str, Any], count: int) -> list[str]:
    free = [name for name in dict.fromkeys(graph.list_inputs()) if name not in values]
    labels = {node.name for node in symbol.label_variables(graph._heads)}
    names = free if len(free) == count else [name for name in free if name not in labels]
    if len(names) != count:
        raise UsageError(
            f"in_shapes has {count} shapes, but the variables that params lacks are {names}. Give a shape for each "
            "input, and a value for each weight."
        )
    return names


def _outputs(graph: symbol.Symbol, inputs: Sequence[str]) -> list[str]:
    """The names that MXNet gives, made distinct."""
    names = list(inputs)
    for name in graph.list_outputs():
        name = re.sub(r"_output(\d*)$", r"\1", re.sub(r"_statecell_output$", "2", re.sub(r"_state_output$", "1", name)))
        while name in names:
            name += "_"
        names.append(name)
    return names[len(inputs) :]


def _freed(fixed: Traced, names: Sequence[str], wanted: Any) -> Traced:
    """The trace with the ``wanted`` sizes free, or else with as many as can be.

    A trace must know which free sizes are equal, and MXNet's None does not say. So each is tried alone, and then
    together with the others that are equal in the example.
    """
    sizes = {(i, axis): size for i, x in enumerate(fixed.inputs) for axis, size in enumerate(x.shape)}
    axes = list(sizes) if wanted is None else _marked(wanted, [x.shape for x in fixed.inputs])
    groups = [[each] for each in axes]
    groups += [[other for other in axes if (sizes[other], other[1]) == (sizes[each], each[1])] for each in axes]
    groups += [[other for other in axes if sizes[other] == sizes[each]] for each in axes]
    traced, failure = fixed, None
    free: dict[Axis, str] = {}
    for group in dict.fromkeys(map(tuple, groups)):
        if free.keys() >= set(group):
            continue
        trial = free | dict.fromkeys(group, "input{}_axis{}".format(*group[0]))
        by_input = [{axis: name for (i, axis), name in trial.items() if i == number} for number in range(len(names))]
        try:
            traced, free = trace(fixed.alone, input_types(fixed.inputs, by_input)), trial
        except Exception as error:  # each operator has its own complaint about a size that it needs to know
            failure = error
    left = [f"axis {axis} of '{names[i]}'" for i, axis in axes if (i, axis) not in free]
    if left and (wanted is not None or not free):
        raise UsageError(
            f"The graph needs a fixed size for {' and '.join(left)}. Put that size in dynamic_input_shapes."
        ) from failure
    return traced


def _marked(wanted: Any, shapes: Sequence[tuple[int, ...]]) -> list[Axis]:
    if (
        not _are_shapes(wanted)
        or list(map(len, wanted)) != list(map(len, shapes))
        or any(a not in (None, b) for pair in zip(wanted, shapes, strict=True) for a, b in zip(*pair, strict=True))
    ):
        raise UsageError(f"dynamic_input_shapes must be {shapes} with None for each free size, not {wanted!r}.")
    return [(i, axis) for i, shape in enumerate(wanted) for axis, size in enumerate(shape) if size is None]
