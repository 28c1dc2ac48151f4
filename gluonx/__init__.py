"""Gluon on JAX. ``import gluonx as mx`` gives MXNet's names: ``mx.nd``, ``mx.autograd``, ``mx.gluon`` and the rest."""

from . import (
    autograd,
    base,
    compat,
    context,
    contrib,
    data,
    distributed,
    engine,
    gluon,
    image,
    initializer,
    kvstore,
    loss,
    lr_scheduler,
    memory,
    metric,
    model_zoo,
    name,
    nd,
    nn,
    operator,
    optimizer,
    random,
    recordio,
    registry,
    rnn,
    test_utils,
    util,
    utils,
)
from . import initializer as init
from . import nd as ndarray
from ._compilation_cache import enable_compilation_cache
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
    "data",
    "distributed",
    "enable_compilation_cache",
    "engine",
    "functional",
    "gluon",
    "gpu",
    "image",
    "init",
    "initializer",
    "kvstore",
    "loss",
    "lr_scheduler",
    "memory",
    "metric",
    "model_zoo",
    "name",
    "nd",
    "ndarray",
    "nn",
    "num_gpus",
    "operator",
    "optimizer",
    "random",
    "rnn",
    "recordio",
    "registry",
    "test_utils",
    "util",
    "utils",
]

compat._paths.link()
