"""Numbering tokens."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from ..._errors import UsageError

__all__ = ["Vocabulary"]


class Vocabulary:
    """Indices for ``unknown_token`` (0), then ``reserved_tokens``, then the tokens of ``counter``, commonest first.

    Ties are in sorted order. At most ``most_freq_count`` counted tokens are kept, each seen ``min_freq`` times or more.
    ``idx_to_token`` is the list of all tokens, and ``token_to_idx`` its inverse.
    """

    def __init__(
        self,
        counter: Mapping[Any, int] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Any = "<unk>",
        reserved_tokens: Sequence[Any] | None = None,
    ) -> None:
        special = [unknown_token, *(reserved_tokens or ())]
        if min_freq <= 0:
            raise UsageError(f"min_freq must be positive, not {min_freq}.")
        if len(set(special)) < len(special):
            raise UsageError(f"reserved_tokens must differ from each other and from {unknown_token!r}.")
        if counter is not None and not isinstance(counter, Mapping):
            raise UsageError(f"counter must be a collections.Counter of tokens, not a {type(counter).__name__}.")
        counts = counter or {}
        common = sorted(token for token, count in counts.items() if count >= min_freq and token not in special)
        common.sort(key=lambda token: -counts[token])
        self.unknown_token = unknown_token
        self.reserved_tokens = None if reserved_tokens is None else special[1:]
        self.idx_to_token = special + common[:most_freq_count]
        self.token_to_idx = {token: index for index, token in enumerate(self.idx_to_token)}

    def __len__(self) -> int:
        return len(self.idx_to_token)

    def to_indices(self, tokens: Any) -> Any:
        """The index of a token, or a list of indices for a list. An unknown token has 0."""
        if isinstance(tokens, list):
            return [self.token_to_idx.get(token, 0) for token in tokens]
        return self.token_to_idx.get(tokens, 0)

    def to_tokens(self, indices: Any) -> Any:
        """The token at an index, or a list of tokens for a list."""
        if isinstance(indices, list):
            return [self.to_tokens(index) for index in indices]
        if not isinstance(indices, numbers.Integral) or not 0 <= int(indices) < len(self):
            raise ValueError(f"{indices!r} is not an index into this vocabulary of {len(self)} tokens.")
        return self.idx_to_token[int(indices)]
