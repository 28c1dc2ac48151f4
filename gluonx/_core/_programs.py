"""The programs that one function has been traced into."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ..context import Context
from ._cache import Cache
from ._program import ArrayType, Program, trace_call
from ._state import STATE
from ._trace import Structure

# Two modes, and a short last batch in each, need four programs. Twice that many suggests a mistake.
_MANY_TRACES = 9


class _Key(NamedTuple):
    structure: Structure
    types: tuple[ArrayType, ...]
    modes: Hashable


class ProgramCache:
    """A bounded cache with a program for each combination of modes, shapes, dtypes and non-array arguments.

    ``name`` is what JAX calls the programs, and ``label`` what messages call the function.
    """

    def __init__(self, name: str, label: str) -> None:
        self._name, self._label = name, label
        self._programs: Cache[Program] = Cache()
        self._traces = 0
        self._latest: _Key | None = None

    def clear(self) -> None:
        """Forget every program."""
        self._programs.clear()
        self._latest = None

    def find(
        self,
        entry: str,
        forward: Callable[..., object],
        structure: Structure,
        types: Sequence[ArrayType],
        ctx: Context,
        pooling: bool | None = None,
        scopes: Callable[[], dict[int, str]] = dict,
    ) -> Program:
        """The program of ``forward`` for these arguments, traced now if there is none that is current.

        ``entry`` tells apart the functions that share the cache. See ``Trace`` for ``pooling`` and ``scopes``.
        """
        # A plain tuple in the form of ``_Key``, which is slower to build.
        key: tuple[Any, ...] = (
            structure,
            tuple(types),
            (entry, STATE.training, STATE.recording, ctx.device_typeid, pooling, STATE.policy),
        )
        try:
            program = self._programs.get(key)
        except TypeError as error:
            raise TypeError(
                f"{self._label} is compiled, so its arguments must be NDArrays or hashable values ({error}). "
                "Convert arrays with nd.array()."
            ) from None
        if program is not None and program.is_current():
            return program
        self._traces += 1
        if self._traces == _MANY_TRACES:
            cause = _cause(self._latest if program is None else None, _Key(*key))
            warnings.warn(f"{self._label} keeps being compiled again, because {cause}.", stacklevel=2)
        program = trace_call(self._name, forward, structure, types, ctx, pooling=pooling, scopes=scopes())
        self._latest = _Key(*key)
        return self._programs.add(key, program)


def _cause(earlier: _Key | None, key: _Key) -> str:
    if earlier is None:
        return "it is hybridized again, or its children, hooks or arrays are replaced, between calls. Do that once"
    if earlier.structure != key.structure:
        before, now = ([value for *_, value in each.structure.others] for each in (earlier, key))
        return f"its arguments that are not arrays change, from {before} to {now}. Pass numbers as NDArrays"
    old, new = (", ".join(f"{shape} {dtype}" for shape, dtype in each.types) for each in (earlier, key))
    return f"the shapes or dtypes of its inputs change, from {old} to {new}. Pad them to a few sizes"
