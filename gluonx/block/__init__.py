"""Blocks: the tree of layers that a model is."""

from .._public_paths import publish as _publish
from ._block import Block
from ._block import indented as indented
from ._call_plan import has_default_budget as has_default_budget
from ._call_plan import set_default_budget as set_default_budget
from ._calls import Call as Call
from ._calls import Prediction as Prediction
from ._calls import Watcher as Watcher
from ._calls import borrowed as borrowed
from ._calls import calls_of as calls_of
from ._calls import predict as predict
from ._checkpoints import check_pair as check_pair
from ._checkpoints import own_graph as own_graph
from ._checkpoints import write_checkpoint as write_checkpoint
from ._export import graph_of as graph_of
from ._export import is_symbolic as is_symbolic
from ._formats import _flatten as _flatten
from ._formats import _regroup as _regroup
from ._functional import functional
from ._functional import parameters_of as parameters_of
from ._hooks import HookHandle as HookHandle
from ._hybrid import HINTS as HINTS
from ._hybrid import HybridBlock
from ._naming import NameScope as NameScope
from ._op_hooks import SYNC as SYNC
from ._op_hooks import Compute as Compute
from ._op_hooks import watching_nodes as watching_nodes
from ._profile import Profile as Profile
from ._saving import deduplicated as deduplicated
from ._saving import to_save as to_save
from ._stablehlo import export_stablehlo
from ._standalone import Standalone as Standalone
from ._standalone import input_types as input_types
from ._standalone import per_input as per_input
from ._summary import Summary as Summary
from ._summary import SummaryRow as SummaryRow
from ._symbol_block import SymbolBlock
from ._table import printable as printable

__all__ = ["Block", "HybridBlock", "SymbolBlock", "export_stablehlo", "functional"]

_publish(__name__, globals())
