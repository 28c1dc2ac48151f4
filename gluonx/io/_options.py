"""The options of the iterators that read files. MXNet took them as text, so ``"True"`` and ``"(3, 8, 8)"`` work too."""

from __future__ import annotations

import dataclasses
import difflib
import operator
import os
import re
from collections.abc import Callable
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from .._dtypes import as_dtype
from .._errors import OperatorError

Count: TypeAlias = int
Shape: TypeAlias = tuple[int, ...]
Integers: TypeAlias = tuple[int, ...]
FileName: TypeAlias = str
Device: TypeAlias = Literal["cpu", "gpu"]


def _integer(value: Any) -> int:
    if isinstance(value, str) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return operator.index(value)


def _count(value: Any) -> int:
    if (count := _integer(value)) < 1:
        raise ValueError
    return count


def _integers(value: Any) -> Integers:
    if isinstance(value, str):
        value = re.findall(r"[^\s,()\[\]]+", value)
    return tuple(map(_integer, value if np.iterable(value) else [value]))


def _shape(value: Any) -> Shape:
    return tuple(map(_count, _integers(value) or [0]))


def _finite(value: Any) -> float:
    if not np.isfinite(number := float(value)):
        raise ValueError
    return number


# By annotation: how to convert a value, and what to call it.
_KINDS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "bool": (lambda value: {"true": True, "1": True, "false": False, "0": False}[str(value).lower()], "True or False"),
    "int": (_integer, "an integer"),
    "float": (_finite, "a number"),
    "str": (str, "a string"),
    "Count": (_count, "a positive integer"),
    "Shape": (_shape, "a tuple of positive integers"),
    "Integers": (_integers, "a list of integers"),
    "FileName": (os.fsdecode, "a path"),
    "Device": (lambda value: {"cpu": "cpu", "gpu": "gpu"}[value], "'cpu' or 'gpu'"),
    "np.dtype": (as_dtype, "a dtype"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """What every such iterator takes. A subclass adds fields, each annotated with one of ``_KINDS``."""

    batch_size: Count
    data_name: str = "data"
    label_name: str = "softmax_label"
    dtype: np.dtype = dataclasses.field(default=np.dtype("float32"))
    prefetch_buffer: int = 4
    ctx: Device = "gpu"
    device_id: int = 0

    @classmethod
    def parse(cls, iterator: str, given: dict[str, Any]) -> Self:
        """The options, converted. None stands for the default, and any that is unknown or missing is an error."""
        fields = {field.name: field for field in dataclasses.fields(cls)}
        if unknown := [name for name in given if name not in fields]:
            similar = difflib.get_close_matches(unknown[0], fields, 1)
            cure = f"Did you mean {similar[0]}?" if similar else "Leave it out."
            raise OperatorError(f"{iterator} has no option {', '.join(unknown)}. {cure}")
        values = {}
        for name, field in fields.items():
            value = given.get(name)
            if value is None or (isinstance(value, str) and value == "None"):
                if field.default is dataclasses.MISSING:
                    raise OperatorError(f"{iterator} needs the option {name}.")
                continue
            convert, kind = _KINDS[str(field.type).removesuffix(" | None")]
            try:
                values[name] = convert(value)
            except (TypeError, ValueError, KeyError):
                raise OperatorError(f"{iterator}'s {name} must be {kind}, not {value!r}.") from None
        return cls(**values)

    def changed(self, *names: str) -> list[str]:
        """Those of ``names`` that do not have their default value."""
        return [name for name in names if getattr(self, name) != self.__dataclass_fields__[name].default]
