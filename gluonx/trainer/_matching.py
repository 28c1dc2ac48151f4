"""Which of a Trainer's parameters each saved state belongs to."""

from __future__ import annotations

import collections
import functools
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from ..optimizer import MismatchError

_NUMBERED = re.compile(r"(\D*)(\d+)")


def positions_of(saved: dict[str, Any], own: dict[str, Any], of_blocks: bool) -> list[int]:
    """The position that each saved parameter has now. ``of_blocks`` says that the names may be automatic."""
    count = len(own["parameters"])
    if len(saved["parameters"]) != count:
        raise MismatchError(f"it was saved for {len(saved['parameters'])} parameters, and this Trainer has {count}")
    # Paths come first, as `load_parameters` has placed the weights by them.
    kinds = [kind for kind in ("paths", "keys", "names") if saved.get(kind) and own.get(kind)]
    attempts: list[tuple[str, Callable[[Any], Any]]] = [(kind, list) for kind in kinds]
    if "paths" in kinds:
        attempts.append(("paths", functools.partial(_unwrapped, saved["paths"], own["paths"])))
    else:
        attempts += [(kind, spelled) for spelled in (_renumbered, _without_prefix) for kind in kinds]
    for kind, spelled in attempts:
        before, now = spelled(saved[kind]), {name: position for position, name in enumerate(spelled(own[kind]))}
        if len(now) == len(before) == count and now.keys() == set(before):
            positions = [now[name] for name in before]
            if kind != "paths" and of_blocks:
                _refuse_if_only_numbers_differ(saved[kind], own[kind], positions)
            return positions
    if kinds and (kinds[0] == "paths" or set(saved[kinds[0]]) & set(own[kinds[0]])):
        old, new = saved[kinds[0]], own[kinds[0]]
        lost, gained = ([name for name in one if name not in other][:4] for one, other in ((old, new), (new, old)))
        raise MismatchError(
            f"it was saved for other parameters: it has {lost}, and this Trainer has {gained}. If they were renamed, "
            f"give the Trainer a dict of them under the saved names, which start {saved['keys'][:2]}"
        )
    return list(range(count))  # no name says anything


def _refuse_if_only_numbers_differ(old: Sequence[str], new: Sequence[str], positions: list[int]) -> None:
    """Blocks are numbered as they are made, so they may have been made or listed in another order."""
    stems = [[_NUMBERED.sub(r"\1", name) for name in names] for names in (old, new)]
    if positions != sorted(positions) and stems[0] == stems[1]:
        first = next(name for position, name in enumerate(new) if positions[position] != position)
        raise MismatchError(
            f"'{first}' and others have changed places or numbers, and which of the two is unclear. Make and list the "
            "blocks in the saved order, or put them into one Block and give the Trainer its collect_params()"
        )


def _unwrapped(old: Sequence[str], new: Sequence[str], paths: Sequence[str]) -> list[str]:
    """Paths without the attribute under which one of the two networks has been put into another block."""
    inner, outer = sorted((min(old), min(new)), key=len)
    wrapper = outer.removesuffix(inner) if outer.endswith(f".{inner}") else ""
    return [path.removeprefix(wrapper) for path in paths] if min(paths) == outer else list(paths)


def _renumbered(names: Sequence[str]) -> list[str]:
    """The names with each kind of layer counted from 0, since automatic names count all that a process has made."""
    numbers = collections.defaultdict(set)
    for name in names:
        for stem, number in _NUMBERED.findall(name):
            numbers[stem].add(int(number))
    ranks = {(stem, number): rank for stem, each in numbers.items() for rank, number in enumerate(sorted(each))}
    return [_NUMBERED.sub(lambda found: f"{found[1]}{ranks[found[1], int(found[2])]}", name) for name in names]


def _without_prefix(names: Sequence[str]) -> list[str]:
    start = os.path.commonprefix(list(names)).rfind("_") + 1  # noqa: RUF071, as these are not paths
    return _renumbered([name[start:] for name in names])


def moved(saved: dict[str, Any], positions: list[int]) -> dict[str, Any]:
    """A snapshot with all that it keeps by position at these ``positions``."""
    if positions == sorted(positions):
        return saved

    def key_of(key: Any) -> Any:
        if isinstance(key, str):  # an Optax leaf's path
            return re.sub(r"\[#(\d+)\]", lambda found: f"[#{positions[int(found[1])]}]", key)
        return positions[key]

    def by_position(value: Any) -> Any:
        if not isinstance(value, dict) or not all(isinstance(k, str) or k in range(len(positions)) for k in value):
            return value
        return {key_of(key): item for key, item in value.items()}

    parts: dict[str, Any] = {
        part: by_position(saved[part]) for part in ("states", "weights", "counts") if part in saved
    }
    parts["hyperparameters"] = {name: by_position(value) for name, value in saved["hyperparameters"].items()}
    parts["parameters"] = [shape for _, shape in sorted(zip(positions, saved["parameters"], strict=True))]
    return saved | parts
