"""The Initializer protocol, and finding an initializer by name."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import random, registry
from .._errors import UsageError

if TYPE_CHECKING:
    from ..nd import NDArray

_HOOK_BY_SUFFIX = {
    "weight": "_init_weight",
    "bias": "_init_bias",
    "gamma": "_init_gamma",
    "beta": "_init_beta",
    "min": "_init_zero",
    "max": "_init_one",
    "weight_quantize": "_init_quantized_weight",
    "bias_quantize": "_init_quantized_bias",
}
# A plain string carries no initializer of its own, so more is read from the name.
_HOOK_BY_PLAIN_SUFFIX = {
    **_HOOK_BY_SUFFIX,
    "moving_mean": "_init_zero",
    "moving_var": "_init_one",
    "moving_inv_var": "_init_zero",
    "moving_avg": "_init_zero",
}


def to_numpy(value: Any) -> np.ndarray:
    """``value`` on the host, whether it is an NDArray, a NumPy array, a list or a number."""
    return value.asnumpy() if hasattr(value, "asnumpy") else np.asarray(value)


def fill(arr: NDArray, values: Any) -> None:
    """Upload ``values``, broadcast on the host so that nothing is compiled."""
    whole = np.empty(arr.shape, arr.dtype)
    whole[...] = values
    arr[:] = whole


def bilinear_kernel(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """The ``(height, width)`` weights with which a transposed convolution interpolates linearly."""
    if len(shape) != 4:
        raise ValueError(f"A bilinear kernel has 4 axes, but '{name}' has shape {shape}.")
    factor = -(-shape[3] // 2)
    centre = (2 * factor - 1 - factor % 2) / (2 * factor)
    rows, columns = (1 - np.abs(np.arange(size) / factor - centre) for size in shape[2:])
    return np.outer(rows, columns)


class InitDesc(str):
    """The name of the array being initialized, with what else is known of it.

    Args:
        name: The parameter's name.
        attrs: Its attributes. ``attrs["__init__"]`` is its own initializer, which outranks the one being called.
        global_init: The initializer that was given for the whole network.
    """

    attrs: dict[str, Any]
    global_init: Any

    def __new__(cls, name: str, attrs: dict[str, Any] | None = None, global_init: Any = None) -> InitDesc:
        desc = super().__new__(cls, name)
        desc.attrs = attrs or {}
        desc.global_init = global_init
        return desc


class Initializer:
    """The base of initializers. A subclass overrides ``_init_weight(name, arr)`` and writes into ``arr``.

    Args:
        **kwargs: The subclass's constructor arguments, for ``dumps``.
    """

    # Defaults for subclasses that never call this constructor.
    _kwargs: Mapping[str, Any] = {}
    _verbose = False
    _print_func: Callable[[NDArray], str] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Initializer):
            return NotImplemented
        return (
            type(self) is type(other)
            and self._kwargs.keys() == other._kwargs.keys()
            and all(np.array_equal(to_numpy(value), to_numpy(other._kwargs[k])) for k, value in self._kwargs.items())
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self._kwargs.items())})"

    def set_verbosity(self, verbose: bool = False, print_func: Callable[[NDArray], str] | None = None) -> Initializer:
        """Log each array once it is filled, as ``print_func(arr)`` or else its root mean square. Returns ``self``."""
        self._verbose = verbose
        self._print_func = print_func
        return self

    def dumps(self) -> str:
        """JSON of the form ``[name, arguments]``, from which ``create`` makes an equal initializer."""
        return json.dumps([type(self).__name__.lower(), dict(self._kwargs)], default=_jsonable)

    def __call__(self, desc: str, arr: NDArray) -> None:
        """Fill ``arr`` with the initializer that ``desc`` carries, or else by the hook for the end of its name."""
        if not isinstance(desc, InitDesc):
            self._legacy_init(desc, arr)
            return
        if desc.global_init is None:
            desc.global_init = self
        own = desc.attrs.get("__init__")
        if not own:
            self._init_by_suffix(_HOOK_BY_SUFFIX, desc, arr)
            return
        initializer = create(own)
        if isinstance(initializer, Initializer):
            initializer._init_weight(desc, arr)
        else:
            initializer(InitDesc(desc, global_init=desc.global_init), arr)
        self._verbose_print(desc, own, arr)

    def _legacy_init(self, name: str, arr: NDArray) -> None:
        if not isinstance(name, str):
            raise TypeError(f"An initializer is called with a name and an array, but the name is {name!r}.")
        if name.startswith("upsampling"):
            self._init_bilinear(name, arr)
        elif name.startswith("stn_loc") and name.endswith("weight"):
            self._init_zero(name, arr)
        elif name.startswith("stn_loc") and name.endswith("bias"):
            self._init_loc_bias(name, arr)
        else:
            self._init_by_suffix(_HOOK_BY_PLAIN_SUFFIX, name, arr)

    def _init_by_suffix(self, hooks: Mapping[str, str], name: str, arr: NDArray) -> None:
        suffix = next(filter(name.endswith, hooks), "default")
        getattr(self, hooks.get(suffix, "_init_default"))(name, arr)
        self._verbose_print(name, suffix, arr)

    def _verbose_print(self, desc: str, init: Any, arr: NDArray) -> None:
        if self._verbose:
            logging.getLogger(__package__).info(
                "Initialized %s as %s: %s", desc, init, (self._print_func or _root_mean_square)(arr)
            )

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must override _init_weight(name, arr) to fill '{name}'.")

    def _init_zero(self, name: str, arr: NDArray) -> None:
        fill(arr, 0)

    def _init_one(self, name: str, arr: NDArray) -> None:
        fill(arr, 1)

    _init_bias = _init_beta = _init_quantized_bias = _init_zero
    _init_gamma = _init_one

    def _init_quantized_weight(self, name: str, arr: NDArray) -> None:
        fill(arr, random._host_generator().integers(-127, 127, arr.shape))

    def _init_bilinear(self, name: str, arr: NDArray) -> None:
        fill(arr, bilinear_kernel(name, arr.shape))

    def _init_loc_bias(self, name: str, arr: NDArray) -> None:
        if arr.shape != (6,):
            raise UsageError(f"'{name}' holds a 2 by 3 affine map, so its shape must be (6,), not {arr.shape}.")
        fill(arr, np.eye(2, 3).ravel())

    def _init_default(self, name: str, arr: NDArray) -> None:
        raise ValueError(
            f"{type(self).__name__} cannot tell how to initialize '{name}'. End its name with weight, bias, gamma or "
            "beta, or give the parameter its own initializer with init=."
        )


def _root_mean_square(arr: NDArray) -> str:
    return str(np.sqrt(np.mean(np.square(arr.asnumpy().astype("float64")))))


def _jsonable(value: Any) -> Any:
    if hasattr(value, "asnumpy") or isinstance(value, (np.ndarray, np.generic)):
        return to_numpy(value).tolist()
    raise TypeError(f"An initializer's argument {value!r} cannot be written as JSON.")


register = registry.get_register_func(Initializer, "initializer")
alias = registry.get_alias_func(Initializer, "initializer")
_create = registry.get_create_func(Initializer, "initializer")


def create(initializer: Any, *args: Any, **kwargs: Any) -> Any:
    """An initializer from its registered name and constructor arguments, or from the JSON that ``dumps`` gives.

    An initializer, or any other callable that takes ``(name, arr)``, is returned as it is.
    """
    if isinstance(initializer, type):
        raise UsageError(f"An initializer must be an instance: write {initializer.__name__}() with its brackets.")
    if callable(initializer) and not (args or kwargs):
        return initializer
    return _create(initializer, *args, **kwargs)
