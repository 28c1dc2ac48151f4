"""Keeping compiled programs on disk."""

from __future__ import annotations

import contextlib
import importlib
import os
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

_ENTRIES = f"*-{64 * '[0-9a-f]'}-cache"


def enable_compilation_cache(folder: str | os.PathLike[str] = "~/.cache/gluonx") -> None:
    """Keep every compiled program in ``folder``, so that later runs start sooner. This sets JAX's options.

    The folder holds machine code, so only people whom you trust should be able to write to it.
    """
    path = Path(folder).expanduser()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(OSError):  # a read-only cache still serves
        _remove_damaged(path)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.set_cache_dir(str(path))
    compilation_cache.reset_cache()


def _remove_damaged(folder: Path) -> None:
    """JAX writes entries in place and never replaces one, so one that a kill or a full disk cut short would stay."""
    # Listing the sound ones spares reading the whole cache at each start.
    record = folder / "checked.txt"
    checked = set(record.read_bytes().splitlines()) if record.exists() else set()
    codec, sound = _codec(), set()
    for entry in folder.glob(_ENTRIES):
        with contextlib.suppress(FileNotFoundError):  # another process may have removed it
            status = entry.stat()
            line = os.fsencode(f"{entry.name} {status.st_size} {status.st_mtime_ns}")
            if line in checked or _is_whole(entry.read_bytes(), codec):
                sound.add(line)
            else:
                entry.unlink()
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
