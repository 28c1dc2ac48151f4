"""The state of gluonx's, NumPy's and Python's global generators as plain data, and back."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from .._streams import STREAMS
from ..context import Context


def random_snapshot() -> dict[str, Any]:
    """This process's random state, as ``write_states`` takes it."""
    with STREAMS._lock:
        keys = {(ctx.device_type, ctx.device_id): key for ctx, key in STREAMS._next.items()}
        own = {"seed": STREAMS._seed, "keys": keys, "initializers": STREAMS.host.bit_generator.state}
    return own | {"numpy": np.random.get_state(legacy=False), "python": random.getstate()}


def random_restorer(saved: dict[str, Any]) -> Callable[[], None]:
    """Check a snapshot on generators of no consequence, and give the function that puts it in place."""
    seed = int(saved["seed"]) % 2**64
    keys = {Context(*ctx): (int(high) % 2**32, int(low) % 2**32) for ctx, (high, low) in saved["keys"].items()}
    host = np.random.default_rng(0)
    host.bit_generator.state = saved["initializers"]
    # NumPy would read memory at any position.
    if not 0 <= saved["numpy"]["state"].get("pos", 0) <= 624:
        raise ValueError("the position of NumPy's generator is out of range")
    spare = copy.deepcopy(np.random.get_bit_generator())  # type: ignore[attr-defined]
    np.random.RandomState(spare).set_state(saved["numpy"])
    random.Random().setstate(saved["python"])

    def restore() -> None:
        with STREAMS._lock:
            STREAMS._seed, STREAMS._next, STREAMS.host = seed, keys, host
        np.random.set_state(saved["numpy"])
        random.setstate(saved["python"])

    return restore
