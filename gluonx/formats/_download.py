"""Fetching a file that is checked before it takes its name."""

from __future__ import annotations

import hashlib
import os
import time
import urllib.parse
import urllib.request
import warnings
from collections.abc import Iterator

from .._errors import UsageError
from ._atomic import atomic_write
from ._files import Path

_CHUNK_BYTES = 2**20
# These name a file of certificates to trust. requests reads the first two itself, and OpenSSL's programs the last.
_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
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
    """The body of ``url``. Only the source's errors become DownloadErrors, so a full disk is not tried again."""
    import requests  # here, since most programs download nothing

    address = urllib.parse.urlsplit(url)
    try:
        if address.scheme == "file":
            with open(urllib.request.url2pathname(address.path), "rb") as file:
                yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
        else:
            verify = verify_ssl and next(filter(None, map(os.environ.get, _BUNDLE_VARIABLES)), True)
            with requests.get(url, stream=True, timeout=_SILENCE_SECONDS, verify=verify) as response:
                response.raise_for_status()
                yield from response.iter_content(_CHUNK_BYTES)
    except requests.HTTPError as error:
        code = response.status_code
        failure = DownloadError(f"Cannot download {url}: the server answered {code} {response.reason}.")
        failure.lasting = code < 500 and code not in (408, 429)
        raise failure from error
    except OSError as error:
        is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        cure = " To trust its issuer, name their certificate's file in REQUESTS_CA_BUNDLE." if is_untrusted else ""
        failure = DownloadError(f"Cannot download {url}: {error}.{cure}")
        # The ValueErrors are bad addresses, and the errors that are not the library's own are missing files.
        failure.lasting = (
            is_untrusted or isinstance(error, ValueError) or not isinstance(error, requests.RequestException)
        )
        raise failure from error
