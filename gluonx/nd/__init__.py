"""Arrays and the operators on them. This module is also the ``F`` of ``hybrid_forward``."""

from . import _internal as _internal
from . import _operators, contrib, image, linalg, random
from ._custom import Custom
from ._functions import array, concatenate, from_dlpack, from_jax, from_numpy, load, save, waitall
from ._ndarray import NDArray
from ._operators import *  # noqa: F403

__all__ = [
    "Custom",
    "NDArray",
    "array",
    "concatenate",
    "contrib",
    "from_dlpack",
    "from_jax",
    "from_numpy",
    "image",
    "linalg",
    "load",
    "random",
    "save",
    "waitall",
]
__all__ += _operators.__all__
