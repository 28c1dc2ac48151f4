"""Batches of images that pass through augmenters."""

from __future__ import annotations

import os
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import nd, recordio
from .._core import as_active_kind, from_host, is_on_host
from .._errors import OperatorError, UsageError
from ..base import MXNetError
from ..formats import Path, name_of, read_image_list
from ..io import DataBatch, DataDesc, DataIter, check_batching, check_part
from ..nd import NDArray
from ._augmenters import CreateAugmenter
from ._decoding import imdecode

# An image and its labels.
Sample = tuple[np.ndarray, np.ndarray]


class BrokenImageError(OperatorError, RuntimeError):
    """An image that cannot be decoded, for which MXNet's ``ImageIter`` raised ``RuntimeError``."""


class ImageIter(DataIter):
    """Float32 batches ``(batch_size, *data_shape)`` of RGB images, with float32 labels. It works in the calling thread.

    Args:
        label_width: The labels of one image. With 1 a batch has ``(batch_size,)``, else ``(batch_size, label_width)``.
        path_imgrec, path_imgidx: A ``.rec`` file, and optionally its index.
        path_imglist: A ``.lst`` file of keys, labels and paths. With ``path_imgrec``, its labels replace the records'.
        imglist: Or a list of ``[label, path]``, where the label is a number, several numbers or an array.
        path_root: The folder that those paths start from.
        shuffle: Reorder the images at each ``reset``, by Python's ``random``.
        num_parts, part_index: Read only one of so many consecutive parts, whose sizes differ by one at most.
        aug_list: The augmenters. By default they are ``CreateAugmenter(data_shape, **kwargs)``.
        dtype: What a list's labels are read as.
        last_batch_handle: ``"pad"``, ``"discard"`` or ``"roll_over"``, as for ``io.NDArrayIter``.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: Path | None = None,
        path_imglist: Path | None = None,
        path_root: Path | None = None,
        path_imgidx: Path | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Callable[[Any], Any]] | None = None,
        imglist: Sequence[Any] | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        check_batching(batch_size, last_batch_handle)
        check_part(num_parts, part_index)
        if not (path_imgrec or path_imglist or imglist is not None):
            raise UsageError("ImageIter needs path_imgrec, path_imglist or imglist.")
        if path_imglist and imglist is not None:
            raise UsageError("Give ImageIter path_imglist or imglist, not both.")
        if np.dtype(dtype).name not in ("int32", "int64", "float32", "float64"):
            raise UsageError(f"dtype must be int32, int64, float32 or float64, not {dtype}.")
        super().__init__(batch_size)
        self.check_data_shape(data_shape)
        self.data_shape = tuple(data_shape)
        self.label_width = label_width
        self.path_root = path_root
        self.shuffle = shuffle
        self.last_batch_handle = last_batch_handle
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        self.provide_label = [DataDesc(label_name, (batch_size, label_width) if label_width > 1 else (batch_size,))]
        self.auglist = CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        refuse_unused(self, aug_list, kwargs)
        self.imglist: Any = _listed(path_imglist, imglist, dtype)
        self.imgrec: Any = None
        self.imgidx: Any = None
        if path_imgrec:
            self.imgrec = recordio.MXIndexedRecordIO(path_imgidx or "", path_imgrec, "r")
            entries = recordio._image_entries(self.imgrec)
            self.imgidx = [key for key, _ in entries]
            for key in self.imgrec._repeated:
                self.imgrec.seek(key)  # to refuse it now
            if path_imglist and not os.path.lexists(self.imgrec.idx_path):  # the ids are the keys
                recordio._check_ids(((self.imgrec._file, offset) for _, offset in entries), path_imgrec, path_imglist)
        keys = self.imgidx if path_imgrec else list(self.imglist or ())
        self.seq = keys[len(keys) * part_index // num_parts : len(keys) * (part_index + 1) // num_parts]
        self.num_image = len(self.seq)
        self.cur = 0
        self._ended = False
        self._held: list[Sample] = []
        self._source = "an image"
        self.reset()

    def reset(self) -> None:
        """Start the next epoch, with any images that roll over."""
        if self.shuffle:
            random.shuffle(self.seq)
        self.cur, self._ended = 0, False

    def hard_reset(self) -> None:
        """Start the next epoch, and drop any images that would roll over."""
        self._held = []
        ImageIter.reset(self)

    def next_sample(self) -> tuple[Any, bytes]:
        """The next label and encoded image. It raises ``StopIteration`` after the last."""
        if self._ended or self.cur >= len(self.seq):
            if self.last_batch_handle != "discard":
                self.cur = 0
            raise StopIteration
        key = self.seq[self.cur]
        self.cur += 1
        if self.imgrec is None:
            label, name = self.imglist[key]
            self._source = name_of(name)
            return label, self.read_image(name)
        self._source = f"record {key} of {name_of(self.imgrec.uri)}"
        record = self.imgrec.read_idx(key)
        try:
            header, encoded = recordio.unpack(record)
        except OperatorError as error:
            raise OperatorError(f"In {self._source}: {error}") from None
        if self.imglist is not None and key not in self.imglist:
            raise OperatorError(f"The image list has no labels for {self._source}.")
        return header.label if self.imglist is None else self.imglist[key][0], encoded

    def _fill(self, samples: list[Sample]) -> bool:
        """Add samples until there is a batch or the data ends, and say whether there were any."""
        before = len(samples)
        while len(samples) < self.batch_size:
            try:
                label, encoded = self.next_sample()
            except StopIteration:
                break
            if sample := self._sample(self.imdecode(encoded), label):
                samples.append(sample)
        return len(samples) > before

    def _sample(self, image: Any, label: Any) -> Sample | None:
        """What a decoded image adds to a batch, unless it is to be skipped."""
        try:
            self.check_valid_image(image)
        except MXNetError:  # a failure, rather than a subclass's verdict
            raise
        except RuntimeError:
            return None
        pixels, labels = self._pixels(self.augmentation_transform(image)), np.asarray(label).reshape(-1)
        if len(labels) != self.label_width:
            raise OperatorError(f"label_width is {self.label_width}, but {self._source} has {len(labels)} labels.")
        return pixels, labels

    def _pixels(self, augmented: Any) -> np.ndarray:
        image = self.postprocess_data(augmented)
        if image.shape != tuple(self.data_shape):
            raise OperatorError(
                f"After the augmenters {self._source} has shape {image.shape}, and data_shape is {self.data_shape}. "
                "Add one that crops or resizes."
            )
        return np.asarray(image)

    def _stacked(self, labels: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(labels) if self.label_width == 1 else np.stack(labels)

    def next(self) -> DataBatch:
        """The next batch."""
        samples, self._held = self._held, []
        rolled = bool(samples)
        if not rolled and not self._fill(samples):
            raise StopIteration
        pad = self.batch_size - len(samples)
        if pad and self.last_batch_handle != "pad" and not rolled:
            self._held = samples if self.last_batch_handle == "roll_over" else []
            raise StopIteration
        while len(samples) < self.batch_size:
            if not self._fill(samples):  # a subclass's source may not start again by itself
                samples.append(samples[0])
        self._ended = pad > 0 and not rolled
        images, labels = zip(*samples, strict=True)
        data, label = as_active_kind([nd.array(np.stack(images)), nd.array(self._stacked(labels))])
        return DataBatch([data], [label], pad)

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        """Refuse anything but ``(3, height, width)``."""
        if len(data_shape) != 3 or data_shape[0] != 3:
            raise ValueError(f"data_shape must be (3, height, width), not {data_shape}.")

    def check_valid_image(self, data: Any) -> None:
        """A subclass may raise ``RuntimeError`` here to have a decoded image skipped."""
        if isinstance(data, (list, tuple)):
            data = data[0]
        if not data.size:
            raise BrokenImageError(f"There are no pixels in {self._source}. Mend it or take it out.")

    def imdecode(self, s: bytes) -> NDArray:
        """An encoded image as uint8 ``(height, width, 3)``."""
        try:
            return imdecode(s)
        except OperatorError as error:
            raise BrokenImageError(f"In {self._source}: {error}") from None

    def read_image(self, fname: Path) -> bytes:
        """The bytes of a file under ``path_root``."""
        with open(os.path.join(self.path_root or "", fname), "rb") as file:
            return file.read()

    def augmentation_transform(self, data: Any) -> Any:
        """The image after each augmenter in turn."""
        for augmenter in self.auglist:
            data = augmenter(data)
        return data

    def postprocess_data(self, datum: Any) -> NDArray:
        """``(height, width, channels)`` as ``(channels, height, width)``."""
        if is_on_host(datum):
            return from_host(np.asarray(datum).transpose(2, 0, 1), datum)
        return nd.transpose(datum, (2, 0, 1))


def refuse_unused(iterator: ImageIter, aug_list: Any, options: dict[str, Any]) -> None:
    """Refuse augmentation options that ``aug_list`` would overrule."""
    if aug_list is not None and (unused := ", ".join(name for name, value in options.items() if np.any(value))):
        raise UsageError(
            f"{type(iterator).__name__} cannot use {unused} with aug_list. Add augmenters to that instead."
        )


def _listed(path: Path | None, entries: Sequence[Any] | None, dtype: Any) -> dict[Any, tuple[np.ndarray, Any]] | None:
    """The labels and the path of each image, by its key."""
    if path:
        return {key: (labels.astype(dtype), name) for key, (labels, name) in read_image_list(os.fspath(path)).items()}
    if entries is None:
        return None
    return {str(key): (np.array(labels, dtype).ravel(), name) for key, (*labels, name) in enumerate(entries, 1)}
