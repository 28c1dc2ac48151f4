"""Arrays and the operators on them. This module is also the ``F`` of ``hybrid_forward``."""

from .._public_paths import publish as _publish
from . import _internal as _internal
from . import _operators, contrib, image, linalg, random, sparse
from ._aggregated import (
    multi_mp_sgd_mom_update,
    multi_mp_sgd_update,
    multi_sgd_mom_update,
    multi_sgd_update,
    preloaded_multi_mp_sgd_mom_update,
    preloaded_multi_mp_sgd_update,
    preloaded_multi_sgd_mom_update,
    preloaded_multi_sgd_update,
)
from ._composed import all_finite, einsum, histogram, multi_all_finite, onehot_encode, reset_arrays
from ._control_flow import as_lists as as_lists
from ._control_flow import outputs_and_states as outputs_and_states
from ._custom import REGISTERED as REGISTERED
from ._custom import Custom
from ._functions import (
    array,
    concatenate,
    from_dlpack,
    from_jax,
    from_numpy,
    load,
    load_frombuffer,
    save,
    to_dlpack_for_read,
    waitall,
)
from ._functions import keeping_ids as keeping_ids
from ._functions import would_round as would_round
from ._methods import OperatorMethods as OperatorMethods
from ._ndarray import NDArray
from ._ndarray import unpickle_array as unpickle_array
from ._operators import *  # noqa: F403

__all__ = [
    "Custom",
    "NDArray",
    "all_finite",
    "array",
    "concatenate",
    "contrib",
    "einsum",
    "from_dlpack",
    "from_jax",
    "from_numpy",
    "histogram",
    "image",
    "linalg",
    "load",
    "load_frombuffer",
    "multi_all_finite",
    "multi_mp_sgd_mom_update",
    "multi_mp_sgd_update",
    "multi_sgd_mom_update",
    "multi_sgd_update",
    "onehot_encode",
    "preloaded_multi_mp_sgd_mom_update",
    "preloaded_multi_mp_sgd_update",
    "preloaded_multi_sgd_mom_update",
    "preloaded_multi_sgd_update",
    "random",
    "reset_arrays",
    "save",
    "sparse",
    "to_dlpack_for_read",
    "waitall",
]
__all__ += _operators.__all__

_publish(__name__, globals())
