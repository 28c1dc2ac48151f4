"""The custom call: putting one into a program, and serving it through XLA's foreign function interface."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p

import jax
import numpy as np

from ._plans import Plan, plan_of
from ._threads import routed

_TARGET = "gluonx_onednn_convolution"
# The leading fields of the structures in jaxlib's xla/ffi/api/c_api.h, which versions 0.3 to 0.5 lay out alike.
_VERSION = (0, 3)
_HEADER = (("size", c_size_t), ("extension", c_void_p))
_LIST = (*_HEADER, ("count", c_int64), ("types", c_void_p))
_METADATA, _RESOURCE_EXHAUSTED, _INTERNAL = 1, 8, 13


class _Metadata(ctypes.Structure):
    _fields_ = (("own_size", c_size_t), *_HEADER, ("version", c_int * 2), ("traits", ctypes.c_uint32))


class _Extension(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("type", c_int), ("next", c_void_p), ("metadata", POINTER(_Metadata)))


class _Error(ctypes.Structure):
    _fields_ = (*_HEADER, ("message", c_char_p), ("code", c_int))


class _Api(ctypes.Structure):
    _fields_ = (
        *_HEADER,
        ("version", c_void_p * 3),
        ("internal", c_void_p),
        ("create_error", ctypes.PYFUNCTYPE(c_void_p, POINTER(_Error))),
    )


class _Buffer(ctypes.Structure):
    _fields_ = (*_HEADER, ("dtype", c_int), ("data", c_void_p), ("rank", c_int64), ("shape", POINTER(c_int64)))


class _Buffers(ctypes.Structure):
    _fields_ = (*_LIST, ("items", POINTER(POINTER(_Buffer))))


class _Text(ctypes.Structure):
    _fields_ = (("start", c_void_p), ("length", c_size_t))


class _Attributes(ctypes.Structure):
    _fields_ = (*_LIST, ("names", c_void_p), ("items", POINTER(POINTER(_Text))))


class _Frame(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("extension", POINTER(_Extension)),
        ("api", POINTER(_Api)),
        ("context", c_void_p),
        ("stage", c_int),
        ("operands", _Buffers),
        ("results", _Buffers),
        ("attributes", _Attributes),
    )


# A convolution takes all the cores, so two at once would gain nothing.
_running = threading.Lock()
_handlers: list[object] = []  # XLA keeps only their addresses
_registering = threading.Lock()


def _serve(address: int) -> int | None:
    """Run the call whose frame is at ``address``. The result is an error for XLA to raise, or None."""
    frame = _Frame.from_address(address)
    try:
        if frame.extension and frame.extension[0].type == _METADATA:
            metadata = frame.extension[0].metadata[0]
            metadata.version, metadata.traits = _VERSION, 0
            return None
        text, operands, results = frame.attributes.items[0][0], frame.operands.items, frame.results.items
        plan, workspace = plan_of(ctypes.string_at(text.start, text.length)), results[1][0]
        # The workspace's size is part of a program, so the compilation cache never gives one that fails here.
        if plan is None or plan.workspace > workspace.shape[0]:
            raise RuntimeError("the program was compiled for another machine or number of threads")
        with _running:
            plan.run(operands[0][0].data, operands[1][0].data, results[0][0].data, workspace.data)
        return None
    except BaseException as error:  # ctypes would print it, and hand XLA an arbitrary pointer
        code = _RESOURCE_EXHAUSTED if isinstance(error, MemoryError) else _INTERNAL
        message = f"A oneDNN convolution failed: {error!r}. GLUONX_ONEDNN=0 turns oneDNN off."
        return frame.api[0].create_error(_Error(ctypes.sizeof(_Error), None, message.encode(), code))


@functools.cache
def _register(threads: int) -> None:
    _handlers.append(ctypes.CFUNCTYPE(c_void_p, c_void_p)(routed(_serve, threads)))
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(_handlers[-1]), platform="cpu")


def has_called_onednn() -> bool:
    """Whether any program of this process has such a call."""
    return bool(_handlers)


def call(plan: Plan, first: jax.Array, second: jax.Array, shape: Sequence[int]) -> jax.Array:
    """The result of a plan, as it is stored. The workspace is a second result, so XLA allocates and counts it."""
    with _registering:
        _register(plan.threads)
    types = jax.ShapeDtypeStruct(shape, first.dtype), jax.ShapeDtypeStruct((plan.workspace,), np.uint8)
    result, _ = jax.ffi.ffi_call(_TARGET, types)(first, second, problem=plan.text.decode())
    varying = tuple(jax.typeof(first).manual_axis_type.varying)  # in a `shard_map`
    return jax.lax.pcast(result, varying, to="varying") if varying else result
