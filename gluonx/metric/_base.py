"""The EvalMetric protocol, and bringing batches to the host."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import registry
from .._dtypes import BFLOAT16
from .._errors import UsageError
from ..nd import NDArray

Names: TypeAlias = Sequence[str] | None


class EvalMetric:
    """The base of metrics. A subclass's ``update`` adds to ``sum_metric`` and ``num_inst``, and ``get`` divides them.

    The *local* value covers the updates since ``reset_local`` or ``reset``, and the *global* one those since ``reset``.

    Args:
        name: What ``get`` calls the value.
        output_names: The predictions that ``update_dict`` picks, in order. By default, all.
        label_names: The same for labels.
        **kwargs: The subclass's other arguments, for ``get_config``. ``has_global_stats=True`` says that it also adds
            to ``global_sum_metric`` and ``global_num_inst``.
    """

    def __init__(self, name: Any, output_names: Names = None, label_names: Names = None, **kwargs: Any) -> None:
        self.name: Any = str(name)
        self.output_names = output_names
        self.label_names = label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        # NumPy 2 would print each value inside its type's name.
        values = {name: x.item() if isinstance(x, np.generic) else x for name, x in self.get_name_value()}
        return f"EvalMetric: {values}"

    def get_config(self) -> dict[str, Any]:
        """The keywords from which ``create`` makes a new metric like this one."""
        names = {"name": self.name, "output_names": self.output_names, "label_names": self.label_names}
        return {**self._kwargs, "metric": type(self).__name__, **names}

    def update(self, labels: Any, preds: Any) -> None:
        """Count a batch. Each argument is an array, or a list of arrays such as one for each context."""
        raise NotImplementedError(f"{type(self).__name__} must override update(labels, preds).")

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        """``update`` with the arrays that ``label_names`` and ``output_names`` pick."""
        self.update(_pick(label, self.label_names), _pick(pred, self.output_names))

    def reset(self) -> None:
        """Forget every update."""
        self.num_inst: Any = 0
        self.sum_metric: Any = 0.0
        self.global_num_inst: Any = 0
        self.global_sum_metric: Any = 0.0

    def reset_local(self) -> None:
        """Start the local value afresh, and keep the global one."""
        self.num_inst = 0
        self.sum_metric = 0.0

    def get(self) -> tuple[Any, Any]:
        """The name and the local value, which is NaN before any update. Some metrics give a list of each."""
        return self.name, self._value_of(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """The name and the global value, or ``get()`` if the metric keeps none."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._value_of(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[Any, Any]]:
        """``get()`` as a list of ``(name, value)``."""
        return _named_values(*self.get())

    def get_global_name_value(self) -> list[tuple[Any, Any]]:
        """``get_global()`` as a list of ``(name, value)``."""
        return _named_values(*self.get_global()) if self._has_global_stats else self.get_name_value()

    def _value_of(self, total: Any, count: Any) -> Any:
        return math.nan if count == 0 else total / count

    def _add_to_sums(self, total: Any, count: Any) -> None:
        # A NumPy float32 would make the running sums float32 too.
        total = np.float64(total) if isinstance(total, np.floating) else total
        self.sum_metric += total
        self.num_inst += count
        self.global_sum_metric += total
        self.global_num_inst += count


register = registry.get_register_func(EvalMetric, "metric")
alias = registry.get_alias_func(EvalMetric, "metric")


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> tuple[Any, Any]:
    """Give back ``labels`` and ``preds``, or raise ``ValueError`` if their lengths differ.

    Args:
        wrap: Whether to put a lone NDArray into a list.
        shape: Whether to compare whole shapes instead of lengths.
    """
    ours, theirs = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    if ours != theirs:
        raise ValueError(f"Shape of labels {ours} does not match shape of predictions {theirs}.")
    if wrap:
        labels, preds = ([x] if isinstance(x, NDArray) else x for x in (labels, preds))
    return labels, preds


def _named_values(name: Any, value: Any) -> list[tuple[Any, Any]]:
    """What ``get`` gave, as pairs."""
    return list(zip(*(x if isinstance(x, list) else [x] for x in (name, value)), strict=False))


def on_host(arrays: Any) -> list[np.ndarray]:
    """An array or a list of arrays as a list of NumPy arrays, none of them a 16-bit float."""
    found = [arrays] if hasattr(arrays, "shape") else arrays
    found = [x.asnumpy() if hasattr(x, "asnumpy") else np.asarray(x) for x in found]
    return [x.astype(np.float32) if x.dtype in (np.float16, BFLOAT16) else x for x in found]


def host_pairs(metric: EvalMetric, labels: Any, preds: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each array of labels with its predictions."""
    labels, preds = on_host(labels), on_host(preds)
    if len(labels) != len(preds):
        raise UsageError(
            f"{type(metric).__name__} got {len(labels)} arrays of labels and {len(preds)} of predictions. "
            "Give one of each, or two lists of one length."
        )
    return list(zip(labels, preds, strict=True))


def mismatch(metric: EvalMetric, label: np.ndarray, pred: np.ndarray, needs: str) -> UsageError:
    """The error for a pair whose shapes do not fit."""
    return UsageError(
        f"Shape of labels {label.shape} does not match shape of predictions {pred.shape}: {type(metric).__name__} "
        f"needs {needs}. Check that the labels are the first argument."
    )


def averaging(average: str) -> dict[str, str]:
    """What ``get_config`` must say of a valid ``average``."""
    if average not in ("macro", "micro"):
        raise UsageError(f"average must be 'macro' (over updates) or 'micro' (over samples), not {average!r}.")
    return {} if average == "macro" else {"average": average}


def _pick(arrays: Mapping[str, Any], names: Names) -> list[Any]:
    return list(arrays.values()) if names is None else [arrays[name] for name in names]
