"""Completing and copying nodes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from .._errors import OperatorError
from ..formats import BARE_LABELS, VARIABLE, Entry, Node, nodes_of
from ._catalogue import canonical
from ._forms import form_of, options_for
from ._text import checked_shape, declared_dtype, declared_shape, from_text

_ZEROS, _ONES = '["zero", {}]', '["one", {}]'
_USUAL_INITIALIZERS = {"bias": _ZEROS, "beta": _ZEROS, "gamma": _ONES, "moving_mean": _ZEROS, "moving_var": _ONES}
_BY_USE = {("LeakyReLU", "gamma"): '["Constant", {"value": 0.25}]', ("UpSampling", "weight"): '["bilinear", {}]'}
FILLS = ("_zeros", "_ones", "_full", "_zeros_without_dtype", "_npi_zeros", "_npi_ones")


def usual_initializer(node: Node, role: str) -> str | None:
    """How the input ``role`` of ``node`` starts, if the default for weights would be wrong for it."""
    return _BY_USE.get((node.op, role), _USUAL_INITIALIZERS.get(role))


def complete(node: Node, given: Mapping[str, Entry] | None = None) -> None:
    """Name the node's outputs, and give it the inputs that it lacks: from ``given``, or as new variables."""
    form = form_of(node.op)
    if form is None:
        return
    try:
        options = options_for(form, node)
        roles = form.inputs(options)
        node.outputs = form.outputs(options) or node.outputs
    except KeyError as error:
        raise ValueError(f"the option {error} is missing") from None
    except TypeError as error:
        raise ValueError(f"its options are malformed ({error})") from None
    if len(node.subgraphs) != form.subgraphs:
        raise ValueError(f"it needs {form.subgraphs} subgraphs, not {len(node.subgraphs)}")
    given = dict(given or {})
    if roles is not None:
        if len(node.inputs) > len(roles):
            raise ValueError(f"with these options it takes the inputs {list(roles)}, but has {len(node.inputs)}")
        for role in roles[len(node.inputs) :]:
            node.inputs.append(given.pop(role) if role in given else (_variable(node, role), 0))
        _hand_down_labels(node, roles)
    if given:
        raise ValueError(f"with these options it has no use for the input {' or '.join(given)}")


def _variable(node: Node, role: str) -> Node:
    labels = {key: text for key, text in node.labels.items() if key.startswith("__")}
    if usual := usual_initializer(node, role):
        labels["__init__"] = usual
    return Node(VARIABLE, f"{node.name}_{role}", labels=labels)


def _hand_down_labels(node: Node, roles: Sequence[str]) -> None:
    """``weight_lr_mult`` on an operator is ``lr_mult`` on its weight."""
    for role, (source, _) in zip(roles, node.inputs, strict=True) if node.labels else ():
        for label in BARE_LABELS:
            if source.op == VARIABLE and f"{role}_{label}" in node.labels:
                source.labels[f"__{label}__"] = node.labels[f"{role}_{label}"]


def finish_loaded(node: Node) -> None:
    """Check a node from a file. Version 0.8 left running statistics out of graphs, so it may lack inputs."""
    node.op = canonical(node.op)
    try:
        complete(node)
        if node.op in FILLS:
            checked_shape(from_text(node.options.get("shape", "()")), "it")
    except ValueError as error:
        raise ValueError(f"in the {node.op} node '{node.name}', {error}") from None
    for source, _ in node.inputs:
        if source.op == VARIABLE:
            declared_shape(source), declared_dtype(source)


def refuse_unsupported(heads: Sequence[Entry], source: str = "The graph") -> None:
    """Raise one error that names all that keeps the graph from running."""
    lacking: dict[str, list[str]] = {}
    for node in with_subgraphs(heads):
        if node.op != VARIABLE:
            form = form_of(node.op)
            for what in [node.op] if form is None else form.lacks(node):
                lacking.setdefault(what, []).append(node.name)
    if lacking:
        lines = [
            f"{what}, in '{names[0]}'" + (f" and {len(names) - 1} more nodes" if names[1:] else "")
            for what, names in lacking.items()
        ]
        advice = "If these come last, cut them off with sym.load(file).get_internals(), and make a SymbolBlock of that."
        raise OperatorError("\n  ".join([f"{source} uses what gluonx does not support:", *lines]) + f"\n{advice}")


def rebuilt(heads: Sequence[Entry], replace: Callable[[Node, list[Entry]], Sequence[Entry] | None]) -> list[Entry]:
    """A copy of a graph. ``replace(node, new_inputs)`` gives what stands for a node's outputs, or None for a copy."""
    copies: dict[Node, Sequence[Entry] | Node] = {}

    def entry(node: Node, index: int) -> Entry:
        found = copies[node]
        return (found, index) if isinstance(found, Node) else found[index]

    for node in nodes_of(heads):
        inputs = [entry(*each) for each in node.inputs]
        kept = node if node.op == VARIABLE else dataclasses.replace(node, inputs=inputs, labels=dict(node.labels))
        copies[node] = replace(node, inputs) or kept
    return [entry(*each) for each in heads]


def states_of(nodes: Sequence[Node]) -> set[Node]:
    """The variables that these nodes update, which MXNet calls auxiliary states."""
    updated = (node.inputs[i][0] for node in nodes if (form := form_of(node.op)) for i in form.states(node))
    return {node for node in updated if node.op == VARIABLE}


def with_subgraphs(heads: Sequence[Entry]) -> list[Node]:
    """The graph's nodes and those of its subgraphs."""
    nodes = nodes_of(heads)
    return nodes + [inner for node in nodes for subgraph in node.subgraphs for inner in with_subgraphs(subgraph)]
