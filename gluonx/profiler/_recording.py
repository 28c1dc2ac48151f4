"""The process's one recording: its settings, its events in Chrome's trace format, and JAX's part in it."""

from __future__ import annotations

import dataclasses
import json
import os
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from .._core import TIMERS, active_place, layer_at, runs_at_once
from ..formats import writing


@dataclasses.dataclass
class Settings:
    """The arguments of ``set_config``."""

    filename: Any = "profile.json"
    profile_all: bool = False
    profile_symbolic: bool = True
    profile_imperative: bool = True
    profile_memory: bool = True
    profile_api: bool = True
    continuous_dump: bool = True
    dump_period: float | None = None
    aggregate_stats: bool = False


def now() -> float:
    """The trace's clock, in microseconds."""
    return time.perf_counter_ns() / 1000


class Recording:
    """``events`` has all that was noted, and ``counted`` what has been since the statistics were last reset."""

    def __init__(self) -> None:
        self.settings = Settings()
        self.events: list[dict[str, Any]] = []
        self.counted: list[dict[str, Any]] = []
        self.is_on = self.is_paused = False
        self._jax_trace: tuple[tempfile.TemporaryDirectory[str], float] | None = None
        self._written = now()

    @property
    def is_running(self) -> bool:
        return self._timed in TIMERS

    def _wants(self, kind: str) -> bool:
        return bool(self.settings.profile_all or getattr(self.settings, f"profile_{kind}"))

    def note(self, phase: str, category: str, name: str, start: float, **details: Any) -> None:
        """Add an event, if the profiler is running."""
        if self.is_running:
            place = {"pid": os.getpid(), "tid": threading.get_native_id()}
            self.events.append({"ph": phase, "cat": category, "name": name, "ts": start, **place, **details})
            if self.settings.aggregate_stats:
                self.counted.append(self.events[-1])

    def follow_state(self) -> None:
        """Start or stop, as ``is_on`` and ``is_paused`` now ask."""
        wanted = self.is_on and not self.is_paused
        if wanted and not self.is_running:
            self._start_jax()
            TIMERS.append(self._timed)
            self._note_memory()
        elif self.is_running and not wanted:
            self._note_memory()
            TIMERS.remove(self._timed)
            self._stop_jax()

    def write(self) -> None:
        """Write the events so far to the file."""
        if self.is_running:  # JAX gives its events only when it stops
            self._stop_jax()
            self._start_jax()
        with writing(self.settings.filename) as file:
            file.write(json.dumps({"traceEvents": self.events, "displayTimeUnit": "ms"}).encode())
        self._written = now()

    def _timed(self, name: str, is_operator: bool, run: Callable[[], Any]) -> Any:
        if not runs_at_once() or not self._wants("imperative" if is_operator else "symbolic"):
            return run()
        start = now()
        results = jax.block_until_ready(run())  # or the time would be that of queueing it
        duration, layer = now() - start, layer_at(active_place())
        self.note("X", "operator", name, start, dur=duration, **({"args": {"layer": layer}} if layer else {}))
        period = self.settings.dump_period
        if period and self.settings.continuous_dump and now() - self._written > period * 1e6:
            self._written = now()
            self.write()
        return results

    def _note_memory(self) -> None:
        if self._wants("memory"):
            size = sum(array.nbytes for array in jax.live_arrays())
            self.note("C", "Device Storage", "Memory", now(), args={"Memory": size})

    def _start_jax(self) -> None:
        if self._wants("api"):
            options, folder = jax.profiler.ProfileOptions(), tempfile.TemporaryDirectory()
            options.python_tracer_level = 0  # it would note every call of every Python function
            jax.profiler.start_trace(folder.name, profiler_options=options)
            self._jax_trace = folder, now()

    def _stop_jax(self) -> None:
        if self._jax_trace is None:
            return
        (folder, start), self._jax_trace = self._jax_trace, None
        with folder:
            jax.profiler.stop_trace()
            for path in Path(folder.name).rglob("*.xplane.pb"):
                self.events += [
                    {"ph": "X", "cat": "XLA", "name": event.name, "pid": plane.name, "tid": line.name}
                    | {"ts": start + event.start_ns / 1000, "dur": event.duration_ns / 1000}
                    for plane in jax.profiler.ProfileData.from_file(str(path)).planes
                    for line in plane.lines
                    for event in line.events
                ]


RECORDING = Recording()
