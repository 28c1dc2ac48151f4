"""Batches from CSV files and from MNIST's files."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from .._dtypes import FLOATS
from .._errors import OperatorError
from ..formats import Table, name_of, read_mnist
from ._base import check_part
from ._files import MXDataIter, Rows, files_at
from ._options import Count, FileName, Options, Shape


@dataclasses.dataclass(frozen=True, kw_only=True)
class _CSVOptions(Options):
    data_csv: FileName
    data_shape: Shape
    label_csv: FileName = "NULL"
    label_shape: Shape = (1,)
    round_batch: bool = True


class CSVIter(MXDataIter):
    """Batches ``(batch_size, *data_shape)`` from lines of numbers with commas between them and no header.

    Args:
        data_csv: A file, or a folder of them. It is read as it is needed, so it may be larger than memory.
        data_shape: The shape of the values on one line.
        label_csv, label_shape: Likewise for the labels, which are otherwise 0. One label each gives ``(batch_size,)``.
        batch_size, round_batch: See ``MXDataIter``.
        dtype: Of the data and the labels.
        data_name, label_name: For ``provide_data`` and ``provide_label``.
    """

    def __init__(self, **options: Any) -> None:
        self._options = given = _CSVOptions.parse("CSVIter", options)
        self._data = Table(files_at(given.data_csv), given.data_shape, given.dtype)
        self._labels = None
        if given.label_csv != "NULL":
            self._labels = Table(files_at(given.label_csv), given.label_shape, given.dtype)
            labels, data = name_of(given.label_csv), name_of(given.data_csv)
            if len(self._labels) != len(self._data):
                raise OperatorError(
                    f"Cannot load {labels}: it has {len(self._labels)} rows of labels, and {data} has "
                    f"{len(self._data)} of data. Give each a row for every sample, and no header."
                )
            is_wide = math.prod(given.data_shape) > 1
            if self._labels.may_have_header and self._data.may_have_header and is_wide and not self._data.counts_on:
                raise OperatorError(
                    f"Cannot load {labels}: it and {data} both start by counting up from 0, as the headers do that "
                    "pandas writes. Save them with header=False, or if those lines are data, write a 0 as 0.0."
                )
            if not self._labels.pairs_with(self._data):
                raise OperatorError(
                    f"Cannot load {labels}: it and {data} have empty rows in different places, so labels might go to "
                    "the wrong samples. Fill those rows in, or delete them."
                )
        super().__init__(given, len(self._data), given.round_batch)

    def _read(self, positions: range) -> Rows:
        rows = np.array(positions) % self._count
        data = self._data.take(rows)
        if self._labels is None:
            return data, np.zeros((len(rows), *self._options.label_shape), data.dtype), rows
        return data, self._labels.take(rows), rows


@dataclasses.dataclass(frozen=True, kw_only=True)
class _MNISTOptions(Options):
    image: FileName = "./train-images-idx3-ubyte"
    label: FileName = "./train-labels-idx1-ubyte"
    batch_size: Count = 128
    shuffle: bool = True
    flat: bool = False
    seed: int = 0
    silent: bool = False
    num_parts: Count = 1
    part_index: int = 0
    # MXNet ignored these two, but its examples pass them.
    data_shape: Shape | None = None
    input_shape: Shape | None = None


class MNISTIter(MXDataIter):
    """Batches ``(batch_size, 1, height, width)`` of bytes divided by 256. Images that do not fill a batch are dropped.

    Args:
        image, label: MNIST's two files, gzipped or not.
        batch_size: 128 unless it is given.
        shuffle, seed: Shuffle once, which is the default. Every epoch has the same order.
        flat: Give ``(batch_size, height * width)``.
        num_parts, part_index: Read only one of so many consecutive parts.
        data_shape, input_shape: Checked against the size of an image.
        dtype: The data's float type.
        data_name, label_name: For ``provide_data`` and ``provide_label``.
    """

    def __init__(self, **options: Any) -> None:
        self._options = given = _MNISTOptions.parse("MNISTIter", options)
        check_part(given.num_parts, given.part_index)
        if given.dtype not in FLOATS:
            raise OperatorError(f"MNISTIter gives fractions, so its dtype must be a float type, not {given.dtype}.")
        images, self._labels = read_mnist(given.image, given.label)
        self._images = images.reshape(len(images), -1) if given.flat else images[:, None]
        for name in given.changed("data_shape", "input_shape"):
            if math.prod(getattr(given, name)) != math.prod(images.shape[1:]):
                found = f"{name_of(given.image)} has images of {images.shape[1:]}"
                raise OperatorError(f"MNISTIter's {name} is {getattr(given, name)}, but {found}.")
        self._order = np.arange(*(len(images) * (given.part_index + end) // given.num_parts for end in (0, 1)))
        if given.shuffle:
            np.random.default_rng(given.seed % 2**64).shuffle(self._order)
        count = len(self._order)
        if count < given.batch_size:
            raise OperatorError(f"batch_size is {given.batch_size}, and {name_of(given.image)} gives {count} images.")
        super().__init__(given, count - count % given.batch_size, round_batch=True)

    def _read(self, positions: range) -> Rows:
        rows = self._order[np.array(positions) % self._count]
        data = (self._images[rows] / np.float32(256)).astype(self._options.dtype, copy=False)
        return data, self._labels[rows].astype(np.float32), rows
