"""Random weights under which a deep network's signal neither vanishes nor explodes."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.gluon import nn


class _Random(mx.init.Initializer):
    def __init__(self) -> None:
        super().__init__()
        self.rng = np.random.default_rng(0)

    def _init_weight(self, name: str, array: Any) -> None:
        noise = 2 * self.rng.random(array.shape, np.float32) - 1
        if name.endswith("gamma"):
            array[:] = 0.3 + 0.1 * noise
        elif name.endswith("beta"):
            # Few values then lie at a ReLU's corner, where rounding decides the gradient.
            array[:] = np.where(noise > -0.8, 1, -1) + 0.2 * noise
        elif array.ndim == 1:
            array[:] = 0.2 * noise
        else:
            array[:] = noise * np.float32(np.sqrt(3 * array.shape[0] / array.size))


def _fit_statistics(block: Any, x: Any) -> None:
    values = np.moveaxis(x.asnumpy(), 1, 0).reshape(x.shape[1], -1)
    mean = values.mean(1) * (1 if values.shape[1] >= 16 else 0.1)
    variance = np.square(values - mean[:, None]).mean(1)
    for parameter, value in ((block.running_mean, mean), (block.running_var, (variance + variance.mean()) / 2)):
        parameter.shape = value.shape
        parameter._finish_deferred_init()
        parameter.set_data(mx.nd.array(value))


def _fit_graph(block: Any, x: Any) -> None:
    """Fit the statistics of a SymbolBlock's BatchNorm nodes, first to last."""
    inputs, graph = block._cached_graph
    for node in graph.get_internals():
        children = node.get_children()
        if children is not None and len(children) == 5 and children[4].name.endswith("_var"):
            mean, variance = (block.params[children[i].name] for i in (3, 4))
            before = mx.gluon.SymbolBlock(children[0], inputs, block.params)
            _fit_statistics(SimpleNamespace(running_mean=mean, running_var=variance), before(x))


def _fit_scale(block: Any, y: Any) -> None:
    if isinstance(y, tuple):  # A subclass with several outputs keeps the weights that were drawn.
        return
    scale = y.norm().asscalar() / np.sqrt(y.size)
    if scale > 0:
        for array in (y, *(p.data() for p in (block.weight, block.bias) if p is not None)):
            array /= float(scale)


def randomize(net: Any, inputs: list[Any]) -> None:
    """Draw every trainable parameter, then fit each layer's scale and statistics to what ``inputs`` bring it."""
    initializer = _Random()
    for parameter in net.collect_params().values():
        if parameter.grad_req != "null":
            parameter.initialize(initializer, force_reinit=True)
        elif parameter._data is None:
            # MXNet's SymbolBlock would draw variances at random, and half of them negative.
            parameter.initialize(mx.init.One() if parameter.name.endswith("_var") else None, force_reinit=True)
    hooks: dict[Any, Any] = {}

    def once(block: Any, fit: Any, array: Any) -> None:
        if block not in fitted:
            fitted.add(block)
            fit(block, array)

    def attach(block: Any) -> None:
        if block in hooks:
            return
        if isinstance(block, nn.BatchNorm):
            hooks[block] = block.register_forward_pre_hook(lambda _, xs: once(block, _fit_statistics, xs[0]))
        elif isinstance(block, mx.gluon.SymbolBlock):
            hooks[block] = block.register_forward_pre_hook(lambda _, xs: once(block, _fit_graph, xs[0]))
        elif isinstance(block, nn.Dense | nn.conv_layers._Conv):
            hooks[block] = block.register_forward_hook(lambda _, xs, y: once(block, _fit_scale, y))

    fitted: set[Any] = set()
    net.hybridize(False)
    net.apply(attach)
    net(*inputs)
    for hook in hooks.values():
        hook.detach()
