"""Inception V3 (Szegedy et al. 2015)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ... import nn
from ..._defaults import takes_device
from ...contrib.nn import HybridConcurrent
from ._common import CPU, ROOT, Classifier, filled, finished, relu, sequence

__all__ = ["Inception3", "inception_v3", "make_aux"]

_ROW, _COLUMN = (1, 7), (7, 1)


def _unpadded(channels: int, kernel: Any = 1, stride: int = 1, padding: Any = 0) -> Any:
    return sequence(nn.Conv2D(channels, kernel, stride, padding, use_bias=False), nn.BatchNorm(epsilon=0.001), relu())


def _conv(channels: int, kernel: Any = 1) -> Any:
    return _unpadded(channels, kernel, 1, kernel // 2 if isinstance(kernel, int) else (kernel[0] // 2, kernel[1] // 2))


def _averaged(channels: int) -> Any:
    return sequence(nn.AvgPool2D(3, 1, 1), _conv(channels))


def _branches_a(pooled: int) -> Iterator[Any]:
    yield sequence(_conv(64))
    yield sequence(_conv(48), _conv(64, 5))
    yield sequence(_conv(64), _conv(96, 3), _conv(96, 3))
    yield _averaged(pooled)


def _branches_b() -> Iterator[Any]:
    yield sequence(_unpadded(384, 3, 2))
    yield sequence(_conv(64), _conv(96, 3), _unpadded(96, 3, 2))
    yield sequence(nn.MaxPool2D(3, 2))


def _branches_c(width: int) -> Iterator[Any]:
    yield sequence(_conv(192))
    yield sequence(_conv(width), _conv(width, _ROW), _conv(192, _COLUMN))
    yield sequence(*(_conv(width, kernel) for kernel in (1, _COLUMN, _ROW, _COLUMN)), _conv(192, _ROW))
    yield _averaged(192)


def _branches_d() -> Iterator[Any]:
    yield sequence(_conv(192), _unpadded(320, 3, 2))
    yield sequence(*(_conv(192, kernel) for kernel in (1, _ROW, _COLUMN)), _unpadded(192, 3, 2))
    yield sequence(nn.MaxPool2D(3, 2))


def _branches_e() -> Iterator[Any]:
    def fork() -> Any:
        return filled(HybridConcurrent(axis=1, prefix=""), (sequence(_conv(384, size)) for size in ((1, 3), (3, 1))))

    yield sequence(_conv(320))
    yield sequence(sequence(_conv(384)), fork())
    yield sequence(sequence(_conv(448), _conv(384, 3)), fork())
    yield _averaged(192)


def make_aux(classes: int) -> Any:
    """The auxiliary classifier, from maps ``(batch, 768, 17, 17)`` to ``(batch, classes)``."""
    return sequence(nn.AvgPool2D(5, 3), _conv(128), _unpadded(768, 5), nn.Flatten(), nn.Dense(classes))


class Inception3(Classifier):
    """Eleven Inception modules, for images of 299x299."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        modules = {
            **{f"A{number}_": _branches_a(pooled) for number, pooled in enumerate((32, 64, 64), 1)},
            "B_": _branches_b(),
            **{f"C{number}_": _branches_c(width) for number, width in enumerate((128, 160, 160, 192), 1)},
            "D_": _branches_d(),
            "E1_": _branches_e(),
            "E2_": _branches_e(),
        }
        with self.name_scope():
            self.features = sequence(_unpadded(32, 3, 2), _unpadded(32, 3), _conv(64, 3), nn.MaxPool2D(3, 2))
            self.features.add(_conv(80), _unpadded(192, 3), nn.MaxPool2D(3, 2))
            self.features.add(*(filled(HybridConcurrent(axis=1, prefix=key), each) for key, each in modules.items()))
            self.features.add(nn.AvgPool2D(8), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


@takes_device
def inception_v3(pretrained: bool = False, ctx: Any = CPU, root: Any = ROOT, **kwargs: Any) -> Inception3:
    """An Inception V3, with ImageNet parameters from ``root`` if ``pretrained``."""
    return finished(Inception3(**kwargs), "inceptionv3", pretrained, ctx, root)
