"""What the workers of GluonTS and GluonNLP share: seeded weights, and steps that may each fail alone."""

from __future__ import annotations

import traceback
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mxnet as mx
import numpy as np


def leaves(value: Any) -> list[Any]:
    """The arrays in nested lists."""
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]


def seed_weights(net: Any) -> None:
    """Give each trained parameter values that depend only on its place in the network."""
    for key, parameter in net._collect_params_with_prefix().items():
        if parameter.grad_req != "null" and parameter._data is not None:
            noise = np.random.default_rng(zlib.crc32(key.encode())).uniform(-1, 1, parameter.shape)
            scale = 0.2 if noise.ndim == 1 else np.sqrt(2 * noise.shape[0] / noise.size)
            value = mx.nd.array(scale * noise + key.endswith("gamma"), dtype=parameter.dtype)
            parameter.set_data(value if parameter._stype == "default" else value.tostype(parameter._stype))


def difference(found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The largest difference, relative to its array's largest value or, if that is less, to a hundredth."""
    types = [[(x.shape, x.dtype) for x in arrays] for arrays in (found, expected)]
    if types[0] != types[1]:
        raise ValueError(f"{types[0]} where {types[1]} were saved")
    errors = (np.abs(x - y).max() / max(np.abs(y).max(), 1e-2) for x, y in zip(found, expected, strict=True))
    return float(np.nan_to_num(np.max(list(errors)), nan=np.inf))


def attempt(steps: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
    """Each step's result, or the text of its error."""
    results = {}
    for name, step in steps.items():
        try:
            results[name] = step()
            mx.nd.waitall()
        except Exception as error:
            print(name, traceback.format_exc(), flush=True)
            results[name] = f"{type(error).__name__}: {str(error).strip()[-200:]}"
    return results
