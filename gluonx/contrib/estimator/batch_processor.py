"""What the Estimator does with one batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from ... import autograd
from ..._errors import UsageError
from ...context import Context
from ...nd import NDArray
from ...utils import split_and_load

__all__ = ["BatchProcessor"]

Shards: TypeAlias = list[Any]


def split_batch(batch: Any, contexts: Sequence[Context], batch_axis: int) -> tuple[Shards, Shards]:
    """A batch's data and labels, with a part on each context. The parts may be uneven."""
    if not isinstance(batch, Sequence | NDArray) or len(batch) < 2:
        raise UsageError(
            "The Estimator takes batches of (data, label). For others, give it a batch_processor whose fit_batch and "
            "evaluate_batch know them."
        )
    data, label = (split_and_load(batch[field], contexts, batch_axis, even_split=False) for field in (0, 1))
    return data, label


class BatchProcessor:
    """Runs the network on a batch. Subclass it for several inputs or outputs, or another way to get gradients.

    Both methods return ``(data, label, pred, loss)``, each a list with an item for each context.
    """

    def _get_data_and_label(self, batch: Any, ctx: Sequence[Context], batch_axis: int = 0) -> tuple[Shards, Shards]:
        return split_batch(batch, ctx, batch_axis)

    def evaluate_batch(
        self, estimator: Any, val_batch: Any, batch_axis: int = 0
    ) -> tuple[Shards, Shards, Shards, Shards]:
        """Predict with ``estimator.val_net``, and score with ``estimator.val_loss``."""
        data, label = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        return data, label, *_forward(estimator.val_net, estimator.val_loss, data, label)

    def fit_batch(self, estimator: Any, train_batch: Any, batch_axis: int = 0) -> tuple[Shards, Shards, Shards, Shards]:
        """Run forward and backward. The update is left to ``GradientUpdateHandler``."""
        data, label = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        scaler = estimator.trainer._amp_loss_scaler
        with autograd.record():
            pred, loss = _forward(estimator.net, estimator.loss, data, label)
            heads = loss if scaler is None else [scaler._scaled(each) for each in loss]
        autograd.backward(heads)
        return data, label, pred, loss


def _forward(net: Any, loss_fn: Any, data: Shards, label: Shards) -> tuple[Shards, Shards]:
    pred = [net(shard) for shard in data]
    return pred, [loss_fn(*pair) for pair in zip(pred, label, strict=True)]
