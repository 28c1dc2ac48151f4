"""Telling what a file is from its first bytes."""

import struct

ARRAYS_MAGIC = struct.pack("<Q", 0x112)
STATES_MAGIC = b"GLUONXTS"
RUN_MAGIC = b"GLUONXRN"
ZIP_MAGIC = b"PK\x03\x04"
NPY_MAGIC = b"\x93NUMPY"
RECORD_MAGIC = struct.pack("<I", 0xCED7230A)
KIND_BY_START = {
    RECORD_MAGIC: "a RecordIO file",
    ARRAYS_MAGIC: "a file of arrays or parameters",
    STATES_MAGIC: "a file of trainer states",
    RUN_MAGIC: "a run from save_run",
    ZIP_MAGIC: "a zip archive, such as a download to unpack, an .npz file or a PyTorch checkpoint",
    b"\x1f\x8b": "a gzip archive",
    NPY_MAGIC: "a NumPy .npy file",
    b"\x89HDF": "an HDF5 file",
    b"\x80": "a pickle",
    b"{": "JSON, such as a symbol file",
    b"<": "a web page, perhaps from a failed download",
    b"version ": "a Git LFS pointer, whose content was never fetched",
}


def kind_of(start: bytes) -> str | None:
    """What a file that starts with these bytes seems to be."""
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        start = b"<"
    return next((kind for magic, kind in KIND_BY_START.items() if start.startswith(magic)), None)
