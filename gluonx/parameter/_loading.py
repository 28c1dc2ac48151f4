"""Parameter files, and putting saved values into parameters: all of them, or none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from .. import nd
from .._core import upload
from .._dtypes import SUPPORTED, as_dtype
from .._errors import UsageError
from ..context import Context, cpu
from ..formats import name_of
from ..nd import NDArray
from ._parameter import Parameter, as_contexts

# How messages refer to values that come from no file.
A_DICT = "the dict"


def write_named(filename: Any, parameters: Mapping[str, Parameter]) -> None:
    """Write a parameter file."""
    nd.save(filename, {key: parameter._reduce() for key, parameter in parameters.items()})


def read_named(filename: Any) -> dict[str, NDArray]:
    """The arrays of a parameter file, by key."""
    with cpu():
        loaded = nd.load(filename)
    if isinstance(loaded, list) and loaded:
        raise UsageError(
            f"{name_of(filename)} holds a list of arrays without names, not parameters. Read it with nd.load()."
        )
    return dict(loaded)


def without_roles(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values without the ``arg:`` and ``aux:`` that an exported model puts before its keys."""
    return {key[4:] if key.startswith(("arg:", "aux:")) else key: value for key, value in values.items()}


def _as_array(key: str, value: Any, parameter: Parameter) -> NDArray:
    if isinstance(value, NDArray):
        return value
    if isinstance(value, (np.ndarray, jax.Array)):
        dtype = value.dtype if value.dtype in SUPPORTED else as_dtype(parameter.dtype)
        return nd.array(value, cpu(), dtype)
    raise TypeError(
        f"The value for '{key}' must be an NDArray, a NumPy array or a jax.Array, not {type(value).__name__}."
    )


def load_into(
    parameters: Mapping[str, Parameter],
    values: dict[str, Any],
    source: str,
    ctx: Any,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool,
    dtype_source: str,
) -> None:
    """Give each parameter the value under its key. A shared parameter needs only one of its keys.

    This empties ``values`` as it goes, so that converting or moving a file's arrays does not hold them all twice.
    """
    if dtype_source not in ("current", "saved"):
        raise UsageError(f"dtype_source must be 'current' or 'saved', not {dtype_source!r}.")
    contexts = None if ctx is None else as_contexts(ctx)
    arrays = {key: _as_array(key, value, parameters[key]) for key, value in values.items() if key in parameters}
    covered = {id(parameters[key]) for key in arrays}
    problems = [
        f"'{key}' {problem}"
        for key, array in arrays.items()
        if (problem := parameters[key]._load_problem(array, cast_dtype)) is not None
    ]
    missing = [key for key, parameter in parameters.items() if id(parameter) not in covered]
    extra = [key for key in values if key not in parameters]
    if missing and not allow_missing:
        problems.append(f"missing: {_quoted(missing)} (pass allow_missing=True to leave these as they are)")
    if extra and not ignore_extra:
        problems.append(f"extra: {_quoted(extra)} (pass ignore_extra=True to skip these)")
    if missing and extra and not arrays and not problems:
        problems.append(f"no key matches: it has {_quoted(extra[:3])}, and the parameters are {_quoted(missing[:3])}")
    if missing and not values and not problems and source != A_DICT:
        problems.append("it holds no arrays")
    if problems:
        raise UsageError("\n  ".join([f"Cannot load {source}, so nothing was changed:", *problems]))
    values.clear()
    for key in list(arrays):
        parameter, array = parameters[key], arrays.pop(key)
        if source != A_DICT:
            array = _handed_over(array, parameter._contexts_for(contexts)[0])
        parameter._load_init(array, contexts, cast_dtype=cast_dtype, dtype_source=dtype_source)


def _handed_over(array: NDArray, ctx: Context) -> NDArray:
    """``array`` on ``ctx``. Through NumPy, another CPU device takes over its memory, where a transfer would copy it."""
    if array.context._device == ctx._device or not array._is_known():
        return array
    return NDArray._wrap(upload(np.asarray(array), ctx), ctx)


def _quoted(keys: list[str]) -> str:
    return ", ".join(f"'{key}'" for key in keys)
