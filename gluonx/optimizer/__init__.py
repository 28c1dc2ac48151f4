"""Optimizers with MXNet's formulas, and the base class for your own."""

from .._public_paths import publish as _publish
from . import contrib
from ._adaptive import AdaDelta, AdaGrad, RMSProp
from ._base import Optimizer, create, register
from ._base import as_number as as_number
from ._compiled import Apply as Apply
from ._compiled import RuleOptimizer as RuleOptimizer
from ._compiled import State as State
from ._compiled import arrays_of as arrays_of
from ._compiled import leaves as leaves
from ._descent import DCASGD, NAG, SGD, SGLD, Signum, Test, ccSGD
from ._from_mxnet import is_before_1_6 as is_before_1_6
from ._from_mxnet import translate as translate
from ._layerwise import LAMB, LANS, LARS, LBSGD
from ._leader import FTML, Ftrl
from ._moments import AdaBelief, Adam, Adamax, AdamW, Nadam
from ._precision import HALVES as HALVES
from ._precision import widen as widen
from ._precision import working_dtype as working_dtype
from ._snapshot import MismatchError as MismatchError
from ._snapshot import checking as checking
from ._snapshot import from_plain as from_plain
from ._snapshot import plain_attributes as plain_attributes
from ._snapshot import set_attributes as set_attributes
from ._snapshot import to_plain as to_plain
from ._updater import Updater, get_updater

__all__ = [
    "AdaBelief",
    "AdaDelta",
    "AdaGrad",
    "Adam",
    "AdamW",
    "Adamax",
    "DCASGD",
    "FTML",
    "Ftrl",
    "LAMB",
    "LANS",
    "LARS",
    "LBSGD",
    "NAG",
    "Nadam",
    "Optimizer",
    "RMSProp",
    "SGD",
    "SGLD",
    "Signum",
    "Test",
    "Updater",
    "ccSGD",
    "contrib",
    "create",
    "get_updater",
    "register",
]

_publish(__name__, globals())
