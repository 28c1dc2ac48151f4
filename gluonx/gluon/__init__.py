"""Gluon's names, at the paths that MXNet gave them."""

from .. import block, contrib, data, loss, metric, model_zoo, nn, parameter, rnn, trainer, utils
from ..block import Block, HybridBlock, SymbolBlock
from ..parameter import Constant, DeferredInitializationError, Parameter, ParameterDict
from ..parameter import tensor_types as tensor_types
from ..trainer import Trainer

__all__ = [
    "Block",
    "Constant",
    "DeferredInitializationError",
    "HybridBlock",
    "Parameter",
    "ParameterDict",
    "SymbolBlock",
    "Trainer",
    "block",
    "contrib",
    "data",
    "loss",
    "metric",
    "model_zoo",
    "nn",
    "parameter",
    "rnn",
    "trainer",
    "utils",
]
