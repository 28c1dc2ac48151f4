"""Checking the names and shapes of a module's inputs. Subclasses of BaseModule import these by MXNet's names."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from ..io import DataDesc
from ..symbol import Symbol


def _complain(message: str, throw: bool) -> None:
    if throw:
        raise ValueError(message)
    warnings.warn(message, stacklevel=4)


def _check_input_names(symbol: Symbol, names: Sequence[str], typename: str, throw: bool) -> None:
    arguments = symbol.list_arguments()
    if unknown := [name for name in names if name not in arguments]:
        likely = [name for name in arguments if not name.endswith(("_weight", "_bias", "_gamma", "_beta"))]
        _complain(f"{typename}_names has {unknown}, which the graph lacks. Its inputs may be {likely[:8]}.", throw)


def _check_names_match(data_names: Sequence[str], data_shapes: Sequence[Any], name: str, throw: bool) -> None:
    if sorted(given := [each[0] for each in data_shapes]) != sorted(data_names):
        _complain(f"{name}_shapes describes {given}, but {name}_names is {list(data_names)}. Make them agree.", throw)


def descriptions(shapes: Any) -> list[DataDesc]:
    """``DataDesc`` for each of those or of ``(name, shape)`` pairs. None gives none."""
    return [each if isinstance(each, DataDesc) else DataDesc(*each) for each in shapes or ()]


def _parse_data_desc(
    data_names: Sequence[str], label_names: Sequence[str], data_shapes: Any, label_shapes: Any
) -> tuple[list[DataDesc], list[DataDesc] | None]:
    data, labels = descriptions(data_shapes), descriptions(label_shapes)
    _check_names_match(data_names, data, "data", True)
    if label_shapes is not None:
        _check_names_match(label_names, labels, "label", False)
    return data, None if label_shapes is None else labels
