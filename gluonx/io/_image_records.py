"""Batches of augmented images from RecordIO files, made ahead in threads."""

from __future__ import annotations

import dataclasses
import os
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from .. import nd, recordio
from .._dtypes import FLOATS
from .._errors import OperatorError
from ..formats import RecordFile, decode_as_stored, decode_image, name_of, read_image_list
from ..ops import saturated
from ._augmentation import Augmentation
from ._base import check_part
from ._files import MXDataIter, Rows, files_at
from ._options import Count, FileName

_MEANS = ("mean_r", "mean_g", "mean_b", "mean_a")
_STDS = ("std_r", "std_g", "std_b", "std_a")
_FOR_FLOATS = (*_STDS, "scale", "max_random_contrast", "max_random_illumination")


@dataclasses.dataclass(frozen=True, kw_only=True)
class _ImageOptions(Augmentation):
    path_imgrec: FileName
    path_imgidx: FileName = ""
    path_imglist: FileName = ""
    label_width: Count = 1
    num_parts: Count = 1
    part_index: int = 0
    round_batch: bool = True
    shuffle: bool = False
    seed: int = 0
    seed_aug: int | None = None
    shuffle_chunk_seed: int = 0
    shuffle_chunk_size: int = 0
    preprocess_threads: int = 4
    verbose: bool = True
    aug_seq: str = "aug_default"
    mirror: bool = False
    rand_mirror: bool = False
    mean_img: FileName = ""
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1
    scale: float = 1
    max_random_contrast: float = 0
    max_random_illumination: float = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_part(self.num_parts, self.part_index)
        if self.aug_seq != "aug_default":
            raise OperatorError(f"aug_seq can only be 'aug_default', not {self.aug_seq!r}. ImageIter takes augmenters.")
        if self.dtype not in FLOATS and self.dtype not in (np.uint8, np.int8):
            raise OperatorError(f"dtype must be a float type, uint8 or int8, not {self.dtype}.")
        if zeros := [name for name in _STDS[: self.data_shape[0]] if not getattr(self, name)]:
            raise OperatorError(f"The pixels are divided by {zeros[0]}, so it cannot be 0.")
        for reason, names in self._overruled().items():
            if unused := self.changed(*names):
                raise OperatorError(f"ImageRecordIter cannot use {', '.join(unused)} {reason}. Leave that out.")

    def _overruled(self) -> dict[str, tuple[str, ...]]:
        """The options that would have no effect, by the reason."""
        unused: dict[str, tuple[str, ...]] = {}
        if self.dtype not in FLOATS:
            unused[f"with dtype {self.dtype}"] = _FOR_FLOATS + ((*_MEANS, "mean_img") if self.dtype == np.uint8 else ())
        if self.mean_img:
            unused["with mean_img"] = _MEANS
        if not self.random_resized_crop:
            unused["without random_resized_crop"] = ("min_random_area", "max_random_area")
        if self.rotate_list:
            unused["with rotate_list"] = ("rotate", "max_rotate_angle")
        elif self.rotate > 0:
            unused["with rotate"] = ("max_rotate_angle",)
        if self.mirror:
            unused["with mirror"] = ("rand_mirror",)
        return unused


class _Images:
    """One part of the records, and the making of a sample from each. Threads may share it."""

    def __init__(self, options: _ImageOptions) -> None:
        self.options = options
        self._paths = files_at(options.path_imgrec, (".idx", ".lst"))
        self._files = [RecordFile(path) for path in self._paths]
        # Records are known by their offsets in all the files laid end to end.
        self._starts = np.cumsum([0] + [file.size for file in self._files])
        whole, self.offsets = self._indexed() if options.path_imgidx else self._scanned()
        if not len(self.offsets):
            part = f"part {options.part_index} of {options.num_parts}"
            raise OperatorError(f"Cannot load {name_of(options.path_imgrec)}: there is no image in {part}.")
        self._labels = None
        if options.path_imglist:
            self._labels = read_image_list(options.path_imglist, options.label_width)
            records = ((self._files[number], offset) for number, offset in map(self._locate, whole))
            recordio._check_ids(records, options.path_imgrec, options.path_imglist)
        channels = options.data_shape[0]
        self._mean, self._std = (
            np.array([getattr(options, name) for name in names[:channels]], np.float32)[:, None, None]
            for names in (_MEANS, _STDS)
        )
        if options.mean_img and options.dtype != np.uint8:
            self._mean = self._mean_image(options.mean_img, whole)

    def _indexed(self) -> tuple[np.ndarray, np.ndarray]:
        """The offsets of all the images, and of those in this part."""
        if len(self._paths) > 1:
            raise OperatorError(
                f"path_imgidx indexes one file, and path_imgrec names {len(self._paths)}. Leave it out."
            )
        with recordio.MXIndexedRecordIO(self.options.path_imgidx, self._paths[0], "r") as reader:
            offsets = np.sort([offset for _, offset in recordio._image_entries(reader)])
        share = -(-len(offsets) // self.options.num_parts)
        return offsets, offsets[share * self.options.part_index :][:share]

    def _scanned(self) -> tuple[np.ndarray, np.ndarray]:
        files = zip(self._starts[:-1], self._files, strict=True)
        offsets = np.concatenate(
            [start + np.fromiter(recordio._image_offsets(file), np.int64) for start, file in files]
        )
        share = 4 * -(-self._starts[-1] // (4 * self.options.num_parts))  # MXNet shares out bytes, not records
        return offsets, offsets[offsets // share == self.options.part_index]

    def _mean_image(self, path: str, offsets: np.ndarray) -> np.ndarray:
        if not os.path.exists(path):
            rng, total = np.random.default_rng(0), np.zeros(self.options.data_shape)
            for offset in offsets:
                total += self._decode(offset, rng)[0]
            nd.save(path, {"mean_img": nd.array(total / len(offsets))})
        stored = nd.load(path)
        arrays = list(stored.values() if isinstance(stored, dict) else stored)
        if [array.shape for array in arrays] != [self.options.data_shape]:
            raise OperatorError(
                f"Cannot load {name_of(path)}: a mean image is one array of shape {self.options.data_shape}. "
                "Give mean_img a new name to have one computed."
            )
        return np.asarray(arrays[0], np.float32)

    def _locate(self, offset: int) -> tuple[int, int]:
        number = int(np.searchsorted(self._starts, offset, "right")) - 1
        return number, int(offset - self._starts[number])

    def _decode(self, offset: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, int]:
        """Augmented bytes ``(channels, height, width)``, the labels and the id."""
        number, offset = self._locate(offset)
        record, _ = self._files[number].read(offset)
        try:
            header, encoded = recordio.unpack(record)
            labels = self._labels_of(header)
            return self.options.augment(self._pixels(encoded), rng).transpose(2, 0, 1), labels, header.id
        except OperatorError as error:
            raise OperatorError(f"In the record at byte {offset} of {name_of(self._paths[number])}: {error}") from None

    def _pixels(self, encoded: bytes) -> np.ndarray:
        channels = self.options.data_shape[0]
        if channels < 4:
            return decode_image(encoded, channels == 3, "the image")
        pixels = decode_as_stored(encoded, "the image")
        if pixels.shape[2:] != (4,):
            raise OperatorError("data_shape has 4 channels, and the image has no alpha channel.")
        if pixels.dtype != np.uint8:
            raise OperatorError("With 4 channels the image must have 8 bits. Read 16 bits with recordio.unpack_img.")
        return pixels[..., [2, 1, 0, 3]]

    def _labels_of(self, header: recordio.IRHeader) -> np.ndarray:
        labels, source = np.atleast_1d(header.label), "it"
        if self._labels is not None:
            source = name_of(self.options.path_imglist)
            if header.id not in self._labels:
                raise OperatorError(f"{source} has no line for its id, {header.id}.")
            labels = self._labels[header.id][0]
        if len(labels) != self.options.label_width:
            raise OperatorError(f"label_width is {self.options.label_width}, but {source} has {len(labels)} labels.")
        return labels

    def fill(self, rows: Rows, row: int, offset: int, seed: tuple[int, ...]) -> None:
        """Write one sample into a batch."""
        options, rng = self.options, np.random.default_rng(seed)
        pixels, rows[1][row], rows[2][row] = self._decode(offset, rng)
        if options.dtype in FLOATS:
            contrast = 1 + rng.uniform(-1, 1) * options.max_random_contrast
            illumination = rng.uniform(-1, 1) * options.max_random_illumination
            pixels = pixels.astype(np.float32, order="C")
            pixels -= self._mean
            pixels *= options.scale * contrast / self._std
            pixels += options.scale * illumination / self._std
        elif options.dtype == np.int8:
            pixels = saturated(pixels - np.floor(self._mean + 0.5), np.int8)
        mirrored = options.mirror or (options.rand_mirror and rng.random() < 0.5)
        rows[0][row] = pixels[..., ::-1] if mirrored else pixels


class ImageRecordIter(MXDataIter):
    """Batches ``(batch_size, *data_shape)`` of RGB images from a ``.rec`` file, decoded and augmented in threads.

    Labels are float32, ``(batch_size,)`` or ``(batch_size, label_width)``, and ``index`` has the records' ids. The
    options are MXNet's, and docs/iterators.md lists them all. These are the usual ones:

    Args:
        path_imgrec, path_imgidx: The records, and optionally their index, which saves a pass over the file.
        data_shape: ``(channels, height, width)``, with 1, 3 or 4 channels.
        batch_size, round_batch: See ``MXDataIter``.
        shuffle, seed: Take a new order in each epoch. ``seed`` also governs the augmentation.
        num_parts, part_index: Read only one of so many parts.
        resize: First resize the shorter side to this.
        rand_crop, rand_mirror: Crop from anywhere rather than from the middle, and flip half of the images.
        random_resized_crop: Crop a share of the image from ``min_random_area`` to ``max_random_area``, with a shape
            from ``min_aspect_ratio`` to ``max_aspect_ratio``, and resize it.
        brightness, contrast, saturation, pca_noise: How far to change the colours.
        mean_r, mean_g, mean_b, std_r, std_g, std_b, scale: Give ``(pixel - mean) * scale / std``.
        dtype: A float type, or ``"uint8"`` for the plain pixels, or ``"int8"`` for ``pixel - mean``.
        preprocess_threads, prefetch_buffer: How many threads work, and how many batches ahead.
    """

    _dtype: str | None = None

    def __init__(self, **options: Any) -> None:
        name = type(self).__name__
        given = _ImageOptions.parse(name, {"dtype": self._dtype} | options)
        if self._dtype and given.dtype != self._dtype:
            raise OperatorError(f"{name} gives {self._dtype}. For the dtype {given.dtype}, use ImageRecordIter.")
        self._images = _Images(given)
        self._orders: dict[int, np.ndarray] = {}
        self._start_threads()
        super().__init__(given, len(self._images.offsets), given.round_batch)

    def _start_threads(self) -> None:
        count = max(min(self._images.options.preprocess_threads, os.cpu_count() or 1), 1)
        self._ahead: dict[int, tuple[Rows, list[Future[None]]]] = {}
        self._threads, self._owner = ThreadPoolExecutor(count, type(self).__name__), os.getpid()
        weakref.finalize(self, _stop, self._threads, self._owner)

    def _order(self, lap: int) -> np.ndarray:
        options = self._images.options
        if not options.shuffle:
            return self._images.offsets
        if lap not in self._orders:
            rng = np.random.default_rng([0, options.seed % 2**32, options.shuffle_chunk_seed % 2**32, lap])
            self._orders = {lap: rng.permutation(self._images.offsets)}
        return self._orders[lap]

    def _begin(self, positions: range) -> tuple[Rows, list[Future[None]]]:
        options, size = self._images.options, len(positions)
        rows = (
            np.empty((size, *options.data_shape), options.dtype),
            np.empty((size, options.label_width), np.float32),
            np.empty(size, np.uint64),
        )
        tasks = []
        for row, position in enumerate(positions):
            lap, place = divmod(position, self._count)
            # A seed for each sample keeps the threads' timing out of the result. seed_aug repeats in every epoch.
            seed = (1, options.seed % 2**32, lap) if options.seed_aug is None else (2, options.seed_aug % 2**32, 0)
            sample = self._order(lap)[place], (*seed, options.part_index, place)
            tasks.append(self._threads.submit(self._images.fill, rows, row, *sample))
        return rows, tasks

    def _read(self, positions: range) -> Rows:
        if self._owner != os.getpid():  # a forked child has none of its parent's threads
            self._start_threads()
        starts = range(positions.start, self._end, self.batch_size)
        for start in starts[: 1 + max(self._images.options.prefetch_buffer, 0)]:
            if start not in self._ahead:
                self._ahead[start] = self._begin(self._span(start))
        rows, tasks = self._ahead.pop(positions.start)
        for task in tasks:
            task.result()
        return rows

    def reset(self) -> None:
        """Start the next epoch."""
        super().reset()
        if self._owner != os.getpid():
            self._start_threads()
        for start in [start for start in self._ahead if start < self._position]:
            for task in self._ahead.pop(start)[1]:
                task.cancel()


def _stop(threads: ThreadPoolExecutor, owner: int) -> None:
    if owner == os.getpid():
        threads.shutdown(wait=False, cancel_futures=True)


class ImageRecordUInt8Iter(ImageRecordIter):
    """``ImageRecordIter`` with ``dtype="uint8"``."""

    _dtype = "uint8"


class ImageRecordInt8Iter(ImageRecordIter):
    """``ImageRecordIter`` with ``dtype="int8"``."""

    _dtype = "int8"


ImageRecordIter_v1 = ImageRecordIter
ImageRecordUInt8Iter_v1 = ImageRecordUInt8Iter
