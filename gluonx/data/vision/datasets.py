"""Image data sets. A sample is a uint8 image ``(height, width, channels)`` and a label.

Each takes a ``transform(image, label)`` that gives the sample to use instead.
"""

from __future__ import annotations

import mimetypes
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ... import base, image, recordio
from ..._errors import OperatorError
from ...formats import Path, is_image, read_mnist
from .._fetching import Published, damaged, fetch, fetch_members
from .._rows import adopt
from ..dataset import Dataset, RecordFileDataset, _DownloadedDataset

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "ImageFolderDataset", "ImageRecordDataset"]

_Transform = Callable[[Any, Any], Any] | None
_EXTENSIONS = ".jpg .jpeg .jpe .jfif .png .bmp .gif .tif .tiff .webp .jp2 .ppm .pgm .pbm .pnm .ras".split()
_LITTER = ("__MACOSX", "Thumbs.db", "@eaDir")
_HOME = os.path.join(base.data_dir(), "datasets")
_MNIST_ROOT, _FASHION_ROOT, _CIFAR10_ROOT, _CIFAR100_ROOT = (
    os.path.join(_HOME, name) for name in ("mnist", "fashion-mnist", "cifar10", "cifar100")
)


class MNIST(_DownloadedDataset):
    """Handwritten digits ``(28, 28, 1)`` with int32 labels, from files in ``root``, gzipped or not, or downloaded."""

    _namespace = "mnist"
    _train_data = ("train-images-idx3-ubyte.gz", "6c95f4b05d2bf285e1bfb0e7960c31bd3b3f8a7d")
    _train_label = ("train-labels-idx1-ubyte.gz", "2a80914081dc54586dbdf242f9805a6b8d2a15fc")
    _test_data = ("t10k-images-idx3-ubyte.gz", "c3a25af1f52dad7f726cce8cacb138654b760d48")
    _test_label = ("t10k-labels-idx1-ubyte.gz", "763e7fa3757d93b0cdec073cef058b2004252c17")

    def __init__(self, root: Path = _MNIST_ROOT, train: bool = True, transform: _Transform = None) -> None:
        self._train = train
        super().__init__(root, transform)

    def _get_data(self) -> None:
        split = "train" if self._train else "test"
        paths = [self._find(f"_{split}_{field}") for field in ("data", "label")]
        try:
            images, labels = read_mnist(*paths)
        except OperatorError as error:
            raise OperatorError(f"{error} Delete it to have it downloaded again.") from None
        self._data, self._label = adopt(images[..., None]), labels.astype(np.int32)

    def _find(self, attribute: str) -> str:
        file = getattr(self, attribute)
        path = os.path.join(self._root, file[0])
        if not os.path.exists(path) and os.path.exists(path.removesuffix(".gz")):
            return path.removesuffix(".gz")
        # The two data sets have the same file names.
        return fetch(self._root, self._namespace, file, [getattr(kind, attribute)[1] for kind in (MNIST, FashionMNIST)])


class FashionMNIST(MNIST):
    """Pictures of clothes, laid out as ``MNIST`` is."""

    _namespace = "fashion-mnist"
    _train_data = ("train-images-idx3-ubyte.gz", "0cf37b0d40ed5169c6b3aba31069a9770ac9043d")
    _train_label = ("train-labels-idx1-ubyte.gz", "236021d52f1e40852b06a4c3008d8de8aef1e40b")
    _test_data = ("t10k-images-idx3-ubyte.gz", "626ed6a7c06dd17c0eec72fa3be1740f146a2863")
    _test_label = ("t10k-labels-idx1-ubyte.gz", "17f9ab60e7257a1620f4ad76bbbaf857c3920701")

    def __init__(self, root: Path = _FASHION_ROOT, train: bool = True, transform: _Transform = None) -> None:
        super().__init__(root, train, transform)


class CIFAR10(_DownloadedDataset):
    """Pictures ``(32, 32, 3)`` in 10 classes, from the binary edition's files or archive in ``root``, or downloaded."""

    _namespace = "cifar10"
    _archive_file = ("cifar-10-binary.tar.gz", "fab780a1e191a7eda0f345501ccd62d20f7ed891")
    _train_data: tuple[Published, ...] = (
        ("data_batch_1.bin", "aadd24acce27caa71bf4b10992e9e7b2d74c2540"),
        ("data_batch_2.bin", "c0ba65cce70568cd57b4e03e9ac8d2a5367c1795"),
        ("data_batch_3.bin", "1dd00a74ab1d17a6e7d73e185b69dbf31242f295"),
        ("data_batch_4.bin", "aab85764eb3584312d3c7f65fd2fd016e36a258e"),
        ("data_batch_5.bin", "26e2849e66a845b7f1e4614ae70f4889ae604628"),
    )
    _test_data: tuple[Published, ...] = (("test_batch.bin", "67eb016db431130d61cd03c7ad570b013799c88c"),)
    _label_bytes = 1
    _fine_label = False

    def __init__(self, root: Path = _CIFAR10_ROOT, train: bool = True, transform: _Transform = None) -> None:
        self._train = train
        super().__init__(root, transform)

    def _read_batch(self, filename: str) -> tuple[np.ndarray, np.ndarray]:
        content, width = np.fromfile(filename, np.uint8), self._label_bytes + 3 * 32 * 32
        if not content.size or content.size % width:
            raise damaged(filename, f"it has {content.size} bytes, and each image takes {width}")
        records = content.reshape(-1, width)
        images = records[:, self._label_bytes :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return images, records[:, int(self._fine_label)].astype(np.int32)

    def _get_data(self) -> None:
        files = self._train_data if self._train else self._test_data
        paths = fetch_members(self._root, self._namespace, self._archive_file, files)
        images, labels = zip(*map(self._read_batch, paths), strict=True)
        self._data, self._label = adopt(np.ascontiguousarray(np.concatenate(images))), np.concatenate(labels)


class CIFAR100(CIFAR10):
    """Pictures ``(32, 32, 3)`` in 20 classes, or 100 with ``fine_label``, found as ``CIFAR10``'s are."""

    _namespace = "cifar100"
    _archive_file = ("cifar-100-binary.tar.gz", "a0bb982c76b83111308126cc779a992fa506b90b")
    _train_data = (("train.bin", "e207cd2e05b73b1393c74c7f5e7bea451d63e08e"),)
    _test_data = (("test.bin", "8fb6623e830365ff53cf14adec797474f5478006"),)
    _label_bytes = 2

    def __init__(
        self, root: Path = _CIFAR100_ROOT, fine_label: bool = False, train: bool = True, transform: _Transform = None
    ) -> None:
        self._fine_label = bool(fine_label)
        super().__init__(root, train, transform)


class ImageRecordDataset(RecordFileDataset):
    """The images of a ``.rec`` file, in RGB or with ``flag=0`` grey. A label is a float or a float32 array."""

    def __init__(self, filename: Path, flag: int = 1, transform: _Transform = None) -> None:
        super().__init__(filename)
        self._flag = flag
        self._transform = transform

    def __getitem__(self, idx: Any) -> Any:
        record = super().__getitem__(idx)
        try:
            header, encoded = recordio.unpack(record)
            if recordio._is_range(record):
                raise OperatorError(
                    "It has two labels and no image. In InsightFace's files the images' keys run from 1 to just below "
                    "the first label of record 0: choose those with the data set's sample()."
                )
            sample = image.imdecode(encoded, self._flag), header.label
        except OperatorError as error:
            raise OperatorError(f"In record {self._record.keys[idx]} of '{self.filename}': {error}") from None
        return sample if self._transform is None else self._transform(*sample)


class ImageFolderDataset(Dataset):
    """The images in ``root/<class>/``, in RGB or with ``flag=0`` grey.

    ``synsets`` has the class names in sorted order, and ``items`` each ``(path, label)``. A class's images may instead
    be in folders within its own. Hidden files and folders, and files that are not images, are passed over.
    """

    def __init__(self, root: Path, flag: int = 1, transform: _Transform = None) -> None:
        self._root = os.path.expanduser(root)
        self._flag = flag
        self._transform = transform
        self._exts = list(_EXTENSIONS)
        self._list_images(self._root)

    def _list_images(self, root: str) -> None:
        self.synsets: list[str] = []
        self.items: list[tuple[str, int]] = []
        for entry in _visible(root):
            first = len(self.items)
            for path in _files_in(entry):
                extension = os.path.splitext(path)[1].lower()
                if entry.is_dir() and extension in self._exts:
                    self.items.append((path, len(self.synsets)))
                elif extension in self._exts:
                    raise OperatorError(f"'{path}' has no class. Move it into a class's folder, or out of '{root}'.")
                elif extension not in _EXTENSIONS and _seems_an_image(path):
                    raise OperatorError(
                        f"'{path}' is an image, but does not end in one of {', '.join(self._exts)}. "
                        f"Rename or convert it, or move it out of '{root}'."
                    )
            folders = {os.path.dirname(path) for path, _ in self.items[first:]}
            if entry.path in folders and len(folders) > 1:
                raise OperatorError(
                    f"'{entry.path}' has images, and so has '{max(folders)}', which may hold masks or thumbnails. "
                    "Move that folder out, or its images up."
                )
            if entry.is_dir():
                self.synsets.append(entry.name)
        if not self.items:
            raise OperatorError(f"Found no images in '{root}'. They belong in a folder there for each class.")

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, idx: Any) -> Any:
        path, label = self.items[idx]
        sample = image.imread(path, self._flag), label
        return sample if self._transform is None else self._transform(*sample)


def _seems_an_image(path: str) -> bool:
    kind = mimetypes.guess_type(path)[0]
    return kind.startswith("image/") if kind else is_image(path)


def _files_in(entry: os.DirEntry[str]) -> Iterator[str]:
    if not entry.is_dir():
        yield entry.path
        return
    for inner in _visible(entry.path):
        yield from _files_in(inner)


def _visible(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries by name, less what editors and operating systems leave there."""
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if entry.name[0] != "." and entry.name not in _LITTER]
    return sorted(kept, key=lambda entry: entry.name)
