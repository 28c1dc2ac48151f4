"""LibSVM files, read a few rows at a time. A line is a label and then ``column:value`` pairs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ._text import Cursor, Line, bad_line, lines_of, refusal

_MAX_LINE = 2**26


class SparseTable:
    """The rows of some files, each with ``width`` columns, which ``option`` set."""

    def __init__(self, paths: Sequence[str], width: int, option: str) -> None:
        self._paths, self._width, self._option = paths, width, option
        self._length = sum(1 for _ in self._rows())
        if not self._length:
            raise refusal(paths[0], "it has only comments")
        self._cursor = Cursor(self._rows, paths[-1])

    def __len__(self) -> int:
        return self._length

    def _rows(self) -> Iterator[Line]:
        for path in self._paths:
            for number, line in lines_of(path, _MAX_LINE):
                if text := line.partition("#")[0]:
                    yield path, number, text

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """These rows' labels, and their values, columns and starts as a CSR matrix has them."""
        labels, values, columns = zip(*(self._parse(*self._cursor.at(row)) for row in rows.tolist()), strict=True)
        return np.array(labels), (np.concatenate(values), np.concatenate(columns), np.cumsum([0, *map(len, values)]))

    def _parse(self, path: str, number: int, text: str) -> tuple[float, np.ndarray, np.ndarray]:
        first, *fields = text.split()
        try:
            pairs = [field.split(":") for field in fields if not field.startswith("qid:")]
            entries = {int(column): float(value) for column, value in pairs}
            label = float(first)
        except ValueError:
            wanted = "one number as its label and then column:value pairs, with spaces between them"
            raise bad_line(path, number, text, wanted) from None
        if len(entries) < len(pairs):
            raise refusal(path, f"line {number} has a column twice. Give each column one value")
        columns = sorted(entries)
        for column in columns[:1] + columns[-1:]:
            if not 0 <= column < self._width:
                cure = f"Raise {self._option}" if column > 0 else "Renumber them"
                found = f"line {number} has the column {column}, and {self._option} is ({self._width},)"
                raise refusal(path, f"{found}. Columns count from 0. {cure}")
        return label, np.array([entries[column] for column in columns]), np.array(columns, np.int64)
