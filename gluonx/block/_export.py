"""Running a block on symbols, and writing the graph that results."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import name, nd, symbol
from .._core import (
    ArrayType,
    BaseArray,
    Kinds,
    Structure,
    Symbolic,
    active_dialect,
    active_export,
    as_kind,
    context_of,
    leaves_of,
    map_leaves,
    state_of,
    take_arrays,
    trace_call,
    types_of,
)
from .._errors import OperatorError
from ..context import Context, current_context
from ..formats import Node
from ..nd import NDArray
from ..parameter import Parameter
from ..symbol import entry_of, infer_types, with_subgraphs
from ._checkpoints import write_checkpoint
from ._free_sizes import Sample, Shapes, free_sizes
from ._through_graph import through_graph

if TYPE_CHECKING:
    from ._block import Block


def is_symbolic(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a call of a block is to give symbols."""
    if active_export() is not None:
        return True
    if args and isinstance(args[0], BaseArray):
        return False
    return any(isinstance(leaf, Symbolic) for leaf in leaves_of((args, kwargs)))


class Example(NamedTuple):
    """A call that was compiled, without its arrays."""

    forward: Callable[..., Any]
    structure: Structure
    types: Sequence[ArrayType]
    ctx: Context | None
    names: Sequence[str] = ()
    dialect: Any = None

    @classmethod
    def of(cls, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Example:
        arrays, structure = take_arrays(NDArray, (args, kwargs))
        return cls(forward, structure, types_of(arrays), context_of(arrays), dialect=active_dialect())


class Export:
    """A block being written as a graph. Its symbols stand for arrays, and know their shapes."""

    namespace = symbol

    def __init__(self, block: Block, ctx: Context | None, is_np: bool) -> None:
        self.ctx, self.is_np = ctx, is_np
        self.types: dict[Node, list[ArrayType]] = {}
        self.read_shape = False
        self.values: dict[str, Any] = {}
        self.constants: list[Any] = []
        # Names may repeat in a network, but not in its file.
        self._names = {id(parameter): key for key, parameter in block.collect_params().items()}
        self._owners = {id(x): p for p in block._all_params().values() for x in p._data or ()}
        self._made: dict[int, tuple[Any, symbol.Symbol]] = {}

    def variable(self, parameter: Parameter) -> symbol.Symbol:
        """The variable of a parameter."""
        if id(parameter) not in self._made:
            key = self._names.get(id(parameter)) or self._unused(parameter.name)
            self._made[id(parameter)] = parameter, self._marked(parameter._describe(key))
            self.values[key] = parameter._reduce()
        return self._made[id(parameter)][1]

    def lift(self, array: Any) -> symbol.Symbol:
        """The symbol for an array that forward did not get from its inputs: a parameter's, or else a constant."""
        kind = array._kind if isinstance(array, BaseArray) else NDArray
        # `np` shows a parameter's array as a view of the whole of it.
        base = array._view.base if kind is not NDArray and array._view else None
        whole = base if base is not None and base.shape == array.shape else array
        if id(whole) in self._owners:
            return as_kind(kind, self.variable(self._owners[id(whole)]))
        if id(array) not in self._made:
            key = self._unused("constant")
            value: Any = array if isinstance(array, BaseArray) else nd.from_jax(array)
            if not value.size:
                raise OperatorError(
                    f"It uses an empty array of shape {value.shape}, but in a graph a 0 stands for an unknown size. "
                    "Leave the empty array out, or use export_stablehlo."
                )
            self.values[key] = value
            self.constants.append(value)
            constant = symbol.var(key, shape=value.shape, dtype=value.dtype, lr_mult=0.0, wd_mult=0.0)
            self._made[id(array)] = array, symbol.BlockGrad(self._marked(constant))  # type: ignore[attr-defined]
        return as_kind(kind, self._made[id(array)][1])

    def _marked(self, variable: symbol.Symbol) -> symbol.Symbol:
        variable._heads[0][0].is_np = self.is_np  # so that a shape with no axes counts as one
        return variable

    def _unused(self, stem: str) -> str:
        return f"{stem}_{len(self.values)}"

    def stand_in(self, node: Node, outer: symbol.Symbol, axes_dropped: int) -> None:
        """Give a variable of a loop's body the type of what it stands for."""
        shape, dtype = outer._known_type("shape")
        self.types[node] = [(shape[axes_dropped:] or (1,), dtype)]


def graph_of(block: Block, example: Example) -> tuple[symbol.Symbol, dict[str, Any]]:
    """The block's graph, and the values of its variables by name."""
    try:
        graph, export = _run(block, example)
        if export.read_shape:
            free_sizes(_sample(example, graph, export), functools.partial(_resampled, block, example))
    except (OperatorError, TypeError, AttributeError) as error:
        raise OperatorError(f"Cannot export {type(block).__name__} '{block.name}'. {error}") from error
    return graph, export.values


def _run(block: Block, example: Example) -> tuple[symbol.Symbol, Export]:
    outputs, export = run_on_symbols(block, example)
    return symbol.Group(leaves_of(outputs)), export


def run_on_symbols(block: Block, example: Example) -> tuple[Any, Export]:
    """What the example's call gives when variables stand for its arrays or, if that fails, are plain symbols."""
    try:
        return _run_on_variables(block, example)
    except Exception:
        as_graph = functools.partial(through_graph, block, example.forward, False)
        with contextlib.suppress(Exception):
            found = _run_on_variables(block, example._replace(forward=as_graph))
            if not _makes_empty_array(example):
                return found
        raise


def _makes_empty_array(example: Example) -> bool:
    """Whether the call on arrays has a size of 0, which in a graph would mean another."""
    ctx = example.ctx or current_context()
    with state_of(recording=False, training=False):
        program = trace_call("export", example.forward, example.structure, example.types, ctx, shapes_only=True)
    jaxpr = program.jaxpr.jaxpr
    return any(0 in getattr(x.aval, "shape", ()) for eqn in jaxpr.eqns for x in (*eqn.invars, *eqn.outvars))


def _run_on_variables(block: Block, example: Example) -> tuple[Any, Export]:
    export = Export(block, example.ctx, example.dialect in ("np", "library"))
    count = len(example.types)
    inputs = list(map(symbol.var, example.names or (["data"] if count == 1 else [f"data{i}" for i in range(count)])))
    export.types.update({x._heads[0][0]: [kind] for x, kind in zip(inputs, example.types, strict=True) if kind})
    args, kwargs = example.structure.rebuild(as_kind(Kinds.np, inputs) if example.dialect == "np" else inputs)
    dialect: Any = example.dialect or ("nd" if Kinds.in_use else None)
    with state_of(export=export, recording=False, training=False, dialect=dialect), name.NameManager():
        outputs = map_leaves(lambda x: symbol.Symbol([entry_of(x, "Each output")]), example.forward(*args, **kwargs))
    for node in with_subgraphs([each._heads[0] for each in leaves_of(outputs)]) if export.is_np else ():
        node.is_np = True
    return outputs, export


def _sample(example: Example, graph: symbol.Symbol, export: Export) -> Sample:
    infer_types(graph._heads, {}, export.types)
    shapes: dict[Node, Shapes] = {node: [shape for shape, _ in types] for node, types in export.types.items()}
    inputs = [shape for shape, _ in example.types]
    return Sample(inputs, list(with_subgraphs(graph._heads)), shapes, [np.asarray(x) for x in export.constants])


def _resampled(block: Block, example: Example, shapes: Shapes) -> Sample:
    other = example._replace(types=[(shape, dtype) for shape, (_, dtype) in zip(shapes, example.types, strict=True)])
    return _sample(other, *_run(block, other))


def export(block: Block, example: Example, path: Any, epoch: int, remove_amp_cast: bool) -> tuple[str, str]:
    """Write the block's graph and parameters as MXNet's ``SymbolBlock.imports`` and ``load_checkpoint`` read them."""
    graph, values = graph_of(block, example)
    roles = {"arg": graph.list_arguments(), "aux": graph.list_auxiliary_states()}
    arrays = {f"{role}:{key}": values[key] for role, keys in roles.items() for key in keys if key in values}
    # MXNet reads arrays only in the mode that they were written for, and that must be the graph's.
    with state_of(dialect="np" if graph._is_np() else "nd"):
        return write_checkpoint(path, epoch, graph, arrays, remove_amp_cast)
