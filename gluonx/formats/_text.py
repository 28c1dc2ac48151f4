"""UTF-8 text files with an entry on each line."""

from __future__ import annotations

import codecs
import errno
import os
from collections.abc import Callable, Generator, Iterator

from .._errors import MissingFileError, OperatorError
from ._files import name_of
from ._kinds import kind_of

# A file, the number of a line, and its text.
Line = tuple[str, int, str]


def lines_of(path: str, limit: int, blanks: bool = False) -> Generator[tuple[int, str], None, None]:
    """Each line, stripped, with its number, blank ones only with ``blanks``.

    An empty file and a line of ``limit`` characters are errors.
    """
    if os.path.isdir(path):
        raise refusal(path, "it is a folder")
    if not os.path.exists(path):
        raise MissingFileError(errno.ENOENT, "No such file to load", path)
    empty = True
    try:
        with open(path, encoding="utf-8-sig") as text:
            for number, line in enumerate(iter(lambda: text.readline(limit), ""), 1):
                if len(line) == limit:
                    raise bad_line(path, number, line, f"shorter than {limit} characters")
                if (line := line.strip()) or blanks:
                    empty = empty and not line
                    yield number, line
    except UnicodeDecodeError as error:
        found = error.object[error.start : error.end]
        raise refusal(path, f"it has {found!r}, so it is not UTF-8 text{_likeness(path)}. Save it as UTF-8") from None
    if empty:
        raise refusal(path, "it is empty")


class Cursor:
    """The lines that ``start()`` gives, by position. Reading is quick in order, and starts again to go back."""

    def __init__(self, start: Callable[[], Iterator[Line]], last_path: str) -> None:
        self._start, self._last_path = start, last_path
        self._rest, self._position = start(), 0

    def at(self, row: int) -> Line:
        """One line."""
        if row < self._position:
            self._rest, self._position = self._start(), 0
        for line in self._rest:
            self._position += 1
            if self._position > row:
                return line
        raise refusal(self._last_path, "it was truncated while it was being read")


def refusal(path: str, cause: str) -> OperatorError:
    """The error to raise about a file."""
    return OperatorError(f"Cannot load {name_of(path)}: {cause}.")


def bad_line(path: str, number: int, line: str, wanted: str) -> OperatorError:
    """The error for a line that is not what is ``wanted``, with what the file seems to be instead."""
    return refusal(path, f"line {number} is not {wanted}, but {line[:40]!r}{_likeness(path)}")


def _likeness(path: str) -> str:
    with open(path, "rb") as file:
        start = file.read(256)
    kind = kind_of(start) or kind_of(start.removeprefix(codecs.BOM_UTF8).lstrip())
    return f"; it looks like {kind}" if kind else ""
