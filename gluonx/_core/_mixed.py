"""Mixed precision: the dtype that an operator's float operands are cast to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from .._dtypes import FLOAT32, HALVES
from ..ops import OPERATORS, Narrowed


class Policy:
    """``choose(name, static arguments)`` gives a dtype, ``"widest"``, or None to leave the operands alone."""

    def __init__(self, low: np.dtype, choose: Callable[[str, Mapping[str, object]], np.dtype | str | None]) -> None:
        self.low, self.choose = low, choose

    def cast(self, name: str, static: Mapping[str, object], operands: Sequence[jax.Array]) -> Sequence[Any]:
        """The operands in the dtype that the operator is to work in. Its exact arguments are never narrowed."""
        present = [None if getattr(x, "weak_type", True) else x.dtype for x in operands]
        dtype = self.choose(name, static)
        if isinstance(dtype, str):
            dtype = FLOAT32 if any(each is not None and each == FLOAT32 for each in present) else None
        if dtype is None:
            return operands
        convert = Narrowed if dtype != FLOAT32 and OPERATORS[name].exact else jax.lax.convert_element_type
        floats = {FLOAT32, *HALVES}
        return [convert(x, dtype) if each in floats else x for x, each in zip(operands, present, strict=True)]
