"""The ``multi_`` update operators. Each is a loop over the operator for one weight, so new rates compile nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._core import call, write_out
from .._errors import OperatorError
from ..ops import OPERATORS, Kind
from ._ndarray import NDArray


def _each(name: str, step: Any, groups: Sequence[Any], varying: dict[str, Any], out: Any, **shared: Any) -> Any:
    """``step(group of arrays, options)`` for each weight. ``varying`` has one value of each option for each."""
    varying = {key: values if hasattr(values, "__len__") else [values] for key, values in varying.items()}
    for key, values in varying.items():
        if len(values) != len(groups):
            raise OperatorError(f"{name} needs one {key} for each of its {len(groups)} weights, not {len(values)}.")
    results = [step(group, shared | {key: x[i] for key, x in varying.items()}) for i, group in enumerate(groups)]
    if out is not None:
        return write_out(name, results, out)
    return results[0] if len(results) == 1 else results


def _operator(path: str) -> Callable[..., Any]:
    return lambda arrays, options: call(NDArray, OPERATORS[path], arrays, options)


def _interleaved(single: str, preloaded: bool = False) -> Callable[..., Any]:
    name = f"{'preloaded_' * preloaded}multi_{single}"
    width = sum(argument.kind is Kind.ARRAY for argument in OPERATORS[single].positional)

    def update(*data: Any, num_weights: int = 1, out: Any = None, **options: Any) -> Any:
        if len(data) != width * num_weights + 2 * preloaded:
            raise OperatorError(f"{name} needs {width * num_weights + 2 * preloaded} arrays, but got {len(data)}.")
        lrs, wds = data[-2:] if preloaded else (options.pop("lrs", ()), options.pop("wds", ()))
        groups = [data[start : start + width] for start in range(0, width * num_weights, width)]
        return _each(name, _operator(single), groups, {"lr": lrs, "wd": wds}, out, **options)

    rates = "two more arrays hold the rates and decays" if preloaded else "``lrs`` and ``wds`` have an entry for each"
    update.__name__ = update.__qualname__ = name
    update.__doc__ = f"``{single}`` of ``num_weights`` weights. Their arrays follow one another, and {rates}."
    return update


multi_sgd_update = _interleaved("sgd_update")
multi_sgd_mom_update = _interleaved("sgd_mom_update")
multi_mp_sgd_update = _interleaved("mp_sgd_update")
multi_mp_sgd_mom_update = _interleaved("mp_sgd_mom_update")
preloaded_multi_sgd_update = _interleaved("sgd_update", preloaded=True)
preloaded_multi_sgd_mom_update = _interleaved("sgd_mom_update", preloaded=True)
preloaded_multi_mp_sgd_update = _interleaved("mp_sgd_update", preloaded=True)
preloaded_multi_mp_sgd_mom_update = _interleaved("mp_sgd_mom_update", preloaded=True)


def multi_adamw_update(
    weights: Any,
    grads: Any,
    mean: Any,
    var: Any,
    rescale_grad: Any,
    lrs: Any,
    wds: Any,
    etas: Any,
    out: Any = None,
    name: str | None = None,
    size: int = 0,
    **kwargs: Any,
) -> Any:
    """``adamw_update`` of each weight. All but ``rescale_grad`` are lists."""
    groups, varying = list(zip(weights, grads, mean, var, strict=True)), {"lr": lrs, "wd": wds, "eta": etas}
    step = _operator("contrib.adamw_update")
    return _each("multi_adamw_update", step, groups, varying, out, rescale_grad=rescale_grad, **kwargs)


def multi_mp_adamw_update(
    weights: Any,
    grads: Any,
    mean: Any,
    var: Any,
    weights32: Any,
    rescale_grad: Any,
    lrs: Any,
    wds: Any,
    etas: Any,
    out: Any = None,
    name: str | None = None,
    size: int = 0,
    **kwargs: Any,
) -> Any:
    """``mp_adamw_update`` of each weight. All but ``rescale_grad`` are lists."""
    groups, varying = list(zip(weights, grads, mean, var, weights32, strict=True)), {"lr": lrs, "wd": wds, "eta": etas}
    step = _operator("contrib.mp_adamw_update")
    return _each("multi_mp_adamw_update", step, groups, varying, out, rescale_grad=rescale_grad, **kwargs)


def _lamb(arrays: Sequence[Any], options: dict[str, Any]) -> Any:
    weight, masters = arrays[0], arrays[4:]
    prefix = "mp_" if masters else ""
    second = {key: options.pop(key) for key in ("lr", "lower_bound", "upper_bound") if key in options}
    direction = _operator(f"{prefix}lamb_update_phase1")(arrays, options)
    norms = (masters[0] if masters else weight).norm(), direction.norm()
    return _operator(f"{prefix}lamb_update_phase2")((weight, direction, *norms, *masters), second)


def multi_lamb_update(
    weights: Any,
    grads: Any,
    mean: Any,
    var: Any,
    step_count: Any,
    lrs: Any,
    wds: Any,
    out: Any = None,
    num_tensors: int = 0,
    **kwargs: Any,
) -> Any:
    """Both phases of LAMB for each weight. The arguments are lists, and ``kwargs`` the phases' other options."""
    groups = list(zip(weights, grads, mean, var, strict=True))
    return _each("multi_lamb_update", _lamb, groups, {"t": step_count, "lr": lrs, "wd": wds}, out, **kwargs)


def multi_mp_lamb_update(
    weights: Any,
    grads: Any,
    mean: Any,
    var: Any,
    weights32: Any,
    step_count: Any,
    lrs: Any,
    wds: Any,
    out: Any = None,
    num_tensors: int = 0,
    **kwargs: Any,
) -> Any:
    """``multi_lamb_update`` for 16-bit weights, computed on their float32 copies ``weights32``."""
    groups = list(zip(weights, grads, mean, var, weights32, strict=True))
    return _each("multi_mp_lamb_update", _lamb, groups, {"t": step_count, "lr": lrs, "wd": wds}, out, **kwargs)
