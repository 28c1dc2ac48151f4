"""Mixed precision: the dtype that an operator's float operands are cast to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np

from .._dtypes import FLOAT32


class Policy:
    """``choose(name, static arguments)`` gives a dtype, ``"widest"``, or None to leave the operands alone."""

    def __init__(self, low: np.dtype, choose: Callable[[str, Mapping[str, object]], np.dtype | str | None]) -> None:
        self.low, self.choose = low, choose

    def cast(self, name: str, static: Mapping[str, object], operands: Sequence[jax.Array]) -> Sequence[jax.Array]:
        """The operands in the dtype that the operator is to work in."""
        present = [None if getattr(x, "weak_type", True) else x.dtype for x in operands]
        dtype = self.choose(name, static)
        if isinstance(dtype, str):
            dtype = FLOAT32 if any(each is not None and each == FLOAT32 for each in present) else None
        floats = [each is not None and each in (FLOAT32, self.low) for each in present]
        return (
            operands if dtype is None else [x.astype(dtype) if f else x for x, f in zip(operands, floats, strict=True)]
        )
