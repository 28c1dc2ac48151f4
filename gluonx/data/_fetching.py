"""Finding the files of a published data set, and downloading those that are missing."""

from __future__ import annotations

import contextlib
import os
import shutil
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Collection, Generator, Sequence
from typing import IO

from .. import utils
from .._errors import OperatorError
from ..formats._download import DownloadError
from ..formats._files import atomic_write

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
    missing = {name for name, _ in files if not os.path.exists(os.path.join(root, name))}
    if missing:
        path = fetch(root, namespace, archive)
        try:
            with contextlib.closing(_members(path)) as members:
                for name, source in members:
                    if name in missing:
                        with atomic_write(os.path.join(root, name)) as target:
                            shutil.copyfileobj(source, target)
                        missing.remove(name)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise damaged(path, f"it is truncated or is not an archive ({error})") from error
        if missing:
            raise damaged(path, f"it lacks {', '.join(sorted(missing))}")
    return [fetch(root, namespace, file) for file in files]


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
