"""Lining weights up with a loss. Plain broadcasting of ``(batch, 1)`` with ``(batch,)`` pairs each with all."""

from __future__ import annotations

from typing import Any

from .._core import Kinds, serves_np
from .._dtypes import FLOATS
from .._errors import OperatorError, UnsupportedError
from ..nd import NDArray
from ..symbol import Symbol

Shape = tuple[int, ...]


def _shape(array: Any) -> Shape | None:
    try:
        # What is decided from a symbol's shape here holds for any batch size, so it does not bind an export.
        return array._known_type("shape")[0] if isinstance(array, Symbol) else getattr(array, "shape", None)
    except UnsupportedError:
        return None


def _fits(shape: Shape, whole: Shape) -> bool:
    return len(shape) <= len(whole) and all(
        size in (1, full) for size, full in zip(shape[::-1], whole[::-1], strict=False)
    )


def _without_ones(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def in_dtype_of(array: Any, pred: Any) -> Any:
    """Labels or weights in the float type of ``pred``, for ``np``, whose loaders and comparisons give other types."""
    if not (Kinds.in_use and serves_np() and isinstance(array, NDArray) and isinstance(pred, NDArray)):
        return array
    is_odd = array._type.dtype not in FLOATS or array._type.dtype == "float64"
    return array.astype(pred.dtype, copy=False) if is_odd and pred._type.dtype in FLOATS else array


def need_fit(name: str, array: Any, pred: Any) -> None:
    """Refuse an array that would make ``pred`` larger in broadcasting."""
    given, whole = _shape(array), _shape(pred)
    if given is not None and whole is not None and not _fits(given, whole):
        raise OperatorError(f"{name} has shape {given}, and must broadcast to that of pred, {whole}. Reshape it.")


def refuse_transposed(label: Any, pred: Any) -> None:
    """Refuse labels whose axes are those of ``pred`` in another order, which reshaping would scramble."""
    given, whole = _shape(label), _shape(pred)
    ours, theirs = ([size for size in shape or () if size != 1] for shape in (given, whole))
    if ours != theirs and sorted(ours) == sorted(theirs):
        raise OperatorError(f"The labels have shape {given}, and the predictions {whole}. Transpose one of them.")


def with_kept_axis(F: Any, sample_weight: Any, loss: Any, axis: int) -> Any:
    """``sample_weight`` with the unit axis that ``loss`` kept, if it lacks just that."""
    if (given := _shape(sample_weight)) is None or (whole := _shape(loss)) is None:
        return sample_weight
    axis %= len(whole)
    return F.expand_dims(sample_weight, axis=axis) if given == whole[:axis] + whole[axis + 1 :] else sample_weight


def lined_up(F: Any, sample_weight: Any, loss: Any, batch_axis: int) -> Any:
    """``sample_weight`` in a shape that broadcasts to that of ``loss``.

    One with fewer axes starts at the batch's or ends at the last, whichever fits.
    """
    if (given := _shape(sample_weight)) is None or (whole := _shape(loss)) is None or not given:
        return sample_weight
    spare = len(whole) - len(given)
    if spare < 0 and _fits(given, whole + (1,) * -spare):
        return F.squeeze(sample_weight, axis=tuple(range(len(whole), len(given))))
    if spare < 0 and given[:1] == whole[:1] and _without_ones(given) == _without_ones(whole):
        # One weight for each loss, with unit axes in other places, as GluonTS's WaveNet gives.
        return F.reshape_like(sample_weight, loss)
    after = spare - batch_axis % max(len(whole), 1)
    if after > 0 and _fits(by_sample := given + (1,) * after, whole):
        if _fits(given, whole) and any(size != 1 for size in given):
            raise OperatorError(
                f"A sample_weight of shape {given} could weight the samples of a loss of shape {whole}, or its last "
                f"axes. Reshape it to {by_sample} for the samples, or else to {(1,) * spare + given}."
            )
        return F.reshape(sample_weight, shape=(0,) * len(given) + (1,) * after)
    if not _fits(given, whole):
        raise OperatorError(
            f"A sample_weight of shape {given} does not fit the losses that it weights, of shape {whole}. "
            "Give one weight for each sample or for each of these losses; for class weights, take them by the labels."
        )
    return sample_weight
