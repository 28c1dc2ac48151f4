"""What an attention layer remembers between the steps of decoding."""

from __future__ import annotations

from typing import NamedTuple

from ...nd import NDArray


class KeyValueCache(NamedTuple):
    """The keys and values of the positions that an attention layer has seen. Its ``init_cache`` makes an empty one.

    ``keys`` and ``values`` are ``(batch, num_kv_heads, max_length, width)``. ``length``, ``(1,)`` of int32, counts the
    positions that are filled, so it is also the position of the next token.
    """

    keys: NDArray
    values: NDArray
    length: NDArray
