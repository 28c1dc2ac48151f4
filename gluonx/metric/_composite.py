"""Metrics made of other metrics, of functions and of names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .. import registry
from .._errors import UsageError
from ._base import EvalMetric, Names, alias, host_pairs, on_host, register

_create = registry.get_create_func(EvalMetric, "metric")


def create(metric: Any, *args: Any, **kwargs: Any) -> Any:
    """A metric from a registered name and its arguments, a ``get_config()`` or its JSON, or a function.

    A list of these gives a ``CompositeEvalMetric``, and a metric is returned as it is.
    """
    if isinstance(metric, (list, tuple)):
        return CompositeEvalMetric([create(child, *args, **kwargs) for child in metric])
    if isinstance(metric, type) and issubclass(metric, EvalMetric):
        raise UsageError(f"A metric must be an instance: write {metric.__name__}() with its brackets.")
    if callable(metric) and not isinstance(metric, EvalMetric):
        return CustomMetric(metric, *args, **kwargs)
    return _create(metric, *args, **kwargs)


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics, each anything that ``create`` takes, updated together. ``get`` gives two lists."""

    def __init__(
        self,
        metrics: Iterable[Any] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self.metrics = [create(metric) for metric in metrics or ()]

    def add(self, metric: Any) -> None:
        """Append a metric."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        """The metric at a position."""
        if not -len(self.metrics) <= index < len(self.metrics):
            raise ValueError(f"There is no metric {index}: '{self.name}' has {len(self.metrics)}.")
        return self.metrics[index]

    def update(self, labels: Any, preds: Any) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def update_dict(self, labels: Mapping[str, Any], preds: Mapping[str, Any]) -> None:
        for metric in self.metrics:
            metric.update_dict(_only(labels, self.label_names), _only(preds, self.output_names))

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def reset_local(self) -> None:
        for metric in self.metrics:
            metric.reset_local()

    def get(self) -> tuple[list[Any], list[Any]]:
        return _joined(metric.get() for metric in self.metrics)

    def get_global(self) -> tuple[list[Any], list[Any]]:
        return _joined(metric.get_global() for metric in self.metrics)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"metrics": [metric.get_config() for metric in self.metrics]}


@register
class CustomMetric(EvalMetric):
    """The mean of ``feval(label, pred)``, which takes NumPy arrays and gives a number or ``(sum, count)``.

    With ``allow_extra_outputs``, arrays of predictions beyond those of labels are ignored.
    """

    def __init__(
        self,
        feval: Callable[[Any, Any], Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if not callable(feval):
            raise TypeError(f"A custom metric needs a function of labels and predictions, not {feval!r}.")
        if name is None:
            own = getattr(feval, "__name__", type(feval).__name__)
            name = f"custom({own})" if "<" in own else own
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self._feval = feval
        self._allow_extra_outputs = allow_extra_outputs

    def update(self, labels: Any, preds: Any) -> None:
        if self._allow_extra_outputs:
            pairs = list(zip(on_host(labels), on_host(preds), strict=False))
        else:
            pairs = host_pairs(self, labels, preds)
        for label, pred in pairs:
            result = self._feval(label, pred)
            self._add_to_sums(*(result if isinstance(result, tuple) else (result, 1)))

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError(f"The metric '{self.name}' holds a function, so it has no configuration.")


def np(
    numpy_feval: Callable[[Any, Any], Any], name: str | None = None, allow_extra_outputs: bool = False
) -> CustomMetric:
    """The ``CustomMetric`` of a function of NumPy labels and predictions."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)


def _only(arrays: Mapping[str, Any], names: Names) -> Mapping[str, Any]:
    return arrays if names is None else {name: array for name, array in arrays.items() if name in names}


def _joined(results: Iterable[tuple[Any, Any]]) -> tuple[list[Any], list[Any]]:
    names, values = [], []
    for name, value in results:
        names += _as_list(name)
        values += _as_list(value)
    return names, values


def _as_list(items: Any) -> list[Any]:
    return list(items) if isinstance(items, (list, tuple)) or getattr(items, "ndim", 0) > 0 else [items]
