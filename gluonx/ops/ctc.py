"""Connectionist temporal classification."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._errors import OperatorError
from ._faults import Complaint, Fault
from ._registry import Array, one_of, operator


def _given_lengths(
    data_lengths: Any, label_lengths: Any, use_data_lengths: bool, use_label_lengths: bool
) -> tuple[Any, Any]:
    if use_label_lengths and not use_data_lengths and label_lengths is None:
        # MXNet's inputs close up, so a lone third array is the label lengths.
        data_lengths, label_lengths = None, data_lengths
    for name, lengths, used in (("data", data_lengths, use_data_lengths), ("label", label_lengths, use_label_lengths)):
        if bool(used) != (lengths is not None):
            raise ValueError(f"{name}_lengths and use_{name}_lengths=True must be given together.")
    return data_lengths, label_lengths


def _extents(
    xp: Any,
    data: Any,
    label: Any,
    data_lengths: Any = None,
    label_lengths: Any = None,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: str = "first",
) -> tuple[Any, Any, Any]:
    """Masks of the steps ``(batch, time)`` and labels ``(batch, length)`` in use, and of the invalid samples."""
    one_of("blank_label", blank_label, ("first", "last"))
    if data.ndim != 3 or label.ndim != 2 or data.shape[1] != label.shape[0]:
        raise ValueError("data must have shape (time, batch, classes), and label (batch, length).")
    time, batch, classes = data.shape
    steps, lengths = _given_lengths(data_lengths, label_lengths, use_data_lengths, use_label_lengths)
    if any(given is not None and given.shape != (batch,) for given in (steps, lengths)):
        raise ValueError(f"the lengths must have shape ({batch},), one for each sample.")
    label = xp.asarray(label).astype("int32")
    steps = xp.full(batch, time) if steps is None else xp.asarray(steps).astype("int32")
    if lengths is None:
        lengths = (xp.cumsum(label == (0 if blank_label == "first" else -1), axis=1) == 0).sum(axis=1)
    lengths = xp.asarray(lengths).astype("int32")
    in_label = xp.arange(label.shape[1]) < lengths[:, None]
    invalid = (in_label & ((label < 0) | (label >= classes))).any(axis=1)
    invalid |= (steps < 0) | (steps > time) | (lengths < 0) | (lengths > label.shape[1])
    return xp.arange(time) < steps[:, None], in_label, invalid


def _check_values(**arguments: Any) -> list[Fault]:
    is_traced = any(isinstance(value, jax.core.Tracer) for name, value in arguments.items() if name != "data")
    xp = jnp if is_traced else np
    invalid = _extents(xp, **arguments)[2]
    message = (
        "CTCLoss: sample {} has a label that is not a class, or a length beyond its array. "
        "Labels are padded with 0 if blank_label is 'first', and with -1 if it is 'last', as in gluon.loss.CTCLoss."
    )
    return [Fault(invalid, xp.arange(invalid.shape[0]), Complaint(OperatorError, message))]


@operator("CTCLoss", "ctc_loss", "contrib.CTCLoss", "contrib.ctc_loss", check=_check_values)
def ctc_loss(
    data: Array,
    label: Array,
    data_lengths: Array | None = None,
    label_lengths: Array | None = None,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: str = "first",
) -> Array:
    """The negative log-likelihood of each label sequence over all its alignments, of shape ``(batch,)``.

    A sample with too few steps for its labels has loss 0 and no gradient. A label or length out of range is an error,
    or gives NaN in compiled code.

    Args:
        data: Scores before softmax, of shape ``(time, batch, classes)``. The classes include the blank.
        label: Classes, of shape ``(batch, length)``.
        data_lengths: The number of steps in each sample, of shape ``(batch,)``.
        label_lengths: The number of labels in each sample. Without it, a sequence ends at its first padding.
        use_data_lengths: Whether ``data_lengths`` is given.
        use_label_lengths: Whether ``label_lengths`` is given.
        blank_label: ``"first"``: the blank is class 0, and 0 pads. ``"last"``: it is the last class, and -1 pads.
    """
    import optax

    in_time, in_label, invalid = _extents(
        jnp, data, label, data_lengths, label_lengths, use_data_lengths, use_label_lengths, blank_label
    )
    if not jnp.issubdtype(data.dtype, jnp.floating):
        raise ValueError(f"data must hold floats, not {data.dtype}.")
    # Optax needs at least one column of labels.
    in_label = jnp.pad(in_label, ((0, 0), (0, 1)))
    labels = jnp.where(in_label, jnp.pad(label.astype("int32"), ((0, 0), (0, 1))), -1)
    dtype = jnp.promote_types(data.dtype, "float32")
    # Optax selects by multiplying, which would spread a masked class's -inf or whatever lies in the padding.
    scores = jnp.where(in_time[..., None], jnp.maximum(data.astype(dtype).swapaxes(0, 1), -1e30), 0)
    blank = 0 if blank_label == "first" else data.shape[2] - 1
    with jax.default_matmul_precision("highest"):
        loss = optax.ctc_loss(scores, (~in_time).astype(dtype), labels, (~in_label).astype(dtype), blank_id=blank)
    repeats = (in_label[:, 1:] & (labels[:, 1:] == labels[:, :-1])).sum(axis=1)
    possible = in_label.sum(axis=1) + repeats <= in_time.sum(axis=1)
    return jnp.where(invalid, jnp.nan, jnp.where(possible, loss, 0)).astype(data.dtype)
