"""MobileNet (Howard et al. 2017) and MobileNetV2 (Sandler et al. 2018)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ... import nn
from ..._defaults import takes_device
from ._common import CPU, ROOT, Classifier, filled, finished, relu, sequence, variant

__all__ = [
    "RELU6",
    "LinearBottleneck",
    "MobileNet",
    "MobileNetV2",
    "get_mobilenet",
    "get_mobilenet_v2",
    "mobilenet0_5",
    "mobilenet0_25",
    "mobilenet0_75",
    "mobilenet1_0",
    "mobilenet_v2_0_5",
    "mobilenet_v2_0_25",
    "mobilenet_v2_0_75",
    "mobilenet_v2_1_0",
]

# Each stage's channels, number of units, and first stride.
_V1_STAGES = ((64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2))
_V2_STAGES = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
_WIDTHS = (1.0, 0.75, 0.5, 0.25)


class RELU6(nn.HybridBlock):
    """Clips its input to between 0 and 6."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.clip(x, 0, 6, name="relu6")


def _conv(
    channels: int, activation: Callable[[], Any] | None, kernel: int = 1, stride: int = 1, groups: int = 1
) -> list[Any]:
    convolution = nn.Conv2D(channels, kernel, stride, kernel // 2, groups=groups, use_bias=False)
    return [convolution, nn.BatchNorm(), *([activation()] if activation else [])]


def _units(stages: Any, multiplier: float) -> Iterator[tuple[int, int, int]]:
    """Each unit's input channels, output channels and stride."""
    before = 32
    for channels, count, stride in stages:
        for number in range(count):
            yield int(before * multiplier), int(channels * multiplier), 1 if number else stride
            before = channels


class LinearBottleneck(nn.HybridBlock):
    """Widens its input ``t`` times, convolves each channel, and projects to ``channels``, with a shortcut if it can."""

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_shortcut = stride == 1 and in_channels == channels
        wide = in_channels * t
        with self.name_scope():
            self.out = nn.HybridSequential()
            self.out.add(*_conv(wide, RELU6), *_conv(wide, RELU6, 3, stride, wide), *_conv(channels, None))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.elemwise_add(self.out(x), x) if self.use_shortcut else self.out(x)


class MobileNet(Classifier):
    """Thirteen depthwise-separable convolutions, whose widths ``multiplier`` scales."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = sequence(*_conv(int(32 * multiplier), relu, 3, 2))
            for before, channels, stride in _units(_V1_STAGES, multiplier):
                self.features.add(*_conv(before, relu, 3, stride, before), *_conv(channels, relu))
            self.features.add(nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes)


class MobileNetV2(Classifier):
    """Seventeen linear bottlenecks, whose widths ``multiplier`` scales."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)

        def features() -> Iterator[Any]:
            yield from _conv(int(32 * multiplier), RELU6, 3, 2)
            for number, (before, channels, stride) in enumerate(_units(_V2_STAGES, multiplier)):
                yield LinearBottleneck(before, channels, 6 if number else 1, stride)
            yield from _conv(int(1280 * max(multiplier, 1)), RELU6)
            yield nn.GlobalAvgPool2D()

        def output() -> Iterator[Any]:
            yield from (nn.Conv2D(classes, 1, use_bias=False, prefix="pred_"), nn.Flatten())

        with self.name_scope():
            self.features = filled(nn.HybridSequential(prefix="features_"), features())
            self.output = filled(nn.HybridSequential(prefix="output_"), output())


def _width(multiplier: float) -> str:
    return f"{multiplier:.2f}".removesuffix("0")


@takes_device
def get_mobilenet(
    multiplier: float, pretrained: bool = False, ctx: Any = CPU, root: Any = ROOT, **kwargs: Any
) -> MobileNet:
    """A MobileNet, with ImageNet parameters from ``root`` if ``pretrained``."""
    return finished(MobileNet(multiplier, **kwargs), f"mobilenet{_width(multiplier)}", pretrained, ctx, root)


@takes_device
def get_mobilenet_v2(
    multiplier: float, pretrained: bool = False, ctx: Any = CPU, root: Any = ROOT, **kwargs: Any
) -> MobileNetV2:
    """A MobileNetV2, with ImageNet parameters from ``root`` if ``pretrained``."""
    return finished(MobileNetV2(multiplier, **kwargs), f"mobilenetv2_{_width(multiplier)}", pretrained, ctx, root)


mobilenet1_0, mobilenet0_75, mobilenet0_5, mobilenet0_25 = (
    variant(f"mobilenet{width}".replace(".", "_"), get_mobilenet, width) for width in _WIDTHS
)
mobilenet_v2_1_0, mobilenet_v2_0_75, mobilenet_v2_0_5, mobilenet_v2_0_25 = (
    variant(f"mobilenet_v2_{width}".replace(".", "_"), get_mobilenet_v2, width) for width in _WIDTHS
)
