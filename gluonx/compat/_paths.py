"""MXNet's module paths, each leading to the gluonx module that has its names."""

from __future__ import annotations

import sys
from types import ModuleType

from .. import autograd, symbol
from . import _missing

# Paths not listed here are the same in gluonx. A longer path follows the longest key that starts it.
PATHS = {
    "contrib.amp.amp": "contrib.amp",
    "contrib.amp.loss_scaler": "contrib.amp",
    "contrib.ndarray": "nd.contrib",
    "contrib.onnx": "onnx",
    "contrib.symbol": "symbol.contrib",
    "gluon.block": "block",
    "gluon.contrib": "contrib",
    "gluon.contrib.cnn.conv_layers": "contrib.cnn",
    "gluon.contrib.nn.basic_layers": "contrib.nn",
    "gluon.contrib.rnn.conv_rnn_cell": "contrib.rnn",
    "gluon.contrib.rnn.rnn_cell": "contrib.rnn",
    "gluon.data": "data",
    "gluon.loss": "loss",
    "gluon.model_zoo": "model_zoo",
    "gluon.nn": "nn",
    "gluon.nn.activations": "nn",
    "gluon.nn.basic_layers": "nn",
    "gluon.nn.conv_layers": "nn",
    "gluon.parameter": "parameter",
    "gluon.rnn": "rnn",
    "gluon.rnn.rnn_cell": "rnn",
    "gluon.rnn.rnn_layer": "rnn",
    "gluon.trainer": "trainer",
    "gluon.utils": "utils",
    "image.detection": "image",
    "image.image": "image",
    "io.io": "io",
    "kvstore.kvstore": "kvstore",
    "module.base_module": "module",
    "module.bucketing_module": "module",
    "module.executor_group": "module",
    "module.module": "module",
    "module.python_module": "module",
    "module.sequential_module": "module",
    "ndarray": "nd",
    "ndarray.ndarray": "nd",
    "ndarray.numpy": "numpy",
    "ndarray.numpy_extension": "numpy_extension",
    "ndarray.op": "nd",
    "ndarray.utils": "nd",
    "numpy.multiarray": "numpy",
    "numpy_extension.utils": "numpy_extension",
    "onnx.mx2onnx": "onnx",
    "optimizer.optimizer": "optimizer",
    "rnn": "contrib.symbolic_rnn",
    "rnn.io": "contrib.symbolic_rnn",
    "rnn.rnn": "contrib.symbolic_rnn",
    "rnn.rnn_cell": "contrib.symbolic_rnn",
    "symbol.numpy": "numpy",
    "symbol.numpy_extension": "numpy_extension",
    "symbol.op": "symbol",
    "symbol.symbol": "symbol",
}
SHORT_NAMES = {
    "amp": "contrib.amp",
    "contrib.nd": "contrib.ndarray",
    "contrib.sym": "contrib.symbol",
    "device": "context",
    "gluon.data.batchify": "data.batchify",
    "gluon.metric": "metric",
    "image.det": "image",
    "img": "image",
    "init": "initializer",
    "kv": "kvstore",
    "mod": "module",
    "mon": "monitor",
    "ndarray.np": "numpy",
    "ndarray.npx": "numpy_extension",
    "np": "numpy",
    "npx": "numpy_extension",
    "rnd": "random",
    "sym": "symbol",
    "symbol.np": "numpy",
    "symbol.npx": "numpy_extension",
    "viz": "visualization",
}


def home_of(path: str) -> str:
    """The name of the gluonx module for one of MXNet's paths."""
    start = max((key for key in PATHS if f"{path}.".startswith(f"{key}.")), key=len, default=None)
    return f"gluonx.{path if start is None else PATHS[start] + path.removeprefix(start)}".removesuffix("..")


def link() -> None:
    """Make each of MXNet's paths importable under ``gluonx``, and have what is absent say so when it is used."""
    modules, _ = _missing.mxnet_names()
    for path, names in modules.items():
        home = home_of(path)
        module = sys.modules.get(home) or _missing.placeholder(home, path)
        _missing.explain_module(module, path, names)
        if path.partition(".")[0] == "rnn":
            _link_rnn(path, module, names)
        elif path != ".":
            _register(home, module)
            _register(f"gluonx.{path}", module)
    for short, path in SHORT_NAMES.items():
        _register(f"gluonx.{short}", sys.modules[f"gluonx.{path}"])
    # It makes a graph, which autograd is too low a layer to know of.
    vars(autograd)["get_symbol"] = symbol.get_symbol
    _register("gluonx.ndarray._internal", sys.modules["gluonx.nd._internal"])


def _link_rnn(path: str, symbolic: ModuleType, names: list[str]) -> None:
    """``gluonx.rnn`` is Gluon's, so only the alias has the symbolic cells at this path. The rest is at both."""
    if path == "rnn":
        gluons = sys.modules["gluonx.rnn"]
        vars(gluons).update({name: vars(symbolic)[name] for name in ("BucketSentenceIter", "encode_sentences")})
        _missing.explain_module(gluons, path, names)
    else:
        _register(f"gluonx.{path}", symbolic)
        vars(symbolic)[path.removeprefix("rnn.")] = symbolic


def _register(name: str, module: ModuleType) -> None:
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    vars(sys.modules[parent]).setdefault(child, module)
