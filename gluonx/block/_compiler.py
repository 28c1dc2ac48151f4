"""The programs that one block has been traced into."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..context import Context, current_context
from ..nd._cell import context_of
from ..nd._program import Program
from ..nd._state import STATE
from ..nd._trace import Structure, take_arrays


def trace_call(
    name: str, forward: Callable[..., Any], arrays: Sequence[Any], structure: Structure, ctx: Context, **options: Any
) -> Program:
    """The program of ``forward(*args, **kwargs)``, where ``structure`` is that pair without its ``arrays``."""

    def run(*inputs: Any) -> Any:
        args, kwargs = structure.rebuild(list(inputs))
        return forward(*args, **kwargs)

    return Program(name, run, arrays, ctx, **options)


class ProgramCache:
    """A program for each mode, and each set of shapes, dtypes and other arguments. Copies of it start empty."""

    def __init__(self) -> None:
        self._programs: dict[Any, Program] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ProgramCache, ()

    def clear(self) -> None:
        """Forget every program."""
        self._programs.clear()

    def call(self, block: Any, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run ``forward``, a method of ``block``, as a compiled program."""
        arrays, structure = take_arrays((args, kwargs))
        ctx = context_of(arrays) or current_context()
        types = tuple([(array._type.shape, array._type.dtype) for array in arrays])
        key = (structure, types, STATE.training, STATE.recording)
        try:
            program = self._programs.get(key)
        except TypeError as error:
            raise TypeError(
                f"{type(block).__name__} '{block.name}' is hybridized, so its arguments must be NDArrays or hashable "
                f"values ({error}). Convert arrays with nd.array()."
            ) from None
        if program is None or not program.is_current():

            def watched(*args: Any, **kwargs: Any) -> Any:
                if STATE.trace is not None:
                    STATE.trace.watch(block)
                return forward(*args, **kwargs)

            program = self._programs[key] = trace_call(type(block).__name__, watched, arrays, structure, ctx)
        return program(arrays, ctx)
