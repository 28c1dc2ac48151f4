"""Operators that MXNet keeps under ``nd.contrib``."""

from ._aggregated import multi_adamw_update, multi_lamb_update, multi_mp_adamw_update, multi_mp_lamb_update
from ._composed import boolean_mask, rand_zipfian
from ._control_flow import cond, foreach, while_loop
from ._namespace import export as _export

__all__ = [
    "boolean_mask",
    "cond",
    "foreach",
    "multi_adamw_update",
    "multi_lamb_update",
    "multi_mp_adamw_update",
    "multi_mp_lamb_update",
    "rand_zipfian",
    "while_loop",
]
__all__ += _export(globals(), "contrib", __name__)
