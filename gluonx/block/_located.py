"""Making an error say in which block it happened, with the user's lines to the fore in its traceback."""

from __future__ import annotations

import dis
from types import TracebackType
from typing import Any

import jax

from .._core import NO_VALUE, active_trace
from .._errors import NotFiniteError, OperatorError
from ..base import MXNetError
from ..memory import descendants

_LIBRARIES = ("gluonx", "jax", "jaxlib", "flax")
_PLUMBING = (
    "gluonx.block.",
    "gluonx.nd.",
    "gluonx._core.",
    "gluonx._compiler.",
    "gluonx._parallel.",
    "gluonx.memory.",
    "jax.",
)
_READS_A_VALUE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


class _Place:
    """Where an error happened. It holds no block, so the error can still be pickled."""

    def __init__(self, error: Exception, block: Any) -> None:
        self.block = id(block)
        self.label = self.where = f"{type(block).__name__} '{block.name}'"
        self.message = _message_to_extend(error)
        self.note: str | None = None


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def _module(entry: TracebackType) -> str:
    return entry.tb_frame.f_globals.get("__name__", "")


def _message_to_extend(error: Exception) -> str | None:
    """The text of a library's complaint about its input. Users' own errors keep theirs, and get a note."""
    last = _entries(error)[-1]
    raised = last.tb_lasti >= 0 and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    if raised and _module(last).partition(".")[0] not in _LIBRARIES:
        return None
    if not isinstance(error, (MXNetError, TypeError, ValueError, IndexError)) or error.args != (str(error),):
        return None
    if isinstance(error, _READS_A_VALUE) and active_trace() is not None:
        return f"{NO_VALUE.format(where='is being traced for compilation')}\nJAX says: {error}"
    return str(error)


def locate(error: Exception, block: Any) -> None:
    """Note that ``error`` is leaving a call of ``block``. The outermost call has the last word on the path."""
    if isinstance(error, NotFiniteError):  # it names a layer that may be deep inside this block's program
        _shorten(error)
        return
    place = vars(error).get("_place")
    if place is None:
        place = vars(error)["_place"] = _Place(error, block)
    path = next((path for path, inner in descendants(block) if id(inner) == place.block), None)
    if path is not None:
        place.where = f"{path} ({place.label})"
    if place.message is None:
        notes = [note for note in getattr(error, "__notes__", ()) if note != place.note]
        place.note = f"In {place.where}."
        vars(error)["__notes__"] = [*notes, place.note]
        return
    error.args = (f"In {place.where}: {place.message}",)
    _shorten(error)


def _shorten(error: Exception) -> None:
    """Leave the frames that only pass calls on out of the traceback."""
    if jax.config.jax_traceback_filtering == "off":  # type: ignore[attr-defined]
        return
    kept = None
    for entry in reversed(_entries(error)):
        if not _module(entry).startswith(_PLUMBING):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = kept
    if isinstance(error, OperatorError):  # its cause has the same words
        error.__cause__ = None
