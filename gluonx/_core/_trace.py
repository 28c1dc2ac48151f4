"""Running code on arrays as a pure function.

Inside a trace, an array that was made outside it is captured when it is first touched: a proxy takes its place. Reads
come from the proxy and writes go to it, so whatever the code reaches (parameters, running statistics, an array in a
closure) turns into an input, and whatever it changes into an output, without being declared beforehand.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypedDict, Unpack

import jax
import numpy as np

from ..context import Context
from ._array import A, BaseArray
from ._buffer import Buffer
from ._pending import Value
from ._state import STATE, Changes, state_of


class Watched(Protocol):
    """A block or parameter that programs depend on. ``_compile_epoch`` rises with each change that outdates them."""

    _compile_epoch: int


class Owner(Watched, Protocol):
    """A parameter: it has one array on each of its contexts."""

    def list_ctx(self) -> list[Context]: ...

    def _replica(self, ctx: Context) -> BaseArray: ...


class Capture(NamedTuple):
    """An outside array, the parameter that it belongs to, if any, and its proxy."""

    original: BaseArray
    owner: Owner | None
    proxy: BaseArray


class TraceSettings(TypedDict, total=False):
    """The attributes of ``Trace`` that the maker of a ``Program`` may set."""

    is_program: bool
    shapes_only: bool
    axis_name: Hashable
    pooling: bool | None
    scopes: Mapping[int, str]


class Trace:
    """What one run of traced code has captured, written and drawn.

    ``supply(array, owner)`` gives a proxy's first value, and ``first_key()`` the key data of the first random key.
    """

    # Whether it can start again with 64-bit types on.
    restartable = False
    # Whether it becomes one of gluonx's own programs, rather than part of the user's JAX code.
    is_program = False
    # Whether only shapes are wanted, so that parameters need no values.
    shapes_only = False
    # The mapped axis that it runs under.
    axis_name: Hashable = None
    # Whether SyncBatchNorm pools over that axis. With None, it does if its parameters have several contexts.
    pooling: bool | None = None
    # JAX name scopes for blocks to run in, by their ids.
    scopes: Mapping[int, str] = MappingProxyType({})
    # Whether it has met a checkpoint that the compiler must keep.
    recomputes = False

    def __init__(
        self, ctx: Context, supply: Callable[[BaseArray, Owner | None], Value], first_key: Callable[[], jax.Array]
    ) -> None:
        self.ctx = ctx
        self.supply = supply
        self.first_key = first_key
        self.key: jax.Array | None = None
        self.recorded_outside: bool = STATE.recording if STATE.trace is None else STATE.trace.recorded_outside
        self.draws = 0
        self.captures: dict[int, Capture] = {}
        self.owners: dict[int, Owner] = {}
        self.watched: dict[int, Watched] = {}
        self.pooled: list[Owner] = []  # the running statistics of each SyncBatchNorm call that pools
        self.assigned: set[Buffer] = set()  # written in a way that gradients pass through

    def shared_settings(self) -> dict[str, object]:
        """The attributes that a trace within this one has too."""
        names = ("is_program", "shapes_only", "axis_name", "pooling", "owners", "watched")
        return {name: getattr(self, name) for name in names}

    def proxy(self, array: A) -> A:
        """The proxy of an outside array."""
        found = self.captures.get(id(array))
        if found is None:
            owner = self.owners.get(id(array))
            found = self.captures[id(array)] = Capture(array, owner, array._wrap(self.supply(array, owner), self.ctx))
        return found.proxy  # type: ignore[return-value]  # it has the class of the original

    def watch(self, thing: Watched) -> None:
        """Note that a change to ``thing`` outdates what is being traced."""
        self.watched[id(thing)] = thing

    def draw_keys(self, count: int) -> jax.Array:
        """Reserve ``count`` keys, the same that an untraced run would draw, and return the key data of the first."""
        if self.key is None:
            self.key = self.first_key()
        self.draws += count
        return self.key + np.array((0, self.draws - count), np.uint32)

    @contextmanager
    def running(self, **modes: Unpack[Changes]) -> Iterator[None]:
        """Make this the thread's trace. Its attributes are cleared when the block ends."""
        changes: Changes = {"trace": self, "paused_in_trace": False, **modes}
        try:
            with state_of(**changes):
                yield
        finally:
            # Arrays that outlive the trace refer to it, and would keep its captures alive.
            vars(self).clear()


@contextmanager
def untraced() -> Iterator[None]:
    """Compute real values, off the tape, even in the middle of a trace."""
    with state_of(trace=None, recording=False, paused_in_trace=False, export=None), jax.core.eval_context():
        yield


class Structure(NamedTuple):
    """Nested lists, tuples and dicts with the arrays taken out. It is hashable if their other contents are."""

    tree: jax.tree_util.PyTreeDef
    others: tuple[tuple[int, type, object], ...]  # each other leaf's position, type and value
    kind: type[BaseArray]  # the class of its arrays

    def rebuild(self, arrays: Sequence[object]) -> Any:
        """The nest again, around ``arrays``."""
        leaves = list(arrays)
        for position, _, value in self.others:
            leaves.insert(position, value)
        return self.tree.unflatten(leaves)


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, BaseArray)


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """``jax.tree.map`` with arrays as leaves. Flattening one would read its value and hand that to JAX."""
    return jax.tree.map(function, nest, is_leaf=_is_array)


def unwrapped(nest: Any) -> Any:
    """The nest with ``asjax()`` of each array."""
    return map_leaves(lambda leaf: leaf.asjax() if _is_array(leaf) else leaf, nest)


def take_arrays(kind: type[A], nest: Any) -> tuple[list[A], Structure]:
    """The arrays in a nest, with any ``jax.Array`` wrapped as a ``kind``, and the rest of it."""
    leaves, tree = jax.tree.flatten(nest, is_leaf=_is_array)
    arrays: list[A] = []
    others = []
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, BaseArray):
            arrays.append(leaf)  # type: ignore[arg-type]  # one call does not mix array types
        elif isinstance(leaf, jax.Array):
            arrays.append(kind(leaf))
        else:
            others.append((position, type(leaf), leaf))
    return arrays, Structure(tree, tuple(others), arrays[0]._kind if arrays else kind)
