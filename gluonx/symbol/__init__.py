"""Graphs as data, over the operators of ``nd``. An Executor, a Module or a ``gluon.SymbolBlock`` runs them."""

from __future__ import annotations

from typing import Any

from .. import numpy as np
from .. import numpy_extension as npx
from .._errors import OperatorError as _OperatorError
from .._public_paths import publish as _publish
from ..nd import REGISTERED as _REGISTERED
from . import _internal as _internal
from . import _np_symbol as _np_symbol
from . import contrib, image, linalg, random, sparse
from ._compose import entry_of as entry_of
from ._compose import make as _make
from ._evaluate import evaluate as evaluate
from ._forms import BATCH_NORMS as BATCH_NORMS
from ._forms import LOSS_HEADS as LOSS_HEADS
from ._forms import form_of as form_of
from ._forms import options_for as options_for
from ._infer import infer_dtypes as infer_dtypes
from ._infer import infer_types as infer_types
from ._labels import absent_labels as absent_labels
from ._labels import label_sources as label_sources
from ._labels import label_variables as label_variables
from ._namespace import export as _export
from ._nodes import rebuilt as rebuilt
from ._nodes import refuse_unsupported as refuse_unsupported
from ._nodes import states_of as states_of
from ._nodes import usual_initializer as usual_initializer
from ._nodes import with_subgraphs as with_subgraphs
from ._recorded import get_symbol as get_symbol
from ._symbol import Group, Symbol, load, load_json, var
from ._text import declared_shape as declared_shape
from ._text import from_text as from_text
from ._text import options_of as options_of
from ._walk import activated as activated
from ._walk import run_node as run_node
from ._walk import unsized_shape as unsized_shape

Variable = var
fromjson = load_json


def einsum(subscripts: str, *operands: Symbol) -> Any:
    """Refused, as the graphs of ``nd``'s operators have none for it."""
    raise _OperatorError("A graph cannot hold einsum. Use batch_dot or np.einsum, or export_stablehlo or onnx.export.")


def Custom(*data: Symbol, op_type: str, **kwargs: Any) -> Any:
    """A node for the operator that ``operator.register(op_type)`` declared. Missing inputs become variables."""
    if op_type not in _REGISTERED:
        raise ValueError(f"No operator is registered as {op_type!r}. Import the module that registers it first.")
    return _make(Symbol, "Custom", "custom", data, kwargs | {"op_type": op_type})


__all__ = ["Custom", "Group", "Symbol", "Variable", "contrib", "fromjson", "image", "linalg", "load", "load_json"]
__all__ += ["np", "npx", "pow", "random", "sparse", "var", *_export(globals(), "", __name__)]
pow = globals()["power"]

_publish(__name__, globals())
