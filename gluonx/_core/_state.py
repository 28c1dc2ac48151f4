"""What each thread is doing: recording, training, tracing. Other packages ask through the functions here."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict, Unpack

if TYPE_CHECKING:
    from ._mixed import Policy
    from ._places import Place
    from ._symbolic import Exporter
    from ._trace import Trace

# The array type that the running call is written for. "library" is gluonx's own code, called with `np`'s arrays.
Dialect: TypeAlias = Literal["nd", "np", "library"]


class _State(threading.local):
    recording: bool = False
    training: bool = False
    trace: Trace | None = None
    place: Place | None = None
    # Whether operators are compiled at their first call, so that timing them gives their speed in constant use.
    is_hot: bool = False
    # JAX differentiates a trace as a whole, so `autograd.pause` inside one has to stop gradients itself.
    paused_in_trace: bool = False
    # Whether the tape is installed as JAX's interpreter, to record the user's own JAX code.
    following_jax: bool = False
    # While a block is being written as a graph, every operator gives a symbol.
    export: Exporter | None = None
    # The two switches of `npx.set_np`, which count outside any call that has a dialect.
    np_shape: bool = False
    np_array: bool = False
    dialect: Dialect | None = None
    # The class attribute is the default for all threads. An instance attribute overrides it for one.
    policy: Policy | None = None


class Changes(TypedDict, total=False):
    """What ``state_of`` can change."""

    recording: bool
    training: bool
    trace: Trace | None
    place: Place | None
    is_hot: bool
    paused_in_trace: bool
    export: Exporter | None
    dialect: Dialect | None
    policy: Policy | None


STATE = _State()
NO_VALUE = (
    "This array has no value to read, because it {where}. Compiled code sees only shapes and dtypes. "
    "Use operators such as F.where in place of Python tests on values, return the array and read it outside, "
    "or run the block without hybridize()."
)


def is_recording() -> bool:
    """Whether operators are being recorded for backward."""
    return STATE.recording


def is_training() -> bool:
    """Whether layers such as Dropout and BatchNorm behave as in training."""
    return STATE.training


def active_trace() -> Trace | None:
    """The trace that this thread is running, if any."""
    return STATE.trace


def active_export() -> Exporter | None:
    """The graph that this thread is writing a block as, if any."""
    return STATE.export


def active_dialect() -> Dialect | None:
    """What the call that this thread is in is written for, if it has come from NumPy mode."""
    return STATE.dialect


def active_policy() -> Policy | None:
    """The mixed precision that this thread's operators run in, if any."""
    return STATE.policy


def set_default_policy(policy: Policy | None) -> None:
    """Set the mixed precision of all threads, except inside ``state_of(policy=...)``."""
    _State.policy = policy


@contextmanager
def state_of(**changes: Unpack[Changes]) -> Iterator[None]:
    """Change this thread's state for the length of a ``with`` block."""
    own = vars(STATE)
    before = {name: own[name] for name in changes if name in own}
    own.update(changes)
    try:
        yield
    finally:
        for name in changes:
            own.pop(name, None)
        own.update(before)
