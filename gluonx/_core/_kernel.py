"""A pure function, compiled once to run alone and once to run with its backward pass."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import jax

from .._compiler import CpuJit, Mask, PlacedJit, by_rows, forward_pass, scatter
from ._cache import Cache, renamed
from ._debugging import names_count
from ._meshes import off_mesh
from ._pending import Operand
from ._types import Compiled, Results, ResultTypes, Shaped
from ._warming import Warming

T = TypeVar("T")
# From the residuals and the outputs' gradients (None for zeros) to the gradients of the tracked operands.
Backward: TypeAlias = Callable[..., Sequence[jax.Array]]
# A recorded call's results, its backward pass, and the residuals for that.
Recording: TypeAlias = tuple[Results, Backward, list[Operand]]
# A forward program: it returns outputs, updates, saved residuals and a ``Pullback``.
Recorder: TypeAlias = "Compiled[tuple[Sequence[jax.Array], Sequence[jax.Array], list[jax.Array], Pullback]]"


class Kernel:
    """``function(*operands)`` gives ``(outputs, updates)``. Gradients flow through the outputs only.

    It is meant for one set of shapes, and its executables live as long as it does. See ``SharedKernel`` for many.

    Args:
        wide: Whether it needs 64-bit types even when no operand has one.
        options: XLA options for the CPU. Giving any also turns on the CPU rewrite of convolutions.
        calls_back: Whether it calls Python code that starts computations of its own, as a ``CustomOp`` does.
        is_quick: Whether compiling it sooner matters more than the speed of its code.
    """

    # The name of the kernel whose `derivative` it is, if any.
    derived_from: str | None = None

    def __init__(
        self,
        name: str,
        function: Callable[..., Results],
        wide: bool = False,
        options: Mapping[str, object] | None = None,
        calls_back: bool = False,
        is_quick: bool = False,
    ) -> None:
        self.name = name
        self.function = function
        self.wide = wide
        self.options = options
        self.calls_back = calls_back
        self.is_quick = is_quick
        self.has_own_names = names_count()  # if not, it may serve other layers than those that its code names
        self._variants: dict[Hashable, Any] = {}

    def with_function(self, function: Callable[..., Results], name: str | None = None) -> Kernel:
        """A kernel with the settings of this one."""
        return Kernel(name or self.name, function, self.wide, self.options, self.calls_back, self.is_quick)

    def quick(self, is_quick: bool = True) -> Kernel:
        """The same kernel, with that for ``is_quick``."""
        return Kernel(self.name, self.function, self.wide, self.options, self.calls_back, is_quick)

    def variant(self, key: Hashable, make: Callable[[], T], operands: Sequence[object] = ()) -> T:
        """Memoize ``make()``, such as a compiled program, under ``key`` and for the shapes of ``operands``."""
        found = self._variants.get(key)
        return self._variants.setdefault(key, make()) if found is None else found

    def compile(self, function: Callable[..., T], name: str, any_layout: int | None = None) -> Compiled[T]:
        """Jit one of its programs. XLA picks the layout of result ``any_layout``, which only backward reads."""
        function = renamed(function, name)
        is_for_cpu = self.options is not None or jax.default_backend() == "cpu"
        if is_for_cpu:
            return CpuJit(function, self.options, any_layout, self._hurries())
        return PlacedJit(function, function)

    def _hurries(self) -> bool:
        return self.is_quick

    def _compile_alone(self) -> Compiled[Results]:
        return self.compile(self.function, self.name)

    def run(self, operands: Sequence[Operand]) -> Results:
        """Run it, and keep nothing for backward."""
        results = self.variant("alone", self._compile_alone, operands)(*operands)
        return _awaited(results) if self.calls_back else results

    def in_place(self, operands: Sequence[Shaped | Operand]) -> Callable[..., Sequence[jax.Array]]:
        """The program ``([first operand], *others) -> outputs``, which donates the first operand."""

        def run(donated: list[jax.Array], *others: jax.Array) -> Sequence[jax.Array]:
            return self.function(*donated, *others)[0]

        return self.variant("in place", lambda: jax.jit(renamed(run, self.name), donate_argnums=0), operands)

    def is_cold(self, operands: Sequence[Operand]) -> bool:
        """Whether ``run`` would do without compiled code."""
        program = self.variant("alone", self._compile_alone, operands)
        return isinstance(program, Warming) and program.is_cold(*operands)

    @off_mesh
    def result_types(self, operands: Sequence[Shaped | Operand]) -> ResultTypes:
        """The shapes and dtypes of the outputs and updates. The operands' values are not read."""
        types = list(map(_abstract, operands))
        key = (*types, *map(type, types))  # 0 == 0.0, so the classes tell the numbers apart
        return self.variant(key, lambda: self.variant("alone", self._compile_alone, operands).eval_shape(*types))

    def record(self, operands: Sequence[Operand], tracked: Mask, tables: tuple[int, ...] = ()) -> Recording:
        """Run it, and keep what backward needs for the gradients of the ``tracked`` operands.

        Of those gradients, the ones at the positions ``tables`` come as ``Rows`` if they can.
        """
        recorder = self.recorder(operands, tracked, tables)
        outputs, updates, saved, pullback = recorder(*operands)
        pool = (*operands, *outputs, *saved)
        residuals = [pool[source] for source in pullback.sources]
        backward = pullback.run
        if self.calls_back:
            return _awaited((outputs, updates)), lambda *given: _awaited(backward(*given)), residuals
        return (outputs, updates), backward, residuals

    def recorder(self, operands: Sequence[Shaped | Operand], tracked: Mask, tables: tuple[int, ...] = ()) -> Recorder:
        """The compiled forward program of a recorded call."""
        key = ("by rows", tracked, tables) if tables else tracked
        return self.variant(key, lambda: self._compile_recorder(tracked, tables), operands)

    def _compile_recorder(self, tracked: Mask, tables: tuple[int, ...]) -> Recorder:
        backward_programs = []  # keeps them alive with the forward program, as ``Pullback`` does not
        twin = self.with_function(self.function)  # this kernel keeps `forward`, so it must not be kept by it

        def forward(*values: jax.Array) -> tuple[Sequence[jax.Array], Sequence[jax.Array], list[jax.Array], Pullback]:
            found = forward_pass(twin.function, values, tracked)
            backward = twin.compile(_with_rows(found.backward, tables), f"{twin.name}_backward")
            backward_programs.append(backward)
            return found.outputs, found.updates, found.saved, Pullback(backward, found.sources)

        return self.compile(forward, f"{self.name}_forward", any_layout=2)

    def derivative(self, operands: Sequence[Operand], tracked: Mask, present: Mask) -> Kernel:
        """Its VJP as a kernel: ``(*operands, *gradients of present outputs) -> gradients of tracked operands``."""

        def gradients(*values: jax.Array) -> Results:
            own, given = values[: len(tracked)], values[len(tracked) :]
            found = forward_pass(self.function, own, tracked)
            return found.backward(found.residuals(own), scatter([None] * len(present), present, given)), ()

        def make() -> Kernel:
            kernel = self.with_function(gradients, f"{self.name}_gradient")
            kernel.derived_from = self.derived_from or self.name
            return kernel

        return self.variant((tracked, present), make, operands)


def _with_rows(backward: Backward, tables: tuple[int, ...]) -> Callable[..., Any]:
    return (lambda *given: by_rows(lambda: backward(*given), tables)) if tables else backward


_FEW_PROGRAMS = 8
_CACHES: defaultdict[str, Cache[Any]] = defaultdict(Cache)


class SharedKernel(Kernel):
    """A kernel that outlives any network and is called with any shapes, as an operator's is.

    A single ``jit`` would keep an executable for each shape forever. So each set of shapes has its own ``jit``, in a
    bounded cache that all kernels of this name share. It is compiled only when it is needed: see ``Warming``.
    """

    def with_function(self, function: Callable[..., Results], name: str | None = None) -> Kernel:
        return SharedKernel(name or self.name, function, self.wide, self.options, self.calls_back)

    def compile(self, function: Callable[..., T], name: str, any_layout: int | None = None) -> Compiled[T]:
        compiled = super().compile(function, name, any_layout)
        return Warming(function, compiled) if self.options is None else compiled

    def _hurries(self) -> bool:
        # A simple operator runs as fast either way. A loop does not, so it waits until it has met many shapes.
        return self.options is None or len(_CACHES[self.name]) > _FEW_PROGRAMS

    def variant(self, key: Hashable, make: Callable[[], T], operands: Sequence[object] = ()) -> T:
        cache = _CACHES[self.name]
        key = (self, key, *[getattr(operand, "shape", None) for operand in operands])
        return cache.get(key) or cache.add(key, make())


class InlineKernel(Kernel):
    """A kernel that runs only once, so compiling it would not pay."""

    def compile(self, function: Callable[..., T], name: str, any_layout: int | None = None) -> Compiled[T]:
        return function  # type: ignore[return-value]  # it is only called, never lowered

    def result_types(self, operands: Sequence[Shaped | Operand]) -> ResultTypes:
        return jax.eval_shape(self.function, *map(_abstract, operands))

    def record(self, operands: Sequence[Operand], tracked: Mask, tables: tuple[int, ...] = ()) -> Recording:
        # JAX refuses to run both a function and its custom rule in one call, so backward redoes the forward pass.
        def backward(saved: Sequence[jax.Array], heads: Sequence[jax.Array | None]) -> Sequence[jax.Array]:
            found = forward_pass(self.function, saved, tracked)
            return found.backward(found.residuals(saved), heads)

        return self.function(*operands), backward, list(operands)


@jax.tree_util.register_static
class Pullback:
    """A compiled backward pass, and its ``ForwardPass.sources``. The forward program returns it as a static pytree.

    JAX's own caches keep thousands of those, so it refers to the executable weakly.
    """

    def __init__(self, run: Compiled[Sequence[jax.Array]], sources: list[int]) -> None:
        self._run = weakref.ref(run)
        self.sources = sources

    @property
    def run(self) -> Compiled[Sequence[jax.Array]]:
        return self._run()  # type: ignore[return-value]  # the forward program keeps it alive


def _abstract(operand: Any) -> Hashable:
    """An array's shape and dtype, or the zero of a Python number's type."""
    return jax.ShapeDtypeStruct(operand.shape, operand.dtype) if hasattr(operand, "shape") else type(operand)()


def _awaited(results: T) -> T:
    """Wait for a program that calls back. Later work would fill XLA's queue, and the callback's own would never run."""
    # Tracers are skipped: each would build an error message by searching the whole trace, which JAX then discards.
    jax.block_until_ready([x for x in jax.tree.leaves(results) if not isinstance(x, jax.core.Tracer)])
    return results


def without_updates(function: Callable[..., Sequence[jax.Array]]) -> Callable[..., Results]:
    """A function that gives a list of outputs, as a kernel's function."""
    return lambda *operands: (function(*operands), ())


def simple_kernel(name: str, function: Callable[..., jax.Array], wide: bool = False) -> Kernel:
    """A shared kernel with one output and no updates."""
    return SharedKernel(name, lambda *operands: ((function(*operands),), ()), wide)
