"""The oneDNN primitives that compute a problem."""

from __future__ import annotations

import ctypes
import enum
import functools
import math
import weakref
from collections.abc import Iterable
from ctypes import c_void_p

from ._library import Library, check, library
from ._problem import Problem, View, needs_blocks, needs_float32

_MOST_PLANS = 2048
_ALIGNMENT = 64
# Less work than this for each thread takes about a millisecond, for which the GIL is kept.
_BRIEF_PRODUCTS = 5e7

# Values from dnnl_types.h.
_TYPES = {"bfloat16": 2, "float32": 3}
_TRAINING, _DIRECT, _ANY_FORMAT, _USER_SCRATCHPAD = 64, 1, 1, 1
_QUERY_NAME, _QUERY_ARGUMENT = 8, 255
_SRC, _DST, _WEIGHTS, _SCRATCHPAD, _DIFF = 1, 17, 33, 80, 128
# The roles of the two operands and the result.
_ROLES = {
    "y": (_SRC, _WEIGHTS, _DST),
    "dx": (_DIFF + _DST, _WEIGHTS, _DIFF + _SRC),
    "dw": (_SRC, _DIFF + _DST, _DIFF + _WEIGHTS),
}


class Grade(enum.IntEnum):
    """What oneDNN computes a problem with, from the fastest to the slowest."""

    DIRECT = enum.auto()  # a kernel that was written for such a problem, channels last
    PADDED = enum.auto()  # a kernel whose vectors the channels do not fill, or that needs its data reordered
    PATCHES = enum.auto()  # a matrix product for each group
    UNUSABLE = enum.auto()  # the reference loops, or a kernel that is faulty


class _Argument(ctypes.Structure):
    _fields_ = (("role", ctypes.c_int), ("memory", c_void_p))


def _dims(values: Iterable[int]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * 12)(*values)


def _arguments(memories: dict[int, c_void_p]) -> ctypes.Array[_Argument]:
    return (_Argument * len(memories))(*(_Argument(*pair) for pair in memories.items()))


def _with_two_axes(problem: Problem) -> Problem:
    views = problem.x, problem.w, problem.y
    x, w, y = (View((*shape[:-1], 1, shape[-1]), (*steps[:-1], 1, steps[-1])) for shape, steps in views)
    geometry = (1, *problem.stride), (1, *problem.dilation), (0, *problem.before)
    return Problem(problem.kind, problem.dtype, x, w, y, *geometry)


def _destroy(dnnl: Library, owned: list[tuple[str, c_void_p]]) -> None:
    for kind, handle in reversed(owned):
        getattr(dnnl.quick, f"dnnl_{kind}_destroy")(handle)


class Plan:
    """A convolution between reorders of those arrays that are not stored as it wants them.

    It allocates no array: the reordered ones and oneDNN's scratchpad are parts of a workspace of ``workspace`` bytes.
    """

    def __init__(self, dnnl: Library, problem: Problem) -> None:
        self._dnnl, self.text, self.threads = dnnl, problem.text(), dnnl.threads
        self._owned: list[tuple[str, c_void_p]] = []
        # A call in progress refers to the plan, so eviction destroys nothing that is in use.
        weakref.finalize(self, _destroy, dnnl, self._owned).atexit = False
        self._attributes = self._create("primitive_attr", "primitive_attr_create")
        check(dnnl.quick.dnnl_primitive_attr_set_scratchpad_mode(self._attributes, _USER_SCRATCHPAD), "set_scratchpad")
        self._type = _TYPES[problem.dtype]
        if len(problem.stride) == 1:  # the depthwise kernels need two spatial axes
            problem = _with_two_axes(problem)
        x, w, y = problem.x, problem.w, problem.y
        self._is_brief = math.prod((*y.shape, *w.shape[2:])) < _BRIEF_PRODUCTS * dnnl.threads
        w = w if w.shape[0] > 1 else View(w.shape[1:], w.strides[1:])

        convolution = self._convolution(problem, self._channels_last(x), self._free(w), self._channels_last(y))
        self.grade = Grade.UNUSABLE if needs_blocks(problem) else self._grade(convolution, problem)
        if self.grade >= Grade.PATCHES:  # some kernels exist only for layouts that have blocks of channels
            blocked = self._convolution(problem, self._free(x), self._free(w), self._free(y))
            if (grade := max(self._grade(blocked, problem), Grade.PADDED)) < self.grade:
                convolution, self.grade = blocked, grade

        self.workspace = _ALIGNMENT
        self._places: list[tuple[c_void_p, int, int]] = []  # a memory, the buffer that it is in, and its offset
        steps: list[tuple[c_void_p, dict[int, c_void_p]]] = []
        after, memories = [], {}
        views = {"y": (x, w, y), "dx": (y, w, x), "dw": (x, y, w)}[problem.kind]
        for buffer, (role, view) in enumerate(zip(_ROLES[problem.kind], views, strict=True)):
            given, wanted = self._strided(view), self._described(convolution, role)
            memories[role] = stored = self._memory(given, buffer)
            if not dnnl.quick.dnnl_memory_desc_equal(given, wanted):
                memories[role] = self._temporary(wanted)
                if buffer < 2:
                    steps.append((self._reorder(given, wanted), {_SRC: stored, _DST: memories[role]}))
                else:
                    after.append((self._reorder(wanted, given), {_SRC: memories[role], _DST: stored}))
        self._main = len(steps)
        self._steps = [*steps, (convolution, memories), *after]
        for descriptor, arguments in self._steps:
            if dnnl.quick.dnnl_memory_desc_get_size(scratchpad := self._described(descriptor, _SCRATCHPAD)):
                arguments[_SCRATCHPAD] = self._temporary(scratchpad)
        self._primitives: list[tuple[c_void_p, ctypes.Array[_Argument]]] = []

    def _create(self, kind: str, name: str, *arguments: object) -> c_void_p:
        handle = self._dnnl.create(name, *arguments)
        self._owned.append((kind, handle))
        return handle

    def _strided(self, view: View) -> c_void_p:
        details = len(view.shape), _dims(view.shape), self._type, _dims(view.strides)
        return self._create("memory_desc", "memory_desc_create_with_strides", *details)

    def _channels_last(self, view: View) -> c_void_p:
        _, channels, *space = view.shape
        strides = [channels * math.prod(space[axis:]) for axis in range(len(space) + 1)]
        return self._strided(View(view.shape, (strides[0], 1, *strides[1:])))

    def _free(self, view: View) -> c_void_p:
        details = len(view.shape), _dims(view.shape), self._type, _ANY_FORMAT
        return self._create("memory_desc", "memory_desc_create_with_tag", *details)

    def _convolution(self, problem: Problem, x: c_void_p, w: c_void_p, y: c_void_p) -> c_void_p:
        after = [max(0, margin) for margin in problem.after()]
        geometry = list(map(_dims, (problem.stride, [gap - 1 for gap in problem.dilation], problem.before, after)))

        def create(name: str, *arguments: object) -> c_void_p:
            name = f"convolution_{name}_primitive_desc_create"
            return self._create("primitive_desc", name, self._dnnl.engine, *arguments, self._attributes)

        # Not the automatic algorithm: Winograd's would spread a NaN beyond its window.
        if problem.kind == "y":
            return create("forward", _TRAINING, _DIRECT, x, w, None, y, *geometry)
        if problem.kind == "dx":
            return create("backward_data", _DIRECT, x, w, y, *geometry, None)
        return create("backward_weights", _DIRECT, x, w, None, y, *geometry, None)

    def _reorder(self, source: c_void_p, target: c_void_p) -> c_void_p:
        arguments = source, self._dnnl.engine, target, self._dnnl.engine, self._attributes
        return self._create("primitive_desc", "reorder_primitive_desc_create", *arguments)

    def _grade(self, descriptor: c_void_p, problem: Problem) -> Grade:
        found = ctypes.c_char_p()
        check(self._dnnl.quick.dnnl_primitive_desc_query(descriptor, _QUERY_NAME, 0, ctypes.byref(found)), "query")
        name = (found.value or b"").decode().removeprefix("x64:")
        if name.startswith(("ref", "gemm")):
            return Grade.UNUSABLE if name.startswith("ref") else Grade.PATCHES
        return Grade.PADDED if problem.w.shape[0] > 1 == problem.w.shape[2] and "_dw" not in name else Grade.DIRECT

    def _described(self, descriptor: c_void_p, role: int) -> c_void_p:
        return c_void_p(self._dnnl.quick.dnnl_primitive_desc_query_md(descriptor, _QUERY_ARGUMENT, role))

    def _memory(self, described: c_void_p, buffer: int, offset: int = 0) -> c_void_p:
        memory = self._create("memory", "memory_create", described, self._dnnl.engine, None)
        self._places.append((memory, buffer, offset))
        return memory

    def _temporary(self, described: c_void_p) -> c_void_p:
        memory = self._memory(described, 3, self.workspace - _ALIGNMENT)
        size = self._dnnl.quick.dnnl_memory_desc_get_size(described)
        self.workspace += size + -size % _ALIGNMENT
        return memory

    def run(self, first: int, second: int, result: int, workspace: int) -> None:
        """Compute it on the arrays at these addresses. Only one thread at a time may run any plan."""
        dnnl, buffers = self._dnnl, (first, second, result, workspace + -workspace % _ALIGNMENT)
        with dnnl.own_threads():
            # Machine code is made only now, since the memory planner traces programs that never run.
            self._primitives = self._primitives or [
                (self._create("primitive", "primitive_create", descriptor), _arguments(used))
                for descriptor, used in self._steps
            ]
            for memory, buffer, offset in self._places:
                check(dnnl.quick.dnnl_memory_set_data_handle(memory, c_void_p(buffers[buffer] + offset)), "set_data")
            for step, (primitive, arguments) in enumerate(self._primitives):
                functions = dnnl.slow if step == self._main and not self._is_brief else dnnl.quick
                check(functions.dnnl_primitive_execute(primitive, dnnl.stream, len(arguments), arguments), "execute")


@functools.lru_cache(_MOST_PLANS)
def plan_of(text: bytes) -> Plan | None:
    """The plan for a ``Problem``'s text, or None if oneDNN is absent or cannot do it."""
    dnnl = library()
    problem = Problem.from_text(text)
    if dnnl is None or needs_float32(problem):
        return None
    try:
        with dnnl.own_threads():
            return Plan(dnnl, problem)
    except NotImplementedError:
        return None
