"""ResNet V1 (He et al. 2015) and, with activations before the convolutions, V2 (He et al. 2016)."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from ... import nn
from ..._defaults import takes_device
from ..._errors import UsageError
from ._common import CPU, ROOT, Classifier, filled, finished, names_checkpoint, relu, sequence, spec_of, variant
from ._timm import load_resnet

__all__ = [
    "BasicBlockV1",
    "BasicBlockV2",
    "BottleneckV1",
    "BottleneckV2",
    "ResNetV1",
    "ResNetV2",
    "get_resnet",
    "resnet18_v1",
    "resnet18_v2",
    "resnet34_v1",
    "resnet34_v2",
    "resnet50_v1",
    "resnet50_v2",
    "resnet101_v1",
    "resnet101_v2",
    "resnet152_v1",
    "resnet152_v2",
    "resnet_block_versions",
    "resnet_net_versions",
    "resnet_spec",
]


def _conv3x3(channels: int, stride: int, in_channels: int) -> Any:
    return nn.Conv2D(channels, 3, stride, 1, use_bias=False, in_channels=in_channels)


def _projection(channels: int, stride: int, in_channels: int) -> Any:
    return nn.Conv2D(channels, 1, stride, use_bias=False, in_channels=in_channels)


class _UnitV1(nn.HybridBlock):
    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.body = sequence()
        for convolution in self._convolutions(channels, stride, in_channels):
            self.body.add(*([relu()] if len(self.body) else []), convolution, nn.BatchNorm())
        self.downsample = sequence(_projection(channels, stride, in_channels), nn.BatchNorm()) if downsample else None

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[Any]:
        raise NotImplementedError

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Activation(self.body(x) + (x if self.downsample is None else self.downsample(x)), act_type="relu")


class BasicBlockV1(_UnitV1):
    """Two 3x3 convolutions and a shortcut, which is a 1x1 convolution with ``downsample``."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[Any]:
        return [_conv3x3(channels, stride, in_channels), _conv3x3(channels, 1, channels)]


class BottleneckV1(_UnitV1):
    """1x1, 3x3 and 1x1 convolutions, the first two of ``channels // 4``, and a shortcut."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[Any]:
        return [nn.Conv2D(channels // 4, 1, stride), _conv3x3(channels // 4, 1, channels // 4), nn.Conv2D(channels, 1)]


class _UnitV2(nn.HybridBlock):
    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        convolutions = self._convolutions(channels, stride, in_channels)
        self._depth = len(convolutions)
        for number, convolution in enumerate(convolutions, 1):
            setattr(self, f"bn{number}", nn.BatchNorm())
            setattr(self, f"conv{number}", convolution)
        self.downsample = _projection(channels, stride, in_channels) if downsample else None

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[Any]:
        raise NotImplementedError

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        shortcut = x
        for number in range(1, self._depth + 1):
            x = F.Activation(getattr(self, f"bn{number}")(x), act_type="relu")
            if number == 1 and self.downsample is not None:
                shortcut = self.downsample(x)
            x = getattr(self, f"conv{number}")(x)
        return x + shortcut


class BasicBlockV2(_UnitV2):
    """``BasicBlockV1`` with normalization and ReLU before each convolution."""

    _convolutions = BasicBlockV1._convolutions  # type: ignore[assignment]


class BottleneckV2(_UnitV2):
    """``BottleneckV1`` with normalization and ReLU before each convolution, and the stride in the second."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[Any]:
        return [
            _projection(channels // 4, 1, 0),
            _conv3x3(channels // 4, stride, channels // 4),
            _projection(channels, 1, 0),
        ]


def _trunk(block: Any, layers: Sequence[int], channels: Sequence[int], thumbnail: bool) -> Iterator[Any]:
    if len(channels) != len(layers) + 1:
        raise UsageError(f"A ResNet of {len(layers)} stages needs {len(layers) + 1} channels, not {len(channels)}.")
    if thumbnail:
        yield _conv3x3(channels[0], 1, 0)
    else:
        yield from (nn.Conv2D(channels[0], 7, 2, 3, use_bias=False), nn.BatchNorm(), relu(), nn.MaxPool2D(3, 2, 1))

    def units(count: int, before: int, width: int, stride: int) -> Iterator[Any]:
        yield block(width, stride, width != before, in_channels=before, prefix="")
        yield from (block(width, 1, False, in_channels=width, prefix="") for _ in range(count - 1))

    for stage, count in enumerate(layers):
        container = nn.HybridSequential(prefix=f"stage{stage + 1}_")
        yield filled(container, units(count, channels[stage], channels[stage + 1], 2 if stage else 1))


class ResNetV1(Classifier):
    """Stages of ``layers[i]`` units of class ``block``. ``channels`` has the stem's width, then each stage's.

    ``thumbnail`` makes the stem one 3x3 convolution, for small images.
    """

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = sequence(*_trunk(block, layers, channels, thumbnail), nn.GlobalAvgPool2D())
            self.output = nn.Dense(classes, in_units=channels[-1])


class ResNetV2(Classifier):
    """``ResNetV1`` for units that begin with normalization. It also normalizes its input."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = sequence(
                nn.BatchNorm(scale=False, center=False), *_trunk(block, layers, channels, thumbnail)
            )
            self.features.add(nn.BatchNorm(), relu(), nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes, in_units=channels[-1])


resnet_spec = {
    18: ("basic_block", [2, 2, 2, 2], [64, 64, 128, 256, 512]),
    34: ("basic_block", [3, 4, 6, 3], [64, 64, 128, 256, 512]),
    50: ("bottle_neck", [3, 4, 6, 3], [64, 256, 512, 1024, 2048]),
    101: ("bottle_neck", [3, 4, 23, 3], [64, 256, 512, 1024, 2048]),
    152: ("bottle_neck", [3, 8, 36, 3], [64, 256, 512, 1024, 2048]),
}
resnet_net_versions = [ResNetV1, ResNetV2]
resnet_block_versions: list[dict[str, Any]] = [
    {"basic_block": BasicBlockV1, "bottle_neck": BottleneckV1},
    {"basic_block": BasicBlockV2, "bottle_neck": BottleneckV2},
]


@takes_device
def get_resnet(
    version: int, num_layers: int, pretrained: Any = False, ctx: Any = CPU, root: Any = ROOT, **kwargs: Any
) -> Any:
    """A ResNet of ``version`` 1 or 2, with ImageNet parameters from ``root`` if ``pretrained``.

    For V1 of 18 or 34 layers, which timm builds alike, ``pretrained`` may be a checkpoint that ``get_model`` takes.
    """
    kind, layers, channels = spec_of(resnet_spec, num_layers, "num_layers")
    network = spec_of(dict(enumerate(resnet_net_versions, 1)), version, "version")
    build = functools.partial(network, resnet_block_versions[version - 1][kind], layers, channels)
    if names_checkpoint(pretrained):
        return load_resnet(build, version, num_layers, pretrained, ctx, root, **kwargs)
    return finished(build(**kwargs), f"resnet{num_layers}_v{version}", pretrained, ctx, root)


resnet18_v1, resnet34_v1, resnet50_v1, resnet101_v1, resnet152_v1 = (
    variant(f"resnet{n}_v1", get_resnet, 1, n) for n in resnet_spec
)
resnet18_v2, resnet34_v2, resnet50_v2, resnet101_v2, resnet152_v2 = (
    variant(f"resnet{n}_v2", get_resnet, 2, n) for n in resnet_spec
)
