"""Rewriting finished programs, forward or backward, into forms that XLA runs faster on CPU.

It comes after differentiation, so the operators stay plain JAX and need no rules of their own.
"""

from ._evaluate import has_cpu_rules, rewritten
from ._jit import CPU_OPTIONS, DROPS_BARRIERS, CpuJit
from ._layout import Permuted

__all__ = ["DROPS_BARRIERS", "CPU_OPTIONS", "Permuted", "CpuJit", "has_cpu_rules", "rewritten"]
