"""A pure function, compiled once to run alone and once to run with its backward pass."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import jax

from .._compiler import CpuJit, Mask, forward_pass, scatter
from ._cache import Cache, renamed
from ._pending import Value

T = TypeVar("T")
Results: TypeAlias = tuple[Sequence[Value], Sequence[Value]]


class Kernel:
    """``function(*operands)`` gives ``(outputs, updates)``. Gradients flow through the outputs only.

    It serves one set of shapes, and its executables live as long as it does. ``SharedKernel`` serves any shapes.

    Args:
        wide: Whether it needs 64-bit types even when no operand has one.
        options: For the CPU's compiler. With them, convolutions are also rewritten for it.
        calls_back: Whether it calls Python code that starts computations of its own, as a ``CustomOp`` does.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Results],
        wide: bool = False,
        options: Mapping[str, object] | None = None,
        calls_back: bool = False,
    ) -> None:
        self.name = name
        self.function = function
        self.wide = wide
        self.options = options
        self.calls_back = calls_back
        self._variants: dict[Hashable, Any] = {}

    def with_function(self, function: Callable[..., Results], name: str | None = None) -> Kernel:
        """A kernel with the settings of this one."""
        return Kernel(name or self.name, function, self.wide, self.options, self.calls_back)

    def variant(self, key: Hashable, make: Callable[[], T], operands: Sequence[Value] = ()) -> T:
        """Something derived from this kernel for the shapes of ``operands``, which ``make`` builds the first time."""
        found = self._variants.get(key)
        return self._variants.setdefault(key, make()) if found is None else found

    def compile(self, function: Callable[..., Any], name: str, any_layout: int | None = None) -> Any:
        """Compile one of this kernel's programs. Its result ``any_layout`` is only for another of them to read."""
        function = renamed(function, name)
        return jax.jit(function) if self.options is None else CpuJit(function, self.options, any_layout)

    def _compile_alone(self) -> Any:
        return self.compile(self.function, self.name)

    def run(self, operands: Sequence[Value]) -> Results:
        """Run it, and keep nothing for backward."""
        results = self.variant("alone", self._compile_alone, operands)(*operands)
        return _awaited(results) if self.calls_back else results

    def in_place(self, operands: Sequence[Value]) -> Callable[..., Sequence[jax.Array]]:
        """The program from ``[first operand]`` and the others to the outputs, which donates the first."""

        def run(donated: list[jax.Array], *others: jax.Array) -> Sequence[jax.Array]:
            return self.function(*donated, *others)[0]

        return self.variant("in place", lambda: jax.jit(renamed(run, self.name), donate_argnums=0), operands)

    def result_types(self, operands: Sequence[Value]) -> Results:
        """The shapes and dtypes of the outputs and updates. Of array operands it reads only the same."""
        types = [jax.ShapeDtypeStruct(x.shape, x.dtype) if hasattr(x, "shape") else type(x)() for x in operands]
        key = (*types, *map(type, types))
        return self.variant(key, lambda: self.variant("alone", self._compile_alone, operands).eval_shape(*types))

    def record(self, operands: Sequence[Value], tracked: Mask) -> tuple[Results, Callable[..., Any], list[Value]]:
        """Run it. Also give ``backward(residuals, heads)`` for the ``tracked`` operands, and those residuals."""
        recorder = self.recorder(operands, tracked)
        outputs, updates, saved, pullback = recorder(*operands)
        pool = (*operands, *outputs, *saved)
        residuals = [pool[source] for source in pullback.sources]
        backward = pullback.run
        if self.calls_back:
            return _awaited((outputs, updates)), lambda *given: _awaited(backward(*given)), residuals
        return (outputs, updates), backward, residuals

    def recorder(self, operands: Sequence[Value], tracked: Mask) -> Any:
        """The compiled forward program of a recorded call. It gives outputs, updates, residuals and a ``Pullback``."""
        return self.variant(tracked, lambda: self._compile_recorder(tracked), operands)

    def _compile_recorder(self, tracked: Mask) -> Any:
        backward_programs = []  # they live as long as the forward program

        def forward(*values: Value) -> tuple[Any, ...]:
            found = forward_pass(self.function, values, tracked)
            backward = self.compile(found.backward, f"{self.name}_backward")
            backward_programs.append(backward)
            return found.outputs, found.updates, found.saved, Pullback(backward, found.sources)

        return self.compile(forward, f"{self.name}_forward", any_layout=2)

    def derivative(self, operands: Sequence[Value], tracked: Mask, present: Mask) -> Kernel:
        """The kernel from the operands and the ``present`` outputs' gradients to the ``tracked`` operands' ones."""

        def gradients(*values: Value) -> Results:
            own, given = values[: len(tracked)], values[len(tracked) :]
            found = forward_pass(self.function, own, tracked)
            return found.backward(found.residuals(own), scatter([None] * len(present), present, given)), ()

        return self.variant(
            (tracked, present), lambda: self.with_function(gradients, f"{self.name}_gradient"), operands
        )


_CACHES: defaultdict[str, Cache[Any]] = defaultdict(Cache)


class SharedKernel(Kernel):
    """A kernel that outlives any network and meets any shapes, as an operator's does.

    One ``jit`` would keep an executable for each shape for good. So each set of shapes has a ``jit`` of its own, in a
    cache that all kernels of this name share.
    """

    def variant(self, key: Hashable, make: Callable[[], T], operands: Sequence[Value] = ()) -> T:
        cache = _CACHES[self.name]
        key = (self, key, *[getattr(operand, "shape", None) for operand in operands])
        return cache.get(key) or cache.add(key, make())


class InlineKernel(Kernel):
    """A kernel that is not compiled, because it will not be met again."""

    def compile(self, function: Callable[..., Any], name: str, any_layout: int | None = None) -> Any:
        return function

    def result_types(self, operands: Sequence[Value]) -> Results:
        return jax.eval_shape(self.function, *(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands))

    def record(self, operands: Sequence[Value], tracked: Mask) -> tuple[Results, Callable[..., Any], list[Value]]:
        # JAX refuses to have both a function and its custom rule run in one call, so backward starts from the operands.
        def backward(saved: Sequence[Value], heads: Sequence[Value | None]) -> Sequence[Value]:
            found = forward_pass(self.function, saved, tracked)
            return found.backward(found.residuals(saved), heads)

        return self.function(*operands), backward, list(operands)


@jax.tree_util.register_static
class Pullback:
    """A compiled backward pass, and where its residuals are. It leaves the forward program as a static result.

    JAX's own caches keep thousands of those, so it must not keep the executable alive.
    """

    def __init__(self, run: Any, sources: list[int]) -> None:
        self._run = weakref.ref(run)
        self.sources = sources

    @property
    def run(self) -> Any:
        return self._run()


def _awaited(results: T) -> T:
    """Wait for a program that calls back. Later work would fill XLA's queue, and the callback's own would never run."""
    # Asked to wait, a tracer writes an error that searches the whole trace, and JAX then drops it.
    jax.block_until_ready([x for x in jax.tree.leaves(results) if not isinstance(x, jax.core.Tracer)])
    return results


def without_updates(function: Callable[..., Sequence[Value]]) -> Callable[..., Results]:
    """A function that gives a list of outputs, as a kernel's function."""
    return lambda *operands: (function(*operands), ())


def simple_kernel(name: str, function: Callable[..., Value], wide: bool = False) -> Kernel:
    """A shared kernel with one output and no updates."""
    return SharedKernel(name, lambda *operands: ((function(*operands),), ()), wide)
