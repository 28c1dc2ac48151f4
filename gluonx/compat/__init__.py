"""Running code that says ``import mxnet``."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np

from ..context import Context
from . import _habits, _paths, _pickles, _stars

__all__ = ["MXNET_VERSION", "install"]

MXNET_VERSION = "1.9.1"
# MXNet needed none of these, so a script that asks for a DEBUG log does not mean theirs.
_LIBRARIES = ("jax", "jaxlib", "absl", "PIL", "loky")
_NUMPY_ALIASES = {
    **{kind.__name__: kind for kind in (int, float, complex, str, object)},
    **{"float_": np.float64, "NaN": np.nan, "Inf": np.inf, "infty": np.inf},
}


def link() -> None:
    """Make MXNet's module paths, and those that old pickles name, importable. Importing gluonx does this."""
    _paths.link()
    _pickles.link()
    _habits.link()


def report_on(paths: Sequence[str]) -> int:
    """Print what ``python -m gluonx --check`` finds in these files and folders, and give its exit status."""
    from . import _check  # few programs need it, and it is slow to import

    return _check.show(_check.check(paths))


def install() -> None:
    """Make ``import mxnet`` give gluonx in this process, reporting version 1.9.1. Calling it again is harmless.

    It also puts back the aliases, such as ``numpy.float``, that the NumPy of MXNet's time had, and keeps JAX's
    messages below ``WARNING`` out of the log, unless its logger has been given a level.
    """
    present = sys.modules.get("mxnet")
    if present is not None and not getattr(present, "__gluonx__", False):
        raise RuntimeError("The real MXNet is already imported. Call gluonx.compat.install() before `import mxnet`.")
    for name, value in _NUMPY_ALIASES.items():
        vars(np).setdefault(name, value)
    # GluonTS saves a context by its class's path, and MXNet must be able to load that.
    Context.__module__ = "mxnet.context"
    gluonx = sys.modules["gluonx"]
    # A module of its own, so that gluonx keeps its version.
    mxnet = present or ModuleType("mxnet", gluonx.__doc__)
    public = {name: value for name, value in vars(gluonx).items() if not name.startswith("_")}
    vars(mxnet).update(
        public,
        __file__=gluonx.__file__,
        __getattr__=vars(gluonx)["__getattr__"],
        __gluonx__=True,
        __path__=[],
        __spec__=ModuleSpec("mxnet", None, is_package=True),
        __version__=MXNET_VERSION,
    )
    sys.modules["mxnet"] = mxnet
    _stars.link(mxnet)
    for log in map(logging.getLogger, _LIBRARIES):
        log.setLevel(log.level or logging.WARNING)
    for name, module in list(sys.modules.items()):
        if name.startswith("gluonx."):
            sys.modules["mxnet" + name.removeprefix("gluonx")] = module
    sys.modules["mxnet.rnn"] = vars(mxnet)["rnn"] = sys.modules[_paths.home_of("rnn")]
