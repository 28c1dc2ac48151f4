"""Telling someone at a terminal what a long wait is for. JAX's monitoring events announce each compilation."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
import time
from collections.abc import Hashable, Iterator
from typing import TextIO

import jax.monitoring

from ._forks import fork_safe_lock, is_cut_off

# In seconds.
SHOWN_AFTER = 3.0
REDRAWN_EVERY = 0.25
_MOST_CAUSES = 256
_STAGES = ("/jaxpr_to_mlir_module_duration", "/backend_compile_duration")

_causes: dict[str, str] = {}


class _Line:
    """One line of the terminal. It shows the oldest wait, which is the outermost."""

    def __init__(self) -> None:
        self._lock = fork_safe_lock()
        self._waits: dict[Hashable, tuple[str, float]] = {}
        self._drawn: tuple[TextIO, int] | None = None  # where, and how many columns
        self._is_watched = False

    def begin(self, key: Hashable, label: str) -> None:
        # A fork refuses to compile, so there a beginning would have no end.
        with contextlib.suppress(AttributeError, ValueError, RuntimeError), self._lock:  # no stream, or no thread
            if sys.stderr.isatty() and not is_cut_off():
                self._waits[key] = label, time.monotonic()
                if not self._is_watched:
                    threading.Thread(target=self._watch, args=[sys.stderr], name="gluonx progress", daemon=True).start()
                    self._is_watched = True

    def end(self, key: Hashable) -> None:
        with self._lock:
            self._waits.pop(key, None)
            if self._drawn and not self._waits:
                self._draw(self._drawn[0], "")

    def _watch(self, stream: TextIO) -> None:
        while True:
            time.sleep(REDRAWN_EVERY)
            with self._lock:
                if not self._waits:
                    self._is_watched = False
                    return
                label, start = next(iter(self._waits.values()))
                if (seconds := time.monotonic() - start) >= SHOWN_AFTER:
                    self._draw(stream, f"gluonx [{seconds:.0f} s] {label}")

    def _draw(self, stream: TextIO, text: str) -> None:
        # In ASCII each character takes one column, and a line that wrapped could not be cleared.
        shown = text.encode("unicode_escape").decode()[: _columns(stream) - 1]
        padded = shown.ljust(self._drawn[1] if self._drawn else 0)
        self._drawn = (stream, len(shown)) if shown else None
        with contextlib.suppress(OSError, ValueError):  # the terminal may have gone
            stream.write(f"\r{padded}\r")
            stream.flush()


def _columns(stream: TextIO) -> int:
    try:
        return os.get_terminal_size(stream.fileno()).columns or 80
    except (OSError, ValueError, AttributeError):
        return 80


_LINE = _Line()


@contextlib.contextmanager
def waiting_for(label: str) -> Iterator[None]:
    """If the block takes more than a few seconds and stderr is a terminal, show ``label`` there until it ends."""
    key = object()
    try:
        _LINE.begin(key, label)
        yield
    finally:
        _LINE.end(key)


def state_cause(name: str, cause: str) -> None:
    """Say why the programs of the kernel ``name`` are compiled next, such as "new input shapes (2, 3)"."""
    with _LINE._lock:
        _causes.pop(name, None)
        _causes[name] = cause
        if len(_causes) > _MOST_CAUSES:
            del _causes[next(iter(_causes))]


def _on_start(event: str, value: float, fun_name: str | int = "", **_: str | int) -> None:
    if event.endswith(_STAGES):
        name = re.sub(r"^jit\((.*)\)$", r"\1", str(fun_name), flags=re.DOTALL)
        cause = _causes.get(name) or _causes.get(re.sub("_(forward|backward)$", "", name))
        _LINE.begin((threading.get_ident(), event), f"compiling {name}: {cause or 'first call with these shapes'}")


def _on_end(event: str, duration_secs: float, **_: str | int) -> None:
    if event.endswith(_STAGES):
        _LINE.end((threading.get_ident(), event))


jax.monitoring.register_scalar_listener(_on_start)
jax.monitoring.register_event_duration_secs_listener(_on_end)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LINE.__init__)  # type: ignore[misc]  # the waits are the parent's
