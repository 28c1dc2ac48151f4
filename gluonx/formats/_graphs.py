"""MXNet's JSON for graphs, as it was written from version 0.8 to 2.0."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from .._errors import OperatorError
from ._files import File, reading, writing
from ._kinds import kind_of

VARIABLE = "null"
MAX_BYTES = 2**28
MAX_OUTPUTS = 2**16
_MAX_NESTING = 32
# Old files and users write these without the underscores that tell a label from an operator's option.
BARE_LABELS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage")

Entry: TypeAlias = "tuple[Node, int]"


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """A variable, or one use of an operator. Its identity is the object, so names may repeat."""

    op: str
    name: str
    inputs: list[Entry] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    subgraphs: list[list[Entry]] = field(default_factory=list)
    outputs: Sequence[str] = ("output",)
    origin: Any = None  # the parameter that a variable stands for
    is_np: bool = False  # in NumPy mode, where the shape () and a size of 0 are real
    serial: int = field(default_factory=itertools.count().__next__)


def is_label(key: str) -> bool:
    """Whether an attribute describes a node, rather than what it computes."""
    return (key.startswith("__") and key.endswith("__")) or key.endswith(BARE_LABELS)


def label_key(key: str) -> str:
    """The key under which a label is kept."""
    return f"__{key}__" if key in BARE_LABELS else key


def nodes_of(heads: Iterable[Entry], stop: Container[Node] = ()) -> list[Node]:
    """The nodes that ``heads`` need, each after its inputs, in MXNet's order. Those in ``stop`` are not entered."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Any, Any]] = [(None, iter(heads))]
    while stack:
        for node, _ in stack[-1][1]:
            if node not in seen and node not in stop:
                seen.add(node)
                stack.append((node, iter(node.inputs)))
                break
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def variables_of(heads: Iterable[Entry]) -> list[Node]:
    """The variables that ``heads`` need."""
    return [node for node in nodes_of(heads) if node.op == VARIABLE]


def _as_data(heads: Sequence[Entry], for_np: bool) -> dict[str, Any]:
    nodes = nodes_of(heads)
    positions = {node: position for position, node in enumerate(nodes)}

    def record(node: Node) -> dict[str, Any]:
        plain = node.op == VARIABLE
        labels = {key if plain or is_label(key) else f"__{key}__": value for key, value in node.labels.items()}
        found: dict[str, Any] = {"op": node.op, "name": node.name}
        if node.options or labels:
            found["attrs"] = attributes = dict(sorted((labels | node.options).items()))
            if for_np and not node.is_np and not node.inputs:  # where -1 is the unknown size
                for key in attributes.keys() & {"shape", "__shape__"}:
                    attributes[key] = re.sub(r"\b0\b", "-1", attributes[key])
        found["inputs"] = [[positions[source], index, 0] for source, index in node.inputs]
        return found | ({"subgraphs": [_as_data(each, for_np) for each in node.subgraphs]} if node.subgraphs else {})

    return {
        "nodes": list(map(record, nodes)),
        "arg_nodes": [positions[node] for node in nodes if node.op == VARIABLE],
        "heads": [[positions[node], index, 0] for node, index in heads],
    }


def to_json(heads: Sequence[Entry], for_np: bool = False) -> str:
    """The graph as MXNet 1.9.1 reads it, ``for_np`` mode or not, with a node on each line."""
    mode = {"is_np_shape": ["int", 1]} if for_np else {}
    data = _as_data(heads, for_np) | {"attrs": {**mode, "mxnet_version": ["int", 10901]}}
    # MXNet's parser knows no \u escapes.
    nodes = ",\n".join(f"    {json.dumps(node, ensure_ascii=False)}" for node in data.pop("nodes"))
    rest = "".join(f',\n  "{key}": {json.dumps(value)}' for key, value in data.items())
    return f'{{\n  "nodes": [\n{nodes}\n  ]{rest}\n}}\n'


def write_graph(file: File, heads: Sequence[Entry], for_np: bool = False) -> None:
    """Write the graph. A path is replaced atomically."""
    encoded = to_json(heads, for_np).encode()
    with writing(file) as stream:
        stream.write(encoded)


def read_graph(file: File, finish: Callable[[Node], None]) -> list[Entry]:
    """The outputs of the graph in a file. See ``from_json``."""
    with reading(file) as reader:
        kind = kind_of(start := reader.peek(64))
        if kind and not start.startswith(b"{"):
            raise reader.error(f"it is not a graph in JSON, and looks like {kind}")
        if reader.left > MAX_BYTES:
            raise reader.error(f"it is larger than the {MAX_BYTES >> 20} MiB that a graph may be")
        return from_json(reader.take(reader.left, "the graph"), reader.error, finish)


def from_json(text: str | bytes, error: Callable[[str], OperatorError], finish: Callable[[Node], None]) -> list[Entry]:
    """The outputs of a graph. ``finish`` completes each operator's node, and raises ValueError if it is malformed."""
    try:
        # json.loads would let surrogates through.
        text = text if isinstance(text, str) else text.decode(json.detect_encoding(text))
    except UnicodeDecodeError as problem:
        raise error(f"it is not a graph in JSON, or its text is damaged ({problem}). Save graphs as UTF-8") from None
    text = text.lstrip("\ufeff \t\r\n")
    if not text.startswith("{"):
        raise error("it is not a graph in JSON" if text else "it is empty")
    try:
        data = json.loads(text, strict=False)
    except (ValueError, RecursionError) as problem:
        raise error(f"it is truncated, or is not JSON ({problem})") from None
    try:
        return _graph(data, finish, 0)
    except ValueError as problem:
        raise error(str(problem)) from None


def _graph(data: Any, finish: Callable[[Node], None], depth: int, is_np: bool = False) -> list[Entry]:
    if not isinstance(data, dict) or not all(isinstance(data.get(key), list) for key in ("nodes", "heads")):
        raise ValueError("it is JSON, but not a graph, which has the lists 'nodes' and 'heads'")
    if depth > _MAX_NESTING:
        raise ValueError(f"its subgraphs are nested more than {_MAX_NESTING} deep")
    nodes = [_node(record, position) for position, record in enumerate(data["nodes"])]
    if not depth:  # subgraphs carry no version, and came later than any upgrade
        _upgrade(nodes, _version(data))
        is_np = isinstance(data.get("attrs"), dict) and data["attrs"].get("is_np_shape") == ["int", 1]
    for node, record in zip(nodes, data["nodes"], strict=True):
        node.is_np = is_np or (node.op.startswith("_np") and node.op != "_np_cumsum")  # which is `nd`'s too
        node.inputs = _entries(record.get("inputs", []), nodes, f"the inputs of node '{node.name}'")
        if node.op == VARIABLE and node.inputs:
            raise ValueError(f"the variable '{node.name}' has inputs")
        if not isinstance(subgraphs := record.get("subgraphs", []), list):
            raise ValueError(f"the subgraphs of node '{node.name}' are not a list")
        node.subgraphs = [_graph(each, finish, depth + 1, is_np) for each in subgraphs]
    heads = _entries(data["heads"], nodes, "its heads")
    if not heads:
        raise ValueError("the graph has no outputs")
    order = nodes_of(heads)
    _refuse_cycles(order)
    wanted: dict[Node, int] = {}
    for source, index in itertools.chain(heads, *(node.inputs for node in order)):
        wanted[source] = max(wanted.get(source, 0), index + 1)
    for node in order:
        if node.op != VARIABLE:
            node.outputs = Numbered(wanted[node]) if wanted[node] > 1 else node.outputs
            finish(node)
        if wanted[node] > len(node.outputs):
            raise ValueError(f"output {wanted[node] - 1} of node '{node.name}' is used, but it has {len(node.outputs)}")
    return heads


def _version(data: dict[str, Any]) -> int:
    """The version of MXNet that wrote a graph, as in 10901. Version 0.8 did not say."""
    attributes = data.get("attrs")
    match attributes.get("mxnet_version") if isinstance(attributes, dict) else None:
        case None:
            return 800
        case ["int", int(version)]:
            return version
        case other:
            raise ValueError(f"its mxnet_version is malformed: {str(other)[:80]}")


def _upgrade(nodes: list[Node], version: int) -> None:
    """Restate options whose meaning has changed since ``version``."""
    for node in nodes:
        if version < 905 and node.op in ("argmax", "argmin") and node.options.get("axis") == "-1":
            del node.options["axis"]  # it meant every axis


class Numbered(Sequence[str]):
    """The names ``output0``, ``output1`` and so on, which take no room however many a file claims."""

    def __init__(self, count: Any) -> None:
        if not isinstance(count, int) or not 0 < count <= MAX_OUTPUTS:
            raise ValueError(f"the number of outputs must be from 1 to {MAX_OUTPUTS}, not {count!r}")
        self._numbers = range(count)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        return f"output{self._numbers[index]}"


def _refuse_cycles(order: list[Node]) -> None:
    done: set[Node] = set()
    for node in order:
        for source, _ in node.inputs:
            if source not in done:
                raise ValueError(f"the graph has a cycle, through the nodes '{node.name}' and '{source.name}'")
        done.add(node)


def _node(record: Any, position: int) -> Node:
    if not isinstance(record, dict) or not all(isinstance(record.get(key), str) for key in ("op", "name")):
        raise ValueError(f"node {position} lacks its 'op' or its 'name'")
    node = Node(record["op"], record["name"])
    # Version 0.8 kept options under "param" and labels under "attr". Later ones mix them, under "attr" or "attrs".
    for group in ("param", "attr", "attrs"):
        attributes = record.get(group, {})
        if not isinstance(attributes, dict) or not all(isinstance(value, str) for value in attributes.values()):
            raise ValueError(f"the attributes of node '{node.name}' are not all strings")
        for key, value in attributes.items():
            if node.op == VARIABLE or is_label(key) or (group == "attr" and "param" in record):
                node.labels[label_key(key)] = value
            else:
                node.options[key] = value
    return node


def _entries(items: Any, nodes: list[Node], what: str) -> list[Entry]:
    def is_entry(item: Any) -> bool:
        whole = isinstance(item, list) and len(item) in (2, 3) and all(type(number) is int for number in item)
        return whole and 0 <= item[0] < len(nodes) and 0 <= item[1] < MAX_OUTPUTS

    if not isinstance(items, list) or not all(map(is_entry, items)):
        raise ValueError(f"{what} refer to no output of its {len(nodes)} nodes: {str(items)[:80]}")
    return [(nodes[item[0]], item[1]) for item in items]
