"""The functions of ``nd`` that are not operators: making arrays from data, and files."""

from __future__ import annotations

import ctypes
import io
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from .. import formats
from .._core import call, computed, is_cut_off, is_np_shape, upload, view_as, wait_for_all
from .._defaults import takes_device
from .._dtypes import as_dtype
from .._errors import UsageError
from ..context import Context, _as_context
from ..ops import OPERATORS
from ._ndarray import NDArray
from ._sparse_making import csr_matrix, is_scipy_matrix


@takes_device
def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A copy of an array, a nested list or a number.

    The dtype is float32 unless it is given, or the source is an NDArray or a ``jax.Array``, which keep theirs. One that
    is sharded over several devices needs ``ctx``, on which it is gathered. A sparse array stays sparse, and a SciPy
    sparse matrix becomes a ``CSRNDArray`` of its dtype.
    """
    named, ctx = ctx is not None, _as_context(ctx)
    if is_scipy_matrix(source_array):
        return csr_matrix(source_array, ctx=ctx, dtype=dtype)
    if isinstance(source_array, jax.Array):
        source_array = NDArray(source_array, ctx if named else None)  # which gathers shards only on request
    if isinstance(source_array, NDArray):
        source = view_as(NDArray, source_array)
        return source.astype(source.dtype if dtype is None else dtype, copy=False).copyto(ctx)
    dtype = as_dtype(dtype)
    try:
        if source_array is None:
            raise TypeError("None holds no numbers")
        wraps = dtype.kind in "iu" and not isinstance(source_array, np.ndarray)  # NumPy refuses -1 as a uint8
        host = np.array(np.asarray(source_array) if wraps else source_array, dtype, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"nd.array needs numbers in a regular, array-like form: {error}") from None
    return NDArray._wrap(upload(host, ctx), ctx)


def would_round(values: np.ndarray) -> bool:
    """Whether there are integers beyond 2**24, where float32 no longer has them all."""
    return values.dtype.kind in "iu" and values.size > 0 and max(int(values.max()), -int(values.min())) > 2**24


def keeping_ids(source: Any, ctx: Context | None = None) -> NDArray:
    """``array``, except that integers stay integers if float32 would round them."""
    if isinstance(source, (np.ndarray, list, tuple)) and would_round(values := np.asarray(source)):
        # Arrays have no wide unsigned types. Beyond int64, such a type is refused.
        signed = values.dtype.kind == "u" and int(values.max()) < 2**63
        return array(values, ctx, np.int64 if signed else values.dtype)
    return array(source, ctx)


@takes_device
def from_jax(value: jax.Array, ctx: Context | None = None) -> NDArray:
    """Wrap a ``jax.Array`` without copying it, unless ``ctx`` names another device.

    One that is sharded over several devices needs ``ctx``, on which it is gathered.
    """
    return NDArray(value, ctx)


def from_numpy(ndarray: np.ndarray, zero_copy: bool = True) -> NDArray:
    """A copy of a NumPy array that keeps its dtype. ``zero_copy`` is a hint: the two never share memory."""
    return array(ndarray, dtype=ndarray.dtype)


class _Capsule:
    """A bare DLPack capsule, as the object that JAX asks for."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        try:
            tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(self.capsule, b"dltensor")
        except ValueError:
            raise UsageError("This is not an unused DLPack capsule. Pass the array itself to from_dlpack.") from None
        # A DLTensor starts with the address of its data, and then its device's type and number.
        kind, number = (ctypes.c_int32 * 2).from_address(tensor + ctypes.sizeof(ctypes.c_void_p))
        return kind, number


def from_dlpack(dlpack: Any) -> NDArray:
    """A copy of a DLPack capsule or of another library's array, such as PyTorch's, with its dtype and device."""
    if type(dlpack).__name__ == "PyCapsule":
        dlpack = _Capsule(dlpack)
    with jax.enable_x64(True):
        value = jax.numpy.from_dlpack(dlpack)
        if is_cut_off():
            return from_numpy(np.asarray(computed(value)))
        return NDArray(computed(jax.device_put(value, may_alias=False)))


def to_dlpack_for_read(data: NDArray) -> Any:
    """A DLPack capsule that shares the array's memory, which the receiver must not change."""
    return data.to_dlpack_for_read()


def concatenate(arrays: Sequence[NDArray], axis: int = 0, always_copy: bool = True) -> NDArray:
    """Join a list of arrays along ``axis``. With ``always_copy=False``, a lone array comes back itself."""
    if len(arrays) == 1 and not always_copy:
        return arrays[0]
    return call(NDArray, OPERATORS["concat"], arrays, {"dim": axis})


def waitall() -> None:
    """Block until all work that has been started is done. If some ran out of memory, that is raised, once."""
    wait_for_all()


def save(fname: Any, data: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Write an array, a list of arrays or a dict of them in MXNet's format, or as ``.safetensors``, atomically."""
    names = list(data) if isinstance(data, Mapping) else []
    arrays = list(data.values()) if isinstance(data, Mapping) else data if isinstance(data, (list, tuple)) else [data]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"Cannot save {fname}: the keys of the dict must be strings.")
    for item in arrays:
        if not isinstance(item, NDArray):
            raise UsageError(f"Cannot save a {type(item).__name__} to {fname}. Convert it with nd.array().")
    formats.write_arrays(fname, [np.asarray(item) for item in arrays], names, is_np_shape())


def load(fname: Any) -> Any:
    """The list or the dict of arrays in an MXNet, NumPy or safetensors file, on the current context."""
    hosts, names = formats.read_arrays(fname)
    ctx = _as_context(None)
    arrays = [NDArray._wrap(upload(host, ctx), ctx) for host in hosts]
    return dict(zip(names, arrays, strict=True)) if names else arrays


def load_frombuffer(buf: bytes) -> Any:
    """``load`` from the contents of a file."""
    if not isinstance(buf, (bytes, bytearray, memoryview)):
        raise TypeError(f"load_frombuffer takes bytes, not {type(buf).__name__}. Use nd.load for a file.")
    return load(io.BytesIO(buf))
