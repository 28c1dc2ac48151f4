"""Rewriting finished programs, forward or backward, into forms that XLA runs faster on CPU.

The rewrite comes after differentiation, so the operators stay plain JAX and need no derivative rules for it. It
gives convolutions (``_convolution``) to oneDNN (``_onednn``) or else to plain JAX (``_fallback``), and leaves their
results in a channels-last layout for as long as the following primitives can work in it (``_layout``).
"""

from ._evaluate import has_cpu_rules, rewritten
from ._jit import BASIC_OPTIONS, CPU_OPTIONS, DROPS_BARRIERS, QUICK_OPTIONS, CpuJit
from ._layout import Permuted
from ._onednn import has_called_onednn

__all__ = [
    "DROPS_BARRIERS",
    "BASIC_OPTIONS",
    "CPU_OPTIONS",
    "QUICK_OPTIONS",
    "Permuted",
    "CpuJit",
    "has_called_onednn",
    "has_cpu_rules",
    "rewritten",
]
