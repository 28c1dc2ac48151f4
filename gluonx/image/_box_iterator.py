"""Batches of images with the boxes of their objects."""

from __future__ import annotations

import importlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import OperatorError, UsageError
from ..formats import Path
from ..io import DataDesc
from ._augmenters import mean_and_std
from ._box_augmenters import CreateDetAugmenter
from ._iterator import ImageIter, Sample, refuse_unused


class BadLabelError(OperatorError, RuntimeError):
    """A label that describes no object, for which MXNet raised ``RuntimeError``."""


class ImageDetIter(ImageIter):
    """``ImageIter`` for detection. Labels are ``(batch_size, *label_shape)``: a row for each object, then rows of -1.

    An image's stored label is a header and then its objects. The header starts with its own length and that of an
    object, which is ``(class, left, top, right, bottom, ...)`` in fractions of the image's size. Boxes with no area are
    dropped, and an image whose classes are all negative is skipped. The labels are read once to find ``label_shape``.

    ``aug_list`` holds ``DetAugmenter``s, and is by default ``CreateDetAugmenter(data_shape, **kwargs)``.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: Path | None = None,
        path_imglist: Path | None = None,
        path_root: Path | None = None,
        path_imgidx: Path | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Callable[..., Any]] | None = None,
        imglist: Sequence[Any] | None = None,
        data_name: str = "data",
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        source = path_imgrec, path_imglist, path_root, path_imgidx, shuffle, part_index, num_parts
        super().__init__(
            batch_size, data_shape, 1, *source, [], imglist, data_name, last_batch_handle=last_batch_handle
        )
        refuse_unused(self, aug_list, kwargs)
        self.auglist: Any = CreateDetAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        self.label_shape: tuple[int, ...] = self._estimate_label_shape()
        self.provide_label = [DataDesc(label_name, (batch_size, *self.label_shape))]

    def _rest(self) -> Iterator[tuple[Any, bytes]]:
        return iter(self.next_sample, None)

    def _estimate_label_shape(self) -> tuple[int, int]:
        self.reset()
        shapes = {self._parse_label(label).shape for label, _ in self._rest()}
        self.reset()
        if not shapes:
            raise OperatorError("ImageDetIter has no images. Give it some, or lower num_parts.")
        if len(widths := sorted({width for _, width in shapes})) > 1:
            raise BadLabelError(f"The labels' objects have the lengths {widths}. Give them all one length.")
        return max(shapes)

    def _parse_label(self, label: Any) -> np.ndarray:
        """A stored label's objects."""
        flat = np.asarray(label, np.float32).ravel()
        header, width = flat[:2].tolist() if flat.size > 1 else (0, 0)
        if header % 1 or width % 1 or not 2 <= header <= flat.size or width < 5 or (flat.size - header) % width:
            raise BadLabelError(
                f"The label of {self._source} has {flat.size} numbers and starts {flat[:2].tolist()}. It needs the "
                "header's length (2 or more), an object's length (5 or more), any more header, and whole objects."
            )
        objects = flat[int(header) :].reshape(-1, int(width))
        objects = objects[(objects[:, 3:5] > objects[:, 1:3]).all(1)]
        if not len(objects):
            raise BadLabelError(
                f"The label of {self._source} has no box with an area. Write each object as class, left, top, right, "
                "bottom, or take the image out."
            )
        return objects

    def _check_valid_label(self, label: np.ndarray) -> None:
        """Raise ``RuntimeError`` to have an augmented image skipped."""
        if label.ndim != 2 or label.shape[1] != self.label_shape[1] or len(label) > self.label_shape[0]:
            raise BadLabelError(
                f"After the augmenters the label of {self._source} has shape {label.shape}, and label_shape is "
                f"{self.label_shape}. To make room for more objects, call reshape()."
            )
        if not (label[:, 0] >= 0).any():
            raise RuntimeError("no object has a class")

    def augmentation_transform(self, data: Any, label: np.ndarray) -> tuple[Any, np.ndarray]:  # type: ignore[override]
        """The image and its objects after each augmenter in turn."""
        for augmenter in self.auglist:
            data, label = augmenter(data, label)
        return data, label

    def _augmented(self, image: Any, label: Any) -> tuple[Any, np.ndarray] | None:
        try:
            self.check_valid_image([image])
            image, label = self.augmentation_transform(image, self._parse_label(label))
            self._check_valid_label(np.asarray(label))
        except RuntimeError as error:
            if type(error) is not RuntimeError:  # a failure, rather than a verdict on this image
                raise
            logging.debug("Skipping %s: %s", self._source, error)
            return None
        return image, np.asarray(label)

    def _sample(self, image: Any, label: Any) -> Sample | None:
        found = self._augmented(image, label)
        return found and (self._pixels(found[0]), found[1])

    def _stacked(self, labels: Sequence[np.ndarray]) -> np.ndarray:
        stacked = np.full((len(labels), *self.label_shape), -1, np.float32)
        for rows, objects in zip(stacked, labels, strict=True):
            rows[: len(objects)] = objects
        return stacked

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        """Refuse a shape that would not hold every image's objects."""
        count, width = self.label_shape
        if len(label_shape) != 2 or label_shape[0] < count or label_shape[1] != width:
            raise ValueError(f"label_shape must be ({count} or more, {width}), not {label_shape}.")

    def reshape(self, data_shape: Sequence[int] | None = None, label_shape: Sequence[int] | None = None) -> None:
        """Change the shapes of a sample. For a new ``data_shape``, also set an ``auglist`` that resizes to it."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
            self.provide_data = [DataDesc(self.provide_data[0][0], (self.batch_size, *data_shape))]
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = tuple(label_shape)
            self.provide_label = [DataDesc(self.provide_label[0][0], (self.batch_size, *label_shape))]

    def sync_label_shape(self, it: ImageDetIter, verbose: bool = False) -> ImageDetIter:
        """Give this iterator and ``it`` the larger of their label shapes, and return ``it``."""
        if not isinstance(it, ImageDetIter) or it.label_shape[1] != self.label_shape[1]:
            raise UsageError(
                f"sync_label_shape needs an ImageDetIter whose objects have {self.label_shape[1]} numbers."
            )
        shape = max(self.label_shape, it.label_shape)
        if verbose and self.label_shape != it.label_shape:
            logging.info("Both iterators now have label_shape %s.", shape)
        for each in (self, it):
            each.reshape(label_shape=shape)
        return it

    def draw_next(
        self,
        color: Sequence[float] | None = None,
        thickness: int = 2,
        mean: Any = None,
        std: Any = None,
        clip: bool = True,
        waitKey: int | None = None,
        window_name: str = "draw_next",
        id2labels: Mapping[int, str] | None = None,
    ) -> Iterator[np.ndarray]:
        """The epoch's other images, augmented and with their boxes drawn, as uint8 BGR ``(height, width, 3)``.

        Args:
            color: The boxes' RGB colour, which is otherwise random. A negative ``thickness`` fills them.
            mean, std: The normalization to undo. ``clip`` then keeps the values within a byte.
            waitKey, window_name: Also show each image for so many milliseconds, which needs OpenCV.
            id2labels: Names to write in the boxes, by class.
        """
        from PIL import Image, ImageDraw

        mean, std = mean_and_std(mean, std)
        for label, encoded in self._rest():
            if (found := self._augmented(self.imdecode(encoded), label)) is None:
                continue
            pixels = np.asarray(found[0]) * np.asarray(1 if std is None else std) + np.asarray(
                0 if mean is None else mean
            )
            picture = Image.fromarray((pixels.clip(0, 255) if clip else pixels).astype(np.uint8))
            pen = ImageDraw.Draw(picture)
            for kind, *box in found[1][found[1][:, 1] >= 0, :5].tolist():
                corners = [int(edge * size) for edge, size in zip(box, picture.size * 2, strict=True)]
                ink = tuple(map(int, np.random.rand(3) * 255 if color is None else color))
                pen.rectangle(corners, ink if thickness < 0 else None, ink, max(thickness, 1))
                if id2labels and int(kind) in id2labels:
                    pen.text((corners[0] + 5, corners[1] + 5), id2labels[int(kind)], "white")
            drawn = np.array(picture)[..., ::-1].copy()
            if waitKey is not None:
                _show(drawn, window_name, waitKey)
            yield drawn


def _show(image: np.ndarray, window: str, milliseconds: int) -> None:
    try:
        cv2 = importlib.import_module("cv2")
    except ImportError as error:
        raise ImportError("waitKey needs OpenCV's window: pip install opencv-python, or leave it out.") from error
    cv2.imshow(window, image)
    cv2.waitKey(milliseconds)
