"""One parameter: a global array over its contexts, and another for its gradient."""

from __future__ import annotations

import functools
import operator
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _processes, initializer, nd, symbol
from .._core import (
    GRAD_REQS,
    Deferred,
    DeferredInitializationError,
    Kinds,
    Watched,
    active_dialect,
    active_export,
    active_place,
    active_trace,
    as_active_kind,
    as_kind,
    blocks_at,
    fork_safe_lock,
    is_np_array,
    is_np_shape,
    mark,
    serves_np,
    state_of,
    untraced,
    view_as,
)
from .._defaults import takes_device
from .._dtypes import FLOATS, as_dtype
from .._errors import UsageError
from .._parallel import GlobalArray, replica_devices
from ..context import Context, _as_context, cpu, current_context
from ..nd import NDArray

_STORAGE_TYPES = ("default", "row_sparse", "csr")
# The label by which a graph's variable says that its layer does not learn it: "no", or "never". MXNet ignores it.
TRAINED = "__trained__"
DEFAULT_INIT = initializer.Uniform()
# Kept apart from the parameters, which are copied and pickled.
_LOCKS: weakref.WeakKeyDictionary[Parameter, threading.RLock] = weakref.WeakKeyDictionary()


def as_contexts(ctx: Any) -> list[Context]:
    """A context, a sequence of them or None, as a list without repeats of contexts that exist."""
    contexts = list(dict.fromkeys(map(_as_context, ctx if isinstance(ctx, (list, tuple)) else [ctx])))
    if not contexts:
        raise UsageError("The list of contexts is empty. Give at least one, such as [cpu()].")
    for context in contexts:
        _ = context._device
    return contexts


def merge_shapes(first: Sequence[int] | None, second: Sequence[int]) -> tuple[int, ...] | None:
    """The shape that both describe, where a size of 0 or -1 is unknown, or None if they disagree."""
    if first is None:
        return tuple(second)
    if len(first) != len(second) or any(a != b and a > 0 and b > 0 for a, b in zip(first, second, strict=True)):
        return None
    return tuple(max(a, b) for a, b in zip(first, second, strict=True))


def _name_optional(label: str, then: str | None = None) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Let a constructor be called without its first argument, the name. ``then`` is a second that it must have."""

    def decorate(construct: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(construct)
        def named(self: Parameter, *args: Any, **kwargs: Any) -> None:
            if "name" not in kwargs and len(args) == (then is not None and then not in kwargs):
                self._is_unnamed, args = True, (label, *args)
            construct(self, *args, **kwargs)

        return named

    return decorate


class Parameter(Watched):
    """An array that a block learns, or keeps as state, with a copy and a gradient on each of its contexts.

    Args:
        name: A label. Identity is by object, so names need not be unique. If it is left out, the parameter is named
            after the block and the attribute that it is assigned to.
        grad_req: ``"write"`` replaces the gradient in each backward pass, ``"add"`` accumulates, ``"null"`` keeps none.
        shape: A size of -1 or 0 is unknown until the first forward pass, if ``allow_deferred_init`` is set.
        lr_mult, wd_mult: Factors on the optimizer's learning rate and weight decay.
        init: Its own initializer, which wins over the one given to ``Block.initialize``.
        differentiable: False keeps ``grad_req`` at ``"null"`` for good.
        stype: MXNet's storage type for it. Its arrays are dense.
        grad_stype: With ``"row_sparse"``, its gradient has the rows that were used, and lazy optimizers skip others.

    Example:
        >>> weight = gluon.Parameter(shape=(2,), init="ones")
        >>> weight.initialize()
        >>> with autograd.record():
        ...     y = 3 * weight.data()
        >>> y.backward()
        >>> print(weight.data().asnumpy(), weight.grad().asnumpy())
        [1. 1.] [3. 3.]
    """

    _guarded = ("_compile_epoch",)
    _exposed = ("grad_req", "lr_mult", "wd_mult")
    _compile_epoch = 0
    _from_first_process = False
    _is_np = False
    _is_unnamed = False
    # Whether it was made by `params.get`, or has been assigned to a block.
    _has_home = False
    _shows_minus_one = False
    _made_frozen = False
    _has_trainer = False
    # Set by a Trainer that shards it: whether its slices span all processes.
    _sliced_everywhere: bool | None = None
    # A weak reference to the highest block that has collected it, and that block's height.
    _collector: tuple[Any, int] = (None, -1)

    @_name_optional("weight")
    def __init__(
        self,
        name: str,
        grad_req: str = "write",
        shape: Any = None,
        dtype: Any = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Any = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        if stype not in _STORAGE_TYPES or grad_stype not in _STORAGE_TYPES:
            raise UsageError(f"Parameter '{name}': stype and grad_stype must be among {_STORAGE_TYPES}.")
        as_dtype(dtype)
        self.name = name
        self.lr_mult = lr_mult
        self.wd_mult = wd_mult
        self.init = init
        self._dtype = dtype
        self._shape: Any = None
        self._stype, self._grad_stype = stype, grad_stype
        self._differentiable = differentiable
        self._allow_deferred_init = allow_deferred_init
        self._data: Any = None
        self._grad: Any = None
        self._ctx_list: Any = None
        self._ctx_map: Any = None
        self._deferred_init: tuple[Any, ...] = ()
        self._var: Any = None
        self._trainer: Any = None
        self._made_frozen = grad_req == "null"
        self._grad_req = ""
        self.grad_req = grad_req
        if shape is not None:
            self.shape = shape
            self._shows_minus_one = -1 in np.ravel(shape)

    def __repr__(self) -> str:
        return f"Parameter {self.name} (shape={self.shape}, dtype={self.dtype})"

    def _collecting_block(self) -> Any:
        """The highest living block whose ``collect_params`` has had it, or None."""
        return self._collector[0] and self._collector[0]()

    def _label(self) -> str:
        """Its name for a message, and its path in the highest block that is running or has collected it."""
        paths = []
        for block in (self._collecting_block(), *blocks_at(active_place())[:1]):
            # The first table is far quicker to make, but has only attributes.
            for table in () if block is None else (block._collect_params_with_prefix, block._all_params):
                if path := next((key for key, each in table().items() if each is self), None):
                    paths.append(path)
                    break
        return f"'{self.name}'" + (f" ({max(paths, key=len)})" if paths else "")

    @property
    def grad_req(self) -> str:
        """``"write"``, ``"add"`` or ``"null"``. Changing it zeroes the gradient."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, req: str) -> None:
        if req not in GRAD_REQS:
            raise UsageError(f"Parameter {self._label()}: grad_req must be 'write', 'add' or 'null', not {req!r}.")
        req = req if self._differentiable else "null"
        if req != self._grad_req:
            self._grad_req = req
            if self._data is not None:
                self._init_grad(self._data)

    @property
    def dtype(self) -> Any:
        """The element type. Setting it is the same as ``cast``."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Any:
        """The shape. Setting it may fill in the sizes that are not yet known, and no others.

        Those read 0, or -1 in NumPy mode and if they were given so.
        """
        if self._shape and (self._shows_minus_one or is_np_shape()):
            return tuple(size or -1 for size in self._shape)
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        shape = tuple(max(operator.index(size), 0) for size in (shape if np.iterable(shape) else [shape]))
        with self._lock:
            merged = merge_shapes(self._shape, shape)
            if merged is None:
                raise UsageError(f"Parameter {self._label()} has shape {self._shape}, which does not fit {shape}.")
            self._shape = merged

    @property
    def _lock(self) -> threading.RLock:
        """Held while it gets its shape or its first values, so that threads which race to that all find the same."""
        return _LOCKS.get(self) or _LOCKS.setdefault(self, fork_safe_lock())

    @property
    def _has_contexts(self) -> bool:
        return bool(self._deferred_init) or self._data is not None  # in this order, as another thread may initialize it

    @property
    def _awaits_initialize(self) -> bool:
        return not self._has_contexts

    def _shape_is_known(self) -> bool:
        return self._shape is not None and all(size > 0 for size in self._shape)

    @takes_device
    def initialize(
        self, init: Any = None, ctx: Any = None, default_init: Any = DEFAULT_INIT, force_reinit: bool = False
    ) -> None:
        """Give it values on a context or a list of them, now or, if its shape is unknown, in the first forward pass.

        The initializer is ``init``, or else its own, or else ``default_init``, which defaults to ``Uniform()``.
        A ``Load`` that has its name comes before its own, so that biases and running statistics are loaded too.
        """
        if self._data is not None and not force_reinit:
            warnings.warn(
                f"Parameter '{self.name}' is already initialized and keeps its values. "
                "Pass force_reinit=True to replace them.",
                stacklevel=3,
            )
            return
        contexts = as_contexts(ctx)
        default_init = DEFAULT_INIT if default_init is None else default_init
        if init is None and isinstance(default_init, initializer.Load) and self.name in default_init.param:
            init = default_init
        init = next(choice for choice in (init, self.init, default_init) if choice is not None)
        initializer.create(init)  # a misspelt name fails here rather than in the first forward pass
        if not self._shape_is_known() and not self._allow_deferred_init:
            raise ValueError(
                f"Cannot initialize Parameter {self._label()}: its shape {self._shape} has unknown sizes. "
                "Give them, or create it with allow_deferred_init=True."
            )
        self._deferred_init = (init, contexts, default_init, None)
        if self._shape_is_known():
            self._finish_deferred_init()

    def _finish_deferred_init(self) -> None:
        with self._lock, untraced():
            if not self._deferred_init:
                return
            if not self._shape_is_known():
                raise self._not_ready()
            init, contexts, default_init, data = self._deferred_init
            if data is None:
                data = NDArray._zeros(self._shape, as_dtype(self._dtype), cpu())
                # Mixed and Load choose by name, so they have no single rule to stand as the parameter's own.
                own = {"__init__": init} if isinstance(init, (str, initializer.Initializer)) else {}
                chooser = default_init if own and isinstance(default_init, initializer.Initializer) else init
                shown = view_as(Kinds.np, data) if serves_np() else data
                initializer.create(chooser)(initializer.InitDesc(self.name, own), shown)
            self._init_impl(data, contexts)

    def _init_impl(self, data: NDArray, ctx_list: Sequence[Context]) -> None:
        with self._lock, untraced():
            data = view_as(NDArray, data).astype(self._dtype, copy=False)
            self._place(GlobalArray.copies_of(data, ctx_list))

    def _place(self, replicas: list[NDArray]) -> None:
        # SyncBatchNorm is traced differently when it has peers.
        if self._data is not None and (len(self._data) > 1) != (len(replicas) > 1):
            self._compile_epoch += 1
        self._ctx_list = [replica.context for replica in replicas]
        self._ctx_map = {ctx: position for position, ctx in enumerate(self._ctx_list)}
        self._init_grad(replicas)
        # Last, since a thread that finds the data uses it without the lock.
        self._data, self._deferred_init = GlobalArray(replicas), ()
        if self._from_first_process:
            self._take_first_processes_value()
        self._slice()

    def _adopt(self, data: NDArray, grad: NDArray | None) -> None:
        """Live in the memory of an array that is the user's, and have backward fill ``grad``."""
        self._place([data._twin()])
        if grad is not None and self._grad is not None:
            self._grad = GlobalArray([grad])
            self._mark(self._data)

    def _slice(self, value: NDArray | None = None) -> bool:
        """If a Trainer shards it, keep a slice on each device, of ``value`` or of its own. Returns whether it did."""
        if self._sliced_everywhere is None or self._data is None:
            return False
        with untraced():
            return self._data.slice(replica_devices(self._ctx_list, self._sliced_everywhere), value)

    def _distinct_data(self) -> list[NDArray]:
        """Its arrays, or one for all if they stand for one value that no device holds whole."""
        common = self._data.common(cpu()) if isinstance(self._data, GlobalArray) else None
        return list(self._data or ()) if common is None else [common]

    def _take_first_processes_value(self) -> None:
        """Give it the value that it has in process 0, now or when it is initialized. All processes must call this."""
        self._from_first_process = self._data is None
        if self._data is None:
            return
        if not _processes.agree((self._shape, as_dtype(self._dtype))):
            raise UsageError(f"Parameter {self._label()} differs in shape or dtype between the processes.")
        with untraced():
            self.set_data(_processes.from_first(self._reduce().asnumpy()))

    def _init_grad(self, replicas: Sequence[NDArray]) -> None:
        with untraced():
            wanted = self._grad_req != "null"
            self._grad = GlobalArray(map(self._no_gradient, replicas)) if wanted else None
            self._mark(replicas)

    def _no_gradient(self, data: NDArray) -> NDArray:
        kind = nd.sparse.RowSparseNDArray if self._grad_stype == "row_sparse" else NDArray
        return kind._zeros(data.shape, data._type.dtype, data.context)

    def _mark(self, replicas: Sequence[NDArray]) -> None:
        for data, grad in zip(replicas, self._grad or replicas, strict=True):
            mark(data, grad, self._grad_req)

    def _not_ready(self) -> RuntimeError:
        if self._deferred_init:
            return DeferredInitializationError(
                f"Parameter {self._label()} has no values yet, because its shape {self._shape} waits for the first "
                "forward pass. Run a batch through the network first, or give the layer in_units or in_channels. "
                "A block whose forward reads it must set its shape in infer_shape(self, *inputs)."
            )
        return RuntimeError(
            f"Parameter {self._label()} has not been initialized. Call initialize() or load_parameters() on the "
            "network. If you did, its block is not a child: assign that to an attribute, or put it in a Sequential."
        )

    def _check_and_get(self, arr_list: Any, ctx: Any) -> Any:
        """The array of ``arr_list`` for ``ctx``, or all of them if ``ctx`` is the type ``list``."""
        if arr_list is None:
            raise self._not_ready()
        if ctx is list:
            return list(arr_list)
        trace = active_trace()
        if trace is not None and arr_list is self._data:
            # The program refers to the parameter, and takes the right copy each time that it runs.
            trace.owners[id(arr_list[0])] = self
            trace.watch(self)
            return arr_list[0]
        if ctx is None:
            if len(arr_list) == 1:
                return arr_list[0]
            ctx = current_context()
        position = self._ctx_map.get(ctx)
        if position is None:
            raise RuntimeError(
                f"Parameter {self._label()} is not on {ctx}; it lives on {self._ctx_list}. "
                "Move the input with as_in_context(), or the network with reset_ctx()."
            )
        return arr_list[position]

    def _replica(self, ctx: Context | None) -> NDArray:
        return self._check_and_get(self._data, ctx)

    def _shards_on(self, contexts: list[Context]) -> GlobalArray[NDArray]:
        """Its global array, or the part of it on some of its contexts."""
        return self._data if self._ctx_list == contexts else GlobalArray(map(self._replica, contexts))

    def _operand(self, ctx: Context | None) -> Any:
        """What ``hybrid_forward`` receives: the array or, while its shape is unknown, a stand-in."""
        if self._data is None:
            shapes_only = (trace := active_trace()) is not None and trace.shapes_only
            if (self._deferred_init or shapes_only) and not self._shape_is_known():
                return Deferred(self.name, self._shape, lambda shape: self._settle(shape, ctx), NDArray, self._label)
            if shapes_only and not self._has_contexts:
                return nd.zeros(self._shape, dtype=self._dtype)
            self._finish_deferred_init()
        if Kinds.in_use and serves_np():
            self._is_np = True
        return self._replica(ctx)

    def _settle(self, shape: tuple[int, ...], ctx: Context | None) -> NDArray:
        self.shape = shape
        if not self._shape_is_known():
            raise self._not_ready()
        return self._operand(ctx)

    def _shown(self, arrays: Any) -> Any:
        """Its arrays as ``np``'s in NumPy mode and, for models that need no switch, once it has served such a call."""
        if not Kinds.in_use:
            return arrays
        self._is_np = self._is_np or active_dialect() == "np"
        return as_kind(Kinds.np, arrays) if is_np_array() or (self._is_np and active_dialect() is None) else arrays

    @takes_device
    def data(self, ctx: Context | None = None) -> NDArray:
        """Its array on ``ctx``. It sees later updates, and writing to it changes the model."""
        if self._data is None and self._shape_is_known():
            trace = active_trace()
            if self._deferred_init or (trace is not None and trace.shapes_only):
                return self._shown(self._operand(ctx))
        return self._shown(self._check_and_get(self._data, ctx))

    def list_data(self) -> list[NDArray]:
        """Its arrays, in the order of ``list_ctx``."""
        return self._shown(self._check_and_get(self._data, list))

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        """Its array on the context of ``row_id``. Storage is dense, so the other rows are there too."""
        return self.data(row_id.context)

    def list_row_sparse_data(self, row_id: NDArray) -> list[NDArray]:
        """The same as ``list_data``."""
        return self.list_data()

    def _gradients(self) -> Any:
        if self._data is not None and self._grad is None:
            raise RuntimeError(f"Parameter {self._label()} has no gradient, because its grad_req is 'null'.")
        return self._grad

    @takes_device
    def grad(self, ctx: Context | None = None) -> NDArray:
        """Its gradient on ``ctx``."""
        return self._shown(self._check_and_get(self._gradients(), ctx))

    def list_grad(self) -> list[NDArray]:
        """Its gradients, in the order of ``list_ctx``."""
        return self._shown(self._check_and_get(self._gradients(), list))

    def list_ctx(self) -> list[Context]:
        """The contexts that it lives on, or will once its shape is known."""
        if not self._has_contexts:
            raise self._not_ready()
        deferred = self._deferred_init
        return deferred[1] if self._data is None else self._ctx_list

    def zero_grad(self) -> None:
        """Set its gradient to 0 on every context."""
        for grad in self._grad or ():
            grad._write_zeros()

    def set_data(self, data: Any) -> None:
        """Set its value on every context, converted to its dtype. This settles an unknown shape."""
        if not self._has_contexts:
            raise UsageError(
                f"Parameter {self._label()} has not been initialized. Call initialize() before set_data()."
            )
        data = view_as(NDArray, data).detach() if isinstance(data, NDArray) else nd.array(data, dtype=self._dtype)
        self.shape = data.shape
        with self._lock:
            if self._data is None:
                self._init_impl(data, self._deferred_init[1])
                return
        with state_of(recording=False):
            if active_trace() is None and self._slice(data.astype(self._dtype, copy=False)):
                return
            for replica in self._data if active_trace() is None else [self._replica(data.context)]:
                replica._write(data.astype(self._dtype, copy=False).as_in_context(replica.context)._value)

    def _reduce(self) -> NDArray:
        """The mean of its copies, on ``cpu(0)``. Running statistics differ between contexts."""
        replicas = self._distinct_data() or self._check_and_get(self._data, list)
        if replicas[0] is not self._data[0]:
            return replicas[0]
        with untraced():
            if len(replicas) == 1 or replicas[0]._type.dtype not in FLOATS:
                return replicas[0].copyto(cpu())
            first, *others = (np.asarray(replica) for replica in replicas)
            if all(np.array_equal(first, other) for other in others):
                return replicas[0].copyto(cpu())
            return nd.array(np.mean([first, *others], axis=0, dtype=np.float64), cpu(), self._dtype)

    @takes_device
    def reset_ctx(self, ctx: Any) -> None:
        """Move it to a context or a list of them."""
        contexts = as_contexts(ctx)
        if self._data is not None:
            self._init_impl(self._reduce(), contexts)
        elif self._deferred_init:
            self._deferred_init = (self._deferred_init[0], contexts, *self._deferred_init[2:])
        else:
            raise ValueError(
                f"Cannot move Parameter {self._label()} before it is initialized. Use initialize(ctx=...)."
            )

    def reset_device(self, device: Any) -> None:
        """Gluon 2's name for ``reset_ctx``."""
        self.reset_ctx(device)

    def list_device(self) -> list[Context]:
        """Gluon 2's name for ``list_ctx``."""
        return self.list_ctx()

    def cast(self, dtype: Any) -> None:
        """Convert its values and gradients to ``dtype``."""
        unchanged = as_dtype(dtype) == as_dtype(self._dtype)
        self._dtype = dtype
        if self._data is None or unchanged:
            return
        with untraced():
            converted = [data.astype(dtype) for data in self._distinct_data()]
            is_common = self._data.common(cpu()) is not None
            self._data = GlobalArray.copies_of(converted[0], self._ctx_list) if is_common else GlobalArray(converted)
            if self._grad is not None:
                pairs = zip(self._data, self._grad, strict=True)
                self._grad = GlobalArray(
                    self._no_gradient(x) if g._is_unallocated() else g.astype(dtype) for x, g in pairs
                )
            self._mark(self._data)
        self._slice()
        self._compile_epoch += 1

    def _cast_with_block(self, dtype: Any) -> None:
        """``cast``, unless that would make floats of indices, counts or a mask, or round them."""
        if as_dtype(dtype) not in FLOATS or (as_dtype(self._dtype) in FLOATS and not self._has_indices_beyond(dtype)):
            self.cast(dtype)

    def _has_indices_beyond(self, dtype: Any) -> bool:
        # As in MXNet, indices are often kept as float32.
        source = self._data[0] if self._data else getattr(self, "value", None)
        if self._grad_req != "null" or source is None:
            return False
        values = np.asarray(source)
        with np.errstate(over="ignore"):
            are_indices = ((values >= 0) & (values <= 2**24) & (values == np.floor(values))).all()
            return bool(are_indices and (values.astype(as_dtype(dtype)) != values).any())

    def _load_problem(self, data: Any, cast_dtype: bool) -> str | None:
        """Why ``data`` cannot be its value, if it cannot."""
        if merge_shapes(self._shape, data.shape) is None:
            return f"has shape {data.shape}, but Parameter {self._label()} needs {self._shape}"
        if not cast_dtype and np.dtype(data.dtype) != (wanted := as_dtype(self._dtype)):
            return f"is {np.dtype(data.dtype)}, but Parameter {self._label()} is {wanted}; pass cast_dtype=True"
        return None

    def _contexts_for(self, ctx: Any) -> list[Context]:
        """Where a load puts it: on ``ctx``, or else where it is, or else on ``cpu(0)``."""
        return self.list_ctx() if self._has_contexts and ctx is None else as_contexts(cpu() if ctx is None else ctx)

    def _load_init(self, data: NDArray, ctx: Any, cast_dtype: bool = False, dtype_source: str = "current") -> None:
        """Take a loaded value, initialized or not. With ``ctx=None`` it stays where it is."""
        problem = self._load_problem(data, cast_dtype)
        if problem is not None:
            raise UsageError(f"The value {problem}.")
        contexts = self._contexts_for(ctx)
        if cast_dtype and dtype_source == "saved":
            self.cast(data.dtype)
        self.shape = data.shape
        if self._data is not None and set(contexts) == set(self._ctx_list):
            self.set_data(data)
        else:
            self._init_impl(data, contexts)

    def var(self) -> symbol.Symbol:
        """The variable that stands for it in graphs."""
        if (export := active_export()) is not None:
            return export.variable(self)
        described = self._describe(self.name)
        if self._var is None:
            self._var = described
        self._var._heads[0][0].labels |= described._heads[0][0].labels  # its shape or dtype may have changed
        return self._var

    def _describe(self, name: str) -> symbol.Symbol:
        init = self.init if isinstance(self.init, str | initializer.Initializer) else None
        settings = {"shape": self._shape, "dtype": self._dtype, "lr_mult": self.lr_mult, "wd_mult": self.wd_mult}
        variable = symbol.var(name, init=None if isinstance(init, FixedValue) else init, **settings)
        node = variable._heads[0][0]
        node.origin = self
        if not self._differentiable or isinstance(self, Constant):
            node.labels[TRAINED] = "never"
        elif self._made_frozen and self._grad_req == "null":
            node.labels[TRAINED] = "no"
        return variable

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_trainer": None, "_var": None, "_collector": (None, -1), "_sliced_everywhere": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._data is None:
            return
        self._data, self._grad = GlobalArray(self._data), self._grad and GlobalArray(self._grad)
        if [data.context for data in self._data] != self._ctx_list:  # its GPUs are absent here
            self._place(self._data[:1])
        elif self._data[0]._leaf is None:
            self._mark(self._data)


class Constant(Parameter):
    """A parameter that always starts at ``value`` and is never trained. It is saved with the others.

    The name may be left out, as in ``Constant(value)``.
    """

    @_name_optional("const", then="value")
    def __init__(self, name: str, value: Any) -> None:
        if isinstance(value, str):
            raise TypeError(f"Constant needs an array, not {value!r}. Write Constant(value) or Constant(name, value).")
        self.value = value if isinstance(value, NDArray) else as_active_kind(nd.array(value))
        super().__init__(name, "null", self.value.shape, self.value.dtype, init=FixedValue(self.value))

    def __repr__(self) -> str:
        return f"Constant {self.name} (shape={self.shape}, dtype={self.dtype})"

    @property
    def grad_req(self) -> str:
        """Always ``"null"``."""
        return "null"

    @grad_req.setter
    def grad_req(self, req: str) -> None:
        self._grad_req = "null"
        if req != "null":
            warnings.warn(f"Constant '{self.name}' is never trained, so its grad_req stays 'null'.", stacklevel=2)


class FixedValue(initializer.Initializer):
    """The initializer of a parameter that is made with its value."""

    def __init__(self, value: NDArray | np.ndarray) -> None:
        super().__init__()
        self.value = value

    def _init_weight(self, name: str, arr: NDArray) -> None:
        nd.array(self.value, arr.context, self.value.dtype).copyto(arr)
