"""Batch normalization over all the shards of a batch."""

from __future__ import annotations

import warnings
from typing import Any, TypeVar

from .. import _processes, autograd, symbol
from .._core import active_trace
from .._errors import UsageError
from .._parallel import normalize_pooled, pools
from ..block import SYNC, Block, SymbolBlock
from ._arguments import Init
from ._normalization import BatchNorm, _BatchNorm

_Net = TypeVar("_Net", bound=Block)


class SyncBatchNorm(BatchNorm):
    """``BatchNorm`` whose training statistics are those of the whole batch, however it is split.

    It pools over the contexts that its parameters live on and over all processes, weighting each shard by its number
    of values. Under ``functional`` it pools over ``axis_name``. Layers find their peers by identity, so prefixes may
    repeat. The input may have any rank, with its channels on ``axis``.

    Args:
        num_devices: Needed by nothing. A number other than that of the contexts gets a warning.
    """

    def __init__(
        self,
        in_channels: int = 0,
        num_devices: int | None = None,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        running_mean_initializer: Init = "zeros",
        running_variance_initializer: Init = "ones",
        axis: int = 1,
        **kwargs: Any,
    ) -> None:
        initializers = (beta_initializer, gamma_initializer, running_mean_initializer, running_variance_initializer)
        super().__init__(axis, momentum, epsilon, center, scale, use_global_stats, *initializers, in_channels, **kwargs)
        self._start_pooling(num_devices)

    def _start_pooling(self, num_devices: int | None) -> None:
        self._num_devices = num_devices
        self._clear_cached_op()

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        if F is symbol:
            y = self._node(x, gamma, beta, running_mean, running_var)
            return F.Activation(y, act_type="relu") if self.fuse_relu else y
        options = self._kwargs
        uses_batch = autograd.is_training() and not options["use_global_stats"]
        if uses_batch:
            self._check_num_devices()
        if not uses_batch or not pools(self.running_mean):
            return super().hybrid_forward(F, x, gamma, beta, running_mean, running_var)
        parameters = (self.gamma, self.beta, self.running_mean, self.running_var)
        arrays = (x, gamma, beta, running_mean, running_var)
        queue = self._plan_calls().rendezvous["moments"]
        y = normalize_pooled(f"SyncBatchNorm '{self.name}'", queue, parameters, arrays, options)
        return F.Activation(y, act_type="relu") if self.fuse_relu else y

    def _node(self, *inputs: Any) -> Any:
        options = dict(self._kwargs)
        if options["axis"] != 1:
            return symbol.BatchNorm(*inputs, name="fwd", attr={SYNC: "True"}, **options)  # type: ignore[attr-defined]
        del options["axis"]
        # MXNet finds a layer's peers by its key, and waits for that many devices.
        options |= {"key": inputs[3].name, "ndev": self._num_devices or len(self.gamma._ctx_list or [None])}
        return symbol.contrib.SyncBatchNorm(*inputs, name="fwd", **options)  # type: ignore[attr-defined]

    def _check_num_devices(self) -> None:
        if self._num_devices is None or ((trace := active_trace()) is not None and trace.pooling is not None):
            return
        contexts = self.running_mean.list_ctx()
        if self._num_devices not in (len(contexts), len(contexts) * _processes.count()):
            warnings.warn(
                f"SyncBatchNorm '{self.name}' was given num_devices={self._num_devices}, but its parameters live on "
                f"{contexts}, and it pools over those. Leave num_devices out.",
                stacklevel=2,
            )


def convert_sync_batchnorm(net: _Net) -> _Net:
    """Turn each ``BatchNorm`` and ``BatchNormReLU`` of ``net`` into a ``SyncBatchNorm``, in place, and return ``net``.

    The layers keep their parameters, names and settings, so files and trainers go on working. The nodes of a
    ``SymbolBlock`` are converted too. A subclass that has more than its own ``__init__`` is refused.
    """
    blocks: list[Any] = [block for _, block in net._reachable()]
    layers: list[Any] = [
        block for block in blocks if isinstance(block, _BatchNorm) and not isinstance(block, SyncBatchNorm)
    ]
    for layer in layers:
        if members := _own_members(type(layer)):
            raise UsageError(
                f"{type(layer).__name__} '{layer.name}' is a BatchNorm with its own {members[0]}, so it cannot be "
                "converted, and nothing was. Derive it from SyncBatchNorm."
            )
    for layer in layers:
        layer.fuse_relu = layer.fuse_relu
        # Changing the class reaches every reference to the layer, in lists and shared parents too.
        layer.__class__ = SyncBatchNorm
        layer._start_pooling(None)
    for block in blocks:
        if isinstance(block, SymbolBlock):
            block._pool_batch_norms()
    return net


def _own_members(kind: type) -> list[str]:
    """What a subclass of BatchNorm would lose with its class."""
    members = (item for each in kind.__mro__ if each not in SyncBatchNorm.__mro__ for item in vars(each).items())
    return [
        name
        for name, value in members
        if name not in ("__init__", "fuse_relu") and (callable(value) or not name.startswith("__"))
    ]
