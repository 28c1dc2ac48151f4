"""``mx.np``: NumPy's functions on arrays that live on a context and have gradients."""

import numpy as _np

from .._public_paths import publish as _publish
from . import _making, _selecting, _table, linalg, random
from ._ndarray import ndarray
from ._ndarray import unpickle as unpickle
from ._wrapping import into as into

_OF_NUMPY = """
    allclose array_equal array_equiv bool_ dtype e euler_gamma finfo float16 float32 float64 iinfo inf int8 int16 int32
    int64 min_scalar_type nan ndim newaxis pi promote_types result_type set_printoptions shape size uint8
""".split()
_CONSTANTS = {"NAN": _np.nan, "NaN": _np.nan, "NINF": -_np.inf, "PINF": _np.inf, "NZERO": -0.0, "PZERO": 0.0}
_SELECTING = (
    "choose compress delete extract in1d insert may_share_memory msort shares_memory take take_along_axis where"
)
_NAMES = {
    **_table.FUNCTIONS,
    **_making.MAKERS,
    **{name: getattr(_making, name) for name in "arange array asarray full genfromtxt ones zeros".split()},
    **{name: getattr(_selecting, name) for name in _SELECTING.split()},
    **{name: getattr(_np, name) for name in _OF_NUMPY},
    **_CONSTANTS,
    "bool": _np.bool_,
}
__all__ = ["linalg", "ndarray", "random", *sorted(_NAMES)]
globals().update(_NAMES)

_publish(__name__, globals())
