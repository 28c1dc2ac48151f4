"""SqueezeNet (Iandola et al. 2016)."""

from __future__ import annotations

from typing import Any

from ... import nn
from ..._defaults import takes_device
from ...contrib.nn import HybridConcurrent
from ._common import CPU, ROOT, Classifier, filled, finished, relu, sequence, spec_of, variant

__all__ = ["SqueezeNet", "get_squeezenet", "squeezenet1_0", "squeezenet1_1"]

# The stem's channels and kernel, and the squeezed width of each fire module after each pooling.
_VERSIONS = {
    "1.0": (96, 7, [[16, 16, 32], [32, 48, 48, 64], [64]]),
    "1.1": (64, 3, [[16, 16], [32, 32], [48, 48, 64, 64]]),
}


def _fire(width: int) -> Any:
    squeeze, *expand = (
        sequence(nn.Conv2D(channels, kernel, 1, kernel // 2), relu())
        for channels, kernel in ((width, 1), (4 * width, 1), (4 * width, 3))
    )
    return sequence(squeeze, filled(HybridConcurrent(axis=1, prefix=""), expand))


class SqueezeNet(Classifier):
    """Eight fire modules, for images of 224x224. ``version`` is ``"1.0"``, or ``"1.1"``, which pools earlier."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        channels, kernel, stages = spec_of(_VERSIONS, version, "version")
        with self.name_scope():
            self.features = sequence(nn.Conv2D(channels, kernel, 2), relu())
            for widths in stages:
                self.features.add(nn.MaxPool2D(3, 2, ceil_mode=True), *map(_fire, widths))
            self.features.add(nn.Dropout(0.5))
            self.output = sequence(nn.Conv2D(classes, 1), relu(), nn.AvgPool2D(13), nn.Flatten())


@takes_device
def get_squeezenet(
    version: str, pretrained: bool = False, ctx: Any = CPU, root: Any = ROOT, **kwargs: Any
) -> SqueezeNet:
    """A SqueezeNet, with ImageNet parameters from ``root`` if ``pretrained``."""
    return finished(SqueezeNet(version, **kwargs), f"squeezenet{version}", pretrained, ctx, root)


squeezenet1_0 = variant("squeezenet1_0", get_squeezenet, "1.0")
squeezenet1_1 = variant("squeezenet1_1", get_squeezenet, "1.1")
