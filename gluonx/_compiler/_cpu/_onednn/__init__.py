"""oneDNN's convolutions as custom calls in XLA's CPU programs, through ``ctypes``.

- ``_library`` finds and loads the library.
- ``_problem`` describes a convolution by value.
- ``_plans`` turns a problem into oneDNN's primitives, and runs them.
- ``_call`` puts a problem into a program, and is the handler that XLA calls for it.
- ``_threads`` decides on which thread that handler runs, and lets the process end.

The handler needs the GIL. JAX releases that whenever it waits, except in ``unsafe_buffer_pointer``, which must
therefore be called only on an array that is ready.
"""

from ._call import call, has_called_onednn
from ._library import has_bfloat16, library
from ._plans import Grade, plan_of
from ._problem import Problem, View

__all__ = ["Grade", "Problem", "View", "call", "has_bfloat16", "has_called_onednn", "library", "plan_of"]
