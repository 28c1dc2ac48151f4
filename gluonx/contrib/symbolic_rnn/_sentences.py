"""Sentences as numbers, in batches of similar length."""

from __future__ import annotations

import bisect
import collections
import itertools
import random
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ... import nd
from ..._errors import UsageError
from ...io import DataBatch, DataDesc, DataIter, check_batching


def encode_sentences(
    sentences: Iterable[Iterable[Hashable]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Hashable = "\n",
    start_label: int = 0,
    unknown_token: Hashable = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """Each sentence's words as numbers, and the dict that numbers them.

    Without ``vocab`` a new one is made. It has ``invalid_label`` for ``invalid_key``, and numbers the other words from
    ``start_label``. With one, a word that it lacks counts as ``unknown_token``, which is added if need be.
    """
    grows = vocab is None
    known = {invalid_key: invalid_label} if vocab is None else vocab
    used = {invalid_label, *known.values()}
    free = (number for number in itertools.count(start_label) if number not in used)

    def encode(word: Hashable) -> int:
        if word not in known:
            if not (grows or unknown_token):
                raise UsageError(f"vocab has no {word!r}. Give an unknown_token to stand for such words.")
            word = unknown_token or word
            if word not in known:
                known[word] = next(free)
        return known[word]

    return [list(map(encode, sentence)) for sentence in sentences], known


class BucketSentenceIter(DataIter):
    """Batches ``(batch_size, length)`` of sentences of numbers, whose labels are the words that come next.

    A batch's ``bucket_key`` is its length. Each ``reset`` shuffles, by ``random`` and ``numpy.random``. Sentences that
    are longer than every bucket are left out, and in each epoch so are those that do not fill a batch.

    Args:
        buckets: The lengths to pad to. By default, each length that ``batch_size`` sentences have.
        invalid_label: What pads a sentence, and follows its last word.
        layout: ``"NT"``, or ``"TN"`` for ``(length, batch_size)``.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        layout: str = "NT",
    ) -> None:
        check_batching(batch_size, "discard")
        super().__init__(batch_size)
        self.layout, self.major_axis = layout, layout.find("N")
        if self.major_axis not in (0, 1):
            raise ValueError(f"layout must be 'NT' or 'TN', not {layout!r}.")
        self.data_name, self.label_name, self.dtype, self.invalid_label = data_name, label_name, dtype, invalid_label
        if buckets is None or not len(buckets):
            counts = collections.Counter(map(len, sentences))
            buckets = [length for length, count in counts.items() if length and count >= batch_size]
        lengths, rows = sorted(map(int, buckets)), collections.defaultdict(list)
        for sentence in sentences:
            for length in lengths[bisect.bisect_left(lengths, len(sentence)) :][:1]:
                rows[length].append([*sentence, *[invalid_label] * (length - len(sentence))])
        if not rows:
            raise UsageError(f"No sentence fits the buckets {lengths}. Give buckets that are as long as the sentences.")
        if left_out := len(sentences) - sum(map(len, rows.values())):
            warnings.warn(f"{left_out} sentences are left out, as the longest bucket is {lengths[-1]}.", stacklevel=2)
        self.buckets = sorted(rows)
        self.data = [np.array(rows[length]).astype(dtype) for length in self.buckets]
        self.default_bucket_key = self.buckets[-1]
        self.provide_data, self.provide_label = self._described(self.default_bucket_key)
        starts = (range(0, len(bucket) - batch_size + 1, batch_size) for bucket in self.data)
        self.idx = [(number, start) for number, each in enumerate(starts) for start in each]
        self.reset()

    def _described(self, length: int) -> list[list[DataDesc]]:
        shape = (length, self.batch_size) if self.major_axis else (self.batch_size, length)
        return [[DataDesc(name, shape, layout=self.layout)] for name in (self.data_name, self.label_name)]

    def reset(self) -> None:
        """Start the next epoch, in a new order."""
        self.curr_idx = 0
        random.shuffle(self.idx)
        for bucket in self.data:
            np.random.shuffle(bucket)

    def next(self) -> DataBatch:
        """The next batch."""
        if self.curr_idx == len(self.idx):
            raise StopIteration
        number, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        words, length = self.data[number][start : start + self.batch_size], self.buckets[number]
        following = np.roll(words, -1, 1)
        following[:, -1] = self.invalid_label
        data, label = (nd.array(each.T if self.major_axis else each, dtype=self.dtype) for each in (words, following))
        return DataBatch([data], [label], 0, None, length, *self._described(length))
