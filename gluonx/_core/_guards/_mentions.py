"""Which attributes and variables a function's bytecode mentions, and what it does with each."""

from __future__ import annotations

import dis
import enum
import functools
import itertools
from collections import defaultdict
from types import CodeType
from typing import NamedTuple


class Use(enum.Flag):
    """With no flag, the code only puts things into it, as in ``log.append(x)`` or ``found[key] = x``."""

    NONE = 0
    READ = enum.auto()
    STORED = enum.auto()  # `a = ...`. A load that comes after that is not counted as a read.
    TALLIED = enum.auto()  # `a += ...` or `a[key] += ...`


class Mentions(NamedTuple):
    """``is_dynamic`` says that it also computes attributes' names. ``random_of`` has each ``x`` in ``x.random``."""

    attributes: dict[str, Use]
    globals: dict[str, Use]
    variables: dict[str, Use]
    is_dynamic: bool
    random_of: frozenset[str]


_ADDERS = frozenset({"append", "appendleft", "extend", "add", "update"})
_BY_NAME = {"getattr": Use.READ, "hasattr": Use.READ, "setattr": Use.STORED, "delattr": Use.STORED}
_ALL_ATTRIBUTES = frozenset({"vars", "__dict__"})
_STORES = ("STORE_", "DELETE_")


@functools.lru_cache(maxsize=4096)
def mentions(code: CodeType) -> Mentions:
    """What ``code`` and the functions that are defined inside it mention."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    targets = _targets(steps)
    tables: list[dict[str, Use]] = [defaultdict(lambda: Use.NONE) for _ in range(3)]
    attributes, is_dynamic = tables[0], False
    for position, step in enumerate(steps):
        table = _table(step.opname)
        if table is None:
            continue
        following = steps[position + 1 : position + 8]
        for name in step.argval if isinstance(step.argval, tuple) else [step.argval]:
            tables[table][name] |= _use(step, following, targets, tables[table][name])
            if table == 1 and name in _BY_NAME:
                named = _constant_name(following)
                is_dynamic |= named is None
                attributes[named or name] |= _BY_NAME[name]
            is_dynamic |= name in _ALL_ATTRIBUTES
    random_of = {first.argval for first, second in itertools.pairwise(steps) if second.argval == "random"}
    for inner in (mentions(each) for each in code.co_consts if isinstance(each, CodeType)):
        is_dynamic |= inner.is_dynamic
        random_of |= inner.random_of
        for own, found in zip(tables, inner[:3], strict=True):
            for name, use in found.items():
                own[name] |= use
    return Mentions(dict(tables[0]), dict(tables[1]), dict(tables[2]), is_dynamic, frozenset(random_of))


def _table(opname: str) -> int | None:
    """The position in ``Mentions`` of the names that this kind of instruction takes."""
    if not opname.startswith(("LOAD_", *_STORES)):
        return None
    if opname.endswith(("_ATTR", "_METHOD")):
        return 0
    if opname.endswith("_GLOBAL"):
        return 1
    return 2 if "_DEREF" in opname or "_FAST" in opname else None


def _targets(steps: list[dis.Instruction]) -> dict[tuple[int | None, ...], Use]:
    """For the place in the source where each assignment's target starts, the use of the loads that make it up."""
    loaded = {step.positions for step in steps if step.opname.startswith(("LOAD_", "BINARY_"))}
    return {
        (step.positions.lineno, step.positions.col_offset): Use.TALLIED if step.positions in loaded else Use.NONE
        for step in steps
        if step.opname.startswith(_STORES) and step.positions and step.positions.col_offset is not None
    }


def _use(
    step: dis.Instruction, following: list[dis.Instruction], targets: dict[tuple[int | None, ...], Use], so_far: Use
) -> Use:
    if step.opname.startswith(_STORES):
        return Use.STORED
    start = step.positions and (step.positions.lineno, step.positions.col_offset)
    if start in targets:
        return targets[start]  # type: ignore[index]
    adds = following and _table(following[0].opname) == 0 and following[0].argval in _ADDERS
    return Use.NONE if adds or (Use.STORED in so_far and Use.TALLIED not in so_far) else Use.READ


def _constant_name(arguments: list[dis.Instruction]) -> str | None:
    """The name in ``getattr(self.child, "name")`` or ``getattr(self, "name", None)``, after the function is loaded."""
    rest = list(itertools.dropwhile(lambda step: _table(step.opname) is not None, arguments))
    constants = list(itertools.takewhile(lambda step: step.opname == "LOAD_CONST", rest))
    is_whole = constants and len(rest) > len(constants) and rest[len(constants)].opname in ("PRECALL", "CALL")
    return constants[0].argval if is_whole else None
