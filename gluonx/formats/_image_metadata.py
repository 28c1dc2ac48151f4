"""Taking the metadata out of JPEG and PNG files. Pillow refuses a whole image for a fault in that."""

from __future__ import annotations

import struct

ORIENTATION_TAG = 274
PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_APP0, _APP1, _ADOBE, _COMMENT, _SCAN = 0xE0, 0xE1, 0xEE, 0xFE, 0xDA


def is_jfif(encoded: bytes) -> bool:
    """Whether this is a JPEG that starts with a JFIF segment."""
    return encoded.startswith(b"\xff\xd8\xff\xe0") and encoded.startswith(b"JFIF\0", 6)


def without_metadata(encoded: bytes) -> tuple[bytes, int]:
    """The file with only what decides its pixels, and the EXIF orientation of a JPEG, which is 1 for upright."""
    if encoded.startswith(PNG_MAGIC):
        return _bare_png(encoded), 1
    return _bare_jpeg(encoded) if encoded.startswith(b"\xff\xd8") else (encoded, 1)


def _bare_png(encoded: bytes) -> bytes:
    whole, start = memoryview(encoded), len(PNG_MAGIC)
    kept = [whole[:start]]
    while start + 8 <= len(encoded):
        size, kind = struct.unpack_from(">I4s", encoded, start)
        if not kind[:1].islower() or kind == b"tRNS":  # a small first letter marks a chunk as optional
            kept.append(whole[start : start + size + 12])
        start += size + 12
        if kind == b"IEND" or not kind.isalpha():
            break
    return b"".join(kept)


def _bare_jpeg(encoded: bytes) -> tuple[bytes, int]:
    whole, start, orientation = memoryview(encoded), 2, None
    kept = [whole[:start]]
    while start + 4 <= len(encoded):
        mark, kind, size = struct.unpack_from(">BBH", encoded, start)
        if mark != 0xFF or kind in (_SCAN, 0xFF) or size < 2:
            break
        if kind == _APP1 and orientation is None:  # OpenCV looks in no later one
            orientation = _orientation(encoded[start + 10 : start + 2 + size])
        # JFIF's and Adobe's segments say how the colours are coded.
        needed = (kind == _APP0 and size >= 16) or (kind == _ADOBE and size >= 14)
        if needed or not (_APP0 <= kind < _APP0 + 16 or kind == _COMMENT):
            kept.append(whole[start : start + 2 + size])
        start += 2 + size
    return b"".join([*kept, whole[start:]]), orientation or 1


def _orientation(exif: bytes) -> int:
    order = "<" if exif.startswith(b"II") else ">"
    try:
        magic, start = struct.unpack_from(f"{order}HI", exif, 2)
        for number in range(struct.unpack_from(f"{order}H", exif, start)[0] if magic == 42 else 0):
            tag, value = struct.unpack_from(f"{order}H6xH", exif, start + 2 + 12 * number)
            if tag == ORIENTATION_TAG:
                return value
    except struct.error:
        pass
    return 1
