"""Optimizers with MXNet's formulas, and the base class for your own."""

from . import contrib
from ._adaptive import AdaDelta, AdaGrad, RMSProp
from ._base import Optimizer, create, register
from ._descent import DCASGD, NAG, SGD, SGLD, Signum, Test, ccSGD
from ._layerwise import LAMB, LARS, LBSGD
from ._leader import FTML, Ftrl
from ._moments import Adam, Adamax, AdamW, Nadam
from ._snapshot import MismatchError as MismatchError
from ._updater import Updater, get_updater

__all__ = [
    "AdaDelta",
    "AdaGrad",
    "Adam",
    "AdamW",
    "Adamax",
    "DCASGD",
    "FTML",
    "Ftrl",
    "LAMB",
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
