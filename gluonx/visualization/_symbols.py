"""The diagram of a Symbol: a box for each node."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from .._dtypes import as_dtype
from .._errors import OperatorError
from ..formats import VARIABLE, Node, nodes_of
from ..symbol import Symbol, declared_shape, form_of, infer_dtypes, infer_types, options_for, options_of, states_of
from ._diagram import Arrow, Box, Role, detail_of

_WEIGHT_INPUTS = {"weight", "bias", "beta", "gamma", "parameters", "moving_mean", "moving_var"}
_WEIGHT_ENDINGS = tuple(f"_{name}" for name in (*_WEIGHT_INPUTS, "running_mean", "running_var"))


def _need_all(nodes: list[Node], known: Mapping[Node, Any], argument: str) -> None:
    if missing := [node.name for node in nodes if node not in known]:
        raise ValueError(f"The {argument} of {', '.join(missing[:5])} does not follow. Give each input in {argument}=.")


def _shapes(
    symbol: Symbol, nodes: list[Node], shape: Mapping[str, Any] | None, parameters: Mapping[Node, Any]
) -> dict[Node, list[tuple[int, ...]]]:
    known: dict[Node, Any] = {}
    given = {node: parameter.shape for node, parameter in parameters.items() if parameter._shape_is_known()}
    if shape is None:
        with contextlib.suppress(OperatorError):  # a graph that cannot run can still be drawn
            infer_types(symbol._heads, given, known)
    else:
        infer_types(symbol._heads, given | symbol._by_variable((), shape), known)
        _need_all(nodes, known, "shape")
    shapes = {node: [sizes] for node, sizes in given.items()}
    shapes |= {node: [sizes for sizes, _ in types] for node, types in known.items()}
    for node in nodes:
        if node.op == VARIABLE and (declared := declared_shape(node)) and all(declared):
            shapes.setdefault(node, [declared])
        elif node.op == "Embedding" and {"input_dim", "output_dim"} <= (options := options_of(node)).keys():
            shapes.setdefault(node.inputs[1][0], [(options["input_dim"], options["output_dim"])])
    return shapes


def _uses(nodes: list[Node]) -> dict[Node, set[str]]:
    """As which inputs of their operators the nodes are taken."""
    uses: dict[Node, set[str]] = {node: set() for node in nodes}
    for node in nodes:
        form = form_of(node.op)
        for (source, _), name in zip(node.inputs, (form and form.inputs(options_for(form, node))) or (), strict=False):
            uses[source].add(name)
    return uses


def diagram_of_symbol(
    symbol: Symbol, shape: Mapping[str, Any] | None, dtype: Mapping[str, Any] | None, parameters: Mapping[Node, Any]
) -> list[Box]:
    """The boxes, each after those that it takes. As in MXNet, shapes are shown without their first axis."""
    nodes = nodes_of(symbol._heads)
    shapes, uses, states = _shapes(symbol, nodes, shape, parameters), _uses(nodes), states_of(nodes)
    dtypes = {}
    if dtype is not None:
        dtypes = infer_dtypes(nodes, {node: as_dtype(x) for node, x in symbol._by_variable((), dtype).items()})
        _need_all([node for node in nodes if node.op == VARIABLE], dtypes, "dtype")
    boxes: dict[Node, Box] = {}
    heads = {node for node, _ in symbol._heads}
    for node in nodes:
        box = boxes[node] = Box(Role.LAYER, node.name, node.op)
        if node.op != VARIABLE:
            box.detail = detail_of(options_of(node))
            for source, index in node.inputs:
                shown = boxes[source].shapes
                box.arrows.append(Arrow(boxes[source], shown[index] if shown else None, dtypes.get(source)))
            # Such as the packing of a recurrent layer's weights.
            if box.arrows and node not in heads and all(arrow.source.role is Role.WEIGHT for arrow in box.arrows):
                box.role = Role.WEIGHT
        elif (
            node in parameters
            or node.origin is not None
            or ((node.name.endswith(_WEIGHT_ENDINGS) and node.name not in (shape or ())) or uses[node] & _WEIGHT_INPUTS)
        ):
            box.role = Role.WEIGHT
            box.size = 0 if node in states else math.prod(shapes[node][0]) if node in shapes else None
        else:
            box.role = Role.LABEL if uses[node] == {"label"} else Role.INPUT
        if shape is not None:
            box.shapes = [sizes if box.role is Role.WEIGHT else sizes[1:] for sizes in shapes[node]]
    return list(boxes.values())
