"""A convolution described by value, and the ones that oneDNN 3.2 gets wrong."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple


class View(NamedTuple):
    """A dense array with its axes in oneDNN's order, and their strides in elements."""

    shape: Sequence[int]
    strides: Sequence[int]


class Problem(NamedTuple):
    """The convolution ``y`` of ``x`` with ``w``, or one of its gradients.

    ``kind`` is "y" from ``(x, w)``, "dx" from ``(y, w)``, or "dw" from ``(x, y)``. Data is
    ``(batch, channels, *space)``, and the kernel is ``(groups, outputs, inputs, *taps)``.
    """

    kind: str
    dtype: str
    x: View
    w: View
    y: View
    stride: Sequence[int]
    dilation: Sequence[int]
    before: Sequence[int]  # the padding before the data

    def after(self) -> list[int]:
        """The padding after the data. It is negative where the data reaches beyond the last window."""
        sizes = self.x.shape[2:], self.w.shape[3:], self.y.shape[2:]
        axes = zip(*sizes, self.stride, self.dilation, self.before, strict=True)
        return [(m - 1) * step + (k - 1) * gap + 1 - n - low for n, k, m, step, gap, low in axes]

    def text(self) -> bytes:
        """What stands for it in a program, and means the same in any process."""
        return json.dumps(self, default=int, separators=(",", ":")).encode()

    @staticmethod
    def from_text(text: bytes) -> Problem:
        """The inverse of ``text``."""
        kind, dtype, x, w, y, *geometry = json.loads(text)
        return Problem(kind, dtype, View(*x), View(*w), View(*y), *geometry)


def needs_blocks(problem: Problem) -> bool:
    """Channels last, the gradient of a strided 1x1 kernel overruns its scratchpad if the channels fill no vectors."""
    _, _, inputs, *taps = problem.w.shape
    return problem.kind == "dw" and max(taps) == 1 < max(problem.stride) and inputs % 16 > 0


def needs_float32(problem: Problem) -> bool:
    """The bfloat16 kernels multiply values in pairs, and in these cases take one from outside the window."""
    _, outputs, inputs, *taps = problem.w.shape
    if problem.dtype != "bfloat16":
        return False
    if problem.kind == "dw":
        axes = zip(problem.x.shape[2:], taps, problem.stride, problem.dilation, strict=True)
        return any(size <= (k - 1) * gap + step for size, k, step, gap in axes)
    is_depthwise = problem.w.shape[0] > inputs == outputs == 1
    return (inputs if problem.kind == "y" else outputs) % 2 == 1 and not is_depthwise
