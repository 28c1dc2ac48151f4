"""ResNets as timm builds them: a bottleneck strides in its 3x3 convolution, and no convolution has a bias."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import nn
from ...parameter import Parameter
from ._common import Classifier, filled, relu, sequence
from ._drop_block import DropBlock
from ._timm_design import Design

_TIMM_NAMES = {"gamma": "weight", "beta": "bias"}
# The stages that have DropBlock, with their share of its rate and the size of its squares.
_DROP_BLOCKS = {3: (0.25, 5), 4: (1.0, 3)}


def _normalized(before: int, channels: int, kernel: int, stride: int = 1, groups: int = 1) -> list[Any]:
    convolution = nn.Conv2D(channels, kernel, stride, kernel // 2, groups=groups, use_bias=False, in_channels=before)
    return [convolution, nn.BatchNorm(in_channels=channels)]


def _chain(*steps: tuple[int, ...]) -> list[Any]:
    """Normalized convolutions with a ReLU between each two."""
    layers = _normalized(*steps[0])
    for step in steps[1:]:
        layers += [relu(), *_normalized(*step)]
    return layers


class TimmUnit(nn.HybridBlock):
    """``relu(body(x) + downsample(x))``. In training, a sample skips the body with probability ``drop_path``."""

    _drop_path = 0.0

    def __init__(
        self, design: Design, before: int, channels: int, stride: int, stage: int, drop_path: float, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._drop_path = drop_path
        if design.bottleneck:
            inner = channels // 4 * design.base_width // 64 * design.cardinality
            body = _chain((before, inner, 1), (inner, inner, 3, stride, design.cardinality), (inner, channels, 1))
        else:
            body = _chain((before, channels, 3, stride), (channels, channels, 3))
        if design.drop_block_rate and stage in _DROP_BLOCKS:
            # In the place of the last ReLU, so that the parameters keep their keys.
            share, size = _DROP_BLOCKS[stage]
            body[-3] = sequence(DropBlock(share * design.drop_block_rate, size), body[-3])
        self.body = sequence(*body)
        self.downsample = None
        if design.avg_down and (stride > 1 or before != channels):
            pool = nn.AvgPool2D(stride, ceil_mode=True, count_include_pad=False)
            self.downsample = sequence(pool, *_normalized(before, channels, 1))
        elif stride > 1 or before != channels:
            self.downsample = sequence(*_normalized(before, channels, 1, stride))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        change = self.body(x)
        if self._drop_path:
            change = F.Dropout(change, p=self._drop_path, axes=(1, 2, 3))
        return F.relu(change + (x if self.downsample is None else self.downsample(x)))


class TimmResNet(Classifier):
    """A ResNet of ``design``. Plain ones of basic units have the parameter keys of ``ResNetV1``."""

    _drop_rate = 0.0

    def __init__(self, design: Design, classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._drop_rate = design.drop_rate
        drop_paths = iter(np.linspace(0, design.drop_path_rate, sum(design.layers)).tolist())
        with self.name_scope():
            if design.stem_type:
                middle, width = design.stem_width, 2 * design.stem_width
                first = 3 * (middle // 4) if design.stem_type == "deep_tiered" else middle
                stem = _chain((design.in_chans, first, 3, 2), (first, middle, 3), (middle, width, 3))
            else:
                width = 64
                stem = _chain((design.in_chans, width, 7, 2))
            self.features = sequence(*stem, relu(), nn.MaxPool2D(3, 2, 1))
            for stage, (count, channels) in enumerate(zip(design.layers, design.channels, strict=True), 1):
                before, width = width, channels * (4 if design.bottleneck else 1)
                shapes = [(before, width, min(stage, 2)), *[(width, width, 1)] * (count - 1)]
                units = (TimmUnit(design, *shape, stage, next(drop_paths), prefix="") for shape in shapes)
                self.features.add(filled(nn.HybridSequential(prefix=f"stage{stage}_"), units))
            self.features.add(nn.GlobalAvgPool2D())
            self.output = nn.Dense(classes, in_units=width)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        x = self.features(x)
        return self.output(F.Dropout(x, p=self._drop_rate) if self._drop_rate else x)

    def _layers_by_timm_name(self) -> Iterator[tuple[str, Any]]:
        layers = list(self.features)
        *stem, norm = layers[:-7]  # then come a ReLU, a pool, the four stages and a pool
        yield from ((f"conv1.{i}" if len(stem) > 1 else "conv1", layer) for i, layer in enumerate(stem))
        yield "bn1", norm
        for stage, units in enumerate(layers[-5:-1], 1):
            for number, unit in enumerate(units):
                for i, layer in enumerate(unit.body):
                    yield f"layer{stage}.{number}.{('conv', 'bn', 'act')[i % 3]}{i // 3 + 1}", layer
                for i, layer in enumerate(unit.downsample or ()):
                    yield f"layer{stage}.{number}.downsample.{i}", layer
        yield "fc", self.output

    def _by_timm_name(self) -> dict[str, tuple[str, Parameter]]:
        """Each parameter with its key here, under its key in timm's files."""
        keys = {id(parameter): key for key, parameter in self._collect_params_with_prefix().items()}
        return {
            f"{path}.{_TIMM_NAMES.get(name, name)}": (keys[id(parameter)], parameter)
            for path, layer in self._layers_by_timm_name()
            for name, parameter in layer._reg_params.items()
        }
