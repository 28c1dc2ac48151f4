"""Bytes on disk, as NumPy arrays. This package is private; docs/files.md describes the formats."""

from .._errors import MissingFileError as MissingFileError
from ._array_files import read_arrays, write_arrays
from ._arrays import CODE_BY_DTYPE as CODE_BY_DTYPE
from ._arrays import DTYPE_BY_CODE as DTYPE_BY_CODE
from ._atomic import atomic_write, replacing_pair
from ._csv import Table as Table
from ._download import DownloadError as DownloadError
from ._download import check_sha1 as check_sha1
from ._download import download as download
from ._files import File, name_of
from ._files import Path as Path
from ._files import writing as writing
from ._graphs import BARE_LABELS as BARE_LABELS
from ._graphs import VARIABLE as VARIABLE
from ._graphs import Entry as Entry
from ._graphs import Node as Node
from ._graphs import Numbered as Numbered
from ._graphs import from_json as from_json
from ._graphs import is_label as is_label
from ._graphs import label_key as label_key
from ._graphs import nodes_of as nodes_of
from ._graphs import read_graph as read_graph
from ._graphs import to_json as to_json
from ._graphs import variables_of as variables_of
from ._graphs import write_graph as write_graph
from ._image_lists import read_image_list as read_image_list
from ._image_metadata import is_jfif as is_jfif
from ._images import decode_image as decode_image
from ._images import is_image as is_image
from ._kinds import RUN_MAGIC as RUN_MAGIC
from ._kinds import kind_of as kind_of
from ._libsvm import SparseTable as SparseTable
from ._mnist import read_mnist as read_mnist
from ._pickles import Named as Named
from ._pickles import Record as Record
from ._pickling import write_pickle as write_pickle
from ._records import RecordFile as RecordFile
from ._records import append as append
from ._records import create as create
from ._records import encode_record as encode_record
from ._records import read_index as read_index
from ._states import DeviceArray, Pickled, read_states, write_states
from ._stored_images import decode_as_stored as decode_as_stored
from ._stored_images import encode_image as encode_image

__all__ = [
    "DeviceArray",
    "File",
    "Pickled",
    "atomic_write",
    "name_of",
    "read_arrays",
    "read_states",
    "replacing_pair",
    "write_arrays",
    "write_states",
]
