"""The shapes and dtypes of a graph that is being bound."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from .._core import ArrayType
from .._dtypes import as_dtype
from .._errors import OperatorError
from ..formats import Node, variables_of
from ..symbol import Symbol, infer_types, label_variables


class Types(NamedTuple):
    """Of the variables by name, of the outputs, and of the results of every node."""

    variables: dict[str, ArrayType]
    outputs: list[ArrayType]
    results: dict[Node, list[ArrayType]]


def types_in(
    symbol: Symbol, shapes: Mapping[str, Any], dtypes: Mapping[str, Any], may_lack: Collection[str] = ()
) -> Types:
    """All that follows from some variables' shapes and dtypes. Labels in ``may_lack`` may stay unknown."""
    try:
        shapes = {name: tuple(map(operator.index, shape)) for name, shape in shapes.items()}
    except TypeError:
        raise TypeError(f"Each shape must be a tuple of integers, and these are not all: {dict(shapes)}.") from None
    known: dict[Node, list[ArrayType]] = {}
    given = {node: as_dtype(dtype) for node, dtype in symbol._by_variable((), dtypes).items()}
    infer = functools.partial(infer_types, symbol._heads, symbol._by_variable((), shapes))
    infer(known, given)
    variables = variables_of(symbol._heads)
    if absent := [node for node in label_variables(symbol._heads) if node.name in may_lack and node not in known]:
        infer(known := {}, given, absent)
    if unknown := [node.name for node in variables if node not in known and node not in absent]:
        raise OperatorError(
            f"The shapes of {', '.join(unknown[:8])} do not follow from {shapes}. Give the shape of each input, or "
            "declare it with sym.var(name, shape=...)."
        )
    by_name = {node.name: known[node][0] for node in variables if node in known}
    return Types(by_name, [known[node][index] for node, index in symbol._heads], known)
