"""Gluon's names, at the paths that MXNet gave them."""

from .. import block, contrib, loss, nn, parameter, trainer, utils
from ..block import Block, HybridBlock
from ..parameter import Constant, DeferredInitializationError, Parameter, ParameterDict
from ..trainer import Trainer

__all__ = [
    "Block",
    "Constant",
    "DeferredInitializationError",
    "HybridBlock",
    "Parameter",
    "ParameterDict",
    "Trainer",
    "block",
    "contrib",
    "loss",
    "nn",
    "parameter",
    "trainer",
    "utils",
]
