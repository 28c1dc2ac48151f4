"""``foreach``, ``while_loop`` and ``cond`` as nodes with subgraphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax

from .. import nd
from .._core import BaseArray, Kinds, Symbolic, active_export
from .._errors import OperatorError, UsageError
from ..formats import VARIABLE, Entry, Node, Numbered, nodes_of, variables_of
from ..nd import as_lists, outputs_and_states
from ._compose import entry_of, make
from ._evaluate import evaluate, settled
from ._forms import SPECIAL, Form, Options
from ._nodes import states_of
from ._symbol import Symbol, var
from ._text import options_of


class _Control(Form):
    def feeds(self, options: Options) -> list[Sequence[int]]:
        """For each subgraph, which of the node's inputs each of its variables gets."""
        raise NotImplementedError

    def outputs(self, options: Options) -> Sequence[str]:
        return Numbered(options["num_outputs"])

    def _fed(self, node: Node) -> list[dict[Node, int]]:
        feeds = self.feeds(options_of(node))
        return [dict(zip(variables_of(g), feed, strict=True)) for g, feed in zip(node.subgraphs, feeds, strict=True)]

    def lacks(self, node: Node) -> list[str]:
        try:
            if all(position in range(len(node.inputs)) for fed in self._fed(node) for position in fed.values()):
                return []
        except (LookupError, TypeError, ValueError):
            pass
        return [f"{node.op} with inputs that do not match its subgraphs"]

    def states(self, node: Node) -> Sequence[int]:
        pairs = () if self.lacks(node) else zip(node.subgraphs, self._fed(node), strict=True)
        return [fed[state] for graph, fed in pairs for state in states_of(nodes_of(graph))]

    def call(self, node: Node, which: int, arrays: Sequence[Any]) -> list[Any]:
        """The outputs of one subgraph, with ``arrays`` for the node's inputs."""
        return evaluate(node.subgraphs[which], {v: arrays[i] for v, i in self._fed(node)[which].items()})


class _Foreach(_Control):
    subgraphs = 1

    def feeds(self, options: Options) -> list[Sequence[int]]:
        places = [*options["in_data_locs"], *options["in_state_locs"], *options["remain_locs"]]
        return [sorted(range(len(places)), key=places.__getitem__)]

    def run(self, node: Node, arrays: list[Any]) -> Any:
        options = options_of(node)
        data, count = len(options["in_data_locs"]), options["num_out_data"]
        carried = data + len(options["in_state_locs"])

        def body(slices: list[Any], states: list[Any]) -> Any:
            results = self.call(node, 0, [*slices, *states, *arrays[carried:]])
            return results[:count], results[count:]

        outputs, last = nd.contrib.foreach(body, arrays[:data], list(map(settled, arrays[data:carried])))
        return [*outputs, *last]


class _WhileLoop(_Control):
    subgraphs = 2

    def feeds(self, options: Options) -> list[Sequence[int]]:
        return [options["cond_input_locs"], options["func_input_locs"]]

    def run(self, node: Node, arrays: list[Any]) -> Any:
        options = options_of(node)
        places, count = [options["func_input_locs"][i] for i in options["func_var_locs"]], options["num_out_data"]

        def call(which: int, current: Sequence[Any]) -> list[Any]:
            changed = dict(zip(places, current, strict=True))
            return self.call(node, which, [changed.get(position, x) for position, x in enumerate(arrays)])

        def body(*current: Any) -> Any:
            results = call(1, current)
            return results[:count], results[count:]

        start = [arrays[position] for position in places]
        outputs, last = nd.contrib.while_loop(lambda *xs: call(0, xs)[0], body, start, options["max_iterations"])
        return [*outputs, *last]


class _Cond(_Control):
    subgraphs = 3

    def feeds(self, options: Options) -> list[Sequence[int]]:
        return [options[f"{part}_input_locs"] for part in ("cond", "then", "else")]

    def run(self, node: Node, arrays: list[Any]) -> Any:
        [test] = self.call(node, 0, arrays)
        return nd.contrib.cond(test, lambda: self.call(node, 1, arrays), lambda: self.call(node, 2, arrays))


SPECIAL.update(_foreach=_Foreach(), _while_loop=_WhileLoop(), _cond=_Cond())


def _flat(nest: Any, what: str) -> tuple[list[Entry], Any]:
    leaves, tree = jax.tree.flatten(nest, is_leaf=lambda leaf: isinstance(leaf, (Symbolic, BaseArray)))
    if any(getattr(leaf, "_kind", None) is Kinds.np for leaf in leaves):
        raise OperatorError(f"{what} must be nd's arrays in a graph. Convert np's with as_nd_ndarray().")
    return [entry_of(leaf, what) for leaf in leaves], tree


def _symbols(entries: Sequence[Entry]) -> list[Symbol]:
    return [Symbol([entry]) for entry in entries]


class _Body:
    """The nodes made from now on, which go into subgraphs. ``inputs`` collects what those take from outside."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.start = Node(VARIABLE, name).serial
        self.inputs: dict[Entry, int] = {}

    def stand_ins(self, entries: Sequence[Entry], role: str, axes_dropped: int = 0) -> list[Entry]:
        """A variable for each of ``entries``, which become the node's next inputs."""
        made = [var(f"{self.name}_{role}{index}")._heads[0] for index in range(len(entries))]
        for new, old in zip(made, entries, strict=True):
            self.inputs[new] = len(self.inputs)
            if (export := active_export()) is not None:
                export.stand_in(new[0], Symbol([old]), axes_dropped)
        return made

    def cut(self, heads: Sequence[Entry]) -> tuple[list[Entry], list[int]]:
        """A subgraph with these outputs, and the position among ``inputs`` of what each of its variables gets."""
        copies: dict[Node, Node] = {}
        variables: dict[Entry, Node] = {}

        def inside(node: Node, index: int) -> Entry:
            if node in copies:
                return copies[node], index
            name = node.name if node.op == VARIABLE else f"{node.name}_{node.outputs[index]}"
            return variables.setdefault((node, index), Node(VARIABLE, name)), 0

        for n in nodes_of(heads, self):
            inputs = [inside(*entry) for entry in n.inputs]
            copies[n] = Node(n.op, n.name, inputs, n.options, n.labels, n.subgraphs, n.outputs, is_np=n.is_np)
        # MXNet needs each output to be a node of its own.
        graph = [(Node("_copy", f"{self.name}_result{i}", [inside(*head)]), 0) for i, head in enumerate(heads)]
        outer = {variable: entry for entry, variable in variables.items()}
        return graph, [self.inputs.setdefault(outer[variable], len(self.inputs)) for variable in variables_of(graph)]

    def __contains__(self, node: Any) -> bool:
        """Whether a node stays outside."""
        return node.op == VARIABLE or node.serial < self.start

    def places(self, feed: list[int], positions: range) -> list[int]:
        """Which variable of a subgraph gets each of these inputs."""
        if not set(feed).issuperset(positions):
            raise OperatorError(f"In a graph, the body of {self.name} must use each of its data and states.")
        return [feed.index(position) for position in positions]

    def node(self, op: str, first: Sequence[Entry], subgraphs: Any, **options: Any) -> list[Symbol]:
        """The outputs of the node, whose ``first`` inputs are what the stand-ins stood for."""
        inputs = _symbols([*first, *list(self.inputs)[len(first) :]])
        outputs = make(Symbol, op, self.name, inputs, options, subgraphs)
        return outputs if isinstance(outputs, list) else _symbols(outputs._heads)


def foreach(body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str = "foreach") -> tuple[Any, Any]:
    """``nd.contrib.foreach`` on symbols."""
    rows, layout = _flat(as_lists(data), "The data of foreach")
    states, nesting = _flat(init_states, "The states of foreach")
    inner = _Body(name)
    slices, current = inner.stand_ins(rows, "data", 1), inner.stand_ins(states, "state")
    outputs, new = outputs_and_states(
        body(layout.unflatten(_symbols(slices)), nesting.unflatten(_symbols(current))), "foreach"
    )
    (results, form), (carried, after) = _flat(outputs, "An output of foreach"), _flat(new, "A state of foreach")
    if len(carried) != len(states):
        raise UsageError(f"The body of foreach takes {len(states)} states, but returned {len(carried)}.")
    graph, feed = inner.cut([*results, *carried])
    places, given = inner.places(feed, range(len(inner.inputs))), len(rows) + len(states)
    found = inner.node(
        "_foreach",
        [*rows, *states],
        [graph],
        num_outputs=len(graph),
        num_out_data=len(results),
        in_data_locs=places[: len(rows)],
        in_state_locs=places[len(rows) : given],
        remain_locs=places[given:],
    )
    return form.unflatten(found[: len(results)]), after.unflatten(found[len(results) :])


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: int | None = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """``nd.contrib.while_loop`` on symbols."""
    lone = not isinstance(loop_vars, (list, tuple))
    states, nesting = _flat([loop_vars] if lone else list(loop_vars), "The loop_vars of while_loop")
    if max_iterations is None or not states:
        raise UsageError("while_loop needs max_iterations, and at least one symbol in loop_vars.")
    inner = _Body(name)
    current = nesting.unflatten(_symbols(inner.stand_ins(states, "var")))
    test, test_feed = inner.cut([entry_of(cond(*current), "The condition of while_loop")])
    outputs, new = outputs_and_states(func(*current), "while_loop")
    (results, form), (carried, _) = _flat(outputs, "An output of while_loop"), _flat(new, "Each of loop_vars")
    if len(carried) != len(states):
        raise UsageError(f"The body of while_loop takes {len(states)} loop_vars, but returned {len(carried)}.")
    graph, feed = inner.cut([*results, *carried])
    found = inner.node(
        "_while_loop",
        states,
        [test, graph],
        max_iterations=max_iterations,
        num_outputs=len(graph),
        num_out_data=len(results),
        cond_input_locs=test_feed,
        func_input_locs=feed,
        func_var_locs=inner.places(feed, range(len(states))),
    )
    last = nesting.unflatten(found[len(results) :])
    return form.unflatten(found[: len(results)]), last[0] if lone else last


def cond(pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond") -> Any:
    """``nd.contrib.cond`` on symbols."""
    test = entry_of(pred, "The condition of cond")
    inner = _Body(name)
    (first, form), (second, _) = (_flat(branch(), "A result of cond") for branch in (then_func, else_func))
    if len(first) != len(second):
        raise OperatorError(f"The branches of cond must give as many results, not {len(first)} and {len(second)}.")
    graphs, feeds = zip(*map(inner.cut, ([test], first, second)), strict=True)
    places = {f"{part}_input_locs": feed for part, feed in zip(("cond", "then", "else"), feeds, strict=True)}
    return form.unflatten(inner.node("_cond", [], graphs, num_outputs=len(first), **places))
