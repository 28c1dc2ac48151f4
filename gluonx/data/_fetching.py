"""Finding the files of a published data set, and downloading those that are missing."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Collection, Generator, Sequence
from typing import IO, Any

from .. import utils
from .._errors import OperatorError
from ..formats import DownloadError, atomic_write

# A file's name and its SHA-1.
Published = tuple[str, str]


def damaged(path: str, cause: object) -> OperatorError:
    """The error for a data set's file that cannot be read."""
    return OperatorError(f"Cannot load '{path}': {cause}. Delete it to have it downloaded again.")


def fetch(root: str, namespace: str, file: Published, foreign: Collection[str] = ()) -> str:
    """The file's path. One that is there is kept, unless its SHA-1 is among ``foreign``: another data set's."""
    name, sha1 = file
    path = os.path.join(root, name)
    if os.path.exists(path):
        if utils.check_sha1(path, sha1):
            return path
        if not any(utils.check_sha1(path, other) for other in foreign):
            warnings.warn(f"'{path}' is not the published {namespace} file. Delete it to get that.", stacklevel=2)
            return path
    try:
        return utils.download(utils._get_repo_file_url(f"gluon/dataset/{namespace}", name), path, sha1_hash=sha1)
    except DownloadError as error:
        error.add_note(f"Put {name} in '{root}' yourself, or set MXNET_GLUON_REPO to a mirror.")
        raise


def fetch_members(root: str, namespace: str, archive: Published, files: Sequence[Published]) -> list[str]:
    """The paths of files that are published in an archive. No other member is written, and none outside ``root``."""
    paths = {name: os.path.join(root, name) for name, _ in files}
    missing = {name for name, path in paths.items() if not os.path.exists(path)}
    others = {name for name, sha1 in files if name not in missing and not utils.check_sha1(paths[name], sha1)}
    packed = os.path.join(root, archive[0])
    if missing or (others and os.path.exists(packed)):
        fetch(root, namespace, archive)
        try:
            with contextlib.closing(_members(packed)) as members:
                for name, source in members:
                    if name in missing:
                        with atomic_write(paths[name]) as target:
                            shutil.copyfileobj(source, target)
                        missing.remove(name)
                    elif name in others and not utils.check_sha1(paths[name], _sha1(source)):
                        raise _changed(paths[name], f"its original in '{packed}'")
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise damaged(packed, f"it is truncated or is not an archive ({error})") from error
        if missing:
            raise damaged(packed, f"it lacks {', '.join(sorted(missing))}")
    elif 0 < len(others) < len(files):
        raise _changed(paths[min(others)], "the published file, unlike the others there")
    return [fetch(root, namespace, file) if file[0] in others else paths[file[0]] for file in files]


def _sha1(file: Any) -> str:
    return hashlib.file_digest(file, "sha1").hexdigest()


def _changed(path: str, original: str) -> OperatorError:
    return OperatorError(
        f"Cannot load '{path}': it differs from {original}, so it was cut short or changed. "
        "Delete it to have it restored, or keep files of your own in a root of their own."
    )


def _members(path: str) -> Generator[tuple[str, IO[bytes]], None, None]:
    if path.endswith(".zip"):
        with zipfile.ZipFile(path) as zipped:
            for name in zipped.namelist():
                with zipped.open(name) as file:
                    yield os.path.basename(name), file
    else:
        with tarfile.open(path) as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    yield os.path.basename(member.name), content
