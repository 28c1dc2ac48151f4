"""A diagram as a Graphviz graph."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

from .._extras import require
from ..block import printable
from ._diagram import Arrow, Box, Role, crossed
from ._networks import diagram_of

_FONT = "Helvetica"
_NODE = {"shape": "box", "style": "filled,rounded", "color": "#5b6570", "fontname": _FONT, "fontsize": "11"}
_EDGE = {"color": "#5b6570", "fontcolor": "#3d454d", "fontname": _FONT, "fontsize": "9", "arrowsize": "0.7"}
# The first pattern that a layer's kind has gives its colour.
_COLOURS = {
    "RNN|LSTM|GRU": "#f6c6dc",
    "Conv|Deconv|Dense|FullyConnected|Embedding": "#f9c9b0",
    "Norm|LRN": "#d6cff0",
    "Activation|(?i:elu)|Swish|Softmax": "#fbf0b4",
    "Pool": "#b9d9f2",
    "": "#e6e9ec",
}
_ENDS = "#bfe5d2"


def _escaped(*lines: str) -> str:
    """A label that Graphviz shows as it is. It reads backslashes, entities and an enclosing ``<>`` otherwise."""
    entities = {ord("\\"): "\\\\", ord("&"): "&amp;", ord("<"): "&lt;", ord(">"): "&gt;"}
    return "\\n".join(printable(line).translate(entities) for line in lines if line)


def _identifiers(boxes: list[Box]) -> dict[Box, str]:
    """Each box's name, made unique and free of what DOT would read as a port or as markup."""
    found: dict[Box, str] = {}
    counts: Counter[str] = Counter()
    for box in boxes:
        stem = re.sub(r"[^\w.\- ]", "_", box.name) or "_"
        counts[stem] += 1
        found[box] = stem if counts[stem] == 1 else f"{stem}#{counts[stem]}"
    return found


def _appearance(box: Box) -> dict[str, str]:
    if box.role is Role.LAYER or (box.role is Role.WEIGHT and box.arrows):
        colour = next(colour for pattern, colour in _COLOURS.items() if re.search(pattern, box.kind))
        name = f"({box.name})" if box.name[:1].isdigit() else box.name  # a position must not pass for a size
        return {"label": _escaped(f"{box.kind} {box.detail}".strip(), name), "fillcolor": colour}
    return {"label": _escaped(box.name), "shape": "oval", "fillcolor": "white" if box.role is Role.WEIGHT else _ENDS}


def _caption(arrow: Arrow) -> str:
    return crossed(arrow.shape or ()) + ("" if arrow.dtype is None else f"({arrow.dtype})")


def plot_network(
    symbol: Any,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Any = None,
    dtype: Any = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
    *,
    inputs: Any = None,
    depth: int | None = None,
) -> Any:
    """A ``graphviz.Digraph`` of a Symbol or a Block. A notebook shows it, and ``render()`` writes it with ``dot``.

    A graph gets a box for each node. So does a Block with neither ``shape`` nor ``inputs``, called on a symbol.
    Any other Block gets one for each call of a layer, and for the operators between them. The Block stays as it was.

    Args:
        title, save_format: The name of the graph, which is also that of its file, and the file's format.
        shape: The inputs' shapes by name, as in ``{"data": (1, 784)}``, to write shapes on the arrows. A Block also
            takes one shape, or a list of them. A graph's arrows leave out the first axis.
        dtype: The inputs' dtypes by name, to write dtypes on the arrows. A Block also takes one for all.
        node_attrs: Graphviz attributes for every box.
        hide_weights: Whether to leave out parameters, and nodes that take nothing else.
        inputs: For a Block, in place of ``shape``: an example array, or the list of a call's arguments.
        depth: Draw each block that lies this deep as one box. The network's children are at 1.
    """
    graphviz = require("graphviz", "plot", "drawing a network")
    if not isinstance(title, str):
        raise TypeError(f"title must be a string, not {type(title).__name__}. Give shape= or inputs= by keyword.")
    boxes = diagram_of(symbol, shape, dtype, inputs, depth)
    variables = Counter(box.name for box in boxes if box.kind == "null")
    if repeated := [name for name, count in variables.items() if count > 1]:
        message = f"Several variables have the same name, and are drawn apart: {', '.join(repeated)}."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    names = _identifiers([box for box in boxes if box.role is not Role.WEIGHT or not hide_weights])
    # As in MXNet, an edge leads from a node to its input and its arrow points back. The inputs go on top.
    layout = {"rankdir": "BT", "ranksep": "0.25", "nodesep": "0.35", "pad": "0.15"}
    name = re.sub(r'[\\"<>]', "_", title)
    graph = graphviz.Digraph(name, format=save_format, graph_attr=layout, node_attr=_NODE, edge_attr=_EDGE)
    for box, name in names.items():
        graph.node(name, **_appearance(box) | {key: str(value) for key, value in (node_attrs or {}).items()})
        for arrow in box.arrows:
            if arrow.source in names:
                caption = _caption(arrow)
                graph.edge(name, names[arrow.source], label=caption and f" {caption}", dir="back")
    return graph
