"""DenseNet (Huang et al. 2016)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ... import nn
from ..._defaults import takes_device
from ...contrib.nn import HybridConcurrent, Identity
from ._common import CPU, ROOT, Classifier, filled, finished, relu, sequence, spec_of, variant

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201", "densenet_spec", "get_densenet"]

densenet_spec = {
    121: (64, 32, [6, 12, 24, 16]),
    161: (96, 48, [6, 12, 36, 24]),
    169: (64, 32, [6, 12, 32, 32]),
    201: (64, 32, [6, 12, 48, 32]),
}


def _activated_conv(channels: int, kernel: int) -> list[Any]:
    return [nn.BatchNorm(), relu(), nn.Conv2D(channels, kernel, 1, kernel // 2, use_bias=False)]


def _dense_layer(growth_rate: int, bn_size: int, dropout: float) -> Any:
    new = sequence(*_activated_conv(bn_size * growth_rate, 1), *_activated_conv(growth_rate, 3))
    if dropout:
        new.add(nn.Dropout(dropout))
    return filled(HybridConcurrent(axis=1, prefix=""), [Identity(), new])


class DenseNet(Classifier):
    """Stages of ``block_config[i]`` layers that each add ``growth_rate`` channels, for images of 224x224.

    A layer's bottleneck has ``bn_size * growth_rate`` channels.
    """

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            width = num_init_features
            self.features = sequence(
                nn.Conv2D(width, 7, 2, 3, use_bias=False), nn.BatchNorm(), relu(), nn.MaxPool2D(3, 2, 1)
            )
            for stage, count in enumerate(block_config, 1):
                layers = (_dense_layer(growth_rate, bn_size, dropout) for _ in range(count))
                self.features.add(filled(nn.HybridSequential(prefix=f"stage{stage}_"), layers))
                width = (width + count * growth_rate) // 2
                if stage < len(block_config):
                    self.features.add(sequence(*_activated_conv(width, 1), nn.AvgPool2D(2, 2)))
            self.features.add(nn.BatchNorm(), relu(), nn.AvgPool2D(7), nn.Flatten())
            self.output = nn.Dense(classes)


@takes_device
def get_densenet(
    num_layers: int, pretrained: bool = False, ctx: Any = CPU, root: Any = ROOT, **kwargs: Any
) -> DenseNet:
    """A DenseNet of 121, 161, 169 or 201 layers, with ImageNet parameters from ``root`` if ``pretrained``."""
    net = DenseNet(*spec_of(densenet_spec, num_layers, "num_layers"), **kwargs)
    return finished(net, f"densenet{num_layers}", pretrained, ctx, root)


densenet121, densenet161, densenet169, densenet201 = (variant(f"densenet{n}", get_densenet, n) for n in densenet_spec)
