"""Fetching a file that is checked before it takes its name."""

from __future__ import annotations

import hashlib
import http.client
import os
import ssl
import string
import time
import urllib.error
import urllib.parse
import urllib.request
import warnings
from collections.abc import Iterator

from .._errors import UsageError
from ._atomic import atomic_write
from ._files import Path

_SILENCE_SECONDS = 60.0
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 8.0


class DownloadError(ConnectionError, RuntimeError):
    """A file that could not be fetched whole. ``lasting`` says that another try would fail too."""

    lasting = False


class ChecksumError(DownloadError, UserWarning):
    """A download with the wrong content, for which MXNet raised ``UserWarning``."""


def check_sha1(filename: Path, sha1_hash: str) -> bool:
    """Whether the file's SHA-1 is ``sha1_hash``, in hexadecimal."""
    with open(filename, "rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest() == sha1_hash.lower()


def download(
    url: str,
    path: Path | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Fetch ``url`` unless the file is there already, and give the file's name. It appears whole or not at all.

    Args:
        url: An ``http``, ``https`` or ``file`` address.
        path: The file to write, or a folder to write it in. The default is the current folder.
        overwrite: Whether to fetch a file that exists.
        sha1_hash: The content's SHA-1. An existing file with another is fetched again.
        retries: How often to try again after a broken connection, a minute's silence, a server error or a wrong hash.
        verify_ssl: Whether to check the server's certificate.
    """
    if retries < 0:
        raise UsageError(f"retries cannot be negative, and it is {retries}.")
    if urllib.parse.urlsplit(url).scheme not in ("http", "https", "file"):
        raise UsageError(f"url must start with https://, http:// or file://, and {url!r} does not.")
    target = _target(url, path)
    if not verify_ssl:
        warnings.warn(f"Unverified HTTPS request: with verify_ssl=False, anyone may answer for {url}.", stacklevel=2)
    if not overwrite and os.path.exists(target) and (not sha1_hash or check_sha1(target, sha1_hash)):
        return target
    os.makedirs(os.path.dirname(os.path.abspath(target)), exist_ok=True)
    print(f"Downloading {target} from {url}...")
    for attempt in range(retries + 1):
        try:
            _fetch(url, target, sha1_hash, verify_ssl)
            break
        except DownloadError as error:
            if error.lasting or attempt == retries:
                raise
            print(f"{error} Trying again ({attempt + 1} of {retries}).")
            time.sleep(min(_FIRST_PAUSE_SECONDS * 2**attempt, _LONGEST_PAUSE_SECONDS))
    return target


def _target(url: str, path: Path | None) -> str:
    folder = ""
    if path is not None:
        folder = os.path.expanduser(os.fspath(path))
        if os.path.basename(folder) and not os.path.isdir(folder):
            return folder
    name = url.rpartition("/")[2]
    if name in ("", ".", ".."):
        raise UsageError(f"{url} does not end in a file name. Give one as path.")
    return os.path.join(folder, name)


def _fetch(url: str, target: str, sha1_hash: str | None, verify_ssl: bool) -> None:
    digest = hashlib.sha1(usedforsecurity=False)
    with atomic_write(target) as file:
        for chunk in _chunks(url, verify_ssl):
            digest.update(chunk)
            file.write(chunk)
        if sha1_hash and digest.hexdigest() != sha1_hash.lower():
            raise ChecksumError(
                f"Cannot download {url}: its SHA-1 is {digest.hexdigest()}, not {sha1_hash}. "
                "The file was damaged on the way, or has changed on the server."
            )


def _chunks(url: str, verify_ssl: bool) -> Iterator[bytes]:
    """The body of ``url``. Only the network's errors become DownloadErrors, so a full disk is not tried again."""
    context = None
    if not verify_ssl:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    # Some hosts refuse urllib's own name.
    request = urllib.request.Request(urllib.parse.quote(url, string.punctuation), headers={"User-Agent": "gluonx"})
    received = 0
    try:
        with urllib.request.urlopen(request, timeout=_SILENCE_SECONDS, context=context) as response:
            promised = response.headers.get("Content-Length", "")
            while chunk := response.read(1 << 20):
                received += len(chunk)
                yield chunk
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        failure = DownloadError(f"Cannot download {url}: {cause}.")
        failure.lasting = isinstance(cause, (ssl.SSLCertVerificationError, FileNotFoundError))
        if isinstance(error, urllib.error.HTTPError):
            error.close()
            failure = DownloadError(f"Cannot download {url}: the server answered {error.code} {cause}.")
            failure.lasting = error.code < 500 and error.code not in (408, 429)
        raise failure from error
    if promised.isdigit() and received != int(promised):
        raise DownloadError(f"Cannot download {url}: only {received} of its {promised} bytes arrived.")
