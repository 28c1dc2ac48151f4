"""Seeding, and the samplers of ``nd.random``."""

from __future__ import annotations

import numbers

import numpy as np

from ._defaults import takes_device
from ._streams import STREAMS
from .context import Context, _as_context
from .nd import random as _samplers
from .nd.random import *  # noqa: F403

__all__ = ["seed"]
__all__ += _samplers.__all__


@takes_device
def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Seed initializers, samplers and dropout. NumPy's and Python's generators are separate.

    With ``ctx="all"`` each context gets a different stream. Seeding one context gives the same stream on any.
    """
    if not isinstance(seed_state, numbers.Integral):
        raise ValueError(f"seed_state must be an integer, not {seed_state!r}.")
    STREAMS.seed(int(seed_state), None if ctx == "all" else _as_context(ctx))


def _host_generator() -> np.random.Generator:
    return STREAMS.host
