"""Mixed precision: the dtype that an operator's float operands are cast to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np

from .._dtypes import FLOAT32, HALVES
from ..ops import Operator


class Policy:
    """``choose(name, static arguments)`` gives a dtype, ``"widest"``, or None to leave the operands alone."""

    def __init__(self, low: np.dtype, choose: Callable[[str, Mapping[str, object]], np.dtype | str | None]) -> None:
        self.low, self.choose = low, choose

    def cast(
        self, op: Operator, static: Mapping[str, object], names: Sequence[str], operands: Sequence[jax.Array]
    ) -> Sequence[jax.Array]:
        """The operands in the dtype that the operator is to work in. Its exact arguments are never narrowed."""
        present = [None if getattr(x, "weak_type", True) else x.dtype for x in operands]
        dtype = self.choose(op.name, static)
        if isinstance(dtype, str):
            dtype = FLOAT32 if any(each is not None and each == FLOAT32 for each in present) else None
        if dtype is None:
            return operands
        spared = {position for position, name in enumerate(names) if name in op.exact and dtype != FLOAT32}
        return [
            x.astype(dtype) if present[i] in {FLOAT32, *HALVES} and i not in spared else x
            for i, x in enumerate(operands)
        ]
