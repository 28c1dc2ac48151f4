"""Jaxpr in, jaxpr out. Nothing here knows of mutable arrays, the tape or blocks.

- ``split`` is the one way to cut a jaxpr into pieces, and ``Environment`` passes values between them as they run.
- ``fingerprint`` is equal for jaxprs that compute the same. ``cuts_at_repeats`` and ``steady_first`` find parts
  that do.
- ``forward_pass`` separates a function's VJP into a forward pass that saves residuals, and a backward pass.
- ``by_rows`` has a backward pass give a table's gradient as the ``Rows`` that were looked up.
- ``checkpoint`` is ``jax.checkpoint`` with what XLA needs to really save memory.
- ``chain_of`` and ``search`` find *schedules*, which say for each run of equations whether backward recomputes it.
  ``checkpointed`` applies one.
- ``overlapped`` runs a differentiated function with the collectives for its weights and gradients in their places.
- ``layers_of`` reads from an equation's name scopes which layer it came from.
- ``CpuJit`` rewrites a finished program into forms that XLA runs faster on CPU.
- ``evaluate`` runs a jaxpr in NumPy, or raises ``Inexact`` if compiled code might give other bits.
"""

from ._chain import Chain, chain_of
from ._checkpoint import checkpoint, is_checkpoint, is_tie, lean
from ._costs import work_of
from ._cpu import BASIC_OPTIONS, CPU_OPTIONS, DROPS_BARRIERS, QUICK_OPTIONS, CpuJit, has_called_onednn, has_cpu_rules
from ._fingerprint import fingerprint
from ._jaxprs import (
    AXIS,
    AXIS_ENV,
    calls_back,
    jax_evaluator,
    jax_interpreter,
    part_of,
    reaching,
    size_of,
    variables,
    with_parts,
)
from ._numpy import Inexact, evaluate, largest_array
from ._overlap import BUCKET_BYTES, overlapped
from ._placed import PlacedJit
from ._repeats import cuts_at_repeats, steady_first
from ._rewrite import KEPT, LONG_PROGRAM, carry_over, checkpointed, split_by
from ._rows import Rows, by_rows
from ._scopes import INNER_SCOPE, NODE_SCOPE, OUTER_SCOPE, layer_scope, layers_in, layers_of
from ._search import Candidate, Segment, Step, search
from ._split import Environment, Piece, split
from ._vjp import Mask, forward_pass, scatter
