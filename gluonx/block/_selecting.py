"""Which parameters the pattern of ``collect_params`` means: it may be written for names, or for paths."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..parameter import Parameter

if TYPE_CHECKING:
    from ._block import Block

# An escape, a set of characters, or any one character.
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)


def selected(block: Block, pairs: list[tuple[str, Parameter]], select: str) -> list[tuple[str, Parameter]]:
    """Those of the block's parameters, each with its key, that ``select`` matches.

    Each alternative is read as for names if it can be, since as one for paths it could widen what an old program gets.
    """
    listed = {id(parameter) for _, parameter in pairs}
    paths = {path: parameter for path, parameter in block._all_params().items() if id(parameter) in listed}
    chosen: set[int] = set()
    doubt = None
    for part in _alternatives(re.compile(select)):
        by_name = _by_name(part, pairs)
        by_path = {id(p) for path, p in paths.items() if part.match(path)}
        # A negative lookahead that is meant for paths excludes no name.
        relaxed = re.compile(part.pattern.replace("(?!", "(?:|"), part.flags)
        excludes_paths = relaxed != part and by_path < by_name == _by_name(relaxed, pairs)
        if not by_name or (by_path and (excludes_paths or _spells_a_path(block, part.pattern))):
            chosen |= by_path
            continue
        chosen |= by_name
        if by_path and by_path.isdisjoint(by_name):
            doubt = (
                f"'{part.pattern}' is taken as a pattern for names, but as one for paths it matches other parameters. "
                r"To mean a path, write \. after its first attribute."
            )
    if not chosen:
        examples = ", ".join(map(repr, [*list(paths)[:1], *(key for key, _ in pairs[:1])])) or "it has none"
        doubt = (
            f"No parameter of {type(block).__name__} matches '{select}'. A pattern is matched from the start of each "
            f"path and name ({examples}), so it may need .* in front."
        )
    if doubt and select not in block._warned_of:
        block._warned_of |= {select}
        warnings.warn(doubt, stacklevel=3)
    return [(key, parameter) for key, parameter in pairs if id(parameter) in chosen]


def _by_name(pattern: re.Pattern[str], pairs: list[tuple[str, Parameter]]) -> set[int]:
    return {id(parameter) for key, parameter in pairs if pattern.match(key) or pattern.match(parameter.name)}


def _spells_a_path(block: Block, pattern: str) -> bool:
    """Whether it starts like ``dense1.weight``, which as a pattern also fits the name ``dense1_weight``."""
    start = re.match(r"\^?(\w+)\.\w", pattern)
    return start is not None and start[1] in block._children


def _alternatives(pattern: re.Pattern[str]) -> Iterator[re.Pattern[str]]:
    """The parts between the outermost bars, or the whole if they refer to each other's groups."""
    text, depth, start = pattern.pattern, 0, 0
    if not re.search(r"\\\d|\(\?P=|\(\?\(", text) and not pattern.flags & re.VERBOSE:
        for token in _TOKEN.finditer(text):
            depth += (token[0] == "(") - (token[0] == ")")
            if token[0] == "|" and not depth:
                yield re.compile(text[start : token.start()], pattern.flags)
                start = token.end()
    yield re.compile(text[start:], pattern.flags)
