"""Contexts: labels for the devices that arrays live on."""

from __future__ import annotations

import functools
import operator
import os
import warnings
from contextvars import ContextVar
from typing import Any, ClassVar

import jax

from ._errors import OperatorError

__all__ = [
    "Context",
    "Device",
    "cpu",
    "cpu_pinned",
    "current_context",
    "current_device",
    "gpu",
    "gpu_memory_info",
    "num_gpus",
]

_VIRTUAL_GPUS = "GLUONX_VIRTUAL_GPUS"


class _WithDefault(type):
    @property
    def default_ctx(cls) -> Context:
        """The older way to read and set this thread's current context."""
        return current_context()

    @default_ctx.setter
    def default_ctx(cls, ctx: Context) -> None:
        _entered.set((*_entered.get()[:-1], _as_context(ctx)))


class Context(metaclass=_WithDefault):
    """A device label such as ``cpu(0)`` or ``gpu(1)``. In a ``with`` block it is where new arrays go.

    ``cpu(i)`` works for any ``i``: labels share a device when JAX has too few.
    """

    devtype2str: ClassVar[dict[int, str]] = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    devstr2type: ClassVar[dict[str, int]] = {name: number for number, name in devtype2str.items()}

    def __init__(self, device_type: str | Context, device_id: int = 0) -> None:
        if isinstance(device_type, Context):
            device_id, device_type = device_type.device_id, device_type.device_type
        if device_type not in self.devstr2type:
            raise ValueError(f"Unknown device type {device_type!r}. Use one of: {', '.join(self.devstr2type)}.")
        self.device_typeid: int = self.devstr2type[device_type]
        self.device_id: int = operator.index(device_id)

    @property
    def device_type(self) -> str:
        """``"cpu"``, ``"gpu"``, ``"cpu_pinned"`` or ``"cpu_shared"``."""
        return self.devtype2str[self.device_typeid]

    @property
    def default_ctx(self) -> Context:
        """The current context."""
        return current_context()

    @property
    def _device(self) -> Any:
        return _device_of(self.device_type, self.device_id)

    @property
    def _is_gpu(self) -> bool:
        """Whether its device really is one."""
        return self.device_type == "gpu" and not _virtual_gpus()

    def empty_cache(self) -> None:
        """A performance hint without effect: JAX manages device memory."""

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Context)
            and self.device_id == other.device_id
            and self.device_typeid == other.device_typeid
        )

    def __hash__(self) -> int:
        return self.device_id * 8 + self.device_typeid

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __reduce__(self) -> tuple[Any, ...]:
        # Under the alias the class goes by MXNet's path, which a process without the alias could not import.
        return cpu, (), vars(self)

    def __enter__(self) -> Context:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])


_entered: ContextVar[tuple[Context, ...]] = ContextVar("contexts", default=(Context("cpu"),))


def _virtual_gpus() -> int:
    return int(os.environ.get(_VIRTUAL_GPUS, 0))


def _use_virtual_gpus(count: int) -> None:
    """Have ``gpu(i)`` mean a CPU device, here and in the processes that this one starts. JAX must not have started."""
    devices = max(count, jax.config.values["jax_num_cpu_devices"])
    os.environ.update({_VIRTUAL_GPUS: str(count), "JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"})
    jax.config.update("jax_num_cpu_devices", devices)
    jax.config.update("jax_platforms", "cpu")


def _local_devices(backend: str) -> list[Any]:
    if backend == "gpu" and (count := _virtual_gpus()):
        return _local_devices("cpu")[:count]
    # JAX raises only once for a backend that fails to start, and then carries on with the CPUs. So that must come out.
    jax.devices()
    try:
        return jax.local_devices(backend=backend)
    except RuntimeError:
        _report_quiet_failure()
        return []


@functools.cache
def _report_quiet_failure() -> None:
    """Warn of a GPU backend whose failure JAX has only noted."""
    for name in ("cuda", "rocm"):
        try:
            jax.devices(name)
        except RuntimeError as error:
            if "failed to initialize" in str(error):
                warnings.warn(f"The GPUs cannot be used. {error}", RuntimeWarning, stacklevel=4)


@functools.cache
def _device_of(device_type: str, device_id: int) -> Any:
    if device_type != "gpu":
        devices = jax.local_devices(backend="cpu")
        return devices[device_id % len(devices)]
    devices = _local_devices("gpu")
    if 0 <= device_id < len(devices):
        return devices[device_id]
    if _virtual_gpus():
        raise OperatorError(f"gpu({device_id}) is not among the {len(devices)} virtual GPUs. Raise --virtual-gpus.")
    cure = (
        f"JAX sees only {len(devices)}; check CUDA_VISIBLE_DEVICES"
        if devices
        else 'JAX sees no GPU. Install its support with `pip install "jax[cuda12]"`, or use cpu()'
    )
    raise OperatorError(f"gpu({device_id}) is not available: {cure}.")


def _context_of(device: Any) -> Context:
    kind = "gpu" if device.platform != "cpu" or (_virtual_gpus() and device in _local_devices("gpu")) else "cpu"
    return Context(kind, _local_devices(kind).index(device))


def _as_context(ctx: Any) -> Context:
    """``ctx`` itself, the context that it spells, or the current one for None."""
    if isinstance(ctx, Context):
        return ctx
    if ctx is None:
        return _entered.get()[-1]
    if isinstance(ctx, str):
        kind, _, number = ctx.rstrip(")").partition("(")
        return Context(kind, int(number or 0))
    raise TypeError(f"ctx must be one Context, such as cpu() or gpu(0), not {ctx!r}.")


def cpu(device_id: int = 0) -> Context:
    """A CPU context."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """A CPU context under MXNet's label for page-locked memory."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """A GPU context. Putting an array on a GPU that does not exist is an error."""
    return Context("gpu", device_id)


def num_gpus() -> int:
    """How many GPUs this process can use. If they fail to start, that is raised, or given as a warning."""
    return len(_local_devices("gpu"))


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The free and the total bytes of the memory that JAX may use on one GPU. A virtual one shares the machine's."""
    stats = gpu(device_id)._device.memory_stats()
    if _virtual_gpus():
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _virtual_gpus()
        used = sum(array.nbytes for array in jax.live_arrays() if array.devices() == {gpu(device_id)._device})
        return max(total - used, 0), total
    return stats["bytes_limit"] - stats["bytes_in_use"], stats["bytes_limit"]


def current_context() -> Context:
    """Where this thread's new arrays go: ``cpu(0)``, unless inside ``with ctx:``."""
    return _entered.get()[-1]


# Gluon 2's names.
Device = Context
current_device = current_context
