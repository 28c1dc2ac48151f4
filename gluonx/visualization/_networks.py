"""From what users pass to a diagram."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from .. import name, symbol
from .._core import take_arrays
from .._dtypes import FLOAT32, FLOATS, as_dtype
from .._errors import UsageError
from ..base import MXNetError
from ..block import Block, SymbolBlock, borrowed
from ..nd import NDArray
from ._blocks import diagram_of_flow
from ._diagram import Box
from ._steps import flow_of
from ._symbols import diagram_of_symbol


def _sizes(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        raise TypeError(f"A shape must be a tuple of whole numbers, such as (1, 3, 224, 224), not {shape!r}.") from None
    if min(sizes, default=0) < 0:
        raise ValueError(f"The shape {sizes} has a negative size.")
    return sizes


def _default_names(net: Block, count: int) -> list[str]:
    if not isinstance(net, SymbolBlock):
        return ["data"] if count == 1 else [f"data{number}" for number in range(count)]
    if count != len(net._input_names):
        raise UsageError(f"SymbolBlock takes the inputs {net._input_names}, but got {count}.")
    return net._input_names


def _as_symbol(net: Block) -> symbol.Symbol:
    with borrowed(net), name.NameManager():
        try:
            return symbol.Group(jax.tree.leaves(net(symbol.var("data"))))
        except (MXNetError, TypeError, AttributeError, ValueError, RuntimeError) as error:
            raise UsageError(
                f"{type(net).__name__} '{net.name}' cannot be called on one symbol. Say what it takes, with "
                "shape=(1, 3, 224, 224) or inputs=[x, y]."
            ) from error


def diagram_of(network: Any, shape: Any, dtype: Any, inputs: Any, depth: int | None) -> list[Box]:
    """The boxes of a Symbol or a Block, for the arguments of ``plot_network``."""
    if not isinstance(network, (symbol.Symbol, Block)):
        raise TypeError(f"The network must be a Symbol or a Block, not {type(network).__name__}.")
    if shape is not None and inputs is not None:
        raise UsageError("Give shape or inputs, not both.")
    if isinstance(network, Block) and take_arrays(NDArray, shape)[0]:
        shape, inputs = None, shape
    if isinstance(shape, Mapping):
        shape = {key: _sizes(each) for key, each in shape.items()}
    elif shape is not None and isinstance(network, Block):
        is_nested = isinstance(shape, (list, tuple)) and shape and isinstance(shape[0], (list, tuple))
        shapes = list(map(_sizes, shape if is_nested else [shape]))
        shape = dict(zip(_default_names(network, len(shapes)), shapes, strict=True))
    if inputs is not None:
        if dtype is not None:
            raise UsageError("Example inputs have their own dtypes. Leave dtype out, or give shape in their place.")
        inputs = inputs if isinstance(inputs, (list, tuple)) else [inputs]
        if any(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(inputs)):
            raise TypeError("inputs must be NDArrays, not NumPy arrays. Convert them with nd.array().")
    is_graph = isinstance(network, (symbol.Symbol, SymbolBlock)) or (shape is None and inputs is None)
    if depth is not None and (is_graph or not isinstance(depth, int) or depth < 0):
        raise UsageError("depth must be a whole number from 0, and is for a Block with shape or inputs, not a graph.")
    if isinstance(network, Block) and dtype is not None and not isinstance(dtype, Mapping):
        dtype = dict.fromkeys(shape or getattr(network, "_input_names", ["data"]), dtype)
    if not is_graph:
        return _of_block(network, shape, dtype, inputs, depth)  # type: ignore[arg-type]
    if isinstance(network, SymbolBlock) and inputs is not None:
        arrays = take_arrays(NDArray, inputs)[0]
        shape = dict(zip(_default_names(network, len(arrays)), (x.shape for x in arrays), strict=True))
    elif inputs is not None or not all(isinstance(each, Mapping | None) for each in (shape, dtype)):
        raise TypeError("For a Symbol, shape and dtype are dicts by variable, such as shape={'data': (1, 784)}.")
    if isinstance(network, SymbolBlock):
        return diagram_of_symbol(network._graph, shape, dtype, network._parameters())
    return diagram_of_symbol(_as_symbol(network) if isinstance(network, Block) else network, shape, dtype, {})


def _of_block(net: Block, shape: Any, dtype: Any, inputs: Any, depth: int | None) -> list[Box]:
    if inputs is None:
        if unknown := set(dtype or ()) - set(shape):
            raise UsageError(f"dtype names {sorted(unknown)}, but the inputs are {list(shape)}.")
        # A network that was cast takes inputs of its own float type.
        floats = (as_dtype(p.dtype) for p in net.collect_params().values() if as_dtype(p.dtype) in FLOATS)
        usual = next(floats, FLOAT32)
        inputs = [jax.ShapeDtypeStruct(each, as_dtype((dtype or {}).get(key, usual))) for key, each in shape.items()]
    flow = flow_of(net, inputs)
    return diagram_of_flow(flow, list(shape or _default_names(net, len(flow.inputs))), depth, dtype is not None)
