"""The programs that one function has been traced into."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ..context import Context, current_context
from ..nd._cell import context_of
from ..nd._meeting import Meetings
from ..nd._mixed import MIXED
from ..nd._program import ArrayType, Program, trace_call, types_of
from ..nd._state import STATE
from ..nd._trace import Structure, take_arrays
from ._together import run_program

# Two modes, and a short last batch in each, need four programs. Twice that many suggests a mistake.
_MANY_TRACES = 9


class ProgramCache:
    """A program for each mode, and each set of shapes, dtypes and other arguments. Copies of it start empty.

    ``name`` is what JAX calls the programs, and ``label`` what messages call the function.
    """

    def __init__(self, name: str, label: str) -> None:
        self._name, self._label = name, label
        self._programs: dict[Any, Program] = {}
        self._meetings = Meetings()
        self._traces = 0
        self.example: Any = None  # the last call that was traced, for `export`

    @classmethod
    def of(cls, block: Any) -> ProgramCache:
        """An empty cache named after a block."""
        return cls(type(block).__name__, f"{type(block).__name__} '{block.name}'")

    def __reduce__(self) -> tuple[Any, ...]:
        return ProgramCache, (self._name, self._label)

    def clear(self) -> None:
        """Forget every program."""
        self._programs.clear()

    def find(
        self,
        forward: Callable[..., Any],
        structure: Structure,
        types: Sequence[ArrayType],
        ctx: Context,
        pooling: bool | None = None,
        scopes: Callable[[], dict[int, str]] = dict,
    ) -> Program:
        """The program for these arguments, traced now if there is none that is current. See ``Trace`` for the rest."""
        key = (structure, tuple(types), STATE.training, STATE.recording, ctx.device_typeid, pooling, MIXED.policy)
        try:
            program = self._programs.get(key)
        except TypeError as error:
            raise TypeError(
                f"{self._label} is compiled, so its arguments must be NDArrays or hashable values ({error}). "
                "Convert arrays with nd.array()."
            ) from None
        if program is None or not program.is_current():
            self._count_trace(key)
            program = trace_call(self._name, forward, structure, types, ctx, pooling=pooling, scopes=scopes())
            self._programs[key] = program
        return program

    def _count_trace(self, key: tuple[Any, ...]) -> None:
        self._traces += 1
        if self._traces == _MANY_TRACES:
            warnings.warn(f"{self._label} keeps being compiled again, because {self._cause(key)}.", stacklevel=2)

    def _cause(self, key: tuple[Any, ...]) -> str:
        if key in self._programs or not self._programs:
            return "it is hybridized again, or its children, hooks or arrays are replaced, between calls. Do that once"
        structure, types = next(reversed(self._programs))[:2]
        if structure != key[0]:
            before, now = ([value for *_, value in each.others] for each in (structure, key[0]))
            return f"its arguments that are not arrays change, from {before} to {now}. Pass numbers as NDArrays"
        old, new = (", ".join(f"{shape} {dtype}" for shape, dtype in each) for each in (types, key[1]))
        return f"the shapes or dtypes of its inputs change, from {old} to {new}. Pad them to a few sizes"

    def run(self, program: Program, arrays: Sequence[Any], ctx: Context) -> Any:
        """Call one of its programs."""
        return run_program(self._label, self._meetings, program, arrays, ctx)

    def call(self, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run ``forward`` as a compiled program."""
        arrays, structure = take_arrays((args, kwargs))
        ctx = context_of(arrays) or current_context()
        return self.run(self.find(forward, structure, types_of(arrays), ctx), arrays, ctx)
