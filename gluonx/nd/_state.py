"""What each thread is doing: recording, training, tracing."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._trace import Trace


class _State(threading.local):
    recording: bool = False
    training: bool = False
    trace: Trace | None = None
    # JAX differentiates a trace as a whole, so `autograd.pause` inside one has to stop gradients itself.
    paused_in_trace: bool = False
    # Whether JAX code is being put on the tape.
    following_jax: bool = False
    # While a block is being written as a graph, every operator gives a symbol.
    export: Any = None


STATE = _State()
NO_VALUE = (
    "This array has no value to read, because it {where}. Compiled code sees only shapes and dtypes. "
    "Use operators such as F.where in place of Python tests on values, return the array and read it outside, "
    "or run the block without hybridize()."
)


@contextmanager
def state_of(**changes: Any) -> Iterator[None]:
    """Change this thread's state for the length of a ``with`` block."""
    before = {name: getattr(STATE, name) for name in changes}
    vars(STATE).update(changes)
    try:
        yield
    finally:
        vars(STATE).update(before)
