"""Attribute values to and from the strings that graphs hold. Nothing is evaluated."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from .._dtypes import as_dtype
from ..formats import CODE_BY_DTYPE, DTYPE_BY_CODE, Node
from ..ops import TRUTH_VALUES, parse

_MAX_ELEMENTS = 2**36


def _word(text: str) -> Any:
    text = text.strip()
    if text == "None":
        return None
    if text.lower() in TRUTH_VALUES:
        return TRUTH_VALUES[text.lower()]
    with contextlib.suppress(ValueError):
        return int(text.removesuffix("L"))  # Python 2 wrote long integers so
    with contextlib.suppress(ValueError):
        return float(text)
    return text


def from_text(text: str) -> Any:
    """A number, a truth value, None or a flat tuple of these. Any other text comes back as it is."""
    stripped = text.strip()
    if stripped[:1] + stripped[-1:] not in ("()", "[]"):
        return _word(text)
    items = tuple(_word(item) for item in stripped[1:-1].split(",") if item.strip())
    return text if any(isinstance(item, str) for item in items) else items


def to_text(value: Any) -> str:
    """A value as MXNet writes it."""
    if isinstance(value, (type, np.dtype)):
        return as_dtype(value).name
    if hasattr(value, "dumps") and not isinstance(value, (np.generic, np.ndarray)):  # an initializer
        return value.dumps()
    return value if isinstance(value, str) else str(parse(value))


def options_of(node: Node) -> dict[str, Any]:
    """The node's options as values."""
    return {key: from_text(text) for key, text in node.options.items()}


def dtype_label(dtype: Any) -> str:
    """The number by which a variable declares its dtype."""
    return str(CODE_BY_DTYPE[as_dtype(dtype)])


def declared_dtype(node: Node) -> np.dtype | None:
    """A variable's dtype, if it has one."""
    code = from_text(node.labels.get("__dtype__", "-1"))
    try:
        return None if code == -1 else as_dtype(DTYPE_BY_CODE.get(code, code))
    except (TypeError, SyntaxError, ValueError):
        raise ValueError(f"the variable '{node.name}' declares the unknown dtype {code!r}") from None


def declared_shape(node: Node) -> tuple[int, ...] | None:
    """A variable's shape, with 0 for each unknown size, if it has one."""
    shape = from_text(node.labels.get("__shape__", "None"))
    if shape is None or (shape == () and not node.is_np):
        return None
    return checked_shape(shape, f"the variable '{node.name}'")


def checked_shape(shape: Any, what: str) -> tuple[int, ...]:
    """A shape from a file, with 0 for each unknown size. One that no machine could hold is refused."""
    sizes = shape if isinstance(shape, tuple) else (shape,)
    if len(sizes) > 32 or not all(type(size) is int and size >= -1 for size in sizes):
        raise ValueError(f"{what} declares the malformed shape {str(shape)[:80]}")
    if np.prod([max(size, 1) for size in sizes], dtype=object) > _MAX_ELEMENTS:
        raise ValueError(f"{what} declares the shape {shape}, which has over 2**36 elements")
    return tuple(max(size, 0) for size in sizes)
