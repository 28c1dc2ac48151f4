"""DropBlock (Ghiasi, Lin and Le, 2018), with timm's conventions."""

from __future__ import annotations

from typing import Any

from ... import autograd, nn


class DropBlock(nn.HybridBlock):
    """In training, zeroes about ``rate`` of each image in squares of ``size``, in all channels, and scales the rest."""

    def __init__(self, rate: float, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._rate, self._size = rate, size

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        if not autograd.is_training():
            return x
        height, width = x.shape[2:]
        rows, columns = min(self._size, height), min(self._size, width)
        chance = self._rate * height * width / (rows * columns * (height - rows + 1) * (width - columns + 1))
        plane = F.ones_like(F.slice_axis(x, 1, 0, 1)).astype("float32")
        centres = F.Dropout(plane, p=min(chance, 1)) == 0
        dropped = F.Pooling(centres, kernel=(rows, columns), pad=(rows // 2, columns // 2), pool_type="max")
        kept = 1 - dropped[:, :, -height:, -width:]  # an even size gives one more
        return F.broadcast_mul(x, F.broadcast_div(kept, F.maximum(F.mean(kept), 1e-7)).astype(x.dtype))
