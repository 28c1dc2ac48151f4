# Written by scripts/write_stubs.py.
from typing import Any

__all__ = ['adjust_lighting', 'crop', 'flip_left_right', 'flip_top_bottom', 'normalize', 'random_brightness', 'random_color_jitter', 'random_contrast', 'random_flip_left_right', 'random_flip_top_bottom', 'random_hue', 'random_lighting', 'random_saturation', 'resize', 'to_tensor']

def adjust_lighting(data: Any, alpha: Any, *, out: Any = None, name: Any = None) -> Any:
    """Add ImageNet's three principal colours, for pixels in 0 to 255, in the amounts ``alpha``."""

def crop(data: Any, x: Any, y: Any, width: Any, height: Any, *, out: Any = None, name: Any = None) -> Any:
    """The rectangle whose top left pixel is in column ``x`` and row ``y``."""

def flip_left_right(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """Reverse the order of the columns."""

def flip_top_bottom(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """Reverse the order of the rows."""

def normalize(data: Any, mean: Any = (0.0,), std: Any = (1.0,), *, out: Any = None, name: Any = None) -> Any:
    """``(data - mean) / std`` on ``([batch,] channels, height, width)``; each is one number, or one per channel."""

def random_brightness(data: Any, min_factor: Any, max_factor: Any, *, out: Any = None, name: Any = None) -> Any:
    """Multiply by a factor drawn from the range. Integers stop at their limits."""

def random_color_jitter(data: Any, brightness: Any, contrast: Any, saturation: Any, hue: Any, *, out: Any = None, name: Any = None) -> Any:
    """Change all four in a random order: the first three by factors in ``1 ± amount``, the hue by ``± hue`` turns."""

def random_contrast(data: Any, min_factor: Any, max_factor: Any, *, out: Any = None, name: Any = None) -> Any:
    """Scale the distance from each image's mean grey by a factor drawn from the range."""

def random_flip_left_right(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """Reverse the order of the columns, half of the time."""

def random_flip_top_bottom(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """Reverse the order of the rows, half of the time."""

def random_hue(data: Any, min_factor: Any, max_factor: Any, *, out: Any = None, name: Any = None) -> Any:
    """Go round the colour wheel by a number of turns drawn from the range, so that 0 and 1 change nothing."""

def random_lighting(data: Any, alpha_std: Any = 0.05, *, out: Any = None, name: Any = None) -> Any:
    """``adjust_lighting`` by normally distributed amounts."""

def random_saturation(data: Any, min_factor: Any, max_factor: Any, *, out: Any = None, name: Any = None) -> Any:
    """Scale the distance from each pixel's grey by a factor drawn from the range."""

def resize(data: Any, size: Any, keep_ratio: Any = False, interp: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """Resize to ``size``, ``(width, height)``. One number gives a square, or with ``keep_ratio`` the shorter side."""

def to_tensor(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """Turn ``([batch,] height, width, channels)`` in 0 to 255 into float32 ``([batch,] channels, height, width)`` in 0 to 1."""
