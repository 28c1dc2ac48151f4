"""Watching one prediction of a network, and leaving the network as it was."""

from __future__ import annotations

import contextlib
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import jax

from .. import nd
from .._core import (
    ArrayType,
    Program,
    active_kind,
    context_of,
    map_leaves,
    state_of,
    take_arrays,
    trace_call,
    types_of,
    untraced,
    view_as,
)
from .._dtypes import as_dtype
from .._streams import STREAMS
from ..base import MXNetError
from ..context import Context, current_context
from ..memory import descendants, marked_scopes
from ..nd import NDArray
from ..parameter import Forthcoming, Parameter

if TYPE_CHECKING:
    from ._block import Block

_MARK = "call:"
_READS_VALUES = (MXNetError, jax.errors.JAXTypeError, jax.errors.JAXIndexError)


@dataclass(eq=False)
class Call:
    """One call of a block. ``outputs`` has the type of each array that it gave, under a key for that array's value."""

    block: Block
    path: str
    parent: Call | None
    children: list[Call] = field(default_factory=list)
    inputs: list[ArrayType] = field(default_factory=list)
    outputs: list[tuple[int, ArrayType]] = field(default_factory=list)


class Prediction(NamedTuple):
    """The calls in the order that they began, the program unless it had to run, and the parameters' shapes."""

    calls: list[Call]
    program: Program | None
    shapes: dict[Parameter, tuple[int, ...] | None]


def calls_of(eqn: Any) -> list[int]:
    """The positions of the calls that were running when an equation was traced, outermost first."""
    return [int(position) for position in marked_scopes(eqn, _MARK)]


def _restore(container: Any, before: Any) -> None:
    """Put back only what changed, as other threads may be reading the rest."""
    if isinstance(before, list):
        if len(container) != len(before) or any(map(operator.is_not, container, before)):
            container[:] = before
        return
    for key in container.keys() - before.keys() - {"_call_plan"}:  # another thread's first call may be using it
        del container[key]
    for key, value in before.items():
        if key not in container or container[key] is not value:
            container[key] = value


@contextlib.contextmanager
def borrowed(net: Block, parameters: Sequence[Parameter] = ()) -> Iterator[None]:
    """Undo what a forward does to the attributes of the blocks and ``parameters``, and to their lists and dicts."""
    owners = [net, *(block for _, block in descendants(net)), *parameters]
    held = [each for owner in owners for each in (vars(owner), *vars(owner).values()) if isinstance(each, (dict, list))]
    contents = [list(each) if isinstance(each, list) else dict(each) for each in held]
    try:
        yield
    finally:
        for container, before in zip(held, contents, strict=True):
            _restore(container, before)


@contextlib.contextmanager
def _streams_kept(is_traced: bool) -> Iterator[None]:
    keys, host = dict(STREAMS._next), STREAMS.host.bit_generator.state
    try:
        yield
    finally:
        STREAMS.host.bit_generator.state = host
        if not is_traced:  # a trace takes no keys, and another thread may have
            STREAMS._next = keys


def _twin(array: Any, is_traced: bool) -> Any:
    """An array that can be written to freely. One that is only a type becomes zeros, if values are needed."""
    if isinstance(array._type, jax.ShapeDtypeStruct):
        return array if is_traced else view_as(array._kind, nd.zeros(array.shape, array.context, array.dtype))
    return array if is_traced else array._wrap(array._value, array.context)


def _stand_in(parameter: Parameter, ctx: Context, is_traced: bool, settled: list[Parameter]) -> None:
    """Have a parameter do without values of its own, once its shape is known."""

    def finish() -> None:
        if parameter._data is not None:
            return
        if not parameter._shape_is_known():
            raise parameter._not_ready()
        with untraced():
            array = nd.NDArray._wrap(jax.ShapeDtypeStruct(parameter.shape, as_dtype(parameter.dtype)), ctx)
            vars(parameter).update(_data=[_twin(array, is_traced)], _ctx_list=[ctx], _ctx_map={ctx: 0})
        parameter._deferred_init = ()
        settled.append(parameter)

    if isinstance(parameter, Forthcoming):  # what it becomes here is undone
        parameter.trainers = weakref.WeakSet()
    if parameter._data is not None:
        parameter._data = [_twin(array, is_traced) for array in parameter._data]
        return
    vars(parameter).update(_deferred_init=(None, [ctx], None, None), _finish_deferred_init=finish)
    if parameter._shape_is_known():
        finish()


class Watcher:
    """Notes each call of a block, and runs it in a JAX name scope that holds its position."""

    is_recording = False

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._values: list[Any] = []  # kept, so that no other takes their ids
        self.paths: dict[int, str] = {}
        self._running: list[tuple[Call, contextlib.ExitStack]] = []
        self._scopes = contextlib.ExitStack()

    def begin(self, arrays: list[Any]) -> None:
        """The network is about to be called on ``arrays``."""

    def enter(self, call: Call, arrays: list[Any]) -> None:
        """``call`` begins, on ``arrays``."""
        call.inputs = types_of(arrays)

    def leave(self, call: Call, arrays: list[Any]) -> None:
        """``call`` ends, and gives ``arrays``."""
        call.outputs = list(zip(map(self.key_of, arrays), types_of(arrays), strict=True))

    def key_of(self, array: Any) -> Any:
        """What two arrays share if one is the other, passed on."""
        self._values.append(array._value)
        return id(self._values[-1])

    def before(self, block: Block, args: Sequence[Any]) -> None:
        """One of the network's blocks is about to run its forward."""
        call = Call(block, self.paths[id(block)], self._running[-1][0] if self._running else None)
        self.enter(call, _arrays_in(args))
        if call.parent is not None:
            call.parent.children.append(call)
        self._running.append((call, self._scopes.enter_context(contextlib.ExitStack())))
        self._running[-1][1].enter_context(jax.named_scope(f"{_MARK}{len(self.calls)}"))
        self.calls.append(call)

    def after(self, block: Block, output: Any) -> None:
        """The block has given ``output``."""
        while True:  # a forward may have caught its child's error
            call, scope = self._running.pop()
            scope.close()
            if call.block is block:
                return self.leave(call, _arrays_in(output))

    def watch(self, net: Block, args: Sequence[Any]) -> Any:
        """``net(*args)``, as plain Python. Other threads' calls of it run as usual."""
        self.calls, self._running = [], []
        self.paths = {id(block): path for path, block in reversed([(net.name, net), *descendants(net)])}
        with self._scopes:
            self._scopes.callback(WATCHER.reset, WATCHER.set(self))
            return net(*args)


WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def _arrays_in(nest: Any) -> list[Any]:
    return take_arrays(NDArray, nest)[0]


def predict(
    net: Block,
    inputs: Sequence[Any],
    runners: Sequence[Callable[[], Watcher]] = (Watcher,),
    initializes: bool = False,
    traces: bool = True,
) -> Prediction:
    """Trace ``net`` on arrays or ``jax.ShapeDtypeStruct``s or, if it reads values, run it under one of ``runners``.

    With ``initializes``, the parameters that were waiting for a first forward pass get their values afterwards.
    Without ``traces``, it always runs.
    """
    parameters = list(net.collect_params().values())
    ctx = context_of(_arrays_in(inputs)) or next((p._ctx_list[0] for p in parameters if p._data), current_context())

    def as_array(leaf: Any) -> Any:
        return active_kind()._wrap(leaf, ctx) if isinstance(leaf, jax.ShapeDtypeStruct) else leaf

    arrays, structure = take_arrays(NDArray, (map_leaves(as_array, tuple(inputs)), {}))

    def attempt(watcher: Watcher, is_traced: bool) -> Prediction:
        settled: list[Parameter] = []
        program = None
        # A trace keeps its writes to itself, so it can use the values that there are.
        replaced = [parameter for parameter in parameters if not is_traced or parameter._data is None]
        with borrowed(net, replaced), _streams_kept(is_traced):
            with state_of(recording=False):
                for parameter in replaced:
                    _stand_in(parameter, ctx, is_traced, settled)
                twins = [_twin(array, is_traced) for array in arrays]
            with state_of(recording=watcher.is_recording, training=False):
                if is_traced:
                    program = trace_call(
                        "summary",
                        lambda *args: watcher.watch(net, args),
                        structure,
                        types_of(arrays),
                        ctx,
                        shapes_only=True,
                        pooling=False,
                    )
                else:
                    watcher.begin(twins)
                    watcher.watch(net, structure.rebuild(twins)[0])
            shapes = {p: p.shape if p._shape_is_known() else None for p in net.collect_params().values()}
        for parameter in settled if initializes else ():
            if parameter._deferred_init:
                parameter.shape = shapes[parameter]
                parameter._finish_deferred_init()
        return Prediction(watcher.calls, program, shapes)

    for is_traced, make in [*[(True, Watcher)] * traces, *((False, each) for each in runners[:-1])]:
        with contextlib.suppress(*_READS_VALUES):  # any other cause comes again
            return attempt(make(), is_traced)
    return attempt(runners[-1](), False)
