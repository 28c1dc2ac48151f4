"""Helpers for training loops: splitting a batch over contexts, clipping gradients, and downloading files."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from . import nd
from ._core import Results, SharedKernel, SomeRows, apply, on_nd, runs_at_once, serves_np, state_of
from ._defaults import takes_device
from ._dtypes import SUPPORTED
from ._errors import UsageError
from .block import HookHandle
from .context import Context
from .formats import Path, check_sha1, download
from .nd import NDArray

__all__ = [
    "HookHandle",
    "check_sha1",
    "clip_global_norm",
    "download",
    "replace_file",
    "shape_is_known",
    "split_and_load",
    "split_data",
]

_REPOSITORY = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"


@on_nd
def split_data(data: NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True) -> list[NDArray]:
    """Cut ``data`` into ``num_slice`` parts along ``batch_axis``.

    With ``even_split=False`` the first parts may be one longer than the rest, and the last ones may be empty.
    """
    size = data.shape[batch_axis]
    if num_slice < 1:
        raise ValueError(f"num_slice must be at least 1, not {num_slice}.")
    each, extra = divmod(size, num_slice)
    if extra and even_split:
        raise ValueError(
            f"Data of shape {data.shape} cannot be evenly split into {num_slice} slices along axis {batch_axis}. "
            f"Use a batch size that is a multiple of {num_slice}, or pass even_split=False."
        )
    bounds = [part * each + min(part, extra) for part in range(num_slice + 1)]
    before = (slice(None),) * (batch_axis % data.ndim)
    # Each part goes into an array of its own, so that writing to it leaves `data` alone.
    return [data[(*before, slice(*bounds[part : part + 2]))].copy() for part in range(num_slice)]


@on_nd
@takes_device
def split_and_load(
    data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """Cut an NDArray or a NumPy array as ``split_data`` does, and put one part on each context.

    A NumPy array becomes float32, unless that would round its integers. In NumPy mode it keeps its dtype.
    """
    if isinstance(ctx_list, Context) or not ctx_list:
        raise UsageError(f"ctx_list must be a list of contexts, such as [cpu()], not {ctx_list!r}.")
    if isinstance(data, jax.Array):
        data = NDArray(data)
    elif isinstance(data, np.ndarray) and data.dtype in SUPPORTED and serves_np():
        data = nd.array(data, ctx_list[0], data.dtype)
    elif not isinstance(data, NDArray):
        data = nd.keeping_ids(data, ctx_list[0])
    parts = [data] if len(ctx_list) == 1 else split_data(data, len(ctx_list), batch_axis, even_split)
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list, strict=True)]


def global_norm(*arrays: jax.Array) -> Results:
    """The joint 2-norm of JAX arrays, of shape ``(1,)``, as a kernel gives it."""
    dtype = functools.reduce(jnp.promote_types, [array.dtype for array in arrays], jnp.dtype("float32"))

    def in_units_of(unit: float) -> jax.Array:
        squares = jnp.stack([jnp.square(array.astype(dtype) / unit).sum() for array in arrays])
        return jnp.sqrt(squares.sum(keepdims=True)) * unit

    # Squares overflow long before the norm does, and exploding gradients are what clipping is for.
    plain, huge = in_units_of(1), 2.0 ** (jnp.finfo(dtype).maxexp * 5 // 8)
    return [lax.cond(jnp.isinf(plain[0]), lambda: in_units_of(huge), lambda: plain)], ()


def _scaled(norm: jax.Array, limit: jax.Array, *arrays: jax.Array) -> Results:
    scale = jnp.where(jnp.isfinite(norm[0]), jnp.minimum(limit / (norm[0] + 1e-8), 1), 1)
    return [(array * scale).astype(array.dtype) for array in arrays], ()


_NORM = SharedKernel("global_norm", global_norm)
_SCALED = SharedKernel("clip_global_norm", _scaled)


@on_nd
def clip_global_norm(arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True) -> Any:
    """Scale ``arrays`` in place so that their joint 2-norm is at most ``max_norm``, and give the norm they had.

    It comes as a NumPy scalar. If it is NaN or infinite the arrays stay as they were, and there is a warning, so that
    the caller can skip the step. With ``check_isfinite=False`` it is an NDArray of shape ``(1,)``, and nothing waits
    for the device.
    """
    groups: dict[Context, list[NDArray]] = {}
    arrays = list(arrays)
    # A row-sparse gradient is measured and scaled by its rows alone.
    rows = {
        i: SomeRows.of(x).padded() for i, x in enumerate(arrays) if isinstance(x._type, SomeRows) and runs_at_once()
    }
    values = [nd.array(rows[i].values, x.context, x.dtype) if i in rows else x for i, x in enumerate(arrays)]
    for array in values:
        groups.setdefault(array.context, []).append(array)
    if not groups:
        raise UsageError("clip_global_norm needs at least one array.")
    if not max_norm >= 0:
        raise UsageError(f"max_norm must be 0 or more, not {max_norm}.")
    with state_of(recording=False):
        first, *others = (apply(NDArray, _NORM, group, ctx)[0][0] for ctx, group in groups.items())
        norm = functools.reduce(nd.broadcast_hypot, [other.astype(first.dtype) for other in others], first)
        for ctx, group in groups.items():
            for array, scaled in zip(
                group, apply(NDArray, _SCALED, [norm, float(max_norm), *group], ctx)[0], strict=True
            ):
                array._write(scaled._value)
        for i, (indices, _) in rows.items():
            part = values[i].asnumpy()
            kept = (part != 0).any(axis=tuple(range(1, part.ndim)))  # MXNet's clipping drops rows of zeros
            arrays[i]._buffer.write(SomeRows(arrays[i].shape, part.dtype, [(indices[kept], part[kept])]))
    if not check_isfinite:
        return norm
    total = norm.asscalar()
    if not np.isfinite(total):
        warnings.warn("The gradients' norm is nan or inf, so they are not clipped. Skip this step.", stacklevel=2)
    return total


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Whether ``shape`` has axes and gives the size of each. A size of 0 or -1 is one that is yet to be inferred."""
    if shape and min(shape) < -1:
        raise UsageError(f"{tuple(shape)} is not a shape: an unknown size is written 0 or -1.")
    return shape is not None and min(shape, default=0) > 0


def replace_file(src: Path, dst: Path) -> None:
    """Rename ``src`` to ``dst`` in one step, replacing any file of that name."""
    os.replace(src, dst)


def _get_repo_url() -> str:
    """Where models and datasets come from: ``MXNET_GLUON_REPO`` if it is set. It ends in a slash."""
    return (os.environ.get("MXNET_GLUON_REPO") or _REPOSITORY).removesuffix("/") + "/"


def _get_repo_file_url(namespace: str, filename: str) -> str:
    return f"{_get_repo_url()}{namespace}/{filename}"


def _indent(s_: str, numSpaces: int) -> str:
    """Indent every line but the first."""
    return s_.replace("\n", "\n" + " " * numSpaces)


def _brief_print_list(lst: Iterable[Any], limit: int = 7) -> str:
    """The items in quotes, without the middle ones if there are more than ``limit``."""
    quoted = [f"'{item}'" for item in lst]
    if len(quoted) > limit:
        quoted[limit // 2 : -limit // 2] = ["..."]
    return ", ".join(quoted)
