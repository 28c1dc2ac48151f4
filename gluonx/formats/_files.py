"""Opening what users give as a file: a name, a path or an open binary file."""

from __future__ import annotations

import contextlib
import errno
import io
import os
from collections.abc import Iterator
from typing import IO, Any, TypeAlias

from .._errors import MissingFileError, OperatorError
from ._atomic import atomic_write
from ._reader import Reader

Path: TypeAlias = "str | os.PathLike[str]"
File: TypeAlias = "str | os.PathLike[str] | IO[bytes]"


def name_of(file: File) -> str:
    """How messages refer to ``file``."""
    name = file if isinstance(file, (str, os.PathLike)) else getattr(file, "name", None)
    return f"'{os.fspath(name)}'" if isinstance(name, (str, os.PathLike)) else "the stream"


def writing(file: File) -> contextlib.AbstractContextManager[IO[bytes]]:
    """``file`` open for writing: atomically if it is a path."""
    if isinstance(file, (str, os.PathLike)):
        return atomic_write(file)
    _require_binary(file, "write")
    return contextlib.nullcontext(file)


def _require_binary(file: Any, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"Expected a file name or a file opened in binary mode, not {type(file).__name__}.")


@contextlib.contextmanager
def reading(file: File) -> Iterator[Reader]:
    """A reader of ``file``. An open file is read from its position, and stays open."""
    if not isinstance(file, (str, os.PathLike)):
        _require_binary(file, "read")
        yield Reader(file, name_of(file))
        return
    if os.path.isdir(file):
        raise OperatorError(f"Cannot load {name_of(file)}: it is a folder.")
    if not os.path.exists(file):
        raise MissingFileError(errno.ENOENT, "No such file to load", os.fspath(file))
    with open(file, "rb") as opened:
        yield Reader(opened, name_of(file))
