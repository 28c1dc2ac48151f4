"""The programs that one function has been traced into."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

from .._compiler import QUICK_OPTIONS
from ..context import Context, current_context
from ._cache import Cache
from ._debugging import names_count
from ._forks import fork_safe_lock
from ._nests import Structure
from ._program import ArrayType, Program, trace_call
from ._progress import state_cause
from ._state import STATE
from ._trace import TraceSettings

# Two modes, and a short last batch in each, need four programs. Further ones are compiled quickly at first, and well
# after so many calls. Twice as many suggests a mistake.
_USUAL_TRACES, _HOT_CALLS, _MANY_TRACES = 4, 256, 9
# How many programs are kept for one key, as for the values of a flag that is switched to and fro.
_VARIANTS = 8
# A setting that changes once in an epoch is no mistake. One that outdates this many programs, each after at most one
# call for each of eight devices, is.
_MANY_CHANGES, _FEW_CALLS = 3, 8


class _Key(NamedTuple):
    structure: Structure
    types: tuple[ArrayType, ...]
    modes: Hashable


class _Variant:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.calls = 1


class ProgramCache:
    """A bounded cache with programs for each combination of modes, shapes, dtypes and non-array arguments.

    Among those of one combination, it picks the first whose guards hold. ``name`` is what JAX calls the programs, and
    ``label`` what messages call the function.
    """

    def __init__(self, name: str, label: str) -> None:
        self._name, self._label = name, label
        self._programs: Cache[list[_Variant]] = Cache()
        self.lock = fork_safe_lock()
        self._traces = 0
        self._latest: _Key | None = None
        self._changes: Counter[str] = Counter()
        self._changed: set[int] = set()
        self._by_context = False

    def __reduce__(self) -> tuple[type[ProgramCache], tuple[str, str]]:
        return ProgramCache, (self._name, self._label)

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
        settings: Callable[[], TraceSettings] = TraceSettings,
    ) -> Program:
        """The program of ``forward`` for these arguments, traced now if there is none whose guards hold.

        ``entry`` tells apart the functions that share the cache. See ``Trace`` for ``pooling`` and ``settings``.
        """
        modes = STATE.training, STATE.recording, STATE.policy, STATE.dialect, names_count()
        # A plain tuple in the form of ``_Key``, which is slower to build.
        key: tuple[Any, ...] = (structure, tuple(types), (entry, ctx.device_typeid, pooling, modes))
        with self.lock:
            variants = self._variants(key, ctx)
            changes = []
            for position, variant in enumerate(variants):
                if (change := variant.program.guards.broken()) is None:
                    variant.calls += 1
                    if variant.calls == _HOT_CALLS and variant.program.kernel.is_quick:
                        variant.program.share_code(self._changing(types), False)
                    variants.insert(0, variants.pop(position))
                    return variant.program
                changes.append(change)
            changing = self._changing(types)
            if not variants:
                self._note_new(_Key(*key))
            given: TraceSettings = {"pooling": pooling, **settings()}
            program = trace_call(self._name, forward, structure, types, ctx, **given)
            # Planning compiles several schedules, which is not worth doing twice.
            is_quick = bool(QUICK_OPTIONS) and self._traces > _USUAL_TRACES and "is_planned" not in given
            if variants:  # the same shapes, so probably the same code
                is_quick = variants[0].program.kernel.is_quick
            program.share_code(changing, is_quick and not ctx._is_gpu)
            shapes = ", ".join(str(shape) for shape, _ in types)
            state_cause(self._name, f"{changes[0]} has changed" if changes else f"first call with shapes {shapes}")
            if variants and variants[0].calls <= _FEW_CALLS and "_compile_epoch" not in changes[0]:
                self._note_change(changes[0], program.kernel is variants[0].program.kernel)
            program.writes.lock = self.lock
            self._by_context |= program.reads_context
            self._programs.add(self._placed(key, ctx), [_Variant(program), *variants[: _VARIANTS - 1]])
            return program

    def _changing(self, types: Sequence[ArrayType]) -> Collection[int]:
        """The inputs whose types have ever changed while another's stayed. Until any has, all but the first."""
        before = self._latest.types if self._latest else ()
        changed = {position for position, pair in enumerate(zip(before, types, strict=False)) if pair[0] != pair[1]}
        if len(before) == len(types) > len(changed):
            self._changed |= changed
        return self._changed.intersection(range(len(types))) or range(1, len(types))

    def _placed(self, key: Hashable, ctx: Context) -> Hashable:
        return (key, ctx, current_context()) if self._by_context else key

    def _variants(self, key: Hashable, ctx: Context) -> list[_Variant]:
        try:
            return self._programs.get(self._placed(key, ctx)) or []
        except TypeError as error:
            raise TypeError(
                f"{self._label} is compiled, so its arguments must be NDArrays or hashable values ({error}). "
                "Convert arrays with nd.array()."
            ) from None

    def _note_new(self, key: _Key) -> None:
        if key != self._latest:  # another context alone is no cause for concern
            self._traces += 1
            if self._traces == _MANY_TRACES and self._latest is not None:
                warnings.warn(
                    f"{self._label} keeps being compiled again, because {_cause(self._latest, key)}.", stacklevel=3
                )
        self._latest = key

    def _note_change(self, change: str, is_same: bool) -> None:
        self._changes[change] += 1
        if self._changes[change] == _MANY_CHANGES:
            cause = f"{change} changes between calls. Keep a changing number in an NDArray, or change it less often"
            what = "traced" if is_same else "compiled"
            warnings.warn(f"{self._label} keeps being {what} again, because {cause}.", stacklevel=3)


def _cause(earlier: _Key, key: _Key) -> str:
    if earlier.structure != key.structure:
        before, now = ([value for *_, value in each.structure.others] for each in (earlier, key))
        return f"its arguments that are not arrays change, from {before} to {now}. Pass numbers as NDArrays"
    old, new = (", ".join(f"{shape} {dtype}" for shape, dtype in each.types) for each in (earlier, key))
    return f"the shapes or dtypes of its inputs change, from {old} to {new}. Pad them to a few sizes"
