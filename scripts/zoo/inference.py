"""One model's outputs and input gradient: recorded by MXNet, and checked by gluonx."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any
from unittest import mock

import mxnet as mx
import numpy as np

from . import families, weights


def _masked_roi_align(align: Any, data: Any, rois: Any, *args: Any, **kwargs: Any) -> Any:
    index = rois[:, :1]
    pooled = align(data, mx.nd.concat(index.relu(), rois[:, 1:]), *args, **kwargs)
    return pooled * (index >= 0).reshape(-1, 1, 1, 1)


# For a region with a negative index, MXNet's CPU kernel writes no output, and zeroes a value of the first region.
if not hasattr(mx, "__gluonx__"):
    mx.nd.contrib.ROIAlign = functools.partial(_masked_roi_align, mx.nd.contrib.ROIAlign)


def _inputs(case: families.Case, seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    return [
        np.array(item, np.float32) if isinstance(item, list) else rng.standard_normal((case.batch, *item), np.float32)
        for item in (case.shape, *case.extra)
    ]


def _leaves(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _leaves(item)] if isinstance(value, list | tuple) else [value]


# Shake-Shake draws numbers in its backward pass, even in inference, and the two libraries' streams differ.
@mock.patch.object(mx.nd.random, "uniform_like", lambda x: 0.3 * x.ones_like())
def _run(net: Any, case: families.Case, inputs: list[np.ndarray], dtype: str) -> list[np.ndarray]:
    """The outputs, and last the gradient of a random combination of them with respect to the first input."""
    arrays = [mx.nd.array(x, dtype=dtype) for x in inputs]
    arrays[0].attach_grad()
    rng = np.random.default_rng(0)
    with mx.autograd.record(train_mode=False):
        outputs = _leaves(case.part(net, *arrays) if case.part else net(*arrays))
    heads = [y for y in outputs if np.issubdtype(y.dtype, np.floating)]
    if case.part:
        outputs += _leaves(net(*arrays))
    values = [y.asnumpy() for y in outputs]
    mx.autograd.backward(heads, [mx.nd.array(rng.normal(size=y.shape), dtype=y.dtype) for y in heads], train_mode=False)
    return [*values, arrays[0].grad.asnumpy()]


def _freeze(net: Any, dtype: str) -> None:
    net.collect_params().setattr("grad_req", "null")
    if dtype != "float32":
        net.cast(dtype)
        # BatchNorm.cast and its like leave some parameters out.
        for parameter in net.collect_params().values():
            parameter.cast(dtype)


@functools.lru_cache(1)
def _original(family: str, dtype: str, folder: str) -> tuple[Any, families.Case]:
    mx.random.seed(0)
    np.random.seed(0)
    net, case = families.build(family)
    weights.randomize(net, [mx.nd.array(x) for x in _inputs(case, 0)])
    net.save_parameters(str(Path(folder, "weights.params")))
    _freeze(net, dtype)
    return net, case


def _load(family: str, dtype: str, folder: str) -> tuple[Any, families.Case]:
    net, case = families.build(family)
    net.load_parameters(str(Path(folder, "weights.params")))
    _freeze(net, dtype)
    return net, case


@functools.lru_cache(1)
def _copy(family: str, dtype: str, folder: str) -> tuple[Any, families.Case]:
    net, case = _load(family, dtype, folder)
    net.hybridize()
    return net, case


def record(family: str, dtype: str, folder: str, seed: int) -> dict[str, Any]:
    """Save the weights, an input and MXNet's results in ``folder``."""
    net, case = _original(family, dtype, folder)
    if case.single_use:
        net, _ = _load(family, dtype, folder)
    inputs = _inputs(case, seed)
    results = _run(net, case, inputs, dtype)
    scales = [float(np.abs(value).max()) for value in results]
    if not np.isfinite(scales).all() or not scales[-1] or not any(scales[:-1]):
        raise ArithmeticError(f"The results are zero or not finite, and so prove nothing: {scales}")
    np.savez(Path(folder, "inputs.npz"), *inputs)
    np.savez(Path(folder, "results.npz"), *results)
    return {"model": case.model, "shape": case.shape, "scales": scales}


def _error(found: np.ndarray, expected: np.ndarray) -> float:
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        raise ValueError(f"{found.dtype}{found.shape} where MXNet has {expected.dtype}{expected.shape}")
    return float(np.nan_to_num(np.abs(found - expected), nan=np.inf).max() / (np.abs(expected).max() or 1))


def check(family: str, dtype: str, folder: str) -> dict[str, Any]:
    """The largest differences from what ``record`` saved, each relative to its array's largest value."""
    net, case = _copy(family, dtype, folder)
    inputs, expected = (list(np.load(Path(folder, name)).values()) for name in ("inputs.npz", "results.npz"))
    eager = None
    try:
        found = _run(net, case, inputs, dtype)
    except Exception as error:  # Some models read values in their forward, and MXNet cannot hybridize them either.
        eager = f"{type(error).__name__}: {error}"
        if case.single_use:
            net, _ = _load(family, dtype, folder)
        net.hybridize(False)
        found = _run(net, case, inputs, dtype)
    *outputs, gradient = (_error(*pair) for pair in zip(found, expected, strict=True))
    return {"output": max(outputs), "gradient": gradient, **({"eager": eager} if eager else {})}
