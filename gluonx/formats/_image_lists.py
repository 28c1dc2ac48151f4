"""``.lst`` files. Each line has a key, one or more labels and an image's path, with tabs between them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ._text import bad_line, lines_of

# Detection lists have five labels for each box.
_MAX_LINE = 2**20


def read_image_list(path: str) -> Iterator[tuple[int, np.ndarray, str]]:
    """The key, the float64 labels and the path on each line."""
    for number, line in lines_of(path, _MAX_LINE):
        try:
            key, first, *others, name = (field.strip() for field in line.split("\t" if "\t" in line else None))
            entry = int(key), np.array([first, *others], np.float64), name
        except ValueError:
            raise bad_line(path, number, line, "a key, labels and a path with tabs between them") from None
        yield entry
