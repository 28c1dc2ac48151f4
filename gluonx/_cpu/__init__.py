"""Rewriting finished programs, forward or backward, into forms that XLA runs faster on CPU.

It comes after differentiation, so the operators stay plain JAX and need no rules of their own.
"""

from ._evaluate import gains_from_tuning, rewritten
from ._layout import Laid
from ._tuned import DROPS_BARRIERS, OPTIONS, Tuned

__all__ = ["DROPS_BARRIERS", "OPTIONS", "Laid", "Tuned", "gains_from_tuning", "rewritten"]
