"""Evaluating a jaxpr in NumPy, where that is sure to give the bits of XLA's code for the CPU. A NaN may be another NaN.

``_moves``, ``_numbers`` and ``_threefry`` have a rule for each primitive. ``_evaluate`` runs them, and watches for
what XLA would do otherwise with a whole program.
"""

from ._evaluate import evaluate as evaluate
from ._evaluate import largest_array as largest_array
from ._numbers import Inexact as Inexact
