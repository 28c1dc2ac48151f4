"""AlexNet (Krizhevsky 2014)."""

from __future__ import annotations

from typing import Any

from ... import nn
from ..._defaults import takes_device
from ._common import CPU, ROOT, Classifier, finished, sequence


class AlexNet(Classifier):
    """Five convolutions and three dense layers, for images of 224x224."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = sequence(nn.Conv2D(64, 11, 4, 2, activation="relu"), nn.MaxPool2D(3, 2))
            self.features.add(nn.Conv2D(192, 5, 1, 2, activation="relu"), nn.MaxPool2D(3, 2))
            self.features.add(*(nn.Conv2D(channels, 3, 1, 1, activation="relu") for channels in (384, 256, 256)))
            self.features.add(nn.MaxPool2D(3, 2), nn.Flatten())
            for _ in range(2):
                self.features.add(nn.Dense(4096, "relu"), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


@takes_device
def alexnet(pretrained: bool = False, ctx: Any = CPU, root: Any = ROOT, **kwargs: Any) -> AlexNet:
    """An AlexNet, with ImageNet parameters from ``root`` if ``pretrained``."""
    return finished(AlexNet(**kwargs), "alexnet", pretrained, ctx, root)
