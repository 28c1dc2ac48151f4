"""CSV files of numbers, read a few rows at a time."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from ._text import Cursor, Line, bad_line, lines_of, refusal

_CHARACTERS_PER_VALUE = 64
_LONG_COUNT = 32
_NO_VALUES = ", \t"


class Table:
    """The rows of some files, each an array of ``shape``. Reading is quick in order, and starts again to go back."""

    def __init__(self, paths: Sequence[str], shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._shape, self._dtype = shape, dtype
        self._width = math.prod(shape)
        self._length = 0
        # Whether the first row counts up from 0, as pandas' header does, and whether the second goes on counting.
        self.may_have_header = self.counts_on = False
        # For each empty line, how many rows come before it. Those with commas are rows whose values are missing.
        self._gaps: list[int] = []
        self._missing: list[int] = []
        before: Line = ("", 0, "")
        for line in _rows(paths, self._width, empty=True):
            if not line[2].strip(_NO_VALUES):
                self._gaps.append(self._length)
                self._missing += [self._length] * bool(line[2])
                continue
            if before[1] == 1 and _is_header(before[2], line[2]):
                raise refusal(
                    before[0],
                    "line 1 counts up from 0, as the header does that pandas writes. Save the file with header=False, "
                    "or if that line is data, write its 0 as 0.0",
                )
            if self._length == 1:
                self.may_have_header = before[2] == _count(0, self._width)
                self.counts_on = line[2] == _count(self._width, self._width)
            before, self._length = line, self._length + 1
        if not self._length:
            raise refusal(paths[0], "it has no numbers")
        self._cursor = Cursor(functools.partial(_rows, paths, self._width), paths[-1])

    def __len__(self) -> int:
        return self._length

    def pairs_with(self, other: Table) -> bool:
        """Whether leaving out the empty lines cannot have shifted it against another table of as many rows."""
        mine, theirs = ([gap for gap in table._gaps if gap < len(self)] for table in (self, other))
        if mine == theirs:
            return True
        # Blank lines in just one are its spacing, unless the other ends in as many, for its last rows.
        is_missing = any(gap < len(self) for gap in self._missing + other._missing)
        return not (mine and theirs) and not is_missing and len(self._gaps) != len(other._gaps)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """These rows, as ``(len(rows), *shape)``."""
        lines = [self._cursor.at(row) for row in rows.tolist()]
        try:
            parsed = np.float64 if self._dtype.kind not in "iu" else self._dtype
            values = np.loadtxt([text for *_, text in lines], parsed, None, ",", quotechar='"', ndmin=2)
            if values.shape != (len(lines), self._width):  # a stray quote has joined some
                raise ValueError
        except ValueError:
            values = np.stack([self._parse(*line) for line in lines])
        return values.astype(self._dtype, copy=False).reshape(-1, *self._shape)

    def _parse(self, path: str, number: int, text: str) -> np.ndarray:
        """One line, slowly: to drop the fractions of integers as MXNet did, or to name the fault."""
        fields = [field.strip().strip('"') for field in text.split(",")]
        try:
            if self._dtype.kind not in "iu":
                return np.array(fields, np.float64)
            whole = [int(field) if field.lstrip("+-").isdigit() else int(float(field)) for field in fields]
            return np.array(whole, self._dtype)
        except (ValueError, OverflowError):
            raise bad_line(path, number, text, f"a row of {self._dtype} numbers, with no header or gap") from None


def _is_header(first: str, second: str) -> bool:
    """Whether a line numbers the columns, where chance does not explain that: it is long, or unlike the next."""
    width = first.count(",") + 1
    unlikely = width > _LONG_COUNT or (width > 1 and second.count(".") == width)
    return unlikely and first == _count(0, width)


def _count(start: int, width: int) -> str:
    return ",".join(map(str, range(start, start + width)))


def _rows(paths: Sequence[str], width: int, empty: bool = False) -> Iterator[Line]:
    for path in paths:
        for number, line in lines_of(path, min(4096 + _CHARACTERS_PER_VALUE * width, sys.maxsize), empty):
            text = line.rstrip(_NO_VALUES)  # a spreadsheet's empty row has only commas
            if text and text.count(",") + 1 != width:
                raise bad_line(path, number, line, f"{width} values with commas between them, as the shape asks")
            if text or empty:
                yield path, number, text or line
