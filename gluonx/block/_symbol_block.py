"""SymbolBlock, a block made from a graph."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax

from .. import initializer, nd, symbol
from .._compiler import NODE_SCOPE, layer_scope
from .._core import (
    Deferred,
    active_export,
    active_trace,
    context_of,
    is_recording,
    is_training,
    leaves_of,
    map_leaves,
    on_nd,
    take_arrays,
)
from .._defaults import takes_device
from .._dtypes import FLOAT32, FLOATS, as_dtype
from .._errors import OperatorError, UsageError
from .._parallel import normalize_pooled, pools
from ..context import current_context
from ..formats import VARIABLE, File, Node, name_of, nodes_of, variables_of
from ..nd import NDArray
from ..parameter import TRAINED, Parameter, ParameterDict, read_named, without_roles
from ..symbol import (
    BATCH_NORMS,
    absent_labels,
    activated,
    declared_shape,
    entry_of,
    evaluate,
    form_of,
    from_text,
    infer_dtypes,
    label_sources,
    options_for,
    options_of,
    rebuilt,
    refuse_unsupported,
    run_node,
    states_of,
    usual_initializer,
    with_subgraphs,
)
from ._checkpoints import check_pair
from ._export import Example, is_symbolic
from ._formats import Format, format_of, positions_for
from ._hybrid import HybridBlock
from ._op_hooks import SYNC, Compute

_LEARNED = ("weight", "bias", "gamma", "beta", "moving_mean", "moving_var", "parameters")


def _is_symbol(leaf: Any) -> bool:
    return isinstance(leaf, symbol.Symbol)


def _groups_as_lists(nest: Any, what: str) -> Any:
    def split(leaf: Any) -> Any:
        if not _is_symbol(leaf):
            raise UsageError(f"The {what} of a SymbolBlock must be Symbols, not {type(leaf).__name__}.")
        leaf = leaf.as_nd_ndarray()
        return list(leaf) if len(leaf) > 1 else leaf

    return map_leaves(split, nest[0] if isinstance(nest, (list, tuple)) and len(nest) == 1 else nest)


class SymbolBlock(HybridBlock):
    """A graph as a block, which is compiled unless you call ``hybridize(False)``.

    Args:
        outputs: A symbol, or nested lists of them. A group gives a list.
        inputs: The variables that calls give, in order. The graph's other variables become its parameters.
        params: Parameters to use for the variables of their names, such as those of the block that made the graph.
    """

    _given_format: Format | None = None

    def __init__(self, outputs: Any, inputs: Any, params: ParameterDict | None = None) -> None:
        super().__init__()
        self._prefix = ""
        self._params = ParameterDict("", params)
        outputs = _groups_as_lists(outputs, "outputs")
        results, positions = leaves_of(outputs), itertools.count()
        self._layout = map_leaves(lambda _: next(positions), outputs)
        self._graph = symbol.Group(results)
        inputs = _groups_as_lists(inputs, "inputs")
        self._given_format = format_of([inputs] if _is_symbol(inputs) else inputs, symbol.Symbol)
        given = [entry_of(each, "An input")[0] for each in leaves_of(inputs)]
        if any(node.op != VARIABLE for node in given):
            raise UsageError("The inputs of a SymbolBlock must be variables, made by sym.var(name).")
        self._input_names = [node.name for node in given]
        refuse_unsupported(self._graph._heads)
        # For each variable in order: the position of an input, the key of a parameter, or None for an absent label.
        self._sources = self._make_parameters(given, params)
        start = len(os.path.commonprefix(list(self._params)))  # noqa: RUF071, as these are not paths
        self._reg_params = {key[start:]: parameter for key, parameter in self._params.items()}
        forms = (form_of(node.op) for node in with_subgraphs(self._graph._heads))
        self._compiles = self._active = all(form is None or form.compiles for form in forms)

    def _make_parameters(self, given: list[Node], shared: ParameterDict | None) -> list[int | str | None]:
        nodes = nodes_of(self._graph._heads)
        variables, states = [node for node in nodes if node.op == VARIABLE], states_of(nodes)
        uses = _uses(nodes)
        declared = {node.name: dtype for node, dtype in infer_dtypes(given, {}).items()}
        dtypes = infer_dtypes(nodes, {node: declared[node.name] for node in variables if node.name in declared})
        offered = {id(parameter): key for key, parameter in (shared or {}).items()}
        sources: dict[Node, int | str | None] = {}
        learned = [node for node in variables if any(role in _LEARNED for _, role in uses.get(node, ()))]
        absent = absent_labels(self._graph._heads, self._input_names, learned)
        for node in sorted(variables, key=states.__contains__):
            key = offered.get(id(node.origin), node.name)
            if node.name in self._input_names:
                sources[node] = self._input_names.index(node.name)
            elif self._params._get_impl(key) is not None:
                sources[node] = key
            elif node in absent:
                sources[node] = None
            else:
                sources[node] = key
                settings = _settings(node, uses.get(node, []), dtypes.get(node, FLOAT32), node in states)
                self._params.get(key, allow_deferred_init=True, **settings)
        return [sources[node] for node in variables]

    @staticmethod
    @takes_device
    def imports(
        symbol_file: File,
        input_names: str | Sequence[str],
        param_file: File | None = None,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> SymbolBlock:
        """The model in a ``-symbol.json`` file, with the parameters of a ``.params`` file in their saved dtypes.

        ``input_names`` are the variables that calls give: usually ``"data"``, or ``["data0", "data1"]``.
        """
        graph = symbol.load(symbol_file)
        refuse_unsupported(graph._heads, f"The graph in {name_of(symbol_file)}")
        check_pair(graph, symbol_file, param_file)
        values = None if param_file is None else without_roles(read_named(param_file))
        names = [input_names] if isinstance(input_names, str) else list(input_names)
        variables = graph.list_inputs()
        if names and not set(names) & set(variables):
            free = [name for name in variables if name not in (values or ())]
            raise UsageError(f"The graph in {name_of(symbol_file)} has no input {names}. Its first are {free[:5]}.")
        block = SymbolBlock(graph, [symbol.var(name) for name in names])
        if values is not None and param_file is not None:
            options = (allow_missing, ignore_extra, True, "saved")
            block._load({key: x for key, x in values.items() if key not in names}, name_of(param_file), ctx, *options)
            for parameter in block.params.values():
                if as_dtype(parameter.dtype) not in FLOATS:
                    parameter._differentiable, parameter.grad_req = False, "null"
        return block

    @property
    def _cached_graph(self) -> tuple[list[symbol.Symbol], symbol.Symbol]:
        return list(map(symbol.var, self._input_names)), self._graph

    @property
    def _in_format(self) -> Format:
        return self._given_format or [0] * len(self._input_names)

    @_in_format.setter
    def _in_format(self, value: Format) -> None:
        positions_for(value, len(self._input_names))  # a call may nest its arrays in any way, so only the count binds
        self._given_format = value

    @property
    def _out_format(self) -> Format:
        return format_of(self._layout, int)

    @_out_format.setter
    def _out_format(self, value: Format) -> None:
        self._layout = positions_for(value, len(self._graph))
        self._clear_cached_op()

    def __repr__(self) -> str:
        counts = f"{len(self._input_names)} -> {len(self._graph)}"
        return f"{type(self).__name__}(\n  {self._graph!r} : {counts}\n)"

    def hybridize(self, active: bool = True, *args: Any, **kwargs: Any) -> None:
        super().hybridize(active, *args, **kwargs)
        self._active = active and self._compiles

    def cast(self, dtype: Any) -> None:
        """Cast the parameters, except that float32 stands in for a 16-bit float in batch normalization."""
        narrow = as_dtype(dtype) in FLOATS and as_dtype(dtype).itemsize == 2
        uses = _uses(nodes_of(self._graph._heads))
        for node, parameter in self._parameters().items():
            in_norm = any(user.op in BATCH_NORMS for user, _ in uses.get(node, ()))
            parameter._cast_with_block("float32" if narrow and in_norm else dtype)

    def _parameters(self) -> dict[Node, Parameter]:
        pairs = zip(variables_of(self._graph._heads), self._sources, strict=True)
        return {node: self._params[key] for node, key in pairs if isinstance(key, str)}

    def _pool_batch_norms(self) -> None:
        """Have each BatchNorm node act as SyncBatchNorm. Other holders of the graph keep it as it was."""
        self._graph = symbol.Symbol(rebuilt(self._graph._heads, lambda node, inputs: None))
        for node in nodes_of(self._graph._heads):
            if node.op in BATCH_NORMS:
                node.labels[SYNC] = "True"
        self._clear_cached_op()

    def _example(self) -> Example:
        unknown: list[Any] = [None] * len(self._input_names)
        structure = take_arrays(NDArray, ((0,) * len(unknown), {}))[1]._replace(others=())
        example = self._plan_calls().example or Example(self.forward, structure, unknown, None)
        return example._replace(names=self._input_names)

    @on_nd
    def forward(self, *args: Any) -> Any:  # type: ignore[override]
        """Run the graph on arrays or, given symbols, put them in place of its inputs."""
        symbolic = is_symbolic(args, {})
        flat = args if active_export() is not None or not symbolic else _groups_as_lists(list(args), "inputs")
        inputs = leaves_of(flat)
        if len(inputs) != len(self._input_names):
            raise UsageError(f"{type(self).__name__} takes the inputs {self._input_names}, but got {len(inputs)}.")
        outputs = self._compose(inputs) if symbolic else self._evaluate(inputs)
        return map_leaves(outputs.__getitem__, self._layout)

    def _compose(self, inputs: list[Any]) -> list[Any]:
        given = {
            node: [entry_of(inputs[key] if isinstance(key, int) else self._params[key].var(), "An input")]
            for node, key in zip(variables_of(self._graph._heads), self._sources, strict=True)
            if key is not None
        }
        return [symbol.Symbol([head]) for head in rebuilt(self._graph._heads, lambda node, _: given.get(node))]

    def _evaluate(self, inputs: list[Any], around: Callable[[Compute], Compute] = lambda compute: compute) -> list[Any]:
        """The outputs, as a list. ``around`` may add to what is done for each node."""
        ctx = context_of(take_arrays(NDArray, inputs)[0]) or current_context()
        nodes = nodes_of(self._graph._heads)
        positions, parameters = {node: position for position, node in enumerate(nodes)}, self._parameters()

        def synchronized(node: Node, arrays: list[Any]) -> Any:
            if not is_training() or not (node.op == "_contrib_SyncBatchNorm" or SYNC in node.labels):
                return None
            options = {"eps": 1e-3, "momentum": 0.9, "fix_gamma": True, "axis": 1} | options_of(node)
            owners = [parameters.get(source) for source, _ in node.inputs[1:]]
            if options.get("use_global_stats") or None in owners[2:]:
                return None
            if not pools(parameters[node.inputs[3][0]]):
                alone = Node("BatchNorm", node.name, options=node.options)
                return form_of("BatchNorm").run(alone, arrays) if "ndev" in options else None  # type: ignore[union-attr]
            if len(node.outputs) > 1:
                raise OperatorError(f"The node '{node.name}' cannot both pool its statistics and output them.")
            queue = self._plan_calls().rendezvous[positions[node]]
            return normalize_pooled(f"SyncBatchNorm '{node.name}'", queue, owners, arrays, options)

        def compute(node: Node, arrays: list[Any]) -> list[Any]:
            with jax.named_scope(layer_scope(NODE_SCOPE, node.name)) if active_trace() else contextlib.nullcontext():
                pooled = synchronized(node, arrays)
                return run_node(node, arrays) if pooled is None else activated(node, [pooled])

        sources = dict(zip((node for node in nodes if node.op == VARIABLE), self._sources, strict=True))
        with ctx:
            values = {
                node: inputs[source] if isinstance(source, int) else self._params[source]._operand(ctx)
                for node, source in sources.items()
                if source is not None
            }
            labels = label_sources(nodes, sources.keys() - values.keys())
            values |= {source: self._absent_label(variable) for source, variable in labels.items()}
            return evaluate(self._graph._heads, values, around(compute))

    def _absent_label(self, node: Node) -> Deferred:
        if is_recording():
            raise UsageError(
                f"The graph ends in a loss that needs '{node.name}' for its gradient. Add that to the inputs, or cut "
                "the loss off with get_internals()."
            )
        return Deferred(node.name, None, nd.zeros, nd.NDArray)


def _uses(nodes: list[Node]) -> dict[Node, list[tuple[Node, str]]]:
    """For each variable, the nodes that take it, and as which of their inputs."""
    found: dict[Node, list[tuple[Node, str]]] = {}
    for node in nodes:
        form = form_of(node.op)
        roles = form and form.inputs(options_for(form, node))
        for (source, _), role in zip(node.inputs, roles or [""] * len(node.inputs), strict=False):
            if source.op == VARIABLE:
                found.setdefault(source, []).append((node, role))
    return found


def _is_constant(node: Node, uses: list[tuple[Node, str]]) -> bool:
    # MXNet made an initializer for each Constant, and named it so.
    by_mxnet = re.fullmatch(r"Constant_.*_\d+", node.labels.get("__init__", ""))
    is_blocked = bool(uses) and all(user.op == "BlockGrad" for user, _ in uses)
    return bool(by_mxnet) or is_blocked or node.labels.get(TRAINED) == "never"


def _settings(node: Node, uses: list[tuple[Node, str]], dtype: Any, is_state: bool) -> dict[str, Any]:
    """The arguments of the parameter for a variable."""
    fixed = is_state or dtype not in FLOATS or _is_constant(node, uses)
    grad_req = "null" if fixed or TRAINED in node.labels else "write"
    settings = {"shape": declared_shape(node), "dtype": dtype.type, "grad_req": grad_req, "differentiable": not fixed}
    for key in ("lr_mult", "wd_mult"):
        settings[key] = from_text(node.labels.get(f"__{key}__", "1.0"))
        if not isinstance(settings[key], (int, float)):
            raise OperatorError(f"The {key} of the variable '{node.name}' is not a number: {settings[key]!r}.")
    usual = [usual_initializer(*use) for use in uses[:1]]
    for description in (*usual, node.labels.get("__init__")):
        # A file may name an initializer of its author's, which loaded parameters do not need.
        with contextlib.suppress(ValueError, TypeError, LookupError, RecursionError):
            settings["init"] = initializer.create(description) if description else settings.get("init")
    return settings
