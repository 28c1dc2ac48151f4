"""A table of what each block of a network gives, holds and costs."""

from __future__ import annotations

import contextlib
import html
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jax

from .._jaxprs import size_of
from ..base import MXNetError
from ..context import current_context
from ..memory._costs import work_of
from ..memory._scopes import descendants
from ..memory._sizes import aligned, format_size
from ..nd._cell import context_of
from ..nd._checkpoint import is_checkpoint
from ..nd._program import trace_call, types_of
from ..nd._state import state_of
from ..nd._trace import take_arrays

if TYPE_CHECKING:
    from ._block import Block

_HEADER = ("Block", "Type", "Output shape", "Parameters", "FLOPs", "Activations")


@dataclass
class _Call:
    block: Block
    path: str
    outputs: list[Any] = field(default_factory=list)
    flops: float = 0
    is_leaf: bool = True

    @property
    def activations(self) -> int:
        return sum(map(size_of, self.outputs))


def _count(parameters: Any) -> int:
    return sum(math.prod(parameter.shape or (0,)) for parameter in parameters)


class Summary:
    """One row for each call of a block. ``str`` gives it as text, and a notebook shows it as HTML.

    A container's parameters and FLOPs include its children's. Activations are the bytes of a block's outputs.
    """

    _just_shown = False

    def __init__(self, calls: Sequence[_Call], has_flops: bool) -> None:
        def row(call: _Call) -> tuple[str, ...]:
            shapes = ", ".join(str(output.shape) for output in call.outputs)
            count = _count(call.block.collect_params().values())
            flops = f"{call.flops:,.0f}" if has_flops else "-"
            return call.path, type(call.block).__name__, shapes, f"{count:,}", flops, format_size(call.activations)

        self._rows = [row(call) for call in calls]
        parameters = list(calls[0].block.collect_params().values())
        trained = _count(parameter for parameter in parameters if parameter.grad_req != "null")
        self._totals = [
            f"Total params: {_count(parameters):,}",
            f"Trainable params: {trained:,}",
            f"Non-trainable params: {_count(parameters) - trained:,}",
            f"Forward FLOPs: {self._rows[0][4]}",
            f"Activations of the innermost blocks: {format_size(sum(c.activations for c in calls if c.is_leaf))}",
        ]

    def __str__(self) -> str:
        header, *lines = aligned([_HEADER, *self._rows], "<<<>>>")
        return "\n".join([header, "-" * len(header), *lines, "-" * len(header), *self._totals])

    def __repr__(self) -> str:
        return f"<Summary of {self._rows[0][0]}>"

    def _ipython_display_(self) -> None:
        if not self._just_shown:  # as a cell's last expression it would appear twice
            sys.modules["IPython.display"].display({"text/html": self._repr_html_(), "text/plain": str(self)}, raw=True)
        self._just_shown = False

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            sides = zip(["left"] * 3 + ["right"] * 3, cells, strict=True)
            return "".join(f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>' for side, cell in sides)

        rows = "".join(f"<tr>{cells}</tr>" for cells in (row(_HEADER, "th"), *(row(r, "td") for r in self._rows)))
        return f"<table>{rows}</table><p>{'<br>'.join(self._totals)}</p>"


@contextlib.contextmanager
def _watching(net: Block, calls: list[_Call]) -> Iterator[None]:
    """Add each call of a block to ``calls``, and run it in a JAX name scope that holds its position there."""
    paths = {id(block): (path, block) for path, block in reversed([(net.name, net), *descendants(net)])}
    running: list[tuple[_Call, contextlib.ExitStack]] = []

    def before(block: Block, args: Any) -> None:
        if running:
            running[-1][0].is_leaf = False
        running.append((_Call(block, paths[id(block)][0]), stack.enter_context(contextlib.ExitStack())))
        running[-1][1].enter_context(jax.named_scope(f"call:{len(calls)}"))
        calls.append(running[-1][0])

    def after(block: Block, args: Any, output: Any) -> None:
        call, scope = running.pop()
        call.outputs = [jax.ShapeDtypeStruct(*each) for each in types_of(take_arrays(output)[0])]
        scope.close()

    with contextlib.ExitStack() as stack:
        for _, block in paths.values():
            # Not register_forward_hook, which would outdate the compiled programs.
            for hooks, hook in ((block._forward_pre_hooks, before), (block._forward_hooks, after)):
                hooks[hook] = hook
                stack.callback(hooks.pop, hook)
        yield


def _add_flops(eqns: Sequence[Any], calls: list[_Call], outer: frozenset[str] = frozenset()) -> None:
    for eqn in eqns:
        scopes = outer | {scope for scope in str(eqn.source_info.name_stack).split("/") if scope.startswith("call:")}
        if is_checkpoint(eqn):
            _add_flops(eqn.params["jaxpr"].eqns, calls, scopes)
            continue
        flops = work_of([eqn]).flops
        for scope in scopes:
            calls[int(scope.removeprefix("call:"))].flops += flops


def summarize(net: Block, inputs: tuple[Any, ...]) -> Summary:
    """Trace ``net`` in prediction mode, or run it if it reads values, and show the summary."""
    arrays, structure = take_arrays((inputs, {}))
    calls: list[_Call] = []

    def watched(*args: Any) -> Any:
        calls.clear()
        with _watching(net, calls):
            return net(*args)

    with state_of(recording=False, training=False):
        try:
            ctx = context_of(arrays) or current_context()
            program = trace_call("summary", watched, structure, types_of(arrays), ctx, shapes_only=True, pooling=False)
        except MXNetError:  # perhaps it reads a value; any other error comes again
            watched(*inputs)
            summary = Summary(calls, has_flops=False)
        else:
            _add_flops(program.jaxpr.jaxpr.eqns, calls)
            summary = Summary(calls, has_flops=True)
    if "ipykernel" not in sys.modules:
        print(summary)
    else:
        summary._ipython_display_()
        summary._just_shown = True
    return summary
