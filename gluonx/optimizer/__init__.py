"""Optimizers with MXNet's formulas, and the base class for your own."""

from ._base import Optimizer, create, register
from ._rules import NAG, SGD, AdaGrad, Adam, RMSProp
from ._updater import Updater, get_updater

__all__ = ["AdaGrad", "Adam", "NAG", "Optimizer", "RMSProp", "SGD", "Updater", "create", "get_updater", "register"]
