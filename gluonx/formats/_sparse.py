"""MXNet's sparse arrays, made dense."""

from __future__ import annotations

import math

import numpy as np

from ._reader import Reader


def reserve(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, what: str) -> None:
    """Refuse the file if a sparse array's dense form is too large for it."""
    reader.allow_growth(math.prod(shape) * dtype.itemsize, f"sparse {what} of shape {shape}")


def densify(reader: Reader, shape: tuple[int, ...], what: str, values: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    """The dense array for the ``indices`` of its rows or, in CSR, for the rows' offsets and the columns."""
    if not values.size and not indices[-1].size:
        return reader.zeros(shape, values.dtype, what)
    places = _places(shape, values, indices)
    if places is None:
        raise reader.error(f"it is damaged: the indices of sparse {what} do not fit its shape {shape}")
    dense = reader.zeros(shape, values.dtype, what)
    dense[places] = values
    return dense


def _places(
    shape: tuple[int, ...], values: np.ndarray, indices: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, ...] | None:
    if len(shape) < len(indices) or any(each.ndim != 1 or each.dtype.kind not in "iu" for each in indices):
        return None
    last, axis = indices[-1], len(indices) - 1
    if values.shape != (len(last), *shape[axis + 1 :]) or last.min() < 0 or last.max() >= shape[axis]:
        return None
    if len(indices) == 1:
        return indices
    offsets = indices[0].astype(np.int64)
    if len(offsets) != shape[0] + 1 or offsets[0] or offsets[-1] != len(last) or (offsets[1:] < offsets[:-1]).any():
        return None
    return np.repeat(np.arange(shape[0]), np.diff(offsets)), last
