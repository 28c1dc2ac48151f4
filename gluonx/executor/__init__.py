"""A graph bound to arrays. ``Symbol.bind`` and ``Symbol.simple_bind`` make one."""

from .._public_paths import publish as _publish
from ..symbol import Symbol as _Symbol
from ._binding import bind as _bind
from ._binding import refuse_other_contexts as refuse_other_contexts
from ._binding import simple_bind as _simple_bind
from ._executor import Executor
from ._executor import copy_into as copy_into
from ._graph import Graph as Graph
from ._sparse import row_sparse_gradients as row_sparse_gradients
from ._types import Types as Types
from ._types import types_in as types_in

__all__ = ["Executor"]

_Symbol.bind, _Symbol.simple_bind = _bind, _simple_bind

_publish(__name__, globals())
