"""A table of what each block of a network gives, holds and costs."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from jax.extend import core

from .._compiler import work_of
from .._core import ArrayType, Program, state_of
from ..context import cpu
from ..formats import VARIABLE, Node, nodes_of, variables_of
from ..memory import format_size
from ..nd import NDArray
from ..parameter import Parameter
from ..symbol import infer_types, run_node
from ._calls import Call, Prediction, calls_of, predict
from ._table import Table, printable

if TYPE_CHECKING:
    from ._block import Block

_MOST_SHAPES = 4


class SummaryRow(NamedTuple):
    path: str
    kind: str
    outputs: Sequence[ArrayType]
    parameters: int
    flops: float | None
    activations: int
    depth: int

    def cells(self) -> tuple[str, ...]:
        shapes = [str(shape) for shape, _ in self.outputs]
        if len(shapes) > _MOST_SHAPES:  # such as the steps of an unrolled cell
            shapes = [*shapes[:2], f"and {len(shapes) - 2} more"]
        flops = "-" if self.flops is None else f"{self.flops:,.0f}"
        names = map(printable, (self.path, self.kind))
        return *names, ", ".join(shapes), f"{self.parameters:,}", flops, format_size(self.activations)


def _bytes(types: Iterable[ArrayType]) -> int:
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in types)


class Summary(Table[SummaryRow]):
    """One row for each call of a block. ``str`` gives it as text, and a notebook shows it as HTML.

    Activations are the bytes of a block's outputs. A container's parameters, FLOPs and activations include its
    children's, with whatever they share counted once.
    """

    _header = ("Block", "Type", "Output shape", "Parameters", "FLOPs", "Activations")
    _sides = "<<<>>>"


def _add_flops(eqns: Sequence[Any], flops: list[float], times: int = 1) -> None:
    for eqn in eqns:
        if positions := calls_of(eqn):
            amount = times * work_of([eqn]).flops
            for position in positions:
                flops[position] += amount
        for inner in core.jaxprs_in_params(eqn.params):  # blocks may be called in a loop's body
            _add_flops(inner.eqns, flops, times * eqn.params.get("length", 1))


def _node_rows(call: Call, prediction: Prediction, depth: int) -> Iterator[SummaryRow]:
    """A row for each operator, if the block is a graph."""
    block: Any = call.block
    if not hasattr(block, "_graph") or not hasattr(block, "_sources") or prediction.program is None:
        return
    heads, parameters = block._graph._heads, block._parameters()
    nodes = nodes_of(heads)
    sources = zip(variables_of(heads), block._sources, strict=True)
    known = {node: [call.inputs[source]] for node, source in sources if isinstance(source, int)}
    infer_types(heads, {node: prediction.shapes[parameter] for node, parameter in parameters.items()}, known)

    def run(node: Node, *arrays: Any) -> Any:
        return run_node(node, list(arrays))

    for node in nodes:
        if node.op != VARIABLE and node in known and all(source in known for source, _ in node.inputs):
            types = [known[source][index] for source, index in node.inputs]
            flops = 0.0
            if types:
                with state_of(recording=False, training=False):
                    program = Program(NDArray, "summary", functools.partial(run, node), types, cpu(), pooling=False)
                flops = work_of(program.jaxpr.jaxpr.eqns).flops
            count = _count({parameters[source] for source, _ in node.inputs if source in parameters}, prediction)
            yield SummaryRow(node.name, node.op, known[node], count, flops, _bytes(known[node]), depth)


def _count(parameters: Iterable[Parameter], prediction: Prediction) -> int:
    return sum(math.prod(prediction.shapes.get(parameter) or (0,)) for parameter in parameters)


def _rows(prediction: Prediction) -> list[SummaryRow]:
    flops = [0.0] * len(prediction.calls)
    if prediction.program is not None:
        _add_flops(prediction.program.jaxpr.jaxpr.eqns, flops)
    work = dict(zip(prediction.calls, flops, strict=True)) if prediction.program else {}

    def visit(call: Call, depth: int) -> tuple[list[SummaryRow], dict[Any, int]]:
        rows = list(_node_rows(call, prediction, depth + 1))
        sizes: dict[Any, int] = {key: 0 if rows else _bytes([kind]) for key, kind in call.outputs}
        sizes[call] = sum(row.activations for row in rows)
        for child in call.children:
            more, inner = visit(child, depth + 1)
            rows += more
            sizes |= inner
        count = _count(call.block.collect_params().values(), prediction)
        outputs = [kind for _, kind in call.outputs]
        row = SummaryRow(
            call.path, type(call.block).__name__, outputs, count, work.get(call), sum(sizes.values()), depth
        )
        return [row, *rows], sizes

    return visit(prediction.calls[0], 0)[0]


def summarize(net: Block, inputs: tuple[Any, ...]) -> Summary:
    """Trace ``net`` in prediction mode, or run it if it reads values, and show the summary."""
    # As in MXNet, scripts may read or save deferred parameters after this, as they may after any first call.
    prediction = predict(net, inputs, initializes=True)
    rows = _rows(prediction)
    total = _count(prediction.shapes, prediction)
    trained = _count((parameter for parameter in prediction.shapes if parameter.grad_req != "null"), prediction)
    *_, flops, activations = rows[0].cells()
    totals = [
        f"Total params: {total:,}",
        f"Trainable params: {trained:,}",
        f"Non-trainable params: {total - trained:,}",
        f"Forward FLOPs: {flops if prediction.program else 'unknown, as the forward reads values and had to run'}",
        f"Activations: {activations}",
    ]
    if unknown := [printable(parameter.name) for parameter, shape in prediction.shapes.items() if shape is None]:
        totals.append(f"Not counted, as they were not used and have no shape yet: {', '.join(unknown)}")
    summary = Summary(rows, totals)
    summary._show()
    return summary
