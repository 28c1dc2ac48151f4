"""VGG (Simonyan and Zisserman 2014)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ... import nn
from ..._defaults import takes_device
from ..._errors import UsageError
from ...initializer import Xavier
from ._common import CPU, ROOT, Classifier, finished, relu, sequence, spec_of, variant

__all__ = [
    "VGG",
    "get_vgg",
    "vgg11",
    "vgg11_bn",
    "vgg13",
    "vgg13_bn",
    "vgg16",
    "vgg16_bn",
    "vgg19",
    "vgg19_bn",
    "vgg_spec",
]

vgg_spec = {
    depth: ([early, early, late, late, late], [64, 128, 256, 512, 512])
    for depth, early, late in ((11, 1, 2), (13, 2, 2), (16, 2, 3), (19, 2, 4))
}


class VGG(Classifier):
    """Stages of ``layers[i]`` 3x3 convolutions with ``filters[i]`` channels, then three dense layers."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(layers) != len(filters):
            raise UsageError(f"VGG needs as many filters as layers, not {len(filters)} for {len(layers)}.")
        with self.name_scope():
            self.features = sequence()
            for count, channels in zip(layers, filters, strict=True):
                for _ in range(count):
                    self.features.add(nn.Conv2D(channels, 3, 1, 1, weight_initializer=Xavier("gaussian", "out", 2)))
                    self.features.add(*([nn.BatchNorm()] if batch_norm else []), relu())
                self.features.add(nn.MaxPool2D(strides=2))
            for _ in range(2):
                self.features.add(nn.Dense(4096, "relu", weight_initializer="normal"), nn.Dropout(0.5))
            self.output = nn.Dense(classes, weight_initializer="normal")


@takes_device
def get_vgg(num_layers: int, pretrained: bool = False, ctx: Any = CPU, root: Any = ROOT, **kwargs: Any) -> VGG:
    """A VGG of 11, 13, 16 or 19 layers, with ImageNet parameters from ``root`` if ``pretrained``."""
    layers, filters = spec_of(vgg_spec, num_layers, "num_layers")
    name = f"vgg{num_layers}{'_bn' if kwargs.get('batch_norm') else ''}"
    return finished(VGG(layers, filters, **kwargs), name, pretrained, ctx, root)


vgg11, vgg13, vgg16, vgg19 = (variant(f"vgg{n}", get_vgg, n) for n in vgg_spec)
vgg11_bn, vgg13_bn, vgg16_bn, vgg19_bn = (variant(f"vgg{n}_bn", get_vgg, n, batch_norm=True) for n in vgg_spec)
