# Written by scripts/write_stubs.py.
from typing import Any

__all__ = ['AdaptiveAvgPooling2D', 'BilinearResize2D', 'CTCLoss', 'arange_like', 'ctc_loss', 'div_sqrt_dim', 'isfinite', 'isinf', 'isnan']

def AdaptiveAvgPooling2D(data: Any, output_size: Any = (), *, out: Any = None, name: Any = None) -> Any:
    """Average over a grid of ``output_size`` bins: one number, or height and width. The default is a single bin."""

def BilinearResize2D(data: Any, like: Any = None, height: Any = 1, width: Any = 1, scale_height: Any = None, scale_width: Any = None, mode: Any = 'size', align_corners: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """Resize by linear interpolation along both axes. ``mode`` chooses each new length from the old one, ``n``:"""

def CTCLoss(data: Any, label: Any, data_lengths: Any = None, label_lengths: Any = None, use_data_lengths: Any = False, use_label_lengths: Any = False, blank_label: Any = 'first', *, out: Any = None, name: Any = None) -> Any:
    """The negative log-likelihood of each label sequence over all its alignments, of shape ``(batch,)``."""

def arange_like(data: Any, start: Any = 0, step: Any = 1, repeat: Any = 1, ctx: Any = None, axis: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """``start, start + step, ...`` in the dtype and shape of ``data``, or as a vector as long as its ``axis``."""

def ctc_loss(data: Any, label: Any, data_lengths: Any = None, label_lengths: Any = None, use_data_lengths: Any = False, use_label_lengths: Any = False, blank_label: Any = 'first', *, out: Any = None, name: Any = None) -> Any:
    """The negative log-likelihood of each label sequence over all its alignments, of shape ``(batch,)``."""

def div_sqrt_dim(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data`` divided by the square root of the size of its last axis."""

def isfinite(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """0 if ``x`` is infinite or NaN and 1 otherwise, for each element ``x``. The shape and dtype stay."""

def isinf(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 if ``x`` is infinite and 0 otherwise, for each element ``x``. The shape and dtype stay."""

def isnan(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 if ``x`` is NaN and 0 otherwise, for each element ``x``. The shape and dtype stay."""
