# Written by scripts/write_stubs.py.
from typing import Any

__all__ = ['normalize', 'to_tensor']

def normalize(data: Any, mean: Any = (0.0,), std: Any = (1.0,), *, out: Any = None, name: Any = None) -> Any:
    """``(data - mean) / std`` on ``([batch,] channels, height, width)``; each is one number, or one per channel."""

def to_tensor(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """Turn ``([batch,] height, width, channels)`` in 0 to 255 into float32 ``([batch,] channels, height, width)`` in 0 to 1."""
