"""Gluon on JAX. ``import gluonx as mx`` gives MXNet's names: ``mx.nd``, ``mx.autograd``, ``mx.gluon`` and the rest."""

from . import (
    attribute,
    autograd,
    base,
    callback,
    compat,
    context,
    contrib,
    data,
    distributed,
    engine,
    executor,
    executor_manager,
    gluon,
    image,
    initializer,
    io,
    kvstore,
    loss,
    lr_scheduler,
    memory,
    metric,
    model,
    model_zoo,
    module,
    monitor,
    name,
    nd,
    nn,
    numpy_extension,
    operator,
    optimizer,
    profiler,
    random,
    recordio,
    registry,
    rnn,
    symbol,
    test_utils,
    util,
    utils,
    visualization,
)
from . import context as device
from . import initializer as init
from . import kvstore as kv
from . import module as mod
from . import nd as ndarray
from . import numpy as numpy
from . import numpy_extension as npx
from . import onnx as onnx
from . import symbol as sym
from ._compilation_cache import enable_compilation_cache
from ._version import __version__
from .attribute import AttrScope
from .base import MXNetError
from .block import Block, HybridBlock, SymbolBlock, export_stablehlo, functional
from .context import Context, Device, cpu, cpu_pinned, current_context, current_device, gpu, num_gpus
from .contrib import amp
from .parameter import Constant, Parameter, ParameterDict
from .trainer import Trainer, WeightAverage, load_run, save_run
from .util import is_np_array, is_np_shape, np_array, np_shape, set_np_shape, use_np, use_np_array, use_np_shape

__all__ = [
    "AttrScope",
    "Block",
    "Constant",
    "Context",
    "Device",
    "HybridBlock",
    "MXNetError",
    "Parameter",
    "ParameterDict",
    "SymbolBlock",
    "Trainer",
    "WeightAverage",
    "__version__",
    "amp",
    "attribute",
    "autograd",
    "base",
    "callback",
    "compat",
    "context",
    "contrib",
    "cpu",
    "cpu_pinned",
    "current_context",
    "current_device",
    "data",
    "device",
    "distributed",
    "enable_compilation_cache",
    "engine",
    "executor",
    "executor_manager",
    "export_stablehlo",
    "functional",
    "gluon",
    "gpu",
    "image",
    "init",
    "initializer",
    "io",
    "is_np_array",
    "is_np_shape",
    "kv",
    "kvstore",
    "load_run",
    "loss",
    "lr_scheduler",
    "memory",
    "metric",
    "mod",
    "model",
    "model_zoo",
    "module",
    "monitor",
    "name",
    "nd",
    "ndarray",
    "nn",
    "np_array",
    "np_shape",
    "npx",
    "num_gpus",
    "numpy_extension",
    "operator",
    "optimizer",
    "profiler",
    "random",
    "rnn",
    "recordio",
    "registry",
    "save_run",
    "set_np_shape",
    "sym",
    "symbol",
    "test_utils",
    "use_np",
    "use_np_array",
    "use_np_shape",
    "util",
    "utils",
    "visualization",
]

# These two and `onnx` are not in `__all__`, or a star import would hide the libraries of those names.
np = numpy

compat.link()
