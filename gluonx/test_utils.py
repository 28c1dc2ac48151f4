"""What tests of Gluon code use: comparisons with MXNet's tolerances, and random arrays."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from . import context, nd, utils
from ._defaults import takes_device

__all__ = [
    "almost_equal",
    "assert_allclose",
    "assert_almost_equal",
    "assert_exception",
    "default_context",
    "default_device",
    "default_dtype",
    "download",
    "list_gpus",
    "rand_ndarray",
    "rand_shape_2d",
    "rand_shape_3d",
    "rand_shape_nd",
    "random_arrays",
    "same",
    "same_array",
    "set_default_context",
    "set_default_device",
]

_TOLERANCES = {"float16": (1e-2, 1e-1), "bfloat16": (1e-2, 1e-1), "float32": (1e-4, 1e-3), "float64": (1e-5, 1e-20)}


def _comparable(a: Any, b: Any, rtol: float | None, atol: float | None, use_broadcast: bool) -> tuple[Any, ...]:
    a, b = np.asarray(a), np.asarray(b)
    if not use_broadcast and a.shape != b.shape:
        raise AssertionError(f"The shapes {a.shape} and {b.shape} differ.")
    relative, absolute = max(_TOLERANCES.get(each.dtype.name, (0, 0)) for each in (a, b))
    return *np.broadcast_arrays(a, b), relative if rtol is None else rtol, absolute if atol is None else atol


def almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether two arrays are close. The default tolerances are those of the less precise dtype."""
    return np.allclose(*_comparable(a, b, rtol, atol, use_broadcast), equal_nan)  # type: ignore[call-arg]


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: Any = (10, 10),
) -> None:
    """Raise AssertionError unless ``almost_equal``. NumPy decides how many ``mismatches`` the message lists."""
    a, b, relative, absolute = _comparable(a, b, rtol, atol, use_broadcast)
    np.testing.assert_allclose(a, b, relative, absolute, equal_nan, f"{names[0]} differs from {names[1]}")


def assert_allclose(a: Any, b: Any, rtol: float = 1e-7, atol: float = 0, equal_nan: bool = True) -> None:
    """``assert_almost_equal`` with NumPy's defaults."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_exception(f: Callable[..., Any], exception_type: Any, *args: Any, **kwargs: Any) -> None:
    """Raise AssertionError unless ``f(*args, **kwargs)`` raises ``exception_type``."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{f!r} did not raise {exception_type}.")


def same(a: Any, b: Any) -> bool:
    """Whether two arrays have the same shape and values."""
    return np.array_equal(a, b)


def same_array(array1: Any, array2: Any) -> bool:
    """Whether two NDArrays are views of the same values."""
    return array1._buffer is array2._buffer and same(array1, array2)


def default_context() -> context.Context:
    """The current context."""
    return context.current_context()


@takes_device
def set_default_context(ctx: context.Context) -> None:
    """Make ``ctx`` this thread's current context."""
    context.Context.default_ctx = ctx  # type: ignore[method-assign, assignment]


default_device, set_default_device = default_context, set_default_context


def default_dtype() -> type:
    """float32."""
    return np.float32


def list_gpus() -> range:
    """The numbers of the GPUs."""
    return range(context.num_gpus())


@takes_device
def rand_ndarray(
    shape: Any, stype: str = "default", density: float | None = None, dtype: Any = None, *, ctx: Any = None
) -> nd.NDArray:
    """Values between -1 and 1, from NumPy's global generator.

    A sparse array keeps each element, or each row, with the probability ``density``, which is random by default.
    """
    values = np.random.uniform(-1, 1, shape)
    if stype != "default":
        kept = values.shape if stype == "csr" else values.shape[:1] + (1,) * (values.ndim - 1)
        values *= np.random.rand(*kept) < (np.random.rand() if density is None else density)
    return nd.array(values, ctx, dtype or np.float32).tostype(stype)


def random_arrays(*shapes: Any) -> Any:
    """A standard normal NumPy array of each shape: a list, unless there is only one."""
    arrays = [np.asarray(np.random.randn(*shape), np.float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def _shape(limits: tuple[int, ...], allow_zero_size: bool) -> tuple[int, ...]:
    return tuple(int(np.random.randint(not allow_zero_size, limit + 1)) for limit in limits)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """``num_dim`` random sizes of at most ``dim``."""
    return _shape((dim,) * num_dim, allow_zero_size)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """Two random sizes, each with its limit."""
    return _shape((dim0, dim1), allow_zero_size)


def rand_shape_3d(dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """Three random sizes, each with its limit."""
    return _shape((dim0, dim1, dim2), allow_zero_size)


def download(
    url: str, fname: str | None = None, dirname: str | None = None, overwrite: bool = False, retries: int = 5
) -> str:
    """``gluon.utils.download`` to ``dirname/fname``."""
    return utils.download(url, os.path.join(dirname or "", fname or url.rpartition("/")[2]), overwrite, retries=retries)
