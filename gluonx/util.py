"""Small queries that libraries make of MXNet. NumPy mode, which ``mx.np`` would switch on, is always off."""

from .context import gpu_memory_info as get_gpu_memory
from .context import num_gpus as get_gpu_count

__all__ = ["get_gpu_count", "get_gpu_memory", "is_np_array", "is_np_shape"]


def is_np_array() -> bool:
    """Whether blocks work on ``mx.np`` arrays. They do not."""
    return False


is_np_shape = is_np_array
