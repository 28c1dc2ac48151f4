"""The WikiText language-model data sets."""

from __future__ import annotations

import collections
import os
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from ... import base
from ..._errors import UsageError
from ...data import Published, adopt, damaged, fetch_members
from ...data.dataset import _DownloadedDataset
from ...formats import Path
from ..text.utils import count_tokens_from_str
from ..text.vocab import Vocabulary

__all__ = ["WikiText2", "WikiText103"]

_END = "<eos>"
_SMALL_ROOT, _LARGE_ROOT = (os.path.join(base.data_dir(), "datasets", f"wikitext-{size}") for size in (2, 103))


class _WikiText(_DownloadedDataset):
    _namespace: str
    _archive_file: Published
    _data_file: ClassVar[dict[str, Published]]

    def __init__(self, root: Path, segment: str, vocab: Any, seq_len: int) -> None:
        if segment not in self._data_file:
            raise UsageError(f"segment must be 'train', 'validation' or 'test', not {segment!r}.")
        if seq_len < 1:
            raise UsageError(f"seq_len must be at least 1, not {seq_len}.")
        self._segment = segment
        self._vocab = vocab
        self._seq_len = seq_len
        self._counter: collections.Counter[str] = collections.Counter()
        super().__init__(root, None)

    @property
    def vocabulary(self) -> Any:
        """The vocabulary that was given, or else this segment's own."""
        return self._vocab

    @property
    def frequencies(self) -> collections.Counter[str]:
        """How often each token occurs in this segment."""
        return self._counter

    def _get_data(self) -> None:
        [path] = fetch_members(self._root, self._namespace, self._archive_file, [self._data_file[self._segment]])
        # Two passes, since WikiText-103's tokens would take gigabytes as strings.
        for line in _lines(path):
            count_tokens_from_str(line, counter_to_update=self._counter)
        if not self._counter:
            raise damaged(path, "it is empty")
        if self._vocab is None:
            self._vocab = Vocabulary(self._counter, reserved_tokens=[_END])
        sentences = (line.split() for text in _lines(path) for line in text.splitlines())
        indices = (index for words in sentences if words for index in self._vocab.to_indices([*words, _END]))
        tokens = np.fromiter(indices, np.int32)
        size = max(0, len(tokens) - 1) // self._seq_len * self._seq_len
        self._data, self._label = (adopt(tokens[at : at + size].reshape(-1, self._seq_len)) for at in (0, 1))


def _lines(path: str) -> Iterator[str]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError as error:
        raise damaged(path, "it is not UTF-8 text. Save it as UTF-8 if it is your own") from error


class WikiText2(_WikiText):
    """Wikipedia text, from the files in ``root`` or downloaded. Each line ends in ``<eos>``.

    A sample is int32 tokens ``(seq_len,)`` and the tokens that follow them. ``segment`` is ``"train"``,
    ``"validation"`` or ``"test"``. Give the last two the training set's ``vocabulary`` as ``vocab``.
    """

    _namespace = "wikitext-2"
    _archive_file = ("wikitext-2-v1.zip", "3c914d17d80b1459be871a5039ac23e752a53cbe")
    _data_file: ClassVar[dict[str, Published]] = {
        "train": ("wiki.train.tokens", "863f29c46ef9d167fff4940ec821195882fe29d1"),
        "validation": ("wiki.valid.tokens", "0418625c8b4da6e4b5c7a0b9e78d4ae8f7ee5422"),
        "test": ("wiki.test.tokens", "c7b8ce0aa086fb34dab808c5c49224211eb2b172"),
    }

    def __init__(self, root: Path = _SMALL_ROOT, segment: str = "train", vocab: Any = None, seq_len: int = 35) -> None:
        super().__init__(root, segment, vocab, seq_len)


class WikiText103(_WikiText):
    """A larger ``WikiText2``."""

    _namespace = "wikitext-103"
    _archive_file = ("wikitext-103-v1.zip", "0aec09a7537b58d4bb65362fee27650eeaba625a")
    _data_file: ClassVar[dict[str, Published]] = {
        "train": ("wiki.train.tokens", "b7497e2dfe77e72cfef5e3dbc61b7b53712ac211"),
        "validation": ("wiki.valid.tokens", "c326ac59dc587676d58c422eb8a03e119582f92b"),
        "test": ("wiki.test.tokens", "8a5befc548865cec54ed4273cf87dbbad60d1e47"),
    }

    def __init__(self, root: Path = _LARGE_ROOT, segment: str = "train", vocab: Any = None, seq_len: int = 35) -> None:
        super().__init__(root, segment, vocab, seq_len)
