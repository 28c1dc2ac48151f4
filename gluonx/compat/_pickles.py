"""Opening pickles of format version 1, which name private classes and functions by paths that are gone."""

from __future__ import annotations

import sys
from types import ModuleType, SimpleNamespace

from .. import nn, rnn
from ..block import SummaryRow
from ..metric import BinaryCounts, Scatter
from ..nd import unpickle_array
from ..nn import call_by_name, call_nd
from ..parameter import DeferredInitializationError, FixedValue
from ..trainer import Member


def _dropped(*arguments: object) -> None:
    """A cache, which the block makes again when it needs one."""


_GONE: dict[str, dict[str, object]] = {
    "gluonx.block._compiler": {"ProgramCache": _dropped},
    "gluonx.block._recompute": {"Remat": SimpleNamespace, "Budgeted": SimpleNamespace},
    "gluonx.block._summary": {"_Row": SummaryRow},
    "gluonx.metric._confusion": {"_BinaryCounts": BinaryCounts},
    "gluonx.metric._regression": {"_Scatter": Scatter},
    "gluonx.nd._deferred": {"DeferredInitializationError": DeferredInitializationError},
    "gluonx.nd._meeting": {"Meetings": _dropped},
    "gluonx.nd._ndarray": {"_unpickle": unpickle_array},
    "gluonx.nn._containers": {"_call_nd": call_nd, "_call_by_name": call_by_name},
    "gluonx.parameter._parameter": {"_Fixed": FixedValue},
    "gluonx.trainer._optax_update": {"_Member": Member},
}
# Files whose classes are now in another package.
_MOVED = {
    "gluonx.contrib.cnn._deformable": nn,
    "gluonx.contrib.nn._branches": nn,
    "gluonx.contrib.nn._pixel_shuffle": nn,
    "gluonx.contrib.nn._sync_batchnorm": nn,
    "gluonx.contrib.rnn._cells": rnn,
    "gluonx.contrib.rnn._convolutional": rnn,
}


def link() -> None:
    """Let ``pickle.load`` find what each of those paths has become."""
    for path, names in _GONE.items():
        vars(sys.modules.setdefault(path, ModuleType(path))).update(names)
    sys.modules.update(_MOVED)
