"""Gluon on JAX. ``import gluonx as mx`` gives MXNet's names: ``mx.nd``, ``mx.autograd``, ``mx.gluon`` and the rest."""

from . import (
    autograd,
    base,
    compat,
    context,
    contrib,
    distributed,
    gluon,
    image,
    initializer,
    loss,
    lr_scheduler,
    memory,
    metric,
    name,
    nd,
    nn,
    operator,
    optimizer,
    random,
    registry,
    utils,
)
from . import initializer as init
from . import nd as ndarray
from ._version import __version__
from .base import MXNetError
from .block import Block, HybridBlock, functional
from .context import Context, cpu, cpu_pinned, current_context, gpu, num_gpus
from .parameter import Constant, Parameter, ParameterDict
from .trainer import Trainer

__all__ = [
    "Block",
    "Constant",
    "Context",
    "HybridBlock",
    "MXNetError",
    "Parameter",
    "ParameterDict",
    "Trainer",
    "__version__",
    "autograd",
    "base",
    "compat",
    "context",
    "contrib",
    "cpu",
    "cpu_pinned",
    "current_context",
    "distributed",
    "functional",
    "gluon",
    "gpu",
    "image",
    "init",
    "initializer",
    "loss",
    "lr_scheduler",
    "memory",
    "metric",
    "name",
    "nd",
    "ndarray",
    "nn",
    "num_gpus",
    "operator",
    "optimizer",
    "random",
    "registry",
    "utils",
]

compat._paths.link()
