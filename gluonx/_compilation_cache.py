"""Keeping compiled programs on disk."""

from __future__ import annotations

import os
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache


def enable_compilation_cache(folder: str | os.PathLike[str] = "~/.cache/gluonx") -> None:
    """Keep every compiled program in ``folder``, so that later runs start sooner. This sets JAX's options.

    The folder holds machine code, so only people whom you trust should be able to write to it.
    """
    path = Path(folder).expanduser()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.set_cache_dir(str(path))
    compilation_cache.reset_cache()
