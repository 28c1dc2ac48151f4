"""Symbol: some outputs of a graph."""

from __future__ import annotations

import dataclasses
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from .._core import active_export
from .._dtypes import as_dtype
from .._errors import OperatorError, UnsupportedMember, UsageError
from ..context import Context, _as_context
from ..formats import (
    BARE_LABELS,
    VARIABLE,
    Entry,
    File,
    Node,
    from_json,
    label_key,
    nodes_of,
    read_graph,
    to_json,
    variables_of,
    write_graph,
)
from ._compose import compose, entry_of, labels_from
from ._evaluate import evaluate
from ._indexing import select
from ._infer import infer_dtypes, infer_types
from ._methods import ArrayMethods
from ._nodes import finish_loaded, rebuilt, refuse_unsupported, states_of
from ._text import dtype_label, to_text


def _output_name(node: Node, index: int) -> str:
    return node.name if node.op == VARIABLE else f"{node.name}_{node.outputs[index]}"


def _attributes(node: Node) -> dict[str, str]:
    bare = {key: node.labels[label_key(key)] for key in BARE_LABELS if label_key(key) in node.labels}
    return node.options | node.labels | bare


_STORAGE_CODES = ("default", "row_sparse", "csr")


class Symbol(ArrayMethods):
    """One or more outputs of a graph. Make them with ``var`` and the operators, and ``bind`` them."""

    __slots__ = ("_heads",)

    def __init__(self, heads: Iterable[Entry]) -> None:
        self._heads = list(heads)

    @staticmethod
    def _apply(path: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return compose(Symbol, path, args, kwargs)

    @property
    def name(self) -> str | None:
        """The name of its node, or None for a group of several nodes."""
        nodes = {node for node, _ in self._heads}
        return nodes.pop().name if len(nodes) == 1 else None

    def __repr__(self) -> str:
        names = ", ".join(node.name for node, _ in self._heads)
        return f"<Symbol group [{names}]>" if self.name is None else f"<Symbol {self.name}>"

    # In an export a symbol stands for an array, and these three act on its first axis.

    def __len__(self) -> int:
        return len(self._heads) if active_export() is None else self.shape[0]

    def __iter__(self) -> Iterator[Symbol]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Symbol:
        """An output by position or by name, or a group of them by a slice. A tuple indexes the array itself."""
        if isinstance(key, str):
            found = [head for head in self._heads if _output_name(*head) == key]
            if len(found) != 1:
                cure = "Choose one by position." if found else "list_outputs() gives the names; most end in '_output'."
                raise ValueError(f"The symbol has {len(found) or 'no'} outputs named '{key}'. {cure}")
            return Symbol(found)
        if active_export() is not None or isinstance(key, tuple):
            return select(self, key)
        if isinstance(key, slice):
            return Symbol(self._heads[key])
        if not -len(self) <= operator.index(key) < len(self):
            raise IndexError(f"The symbol has {len(self)} outputs, and so none at {key}.")
        return Symbol([self._heads[key]])

    def __call__(self, *args: Symbol, name: str | None = None, **kwargs: Symbol) -> Symbol:
        """A copy in which other symbols take the place of variables, by position or by name."""
        given = self._by_variable(args, kwargs)
        entries = {node: [entry_of(value, f"The value for '{node.name}'")] for node, value in given.items()}
        heads = rebuilt(self._heads, lambda node, _: entries.get(node))
        if name is not None and heads[0][0].op != VARIABLE:
            heads[0][0].name = name
        return Symbol(heads)

    def __copy__(self) -> Symbol:
        """The same graph of new nodes, so that attributes set on one do not reach the other."""

        def variable(node: Node, _: object) -> list[Entry] | None:
            return [(dataclasses.replace(node, labels=dict(node.labels)), 0)] if node.op == VARIABLE else None

        return Symbol(rebuilt(self._heads, variable))

    def __reduce__(self) -> tuple[Any, ...]:
        return load_json, (self.tojson(),)

    def attr(self, key: str) -> str | None:
        """One attribute of its node."""
        return self.list_attr().get(key)

    def list_attr(self) -> dict[str, str]:
        """The attributes of its node."""
        return _attributes(self._heads[0][0])

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of every node of the graph that has any, by the node's name."""
        return {node.name: found for node in nodes_of(self._heads) if (found := _attributes(node))}

    def _set_attr(self, **labels: str) -> None:
        self._heads[0][0].labels.update({label_key(key): to_text(value) for key, value in labels.items()})

    def get_internals(self) -> Symbol:
        """A group of every variable and every output of every node."""
        return Symbol((node, index) for node in nodes_of(self._heads) for index in range(len(node.outputs)))

    def get_children(self) -> Symbol | None:
        """A group of its nodes' inputs, or None if they have none."""
        entries = [entry for node in dict.fromkeys(node for node, _ in self._heads) for entry in node.inputs]
        return Symbol(entries) if entries else None

    def _variables(self) -> tuple[list[Node], list[Node]]:
        """The arguments and the auxiliary states."""
        nodes = nodes_of(self._heads)
        states = states_of(nodes)
        return [n for n in nodes if n.op == VARIABLE and n not in states], [n for n in nodes if n in states]

    def list_arguments(self) -> list[str]:
        """The names of its inputs and learned parameters."""
        return [node.name for node in self._variables()[0]]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the variables that it updates, such as running statistics."""
        return [node.name for node in self._variables()[1]]

    def list_inputs(self) -> list[str]:
        """The names of all its variables."""
        return [node.name for node in variables_of(self._heads)]

    def list_outputs(self) -> list[str]:
        """The names of its outputs."""
        return [_output_name(*head) for head in self._heads]

    def _by_variable(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Node, Any]:
        arguments, states = self._variables()
        names = {node.name for node in arguments + states}
        if len(args) > len(arguments) or not names.issuperset(kwargs):
            unknown = ", ".join(sorted(kwargs.keys() - names)) or f"number {len(args)}"
            raise OperatorError(
                f"The graph has no variable {unknown}. Its first are {[n.name for n in arguments[:8]]}."
            )
        given = dict(zip(arguments, args, strict=False))
        given |= {node: kwargs[node.name] for node in arguments + states if node.name in kwargs}
        return {node: value for node, value in given.items() if value is not None}

    def infer_shape_partial(self, *args: Any, **kwargs: Any) -> tuple[list[Any], list[Any], list[Any]]:
        """``infer_shape``, with ``()`` for each shape that does not follow."""
        given = self._by_variable(args, kwargs)
        for node, shape in given.items():
            if not isinstance(shape, (tuple, list)):
                raise TypeError(f"The shape of '{node.name}' must be a tuple, not {type(shape).__name__}.")
        known: dict[Node, Any] = {}
        infer_types(self._heads, {node: tuple(map(int, shape)) for node, shape in given.items()}, known)
        return self._three_lists(lambda node, index: known[node][index][0] if node in known else ())

    def infer_shape(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        """The shapes of the arguments, the outputs and the auxiliary states, from those of some variables.

        If one does not follow, it warns and gives None three times.
        """
        return self._complete(self.infer_shape_partial(*args, **kwargs), (), "shapes")

    def infer_type_partial(self, *args: Any, **kwargs: Any) -> tuple[list[Any], list[Any], list[Any]]:
        """``infer_type``, with None for each dtype that does not follow."""
        given = {node: as_dtype(dtype) for node, dtype in self._by_variable(args, kwargs).items()}
        found = infer_dtypes(nodes_of(self._heads), given)
        return self._three_lists(lambda node, _: found[node].type if node in found else None)

    def infer_type(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        """``infer_shape`` for dtypes."""
        return self._complete(self.infer_type_partial(*args, **kwargs), None, "dtypes")

    def _three_lists(self, answer: Any) -> tuple[list[Any], list[Any], list[Any]]:
        arguments, states = ([answer(node, 0) for node in nodes] for nodes in self._variables())
        return arguments, [answer(*head) for head in self._heads], states

    def _complete(self, found: tuple[Any, Any, Any], unknown: Any, what: str) -> tuple[Any, Any, Any]:
        names = self.list_arguments() + self.list_outputs() + self.list_auxiliary_states()
        open_ = [name for name, value in zip(names, found[0] + found[1] + found[2], strict=True) if value == unknown]
        if not open_:
            return found
        warnings.warn(f"The {what} of {', '.join(open_[:8])} do not follow from those given.", stacklevel=3)
        return None, None, None

    def eval(self, ctx: Context | None = None, **kwargs: Any) -> list[Any]:
        """Its outputs, given an NDArray for each variable by name."""
        refuse_unsupported(self._heads)
        given = self._by_variable((), kwargs)
        if missing := [node.name for node in variables_of(self._heads) if node not in given]:
            raise UsageError(f"eval needs an array for {', '.join(missing)}.")
        with _as_context(ctx) as place:
            return evaluate(self._heads, {n: x if ctx is None else x.as_in_context(place) for n, x in given.items()})

    def tojson(self, remove_amp_cast: bool = False) -> str:
        """The graph in MXNet's JSON."""
        return to_json(without_amp_casts(self._heads) if remove_amp_cast else self._heads)

    def save(self, fname: File, remove_amp_cast: bool = True) -> None:
        """Write the graph in MXNet's JSON. The file appears whole or not at all."""
        write_graph(fname, without_amp_casts(self._heads) if remove_amp_cast else self._heads)

    def debug_str(self) -> str:
        """A line for each node, with its inputs and attributes."""
        lines = [f"Symbol outputs: {', '.join(self.list_outputs())}"]
        for node in nodes_of(self._heads):
            inputs = [_output_name(*entry) for entry in node.inputs]
            details = ", ".join([*inputs, *(f"{key}={text}" for key, text in _attributes(node).items())])
            lines.append(f"{'Variable' if node.op == VARIABLE else node.op} {node.name}({details})")
        return "\n".join(lines) + "\n"

    # The package `executor`, which builds on blocks, adds these.
    bind: ClassVar[Callable[..., Any]]
    simple_bind: ClassVar[Callable[..., Any]]

    as_np_ndarray = UnsupportedMember("Use the nd operators, or jax.numpy inside a hybridized block.")
    get_backend_symbol = UnsupportedMember("XLA optimizes every compiled block: call hybridize() instead.")
    optimize_for = UnsupportedMember(get_backend_symbol.advice)
    gradient = UnsupportedMember("Run the graph as a gluon.SymbolBlock under autograd.record().")


def without_amp_casts(heads: Sequence[Entry]) -> list[Entry]:
    """The graph without the conversions that mixed precision put in."""
    return rebuilt(heads, lambda node, inputs: inputs if node.op in ("amp_cast", "amp_multicast") else None)


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Any = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: Any = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """A variable: an input or a parameter of a graph. A ``SymbolBlock`` makes its parameter with these settings.

    Other keywords are attributes, and start and end with ``__``. ``stype`` is noted as ``__storage_type__``.
    """
    if not isinstance(name, str):
        raise TypeError(f"A variable's name must be a string, not {type(name).__name__}.")
    for key in kwargs:
        if not (key.startswith("__") and key.endswith("__")):
            raise ValueError(f"var has no argument {key!r}. Write an attribute of your own as __{key}__.")
    code = None if dtype is None else dtype_label(dtype)
    settings = {"__shape__": shape, "__lr_mult__": lr_mult, "__wd_mult__": wd_mult, "__dtype__": code, "__init__": init}
    if stype is not None and stype not in _STORAGE_CODES:
        raise ValueError(f"stype must be one of {', '.join(_STORAGE_CODES)}, not {stype!r}.")
    settings["__storage_type__"] = None if stype is None else _STORAGE_CODES.index(stype)
    labels = {**(attr or {}), **kwargs, **{key: value for key, value in settings.items() if value is not None}}
    return Symbol([(Node(VARIABLE, name, labels=labels_from(labels)), 0)])


def Group(symbols: Iterable[Symbol]) -> Symbol:
    """One symbol with the outputs of all of ``symbols``."""
    symbols = list(symbols)
    if not symbols or not all(isinstance(symbol, Symbol) for symbol in symbols):
        raise TypeError("Group takes a list of one or more Symbols.")
    return Symbol(head for symbol in symbols for head in symbol._heads)


def load(fname: File) -> Symbol:
    """The graph in a ``-symbol.json`` file of any version of MXNet. It may hold operators that gluonx cannot run."""
    return Symbol(read_graph(fname, finish_loaded))


def load_json(json_str: str) -> Symbol:
    """``load`` from the contents of a file."""
    if not isinstance(json_str, (str, bytes)):
        raise TypeError(f"load_json takes a string, not {type(json_str).__name__}.")
    return Symbol(from_json(json_str, lambda cause: OperatorError(f"Cannot load the graph: {cause}."), finish_loaded))
