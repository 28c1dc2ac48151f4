"""Keeping compiled programs on disk."""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import importlib
import os
import platform
import re
import stat
import warnings
from pathlib import Path
from typing import Any

import jax
import jaxlib
from jax.experimental.compilation_cache import compilation_cache

# The bound on the user's own cache, over all machines. Small entries count for more, which bounds their number too.
MOST_BYTES = 2**30
_LEAST_BYTES_EACH = 2**16
_ENTRY = re.compile(r".*-[0-9a-f]{64}-cache", re.DOTALL)
# The lines of /proc/cpuinfo that say which machine code a processor runs, on x86, Arm, POWER and RISC-V.
_CPU_LINE = re.compile(r"^(?:vendor_id|cpu family|model|flags|Features|CPU implementer|CPU part|cpu|isa)\s*:.*", re.M)

_Entries = dict[str, os.stat_result]


def enable_compilation_cache(folder: str | os.PathLike[str] | None = None) -> None:
    """Keep every compiled program on disk, so that later runs start sooner. This sets JAX's options.

    Without a ``folder`` it does what ``python -m gluonx`` does: it keeps at most 1 GiB under ``$XDG_CACHE_HOME/gluonx``
    or ``~/.cache/gluonx``, apart for each kind of processor, and keeps nothing if others could write there.

    A ``folder`` that you name is used as it is, and nothing bounds it. It holds machine code, so it should serve one
    kind of processor, and only people whom you trust should be able to write to it.
    """
    if folder is not None:
        path = Path(folder).expanduser()
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        _use(path, _entries(path))
        return
    try:
        path = _own_folder()
    except (OSError, RuntimeError):  # there is no home, or it is read-only, full or not private
        return
    # XLA's own files for a GPU would be outside the bound, and it fails if it cannot write them.
    jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    ignore_cache_failures()
    _use(path, {name: status for name, status in _trim(path.parent).items() if os.path.dirname(name) == str(path)})
    atexit.register(_trim, path.parent)


def ignore_cache_failures() -> None:
    """On a full disk, or an entry that another process is still writing, JAX compiles as usual. It need not warn."""
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache entry")


def _use(folder: Path, entries: _Entries) -> None:
    with contextlib.suppress(OSError):  # a read-only cache still serves
        _remove_damaged(folder, entries)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.set_cache_dir(str(folder))
    compilation_cache.reset_cache()


def _own_folder() -> Path:
    """The user's folder for this kind of machine. Raises if someone else could put code in it."""
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    root = ((base if base.is_absolute() else Path.home() / ".cache") / "gluonx").resolve()
    folder = root / f"jax-{jax.__version__}-{_machine()}"
    for each in (*reversed(folder.parents), folder):
        if not each.exists():
            each.mkdir(mode=0o700, exist_ok=True)
        if not _is_guarded(each.lstat(), is_own=each in (root, folder)):
            raise PermissionError(each)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    return folder


def _is_guarded(status: os.stat_result, is_own: bool) -> bool:
    """Whether no other user can change what a folder holds. Those above the cache's own may be root's, or like /tmp."""
    if not hasattr(os, "geteuid"):
        return True  # Windows has no such modes, and keeps a user's profile private
    if not stat.S_ISDIR(status.st_mode) or status.st_uid not in (os.geteuid(), os.geteuid() if is_own else 0):
        return False
    if not status.st_mode & 0o022:
        return True
    is_for_own_group = not status.st_mode & 0o002 and _is_personal(status.st_gid)
    return not is_own and (bool(status.st_mode & stat.S_ISVTX) or is_for_own_group)


def _is_personal(group: int) -> bool:
    """Whether a group is the one that many systems make for each user alone."""
    import grp
    import pwd

    with contextlib.suppress(KeyError):
        user, found = pwd.getpwuid(os.geteuid()).pw_name, grp.getgrgid(group)
        return found.gr_name == user and set(found.gr_mem) <= {user}
    return False


def _machine() -> str:
    """A name that two machines share only if they run the same machine code."""
    try:
        lines = sorted(set(_CPU_LINE.findall(Path("/proc/cpuinfo").read_text(errors="replace"))))
    except OSError:
        lines = []
    described = [jaxlib.__version__, platform.system(), platform.machine(), *(lines or [platform.node()])]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:16]


def _entries(folder: str | Path) -> _Entries:
    found = {}
    with contextlib.suppress(OSError), os.scandir(folder) as files:
        for file in files:
            if _ENTRY.fullmatch(file.name):
                with contextlib.suppress(OSError):  # another process may have removed it
                    found[file.path] = file.stat()
    return found


def _trim(root: Path) -> _Entries:
    """Remove the entries that were used longest ago until all machines' are within the bound. Returns the others."""
    entries = _entries(root)
    with contextlib.suppress(OSError):
        for folder in root.iterdir():
            entries.update({} if folder.is_symlink() else _entries(folder))
    total = 0
    for name, status in sorted(entries.items(), key=lambda item: -max(item[1].st_atime, item[1].st_mtime)):
        total += max(status.st_size, _LEAST_BYTES_EACH)
        if total > MOST_BYTES:
            del entries[name]
            with contextlib.suppress(OSError):
                os.unlink(name)
    return entries


def _remove_damaged(folder: Path, entries: _Entries) -> None:
    """JAX writes entries in place and never replaces one, so one that a kill or a full disk cut short would stay."""
    # Listing the sound ones spares reading the whole cache at each start.
    record = folder / "checked.txt"
    checked = set(record.read_bytes().splitlines()) if record.exists() else set()
    codec, sound = _codec(), set()
    for name, status in entries.items():
        line = os.fsencode(f"{os.path.basename(name)} {status.st_size} {status.st_mtime_ns}")
        with contextlib.suppress(FileNotFoundError):  # another process may have removed it
            if line in checked or _is_whole(Path(name).read_bytes(), codec):
                sound.add(line)
            else:
                os.unlink(name)
    if sound != checked:
        record.write_bytes(b"\n".join(sound))


def _codec() -> Any:
    """The library that JAX compresses entries with."""
    for name in ("compression.zstd", "zstandard"):
        with contextlib.suppress(ImportError):
            return importlib.import_module(name)
    return importlib.import_module("zlib")


def _is_whole(content: bytes, codec: Any) -> bool:
    try:
        return bool(codec.decompress(content))
    except Exception:  # each library has an error of its own
        return False
