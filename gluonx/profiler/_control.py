"""Setting the profiler up, starting and stopping it, and getting its results."""

from __future__ import annotations

import atexit
import dataclasses
import json

from .._errors import UsageError
from ._recording import RECORDING, Settings
from ._statistics import SORT_KEYS, as_table, statistics


def _check(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def _check_process(profile_process: str) -> None:
    if profile_process != "worker":
        raise UsageError(f"There are no servers, so profile_process cannot be {profile_process!r}. Leave it out.")


def set_config(*, profile_process: str = "worker", **kwargs: object) -> None:
    """Say what to record, and where. What is left out gets its default.

    Args:
        filename: Where ``dump`` writes, ``profile.json`` by default.
        profile_imperative, profile_symbolic: Whether to time operators, and compiled blocks and graphs.
        profile_memory: Whether to note the bytes of all arrays whenever the profiler starts or stops.
        profile_api: Whether to add JAX's own trace, which has XLA's kernels and compilations.
        profile_all: Turns on those four, which are also on by default.
        aggregate_stats: Whether to keep statistics for ``dumps``. It is off by default.
        continuous_dump: Whether the file is written, without ``dump``, at a stop and at exit. It is on by default.
        dump_period: With that, it is also written after each so many seconds.
    """
    _check_process(profile_process)
    known = [field.name for field in dataclasses.fields(Settings)]
    if unknown := kwargs.keys() - set(known):
        raise UsageError(f"set_config has no option {min(unknown)!r}. It takes: {', '.join(known)}.")
    RECORDING.settings = Settings(**kwargs)  # type: ignore[arg-type]


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Start the profiler with ``"run"``, or stop it with ``"stop"``."""
    _check_process(profile_process)
    _check("state", state, "run", "stop")
    was_on = RECORDING.is_on
    RECORDING.is_on, RECORDING.is_paused = state == "run", False
    RECORDING.follow_state()
    atexit.unregister(set_state)
    if RECORDING.is_on:
        atexit.register(set_state)
    elif was_on and RECORDING.settings.continuous_dump:
        RECORDING.write()


def pause(profile_process: str = "worker") -> None:
    """Record nothing until ``resume``."""
    _check_process(profile_process)
    RECORDING.is_paused = True
    RECORDING.follow_state()


def resume(profile_process: str = "worker") -> None:
    """Go on after ``pause``."""
    _check_process(profile_process)
    RECORDING.is_paused = False
    RECORDING.follow_state()


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Write the events as a trace for Perfetto or Chrome. If ``finished``, stop, and leave them out of later files."""
    _check_process(profile_process)
    if finished:
        RECORDING.is_on = False
        RECORDING.follow_state()
    RECORDING.write()
    if finished:
        RECORDING.events = []


def dumps(reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False) -> str:
    """The statistics, as a ``"table"`` or as ``"json"``. Without ``aggregate_stats`` the text is empty.

    ``sort_by`` is ``"total"``, ``"avg"``, ``"min"``, ``"max"`` or ``"count"``. ``reset`` starts them afresh.
    """
    _check("format", format, "table", "json")
    _check("sort_by", sort_by, *SORT_KEYS)
    if not RECORDING.settings.aggregate_stats:
        return ""
    found = statistics(RECORDING.counted, sort_by, ascending)
    if reset:
        RECORDING.counted = []
    return as_table(found) if format == "table" else json.dumps(found | {"Unit": {"Time": "ms", "Memory": "kB"}})


def profiler_set_config(mode: str = "symbolic", filename: str = "profile.json") -> None:
    """The older ``set_config``. With the mode ``"symbolic"``, only compiled blocks and graphs are timed."""
    _check("mode", mode, "symbolic", "all")
    set_config(filename=filename, profile_imperative=mode == "all")


def profiler_set_state(state: str = "stop") -> None:
    """The older name of ``set_state``."""
    set_state(state)


def dump_profile() -> None:
    """The older name of ``dump``."""
    dump()
