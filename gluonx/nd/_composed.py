"""Functions of ``nd`` and ``nd.contrib`` that need more than one operator: they read values, or write to arguments."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core import call, write_out
from .._errors import OperatorError
from ..base import MXNetError
from ..context import Context
from ..ops import OPERATORS
from ._functions import array
from ._ndarray import NDArray


def einsum(subscripts: str, *operands: Any, out: NDArray | None = None) -> Any:
    """NumPy's sum of products over named axes, as in ``einsum("bqd,bkd->bqk", q, k)``. With no axis it is ``(1,)``."""
    if not isinstance(subscripts, str):
        raise TypeError(f"einsum takes its subscripts first, such as 'ij,jk->ik', not a {type(subscripts).__name__}.")
    return _run("_internal._einsum", *operands, subscripts=subscripts, out=out)


def _run(path: str, *args: Any, **kwargs: Any) -> Any:
    return call(NDArray, OPERATORS[path], args, kwargs)


def histogram(a: NDArray, bins: Any = 10, range: tuple[float, float] | None = None) -> list[NDArray]:
    """The counts and the edges of ``bins`` equal bins over ``range``, or of the bins between the edges ``bins``.

    Counts are int64, except that a number of bins with no ``range`` gives float32, and cannot be compiled.
    """
    if isinstance(bins, NDArray):
        return [_run("_internal._count_in_bins", a, bins), bins.copy()]
    if not isinstance(bins, (int, np.integer)) or bins < 1:
        raise OperatorError(f"histogram: bins must be a positive integer or an NDArray of edges, not {bins!r}.")
    if range is None:
        return [array(part, a.context) for part in np.histogram(a.asnumpy(), bins)]
    edges = np.histogram_bin_edges([], bins, range)
    exact = array(edges, a.context, "float64" if a.dtype == np.float64 else "float32")
    return [_run("_internal._count_in_bins", a, exact), exact.astype(a.dtype)]


def boolean_mask(data: NDArray, index: NDArray, axis: int = 0, out: Any = None, name: str | None = None) -> NDArray:
    """The slices of ``data`` along ``axis`` at which the vector ``index`` is not zero. It cannot be compiled."""
    if not -data.ndim <= axis < data.ndim or index.shape != (data.shape[axis],):
        raise OperatorError(f"boolean_mask: index {index.shape} must be a vector along axis {axis} of {data.shape}.")
    try:
        chosen = np.flatnonzero(index.asnumpy())
    except MXNetError as error:
        raise OperatorError(
            "boolean_mask cannot be compiled, because the shape of its result depends on values. "
            "Multiply by the mask or use F.where, or run the block without hybridize()."
        ) from error
    return _run("take", data, array(chosen, data.context, "int32"), axis=axis, out=out)


def onehot_encode(indices: NDArray, out: NDArray) -> NDArray:
    """Fill ``out``, ``(n, depth)``, with the one-hot rows of ``indices``, ``(n,)``."""
    return _run("one_hot", indices, out.shape[-1], dtype=out.dtype, out=out)


def multi_all_finite(
    *data: NDArray, num_arrays: int = 1, init_output: bool = True, out: Any = None, name: str | None = None
) -> NDArray:
    """``[1]`` if no array holds an infinity or a NaN, else ``[0]``. Without ``init_output``, a 0 in ``out`` stays."""
    finite = _run("_internal._all_finite", *data)
    if out is None:
        return finite
    return write_out("all_finite", [finite if init_output else finite * out], out)


def all_finite(data: NDArray, init_output: bool = True, out: Any = None, name: str | None = None) -> NDArray:
    """``multi_all_finite`` of one array."""
    return multi_all_finite(data, init_output=init_output, out=out)


def reset_arrays(*data: NDArray, num_arrays: int | None = None, name: str | None = None) -> None:
    """Set every array to zero, in place."""
    for each in data:
        each[:] = 0


def rand_zipfian(
    true_classes: NDArray, num_sampled: int, range_max: int, ctx: Context | None = None
) -> tuple[NDArray, NDArray, NDArray]:
    """Classes below ``range_max``, drawn with probability ``log((k + 2) / (k + 1)) / log(range_max + 1)``.

    Gives the int64 draws, and how often each of ``true_classes`` and each draw is expected among them, as float64.
    """
    span = math.log(range_max + 1)
    points = _run("random.uniform", 0, span, (num_sampled,), "float64", ctx)
    drawn = (points.exp() - 1).astype("int64") % range_max

    def expected(classes: NDArray) -> NDArray:
        return (1 / (classes.as_in_context(drawn.context).astype("float64") + 1)).log1p() * (num_sampled / span)

    return drawn, expected(true_classes), expected(drawn)
