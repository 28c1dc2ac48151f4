"""Mutable arrays on top of JAX, and everything that happens between an operator's call and its gradient.

- ``BaseArray`` is the storage of an array type: a ``Buffer`` that it shares with its views, and its place on the tape.
  A write reuses the buffer's memory if nothing else holds it (``share``, ``overwrite``, ``update_in_place``).
  A large array of which an operator replaces a small part is ``Patched`` when it is read, in place if possible.
- ``call`` binds an operator's arguments and finds its ``Kernel``, a pure function that is compiled on first use.
  ``apply`` runs a kernel on arrays, and ``execute`` on their values. A ``Cache`` bounds the compiled code.
  An operator's exact arithmetic on new shapes runs in NumPy until it is hot (``Warming``).
- A terminal shows what a long wait is for: ``waiting_for`` a block of code, or a compilation and its ``state_cause``.
- While recording, each run of a kernel leaves a node on the tape. ``backward`` and ``grad`` walk it.
  A row-sparse gradient stays ``SomeRows`` until it is read.
- A ``Trace`` runs code on arrays as a pure function. A ``Program`` is its jaxpr, run as one kernel, and a
  ``ProgramCache`` has one for each set of shapes. Its guards watch the Python state that the code read.
- ``check_values`` raises on a bad index or the like, at once or when the program that it is in has run.
- A ``Pending`` value waits for other contexts' calls, and a ``Task`` computes it when they have come.
- The thread's modes are read by ``is_recording``, ``active_trace`` and the like, and changed by ``state_of``.
- A ``Place`` is the call of a block. It names traced code, and the layer that made a NaN while JAX ``is_debugging``.
- There are two ``Kinds`` of array. gluonx's own code is for ``nd``, and runs ``on_nd`` when it is given ``np``'s.
- ``for_jax`` hands an array to the user's JAX code, and keeps that code on the tape.
- Arrays keep to their contexts under the user's ``jax.set_mesh``, because whatever runs a program is ``off_mesh``.
  In the user's own traces, ``AutoAxes`` leaves the operators' shardings to XLA.
- A forked child ``is_cut_off`` from XLA's threads. So wait with ``computed`` and lock with ``fork_safe_lock``.
"""

from ._array import BaseArray, context_of, upload
from ._backward import count_uses, gradients
from ._buffer import Buffer, Lazy, OnHost, fails_late
from ._cache import Cache, bounded_jit, renamed
from ._call import OperatorKernel, as_number, call, described, expose, fit_numbers, write_out
from ._debugging import is_debugging
from ._deferred import Deferred, DeferredInitializationError
from ._dialects import (
    Kinds,
    active_kind,
    as_active_kind,
    as_kind,
    as_one_kind,
    dialect_for,
    in_dialect,
    is_np_array,
    is_np_shape,
    keeping_switch,
    needs_nd,
    on_nd,
    serves_np,
    set_np_flags,
    view_as,
)
from ._differentiate import GRAD_REQS, backward, copy_to, grad, mark, seeds
from ._dispatch import apply, apply_in_place, apply_one, draw_keys, tracked_on, update_in_place
from ._faults import check_values, clear_flag, raise_if_flagged
from ._forks import fork_error, fork_safe_lock, is_cut_off
from ._function import call_custom
from ._guards import Watched, methods_of
from ._host import call_on_host, from_host, is_on_host, preferring_host
from ._kernel import Kernel, SharedKernel, simple_kernel, without_updates
from ._meshes import AutoAxes, is_sharded, mesh_of, off_mesh, without_mesh
from ._mixed import Policy
from ._modes import Modes, set_recording, set_training
from ._nests import Structure, leaves_of, map_leaves, take_arrays, unwrapped
from ._ownership import (
    DONATING,
    InSteps,
    Step,
    are_owned,
    exclusively,
    is_large,
    is_owned,
    overwrite,
    owned_copies,
    runs_at_once,
    share,
    unforced,
)
from ._pending import LOCK, Operand, Pending, Task, Value, current, linking, own_tasks, settled
from ._places import Parent, active_place, blocks_at, descendants, in_scope, layer_at, move_to, paths_in, place_of
from ._program import ArrayType, Call, Code, Program, trace_call, types_of, watch_call
from ._programs import ProgramCache
from ._progress import state_cause, waiting_for
from ._rows import SomeRows
from ._stages import Stages, shared
from ._state import (
    NO_VALUE,
    active_dialect,
    active_export,
    active_policy,
    active_trace,
    is_recording,
    is_training,
    set_default_policy,
    state_of,
)
from ._symbolic import Symbolic, exported_as, graph_writer
from ._tape import (
    Arrivals,
    Entry,
    KernelNode,
    Leaf,
    MoveNode,
    NeedsWideTypes,
    RendezvousNode,
    Tracked,
    execute,
    execute_tracked,
    live,
    move,
    put,
    require_wide_types,
    transfer,
    untracked,
)
from ._taped import Taped, for_jax
from ._timing import TIMERS
from ._trace import Owner, Trace, TraceSettings, owners_of, untraced
from ._types import Results, ResultTypes
from ._waiting import computed, wait_for_all
