"""Checks of an operator's values, written once for real arrays and for traced ones."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import numpy as np


class Complaint(NamedTuple):
    """An error to raise. The ``{}`` in its message, if it has one, takes the first bad value."""

    kind: type[Exception]
    message: str

    def error(self, value: float) -> Exception:
        """The error for this bad value."""
        return self.kind(self.message.replace("{}", f"{value:.0f}" if float(value).is_integer() else f"{value:g}"))


class Fault(NamedTuple):
    """A mask of the ``values`` that are bad, and what to raise if any is."""

    where: Any
    values: Any
    complaint: Complaint


def comparable(value: Any) -> Any:
    """``value`` in a type that holds any size of an axis. It is a NumPy array unless it is being traced."""
    if not isinstance(value, jax.core.Tracer):
        return np.asarray(value, "float64")
    is_narrow = value.dtype.itemsize < 4 or value.dtype == np.uint32
    return jax.lax.stop_gradient(value.astype("float32") if is_narrow else value)


def outside(values: Any, lowest: int, limit: Any, kind: type[Exception], message: str) -> Fault:
    """The fault of values that, without their fractions, are not from ``lowest`` up to but excluding ``limit``."""
    values = comparable(values)
    limit = limit if isinstance(limit, int) else jax.numpy.asarray(limit)  # a size that `jax.export` leaves free
    return Fault(~((values > lowest - 1) & (values < limit)), values, Complaint(kind, message))
