"""``mx.npx``: what neural networks need beyond NumPy. The operators are ``nd``'s, under names in snake case."""

from .._public_paths import publish as _publish
from ..context import Context, cpu, cpu_pinned, current_context, gpu, gpu_memory_info, num_gpus
from ..nd import waitall
from ..random import seed
from ..util import is_np_array, is_np_shape, reset_np, set_np, use_np
from . import _operators, image, random
from ._operators import load, masked_log_softmax, masked_softmax, nonzero, reshape, save

current_device = current_context

__all__ = [
    "Context",
    "cpu",
    "cpu_pinned",
    "current_context",
    "current_device",
    "gpu",
    "gpu_memory_info",
    "image",
    "is_np_array",
    "is_np_shape",
    "load",
    "masked_log_softmax",
    "masked_softmax",
    "nonzero",
    "num_gpus",
    "random",
    "reset_np",
    "reshape",
    "save",
    "seed",
    "set_np",
    "use_np",
    "waitall",
]
__all__ += _operators.OPERATORS
globals().update(_operators.OPERATORS)

_publish(__name__, globals())
