"""Data iterators: batches from arrays and from CSV, LibSVM, MNIST and RecordIO files. Call ``reset`` between epochs."""

from .._public_paths import publish as _publish
from ._arrays import NDArrayIter
from ._base import DataBatch, DataDesc, DataIter
from ._base import check_batching as check_batching
from ._base import check_part as check_part
from ._files import MXDataIter
from ._image_records import (
    ImageRecordInt8Iter,
    ImageRecordIter,
    ImageRecordIter_v1,
    ImageRecordUInt8Iter,
    ImageRecordUInt8Iter_v1,
)
from ._libsvm import LibSVMIter
from ._tables import CSVIter, MNISTIter
from ._wrappers import PrefetchingIter, ResizeIter

__all__ = [
    "CSVIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "ImageRecordInt8Iter",
    "ImageRecordIter",
    "ImageRecordIter_v1",
    "ImageRecordUInt8Iter",
    "ImageRecordUInt8Iter_v1",
    "LibSVMIter",
    "MNISTIter",
    "MXDataIter",
    "NDArrayIter",
    "PrefetchingIter",
    "ResizeIter",
]

_publish(__name__, globals())
