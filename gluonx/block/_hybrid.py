"""HybridBlock, a block that can be compiled."""

from __future__ import annotations

import contextlib
import functools
import traceback
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from .. import nd, symbol
from .._core import (
    BaseArray,
    Deferred,
    Kinds,
    active_export,
    active_trace,
    as_active_kind,
    context_of,
    in_dialect,
    needs_nd,
    on_nd,
    take_arrays,
    trace_call,
    types_of,
)
from .._dtypes import FLOATS
from .._errors import NoValueError, UnsupportedMember, UsageError
from ..context import current_context
from ..nd import NDArray
from ..parameter import Parameter
from ._block import Block
from ._call_plan import KEEP
from ._calls import WATCHER
from ._export import Example, export, is_symbolic, run_on_symbols
from ._formats import Format, format_of
from ._through_graph import through_graph

# How MXNet kept, allocated and scheduled a graph. XLA decides these itself.
HINTS = ("clear", "static_alloc", "static_shape", "inline_limit", "forward_bulk_size", "backward_bulk_size")

# The `F` of a forward that is being traced. It has all that `nd` has, but MXNet's users ask `F is nd` to learn whether
# they may read values.
TRACED = ModuleType(nd.__name__, nd.__doc__)
vars(TRACED).update(vars(nd), __getattr__=functools.partial(getattr, nd))


class HybridBlock(Block):
    """A block that ``hybridize()`` turns into one compiled forward program and one compiled backward program.

    Define ``hybrid_forward(self, F, x, **params)``, which gets the operators of ``nd`` as ``F`` and the block's own
    parameters as arrays under their attribute names, or a plain ``forward(self, x)``. Either may read shapes, but not
    values. ``F is nd`` only where values can be read. A ``hybrid_forward`` that reads values only of arrays, or
    needs a size of 0 to be inferred, is given Symbols instead, and their graph is compiled.

    Example:
        >>> class Gated(nn.HybridBlock):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.gate = nn.Dense(3, activation="sigmoid")
        ...
        ...     def forward(self, x):
        ...         return x * self.gate(x)
        >>> net = Gated()
        >>> net.initialize()
        >>> net.hybridize()
        >>> net(nd.ones((2, 3))).shape
        (2, 3)
    """

    _is_hybrid = True
    _active = False

    optimize_for = UnsupportedMember("XLA optimizes every compiled block: call hybridize() instead.")

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("gluonx.") or cls._calls_users_code:
            return
        # The user's method may hand `np`'s arrays on to a built-in one. Layers with no such subclass skip the check.
        for base in cls.__mro__[1:]:
            method = vars(base).get("hybrid_forward")
            is_built_in = base.__module__.startswith("gluonx.") and base is not HybridBlock
            if method and is_built_in and not hasattr(method, "__wrapped__"):
                base.hybrid_forward = on_nd(method)  # type: ignore[attr-defined]

    def register_child(self, block: Block, name: str | None = None) -> None:
        if isinstance(block, Block) and not isinstance(block, HybridBlock):
            raise ValueError(
                f"Children of a HybridBlock must be HybridBlocks, and {type(block).__name__} '{block.name}' is not. "
                "Use HybridSequential in place of Sequential, or derive the parent from Block."
            )
        super().register_child(block, name)

    def hybridize(
        self,
        active: bool = True,
        backend: str | None = None,
        clear: bool = True,
        static_alloc: bool = False,
        static_shape: bool = False,
        inline_limit: int = 2,
        forward_bulk_size: int | None = None,
        backward_bulk_size: int | None = None,
        memory_budget: Any = KEEP,
        **kwargs: Any,
    ) -> None:
        """Compile the block from its next call on, or with ``active=False`` stop doing so.

        It is traced once for each mode and each set of input shapes, dtypes and non-array arguments. ``clear``,
        ``static_alloc``, ``static_shape``, ``inline_limit`` and the bulk sizes have no effect.
        ``memory_budget`` is as for ``Block.hybridize``.

        Example:
            >>> net = nn.Dense(4)
            >>> net.initialize()
            >>> net.hybridize()
            >>> y = net(nd.ones((2, 3)))  # compiles
            >>> y = net(nd.zeros((2, 3)))  # runs the same program
            >>> net.hybridize(False)  # back to plain Python, as for debugging
        """
        if backend is not None or kwargs.pop("backend_opts", None):
            raise UsageError(f"hybridize has no backend {backend!r}: XLA compiles every block. Leave it out.")
        if kwargs:
            raise TypeError(f"hybridize has no option {next(iter(kwargs))!r}. Its hints are: {', '.join(HINTS)}.")
        super().hybridize(active, memory_budget=memory_budget)
        self._active = active

    @property
    def _in_format(self) -> Format | None:
        """How the arguments of the last compiled call nest."""
        example = self._plan_calls().example
        if example is None:
            return None
        args, kwargs = example.structure.rebuild([symbol.var("data")] * len(example.types))
        return format_of([*args, *kwargs.values()], symbol.Symbol)

    @property
    def _out_format(self) -> Format | None:
        """How the outputs of its exported graph nest."""
        example = self._plan_calls().example
        return None if example is None else format_of(run_on_symbols(self, example)[0], symbol.Symbol)

    def _clear_cached_op(self) -> None:
        self._outdate()

    def infer_shape(self, *args: Any) -> None:
        """Settle deferred shapes from example inputs, computing nothing.

        Override it to set ``parameter.shape`` yourself where the operators cannot tell it.
        """
        arrays, structure = take_arrays(NDArray, (args, {}))
        ctx = context_of(arrays) or current_context()
        name, types = type(self).__name__, types_of(arrays)
        program = trace_call(name, self.forward, structure, types, ctx, shapes_only=True, pooling=False)
        program.writes.replay(None, ctx)  # such as the layers that the forward builds for these shapes
        self._has_run = True

    def infer_type(self, *args: Any) -> None:
        """Cast the parameters to the dtype of the first float input."""
        floats = [dtype for _, dtype in types_of(take_arrays(NDArray, args)[0]) if dtype in FLOATS]
        if floats:
            self.cast(floats[0].type)

    def export(self, path: Any, epoch: int = 0, remove_amp_cast: bool = True) -> tuple[str, str]:
        """Write ``path-symbol.json`` and ``path-0000.params``, which MXNet and ``SymbolBlock.imports`` load.

        The block must be hybridized and have run. The graph's input is ``data``, or ``data0``, ``data1`` and so on.
        An operation that MXNet's graphs cannot express is an error that names it, and so is a size from ``x.shape``
        that the graph would keep. Gives the names of the two files.
        """
        return export(self, self._example(), path, epoch, remove_amp_cast)

    def _example(self) -> Example:
        example = self._plan_calls().example
        if example is None:
            raise RuntimeError(
                f"{type(self).__name__} '{self.name}' has no graph yet. Call hybridize(), and run it once, before "
                "export()."
            )
        return example

    def _awaiting_shapes(self) -> Iterable[Parameter]:
        if type(self).infer_shape is HybridBlock.infer_shape:
            return ()
        return [p for p in self.collect_params().values() if p._deferred_init or p in self._reg_params.values()]

    def _compiled_method(self) -> str | None:
        if not self._active:
            return None
        # Where a class has both methods, `forward` is ordinary Python around the compiled `hybrid_forward`.
        return "forward" if type(self).hybrid_forward is HybridBlock.hybrid_forward else "hybrid_forward"

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Run ``hybrid_forward``, compiled if the block is hybridized. Symbols give symbols."""
        if is_symbolic(args, kwargs):
            return self._run_on_symbols(*args, **kwargs)
        plan = self._call_plan or self._plan_calls()
        if plan.compiled_method == "hybrid_forward" and active_trace() is None and WATCHER.get() is None:
            try:
                return plan.run_compiled(self, self._run_hybrid_forward, args, kwargs)
            except Exception as error:
                frames = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
                if HybridBlock._run_hybrid_forward.__code__ in frames:
                    # The program is cached under the same key, so later calls do not come here.
                    with contextlib.suppress(Exception):
                        read_value = isinstance(error, NoValueError)
                        as_graph = functools.partial(through_graph, self, self._run_on_symbols, read_value)
                        return plan.run_compiled(self, as_graph, args, kwargs)
                raise
        return self._run_hybrid_forward(*args, **kwargs)

    def _run_on_symbols(self, *args: Any, **kwargs: Any) -> Any:
        if Kinds.in_use and self._is_library("hybrid_forward") and needs_nd(args, kwargs):
            return in_dialect("library", self._run_on_symbols, args, kwargs)
        variables = {key: parameter.var() for key, parameter in self._reg_params.items()}
        with self.name_scope():
            return self.hybrid_forward(symbol, *args, **kwargs, **as_active_kind(variables))

    def _run_hybrid_forward(self, *args: Any, **kwargs: Any) -> Any:
        if is_symbolic(args, kwargs) and active_export() is None:
            return self._run_on_symbols(*args, **kwargs)
        if Kinds.in_use and self._is_library("hybrid_forward") and needs_nd(args, kwargs):
            return in_dialect("library", self._run_hybrid_forward, args, kwargs)
        F = nd if active_trace() is None and active_export() is None else TRACED
        if not self._reg_params:
            return self.hybrid_forward(F, *args, **kwargs)
        arrays = args if args and isinstance(args[0], BaseArray) else take_arrays(NDArray, (args, kwargs))[0]
        ctx = context_of(arrays) or current_context()
        params = {key: parameter._operand(ctx) for key, parameter in self._reg_params.items()}
        output = self.hybrid_forward(F, *args, **kwargs, **(as_active_kind(params) if Kinds.in_use else params))
        if isinstance(output, Deferred):
            raise output.unknown("returning it")
        return output

    def hybrid_forward(self, F: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the block's output with the operators of ``F``."""
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward(self, F, x) or forward(self, x).")
