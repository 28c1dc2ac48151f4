"""``.lst`` files. Each line has a key, one or more labels and an image's path, with tabs between them."""

from __future__ import annotations

import numpy as np

from ._text import bad_line, lines_of, refusal

# Detection lists have five labels for each box.
_MAX_LINE = 2**20


def read_image_list(path: str, width: int | None = None) -> dict[int, tuple[np.ndarray, str]]:
    """The float64 labels and the path, by key. With ``width``, only so many labels are read, and nothing after them."""
    entries: dict[int, tuple[np.ndarray, str]] = {}
    wanted = "a key, labels and a path with tabs between them" if width is None else f"a key and {width} labels"
    for number, line in lines_of(path, _MAX_LINE):
        fields = line.split("\t" if "\t" in line else None) if width is None else [*line.split()[: width + 1], ""]
        try:
            first, *others, name = fields
            key, labels = int(first), np.array(others, np.float64)
            if len(labels) < (width or 1):
                raise ValueError
        except ValueError:
            raise bad_line(path, number, line, wanted) from None
        if key in entries:
            raise refusal(path, f"line {number} has the key {key} again. Give each line a key of its own")
        if any(abs(each) > 2**24 and each % 1 == 0 and float(np.float32(each)) != each for each in labels.tolist()):
            raise refusal(path, f"line {number} has a whole label that float32 would round. Number the classes from 0")
        entries[key] = labels, name.strip()
    return entries
