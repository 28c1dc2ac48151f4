"""Checks on the arguments of layers' constructors, and the text of their reprs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from .._errors import OperatorError, UsageError
from ..initializer import Initializer
from ..ops import one_of, per_axis, whole

Sizes: TypeAlias = int | Sequence[int]
Init: TypeAlias = Initializer | str | None


@contextmanager
def checking(layer: object, error: type[ValueError] = OperatorError) -> Iterator[None]:
    """Raise the ``ValueError`` of a check as ``error``, under the layer's name."""
    try:
        yield
    except ValueError as problem:
        raise error(f"{type(layer).__name__}: {problem}") from None


def sizes(name: str, value: Sizes, rank: int, least: int) -> tuple[int, ...]:
    """One size for each of ``rank`` spatial axes, from a single number or a sequence."""
    if isinstance(value, str):
        cure = " For 'same', give kernel_size // 2." if name == "padding" else ""
        raise ValueError(f"{name} is a number, or one for each axis, not {value!r}.{cure}")
    if isinstance(value, Iterable):
        return per_axis(name, tuple(value), rank, least)
    return (whole(name, value, least),) * rank


def named_padding(name: str, kernel: Sequence[int], strides: Sequence[int], dilation: Sequence[int]) -> tuple[int, ...]:
    """The padding of a convolution that is ``"valid"``, or that keeps its input's size as ``"same"``."""
    one_of("padding", name.lower(), ("same", "valid"))
    reaches = [0 if name.lower() == "valid" else gap * (size - 1) for size, gap in zip(kernel, dilation, strict=True)]
    padding = tuple(reach // 2 for reach in reaches)
    if name.lower() == "same" and (max(strides) > 1 or any(reach % 2 for reach in reaches)):
        raise ValueError(
            "padding='same' needs strides of 1 and an odd kernel, as both sides are padded alike. The nearest is "
            f"padding={padding}. For unequal sides, call F.pad first."
        )
    return padding


def window(layer: object, name: str, value: Sizes, rank: int) -> tuple[int, ...]:
    """The size of a layer's kernel, which must be given for every axis."""
    with checking(layer, UsageError):
        if isinstance(value, Sequence) and not value:
            raise ValueError(f"{name} must not be empty.")
        return sizes(name, value, rank, 1)


def describe(layer: object, settings: Mapping[str, Any]) -> str:
    """``Layer(name=value, ...)``."""
    return f"{type(layer).__name__}({', '.join(f'{name}={value!r}' for name, value in settings.items())})"
