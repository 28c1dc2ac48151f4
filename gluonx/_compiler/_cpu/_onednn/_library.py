"""Finding and loading oneDNN, and choosing how many threads it gets."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import platform
import sys
import warnings
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

_DISTRIBUTION, _FILE = "onednn-cpu-gomp", "libdnnl.so.3"
# By default an idle OpenMP thread spins for milliseconds, on a core that XLA's next kernel needs.
_SPINS = "2000"
_CPU_ENGINE, _IN_ORDER, _AVX512_BF16 = 1, 1, 0xE7
_STATUS = {2: "invalid arguments", 5: "runtime error"}
_ERRORS = {1: MemoryError, 3: NotImplementedError}


class Library:
    """oneDNN's C functions. Those of ``quick`` keep the GIL, since getting it back can take 5 ms."""

    def __init__(self, path: str) -> None:
        self.quick, self.slow = ctypes.PyDLL(path), ctypes.CDLL(path)
        self.quick.dnnl_primitive_desc_query_md.restype = ctypes.c_void_p
        self.quick.dnnl_memory_desc_get_size.restype = ctypes.c_size_t
        self.threads = _thread_count()
        self.engine = self.create("engine_create", _CPU_ENGINE, ctypes.c_size_t(0))
        self.stream = self.create("stream_create", self.engine, _IN_ORDER)

    def create(self, name: str, *arguments: object) -> ctypes.c_void_p:
        """The object that ``dnnl_<name>`` makes."""
        handle = ctypes.c_void_p()
        check(getattr(self.quick, f"dnnl_{name}")(ctypes.byref(handle), *arguments), name)
        return handle

    @contextlib.contextmanager
    def own_threads(self) -> Iterator[None]:
        """Each thread has its own OpenMP count, which PyTorch sets too. The order of a sum depends on it."""
        before = self.quick.omp_get_max_threads()
        try:
            self.quick.omp_set_num_threads(self.threads)
            yield
        finally:
            self.quick.omp_set_num_threads(before)


def check(status: int, name: str) -> None:
    """Raise unless ``status`` is oneDNN's success."""
    if status:
        raise _ERRORS.get(status, RuntimeError)(f"dnnl_{name} failed: {_STATUS.get(status, f'status {status}')}")


def _thread_count() -> int:
    """``OMP_NUM_THREADS``, or as many as the process's affinity and its container's quota allow."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked):
        return int(asked)
    count = len(os.sched_getaffinity(0))
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # the other version of cgroups, or a quota of "max"
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split())
            if quota > 0:
                count = min(count, math.ceil(quota / period))
    return count


@contextlib.contextmanager
def _brief_spinning() -> Iterator[None]:
    """libgomp reads its settings once, as it loads."""
    if "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ:
        yield
        return
    os.environ["GOMP_SPINCOUNT"] = _SPINS
    try:
        yield
    finally:
        os.environ.pop("GOMP_SPINCOUNT", None)


@functools.cache
def library() -> Library | None:
    """oneDNN, or None if this platform has none, ``GLUONX_ONEDNN`` is 0, or it fails to load."""
    if sys.platform != "linux" or platform.machine() != "x86_64" or os.environ.get("GLUONX_ONEDNN") == "0":
        return None
    try:
        paths = [str(file.locate()) for file in metadata.files(_DISTRIBUTION) or () if file.name == _FILE]
        if not paths:
            raise FileNotFoundError(f"{_DISTRIBUTION} lists no {_FILE}")
        with _brief_spinning():
            return Library(paths[0])
    except (ImportError, OSError, RuntimeError) as error:
        warnings.warn(
            f"Convolutions on CPU will be slower, because oneDNN did not load: {error}. It needs the package "
            f"{_DISTRIBUTION} and the system's libgomp (libgomp1 on Debian). GLUONX_ONEDNN=0 silences this.",
            RuntimeWarning,
            stacklevel=2,
        )
        return None


def has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 itself. oneDNN's emulation is slower than float32."""
    found = library()
    return found is not None and found.quick.dnnl_get_effective_cpu_isa() & _AVX512_BF16 == _AVX512_BF16
