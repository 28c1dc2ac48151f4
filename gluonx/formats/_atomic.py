"""Replacing files whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import filecmp
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from typing import IO

from .._errors import MissingFileError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A binary file that replaces ``path`` when the block ends, and leaves no trace if the block raises.

    A symbolic link is followed, and an existing file's owner, group and permissions are kept.
    """
    target = _target_of(path)
    if target is None:
        with open(path, "wb") as file:  # for a folder, this raises
            yield file
        return
    temporary = _beside(target)
    # Until it has the permissions of the file that it replaces, nobody else may open it.
    mode = 0o600 if os.path.exists(target) else 0o666
    with _discarding({temporary: path}):
        unnamed = _open_unnamed(os.path.dirname(target), mode)
        with unnamed or _create(temporary, mode) as file:
            yield file
            _sync(file)
            if unnamed:
                _give_name(file, temporary, mode)
        _inherit_access(temporary, target)
        os.replace(temporary, target)
    _sync_folder(target)


@contextlib.contextmanager
def replacing_pair(first: str, second: str) -> Iterator[tuple[str, str]]:
    """Names under which to write two files that replace these when the block ends. Old and new are never paired.

    Two names cannot change at once, so ``second`` is absent while they do. Only a kill can leave it so.
    """
    targets = _target_of(first), _target_of(second)
    if targets[0] is None or targets[1] is None:
        yield first, second
        return
    one, other, old = map(_beside, (targets[0], targets[1], targets[1]))
    with _discarding({one: first, other: second}):
        for temporary, target in ((one, targets[0]), (other, targets[1])):
            _create(temporary, 0o600 if os.path.exists(target) else 0o666).close()
            _inherit_access(temporary, target)
        yield one, other
        try:
            with contextlib.suppress(FileNotFoundError):
                if not filecmp.cmp(other, targets[1], shallow=False):
                    os.rename(targets[1], old)
            os.replace(one, targets[0])
            os.replace(other, targets[1])
        except BaseException:
            partner = old if os.path.exists(one) else other
            if os.path.exists(partner):
                shutil.move(partner, targets[1])
            raise
        finally:
            if os.path.exists(targets[1]):
                _remove(old)
    _sync_folder(targets[0])


def _target_of(path: str | os.PathLike[str]) -> str | None:
    """The file that ``path`` leads to, or None for a pipe or a device, which renaming would destroy."""
    path = os.fspath(path)
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):
        return None
    if not os.path.basename(path):
        raise MissingFileError(errno.ENOENT, "Cannot write to a path that has no file name", path)
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise MissingFileError(errno.ENOENT, f"Create the folder '{folder}' before writing to", path)
    if not os.access(folder, os.W_OK) or (mode is not None and not os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file or its folder is read-only", path)
    return target


def _beside(target: str) -> str:
    folder, name = os.path.split(target)
    return os.path.join(folder, f".{name[:40]}.{uuid.uuid4().hex}.tmp")


@contextlib.contextmanager
def _discarding(paths: dict[str, str | os.PathLike[str]]) -> Iterator[None]:
    """If the block raises, remove these temporary files, and lay a full disk to the path that one stands for."""
    try:
        yield
    except BaseException as error:
        for temporary in paths:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
        if isinstance(error, OSError) and error.errno in _NO_ROOM and error.filename in (None, *paths):
            error.filename = os.fspath(paths.get(error.filename) or next(iter(paths.values())))
        raise


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def _create(path: str, mode: int) -> IO[bytes]:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def _open_unnamed(folder: str, mode: int) -> IO[bytes] | None:
    """A file that vanishes with its process, so that killed saves do not fill the disk. Only Linux has them."""
    try:
        return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, mode), "w+b")
    except (AttributeError, OSError):
        return None


def _give_name(unnamed: IO[bytes], path: str, mode: int) -> None:
    descriptor = unnamed.fileno()
    try:
        # Python follows the link only if given a folder's descriptor, which an absolute path leaves unused.
        os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
    except OSError:
        unnamed.seek(0)
        with _create(path, mode) as file:
            shutil.copyfileobj(unnamed, file)
            _sync(file)


def _inherit_access(new: str, old: str) -> None:
    """Let those use ``new`` who could use ``old``, and no others."""
    with contextlib.suppress(FileNotFoundError):
        status = os.stat(old)
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(AttributeError, OSError):  # only root may give a file away
                os.chown(new, *owner)
        shutil.copystat(old, new)  # with its access control list
        os.utime(new)
        if os.stat(new).st_gid != status.st_gid:  # this user is not in that group, and their own must not gain
            mode = stat.S_IMODE(status.st_mode)
            os.chmod(new, mode & ~0o070 | (mode & 0o007) << 3)


def _sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _sync_folder(path: str) -> None:
    """So that a change of name outlasts a power cut. Not every system can sync a folder."""
    with contextlib.suppress(OSError):
        descriptor = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
