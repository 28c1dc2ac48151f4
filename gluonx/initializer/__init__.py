"""Initializers give parameters their first values. Also reached as ``gluonx.init``."""

from .._public_paths import publish as _publish
from ._base import InitDesc, Initializer, alias, create, register
from ._by_name import Load, Mixed
from ._fixed import Bilinear, Constant, LSTMBias, One, Zero
from ._random import MSRAPrelu, Normal, Orthogonal, Uniform, Xavier
from ._recurrent import FusedRNN

__all__ = [
    "Bilinear",
    "Constant",
    "FusedRNN",
    "InitDesc",
    "Initializer",
    "LSTMBias",
    "Load",
    "MSRAPrelu",
    "Mixed",
    "Normal",
    "One",
    "Orthogonal",
    "Uniform",
    "Xavier",
    "Zero",
    "alias",
    "create",
    "register",
]

_publish(__name__, globals())
