"""Block, the base of every layer and model."""

from __future__ import annotations

import contextlib
import functools
import itertools
import warnings
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import jax

from .._core import (
    Kinds,
    Watched,
    active_trace,
    as_active_kind,
    context_of,
    dialect_for,
    fork_safe_lock,
    in_dialect,
    in_scope,
    is_sharded,
    move_to,
    place_of,
)
from .._defaults import takes_device
from .._dtypes import SUPPORTED
from .._errors import UsageError
from ..formats import name_of
from ..memory import descendants
from ..nd import NDArray
from ..parameter import (
    A_DICT,
    DEFAULT_INIT,
    Parameter,
    ParameterDict,
    load_into,
    read_named,
    without_roles,
    write_named,
)
from . import _model_files, _saving, _selecting, _sharing
from ._call_plan import KEEP, SETTINGS, CallPlan, budget_setting, remat_setting
from ._calls import WATCHER
from ._export import is_symbolic
from ._hooks import HookHandle
from ._located import locate
from ._naming import NameScope, place
from ._profile import Profile, profile
from ._summary import Summary, summarize

_NO_SCOPE = contextlib.nullcontext()
_PLANNING = fork_safe_lock()
_OWN_ATTRIBUTES = frozenset({"_children", "_reg_params", "_params", "_resting_budget", *SETTINGS})
# The ids of the blocks whose own `infer_shape` this thread is running.
_INFERRING: ContextVar[frozenset[int]] = ContextVar("inferring", default=frozenset())
_CONTAINERS = (list, tuple, dict, deque, SimpleNamespace, ParameterDict)


def indented(text: str) -> str:
    """``text`` with every line but the first moved in by two spaces."""
    return text.replace("\n", "\n  ")


class Block(Watched):
    """A layer or a model. Subclass it, assign child blocks and parameters to attributes, and define ``forward``.

    Args:
        prefix: The start of its parameters' names. By default it is the class's name and a number.
        params: Another block's parameters, to use in place of new ones.

    Example:
        >>> class Residual(nn.Block):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.dense = nn.Dense(3)
        ...
        ...     def forward(self, x):
        ...         return x + self.dense(x)
        >>> net = Residual()
        >>> net.initialize()
        >>> net(nd.ones((2, 3))).shape
        (2, 3)
    """

    _is_layer = True
    _guarded = ("_compile_epoch", "_children", "_reg_params")
    _hook_tables = ("_forward_hooks", "_forward_pre_hooks")
    _unguarded: ClassVar[tuple[str, ...]] = ("_call_plan", "_has_run", "_warned_of", *_hook_tables)
    _compile_epoch = 0
    _has_run = False
    _is_hybrid = False
    _calls_users_code = False
    _remat_setting: SimpleNamespace | None = None
    _budget_setting: SimpleNamespace | None = None
    _resting_budget: SimpleNamespace | None = None  # after hybridize(False)
    _op_hook: tuple[Callable[..., Any], bool] | None = None
    _call_plan: CallPlan | None = None
    _warned_of: frozenset[str] = frozenset()  # patterns of `collect_params`

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        if not isinstance(prefix, str | None) or not isinstance(params, ParameterDict | None):
            cure = " To fill a container, call its add(layer, ...)." if isinstance(prefix, Block | list) else ""
            raise TypeError(f"{type(self).__name__}: prefix must be a string, and params a ParameterDict.{cure}")
        self._empty_prefix = prefix == ""
        self._prefix, self._params = place(prefix, params, self._alias())
        self._name = self._prefix.removesuffix("_")
        self._scope = NameScope(self._prefix, self._params, self._empty_prefix)
        self._children: OrderedDict[str, Block] = OrderedDict()
        self._reg_params: dict[str, Parameter] = {}
        self._params._attributes = self._reg_params
        self._forward_hooks: OrderedDict[Any, Callable[..., Any]] = OrderedDict()
        self._forward_pre_hooks: OrderedDict[Any, Callable[..., Any]] = OrderedDict()

    def _alias(self) -> str:
        return type(self).__name__.lower()

    @property
    def prefix(self) -> str:
        """The start of its parameters' names."""
        return self._prefix

    @property
    def name(self) -> str:
        """Its prefix without the final underscore."""
        return self._name

    @property
    def params(self) -> ParameterDict:
        """Its own parameters, without its children's."""
        return self._params

    def name_scope(self) -> NameScope:
        """A ``with`` block in which new blocks are named under this one."""
        return self._scope

    def __repr__(self) -> str:
        children = [(key, value) for key, value in vars(self).items() if isinstance(value, Block)]
        lines = "\n".join(f"  ({key}): {indented(repr(child))}" for key, child in children)
        return f"{type(self).__name__}(\n{lines}\n)"

    def __setattr__(self, name: str, value: Any) -> None:
        present = vars(self).get(name)
        if isinstance(present, (Block, Parameter)) and not isinstance(value, type(present)):
            raise TypeError(
                f"{type(self).__name__}.{name} is a {type(present).__name__} and cannot become a "
                f"{type(value).__name__}. To replace a child with another kind, `del` the attribute first."
            )
        if isinstance(value, (Block, Parameter)) and "_children" not in vars(self):
            raise AttributeError(f"{type(self).__name__} must call super().__init__() before it sets '{name}'.")
        if isinstance(value, Block):
            self.register_child(value, name)
        elif isinstance(value, Parameter):
            _sharing.register(self, name, value)
        super().__setattr__(name, value)
        if name in SETTINGS and self._call_plan is not None:
            self._call_plan.decide(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_call_plan"}

    def _plan_calls(self) -> CallPlan:
        """Its ``CallPlan``, which the first call makes."""
        with _PLANNING:  # threads that drive different contexts must find the same one
            if self._call_plan is None:
                self._call_plan = CallPlan(self)
            return self._call_plan

    def _compiled_method(self) -> str | None:
        """The name of the method that runs as a program, if it is hybridized."""
        return None

    def infer_shape(self, *args: Any) -> None:
        """Override it to set the ``shape`` of this block's own deferred parameters from the inputs of ``forward``.

        It is called before the first forward pass, if a size is still unknown.
        """
        if unknown := [key for key, parameter in self._reg_params.items() if not parameter._shape_is_known()]:
            raise NotImplementedError(
                f"{type(self).__name__} must define infer_shape(self, *inputs) to set the shape of {unknown[0]}."
            )

    def _awaiting_shapes(self) -> Iterable[Parameter]:
        """The parameters for whose sake a subclass's ``infer_shape`` is called."""
        return () if type(self).infer_shape is Block.infer_shape else self._reg_params.values()

    def _settle_own_shapes(self, args: tuple[Any, ...]) -> None:
        """Give deferred parameters the shapes that a subclass knows, before the first forward pass."""
        if id(self) in _INFERRING.get():
            return
        parameters = list(self._awaiting_shapes())
        if not all(parameter._shape_is_known() for parameter in parameters):
            token = _INFERRING.set(_INFERRING.get() | {id(self)})
            try:
                self.infer_shape(*args)
            finally:
                _INFERRING.reset(token)
        for parameter in parameters:
            if parameter._shape_is_known():
                parameter._finish_deferred_init()

    def _outdate(self) -> None:
        """Have every compiled program that ran this block traced again."""
        if active_trace() is None:
            self._compile_epoch += 1

    def register_child(self, block: Block, name: str | None = None) -> None:
        """Make ``block`` a child, under ``name`` or the next number. Assigning it to an attribute does this too."""
        if not isinstance(block, Block):
            raise UsageError(f"A child of {type(self).__name__} must be a Block, not {block!r}.")
        if name is None:
            name = next(key for key in map(str, itertools.count(len(self._children))) if key not in self._children)
        self._children[name] = block

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call ``hook(block, inputs)`` before each forward. A hybridized parent compiles it too."""
        return HookHandle._of(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call ``hook(block, inputs, output)`` after each forward. A hybridized parent compiles it too."""
        return HookHandle._of(self._forward_hooks, hook)

    def register_op_hook(self, callback: Callable[[str, str, NDArray], Any] | None, monitor_all: bool = False) -> None:
        """Call ``callback(array's name, operator, array)`` for each result in the hybridized blocks of this tree.

        With ``monitor_all`` it gets the inputs too. Those blocks then run as graphs, node by node, until you pass None.
        """
        self.apply(lambda block: setattr(block, "_op_hook", callback and (callback, monitor_all)))

    def apply(self, fn: Callable[[Block], Any]) -> Self:
        """Call ``fn`` on every block of the tree, children first, and return this one."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """Its and its descendants' parameters, keyed by name. The result can be indexed by path too.

        ``select`` is a regular expression, matched from the start of paths such as ``features.0.weight``, or of names
        such as ``net0_dense0_weight``. One that matches nothing warns.

        Example:
            >>> net = nn.HybridSequential()
            >>> net.add(nn.Dense(4), nn.Dense(2))
            >>> net.collect_params()["1.bias"] is net[1].bias
            True
            >>> list(net.collect_params(".*weight").by_path())
            ['0.weight', '1.weight']
        """
        self._warn_of_unregistered()
        groups: list[Iterable[tuple[str, Parameter]]] = [
            self.params.items(),
            [(p.name, p) for p in self._reg_params.values()],
        ]
        height = 0
        for child in self._children.values():
            groups.append((inner := child.collect_params(select=None)).items())
            height = max(height, getattr(inner, "_height", 0) + 1)
        distinct: dict[int, tuple[str, Parameter]] = {}
        for key, parameter in itertools.chain(*groups):
            distinct.setdefault(id(parameter), (key, parameter))
        pairs = list(distinct.values())
        found = ParameterDict(self._params.prefix)
        for key, parameter in _selecting.selected(self, pairs, select) if select else pairs:
            found.update({key: parameter})
        found._collected_by(self, height)
        return found

    def share_parameters(self, shared: ParameterDict | Mapping[str, Parameter] | None) -> Self:
        """Use the parameters of ``shared`` in place of its own that have the same paths, and return this block.

        ``shared`` is another block's ``collect_params()`` or ``params``, or a dict by path. Paths that this block lacks
        get a warning. Call it before making a Trainer.
        """
        if shared is not None:
            _sharing.share(self, shared)
        return self

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute, such as ``grad_req`` or ``lr_mult``, of every parameter in the tree."""
        self.collect_params().setattr(name, value)

    def zero_grad(self) -> None:
        """Set the gradient of every parameter in the tree to 0."""
        self.collect_params().zero_grad()

    def _warn_of_unregistered(self) -> None:
        children = set(map(id, self._children.values()))
        for key in {path.partition(".")[0]: None for path, each in self._contained(Block) if id(each) not in children}:
            warnings.warn(
                f'"{type(self).__name__}.{key}" is an unregistered container of Blocks, which collect_params() and '
                "initialize() pass over. Use nn.Sequential, or register_child() for each.",
                stacklevel=3,
            )

    def _contained(self, kind: type) -> Iterator[tuple[str, Any]]:
        """What its lists, tuples and dicts hold of this kind, with paths such as ``layers.0``."""
        for key, value in vars(self).items():
            if isinstance(value, _CONTAINERS) and key not in _OWN_ATTRIBUTES:
                yield from _items_in(value, kind, key)

    def _reachable(self) -> list[tuple[str, Block]]:
        """Itself, its descendants and the blocks in their lists and dicts, once each, with paths that end in a dot."""
        found = [("", self), *((f"{path}.", inner) for path, inner in descendants(self))]
        seen = {id(inner) for _, inner in found}
        for path, holder in found:
            for key, held in holder._contained(Block):
                tree = [("", held), *((f"{tail}.", inner) for tail, inner in descendants(held))]
                # A list is how a child refers to its parent.
                if id(held) not in seen and all(inner is not holder for _, inner in tree):
                    found += [(f"{path}{key}.{tail}", inner) for tail, inner in tree]
                    seen |= {id(inner) for _, inner in tree}
        return list({id(inner): (path, inner) for path, inner in reversed(found)}.values())[::-1]

    def _highest_collector(self) -> Block | None:
        """The highest block that has collected its first parameter, as ``initialize`` and a Trainer's list do."""
        blocks = itertools.chain([self], (inner for _, inner in descendants(self)))
        first = next((parameter for block in blocks for parameter in block._reg_params.values()), None)
        return None if first is None else first._collecting_block()

    def _all_params(self) -> dict[str, Parameter]:
        """Every parameter by path, also those that are no attribute or that ``collect_params`` passes over."""
        return _saving.by_path(self)

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """Its and its descendants' parameters by attribute path, such as ``features.0.weight``."""
        prefix += "." if prefix else ""
        found = {prefix + key: parameter for key, parameter in self._reg_params.items()}
        for key, child in self._children.items():
            found.update(child._collect_params_with_prefix(prefix + key))
        return found

    @takes_device
    def initialize(
        self, init: Any = DEFAULT_INIT, ctx: Any = None, verbose: bool = False, force_reinit: bool = False
    ) -> None:
        """Initialize every parameter on a context or a list of them. See ``ParameterDict.initialize``.

        Example:
            >>> net = nn.Dense(4)
            >>> net.initialize(mx.init.Xavier())
            >>> y = net(nd.ones((2, 3)))  # the first input settles the weight's shape
            >>> net.weight.shape
            (4, 3)
        """
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    @takes_device
    def reset_ctx(self, ctx: Any) -> None:
        """Move every parameter to a context or a list of them."""
        self.collect_params().reset_ctx(ctx)

    def reset_device(self, device: Any) -> None:
        """Gluon 2's name for ``reset_ctx``."""
        self.reset_ctx(device)

    def cast(self, dtype: Any) -> None:
        """Convert the parameters of the whole tree to ``dtype``. A float dtype leaves integers and masks alone."""
        for child in self._children.values():
            child.cast(dtype)
        for parameter in (*self.params.values(), *self._reg_params.values()):
            parameter._cast_with_block(dtype)

    def hybridize(self, active: bool = True, *, memory_budget: Any = KEEP, **kwargs: Any) -> None:
        """Compile the HybridBlocks in the tree, or stop. A plain Block's own ``forward`` stays ordinary Python.

        With a ``memory_budget``, each recorded call of this block is compiled whole, and recomputes as little as it
        must for its activations to fit. It is bytes, a size such as ``"2GiB"``, ``"min"``, or a ``memory.Plan``.
        It lasts until another is given, or None.
        """
        budget = self._budget_setting or self._resting_budget
        if memory_budget is None:
            budget = None
        elif memory_budget is not KEEP:
            if not active:
                raise UsageError("A memory_budget needs compiling, so it cannot go with hybridize(False).")
            budget = budget_setting(self, memory_budget)
        self._budget_setting, self._resting_budget = (budget, None) if active else (None, budget)
        self._outdate()
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def remat(self, policy: Any = None) -> Self:
        """Keep only this block's inputs for backward, and run its forward again there. Returns the block.

        Its recorded calls are compiled, hybridized or not. Gradients, dropout masks, running statistics and names stay
        as they were. ``policy`` is one of ``jax.checkpoint_policies``, or its name, and says what else to keep.
        """
        self._remat_setting = remat_setting(policy)
        self._outdate()
        return self

    def summary(self, *inputs: Any) -> Summary:
        """Show each block's output shapes, parameter count, FLOPs and activation memory for these inputs.

        It traces a prediction and computes nothing, unless the forward reads values; FLOPs are then left out.
        """
        return summarize(self, inputs)

    def profile(self, *inputs: Any, repeats: int = 3) -> Profile:
        """Show each block's time and memory in a training step on these inputs. The result can also ``plot()`` them.

        ``inputs`` are the arguments of a call, such as a batch of shape ``(batch, ...)``. Each operator is compiled and
        timed alone, so a hybridized step is faster than the total. The figures are from the fastest of ``repeats``
        steps. Parameters, gradients, running statistics and random numbers stay as they were.
        """
        return profile(self, inputs, repeats)

    def save_parameters(self, filename: Any, deduplicate: bool = False) -> None:
        """Write the parameters under their attribute paths, in MXNet's format unless the name ends in .safetensors.

        Copies on several contexts are averaged. A shared parameter is written under each of its paths or, with
        ``deduplicate``, under the last. Those that are kept in lists and dicts are written too.

        Example:
            >>> net = nn.Dense(4, in_units=3)
            >>> net.initialize()
            >>> net.save_parameters("net.params")
            >>> sorted(nd.load("net.params"))
            ['bias', 'weight']
        """
        parameters = _saving.to_save(self)
        write_named(filename, _saving.deduplicated(parameters) if deduplicate else parameters)

    @takes_device
    def load_parameters(
        self,
        filename: Any,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read a parameter file, whether its keys are paths or names. A load that fails changes nothing.

        Args:
            ctx: Where to put the parameters. By default they stay where they are, or go to ``cpu(0)``.
            allow_missing: Leave parameters that the file lacks as they are.
            ignore_extra: Skip keys that match no parameter.
            cast_dtype: Accept other dtypes. ``dtype_source`` says which wins: ``"current"`` or ``"saved"``.

        Example:
            >>> nd.save("net.params", {"weight": nd.ones((4, 3)), "bias": nd.zeros(4)})
            >>> net = nn.Dense(4)
            >>> net.load_parameters("net.params")  # in place of initialize()
            >>> net.weight.shape
            (4, 3)
        """
        self._load(read_named(filename), name_of(filename), ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)

    @takes_device
    def load_dict(
        self,
        param_dict: Mapping[str, Any],
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """``load_parameters`` from a dict of NDArrays, JAX arrays or NumPy arrays."""
        self._load(param_dict, A_DICT, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)

    def _load(self, values: Mapping[str, Any], source: str, ctx: Any, allow_missing: bool, *options: Any) -> None:
        values = _saving.from_gluon2(self, without_roles(values))
        with _saving.expecting(self, values):
            parameters = _saving.keyed_like(self, values, source, allow_missing)
            load_into(parameters, values, source, ctx, allow_missing, *options)

    def save(self, prefix: Any) -> Any:
        """Write ``prefix-model.params``, and ``prefix-model.json`` with the blocks' names and which are hybridized."""
        _model_files.save(self, prefix)

    def load(self, prefix: Any) -> Any:
        """Take over what ``save`` wrote, here or in MXNet, for a network of the same structure."""
        _model_files.load(self, prefix)

    def save_params(self, filename: Any) -> None:
        """The older form of ``save_parameters``, whose keys are names without this block's prefix."""
        warnings.warn("save_params is deprecated. Use save_parameters.", stacklevel=2)
        self.collect_params().save(filename, strip_prefix=self.prefix)

    @takes_device
    def load_params(
        self, filename: Any, ctx: Any = None, allow_missing: bool = False, ignore_extra: bool = False
    ) -> None:
        """The older name of ``load_parameters``."""
        warnings.warn("load_params is deprecated. Use load_parameters.", stacklevel=3)
        self.load_parameters(filename, ctx, allow_missing, ignore_extra)

    def _is_library(self, *methods: str) -> bool:
        """Whether those of these methods that it has are gluonx's own, and so written for ``nd``."""
        homes = (getattr(getattr(self, name, self.forward), "__module__", "") for name in methods)
        return not self._calls_users_code and all(home.startswith("gluonx.") for home in homes)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if Kinds.in_use:
            is_library = self._is_library("forward", "hybrid_forward") and not (
                self._forward_hooks or self._forward_pre_hooks
            )
            if dialect := dialect_for(is_library, args, kwargs):
                return in_dialect(dialect, functools.partial(Block.__call__, self), args, kwargs)
        if trace := active_trace():
            trace.enter(self)
        for hook in tuple(self._forward_pre_hooks.values()):
            hook(self, args)
        watcher = WATCHER.get()
        watcher = watcher if watcher and id(self) in watcher.paths else None
        if watcher:
            watcher.before(self, args)
        here = place_of(self)
        try:
            move_to(here)
            with in_scope() if trace else _NO_SCOPE:
                if is_symbolic(args, kwargs):
                    output = self.forward(*args, **kwargs)
                elif watcher:
                    if not self._has_run:
                        self._settle_own_shapes(args)
                    output = self.forward(*args, **kwargs)
                else:
                    output = (self._call_plan or self._plan_calls()).call(self, args, kwargs)
        except Exception as error:
            locate(error, self)
            raise
        finally:
            move_to(here[1])
        if type(output) is not NDArray:
            output = _as_arrays(output, args)
            output = as_active_kind(output) if Kinds.in_use and not is_symbolic(args, kwargs) else output
        if not self._has_run and not is_symbolic(args, kwargs):
            self._has_run = True
        for hook in tuple(self._forward_hooks.values()):
            hook(self, args, output)
        if watcher:
            watcher.after(self, output)
        return output

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the block's output from NDArrays."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(self, x).")


def _as_arrays(output: Any, args: tuple[Any, ...]) -> Any:
    """What a forward returned, with the results of JAX code as NDArrays, as compiling it would give them."""
    if isinstance(output, jax.Array) and output.dtype in SUPPORTED:
        return NDArray(output, None if is_sharded(output) else context_of(args))  # which refuses shards
    if type(output) in (list, tuple, dict):
        items = output.values() if isinstance(output, dict) else output
        wrapped = [_as_arrays(item, args) for item in items]
        if any(new is not old for new, old in zip(wrapped, items, strict=True)):
            return dict(zip(output, wrapped, strict=True)) if isinstance(output, dict) else type(output)(wrapped)
    return output


def _items_in(container: Any, kind: type, path: str) -> Iterator[tuple[str, Any]]:
    container = vars(container) if isinstance(container, SimpleNamespace) else container
    for key, item in container.items() if isinstance(container, (dict, ParameterDict)) else enumerate(container):
        if isinstance(item, kind):
            yield f"{path}.{key}", item
        elif isinstance(item, _CONTAINERS):
            yield from _items_in(item, kind, f"{path}.{key}")
