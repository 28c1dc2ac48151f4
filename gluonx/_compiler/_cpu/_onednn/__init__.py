"""oneDNN's convolutions as custom calls in XLA's CPU programs, through ``ctypes``.

- ``_library`` finds and loads the library.
- ``_plans`` turns a ``Problem`` into oneDNN's primitives, and runs them.
- ``_call`` puts a problem into a program, and is the handler that XLA calls for it.
- ``_threads`` decides on which thread that handler runs, and lets the process end.
"""

from ._call import call
from ._library import has_bfloat16, library
from ._plans import Grade, Problem, View, plan_of

__all__ = ["Grade", "Problem", "View", "call", "has_bfloat16", "library", "plan_of"]
