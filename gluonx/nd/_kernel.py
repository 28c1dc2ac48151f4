"""A pure function, compiled once to run alone and once to run with its backward pass."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

from .._cpu import Tuned
from .._dtypes import FLOATS

Value: TypeAlias = Any  # a jax.Array, a tracer, a Python number or a random key's words
Mask: TypeAlias = tuple[bool, ...]
Results: TypeAlias = tuple[Sequence[Value], Sequence[Value]]

# Set once compiled code may call back into Python, where a CustomOp starts computations of its own.
CALLS_BACK = threading.Event()


def paced(results: Any) -> Any:
    """A kernel's results, waited for if it may call back. Later work would fill XLA's queue and lock that call out."""
    if CALLS_BACK.is_set():
        # Asked to wait, a tracer writes an error that searches the whole trace, and JAX then drops it.
        jax.block_until_ready([x for x in jax.tree.leaves(results) if not isinstance(x, jax.core.Tracer)])
    return results


class Kernel:
    """``function(*operands)`` gives ``(outputs, updates)``. Gradients flow through the outputs only.

    ``wide`` says that it needs 64-bit types even when no operand has one. ``options`` are for the CPU's compiler;
    with them, convolutions are also rewritten for it.
    """

    def __init__(self, name: str, function: Callable[..., Results], wide: bool = False, options: Any = None) -> None:
        function.__name__ = name
        self.name = name
        self.function = function
        self.wide = wide
        self.options = options
        self.run = self.compile(function)
        self._recorders: dict[Mask, Callable[..., Any]] = {}
        self._variants: dict[Any, Any] = {}

    def compile(self, function: Callable[..., Any], unordered: int | None = None) -> Any:
        """Compile one of this kernel's programs. Its result ``unordered`` is only for another of them to read."""
        return jax.jit(function) if self.options is None else Tuned(function, self.options, unordered)

    def variant(self, key: Any, make: Callable[[], Any]) -> Any:
        """Something derived from this kernel, which ``make`` builds the first time."""
        if key not in self._variants:
            self._variants[key] = make()
        return self._variants[key]

    def result_types(self, operands: Sequence[Value]) -> Results:
        """The shapes and dtypes of the outputs and updates. Of array operands it reads only the same."""
        types = [jax.ShapeDtypeStruct(x.shape, x.dtype) if hasattr(x, "shape") else type(x)() for x in operands]
        return self.variant((*types, *map(type, types)), lambda: self.run.eval_shape(*types))

    def record(self, operands: Sequence[Value], tracked: Mask) -> tuple[Results, Pullback, list[Value]]:
        """Run it, and also give the backward pass for the ``tracked`` operands and the values that this needs."""
        outputs, updates, saved, pullback = self.compiled_recorder(tracked)(*operands)
        pool = (*operands, *outputs, *saved)
        return (outputs, updates), pullback, [pool[source] for source in pullback.sources]

    def compiled_recorder(self, tracked: Mask) -> Any:
        """``recorder``, jitted."""
        if tracked not in self._recorders:
            self._recorders[tracked] = self.compile(self.recorder(tracked), unordered=2)
        return self._recorders[tracked]

    def recorder(self, tracked: Mask) -> Callable[..., Any]:
        """The forward program of a recorded call."""

        def forward(*operands: Value) -> tuple[Any, ...]:
            outputs, updates, vjp = self._vjp(operands, tracked)
            residuals, structure = jax.tree.flatten(vjp)
            # Returning an operand or an output a second time would copy it, so those are referred to by position.
            pool = [*operands, *outputs]
            known = len(pool)
            positions = {id(value): position for position, value in enumerate(pool)}
            for residual in residuals:
                if positions.setdefault(id(residual), len(pool)) == len(pool):
                    pool.append(residual)
            sources = [positions[id(residual)] for residual in residuals]
            return outputs, updates, pool[known:], Pullback(self, structure, sources, outputs)

        forward.__name__ = f"{self.name}_forward"
        return forward

    def derivative(self, tracked: Mask, present: Mask) -> Kernel:
        """The kernel from the operands and the ``present`` outputs' gradients to the ``tracked`` operands' ones."""

        def gradients(*values: Value) -> Results:
            outputs, _, vjp = self._vjp(values[: len(tracked)], tracked)
            heads = _scatter([None] * len(present), present, values[len(tracked) :])
            return vjp(_float_heads(heads, outputs)), ()

        return self.variant(
            (tracked, present), lambda: Kernel(f"{self.name}_gradient", gradients, self.wide, self.options)
        )

    def _vjp(self, operands: Sequence[Value], tracked: Mask) -> tuple[list[Value], Sequence[Value], Any]:
        def of_tracked(*chosen: Value) -> tuple[list[Value], Results]:
            results = self.function(*_scatter(operands, tracked, chosen))
            return [output for output in results[0] if output.dtype in FLOATS], results

        chosen = [operand for operand, wanted in zip(operands, tracked, strict=True) if wanted]
        found: Any = jax.vjp(of_tracked, *chosen, has_aux=True)  # type: ignore[call-overload]
        floats, vjp, (outputs, updates) = found
        return _scatter(outputs, [output.dtype in FLOATS for output in outputs], floats), updates, vjp


@jax.tree_util.register_static
class Pullback:
    """The compiled backward pass of a kernel for one set of shapes: ``run(residuals, output gradients or None)``."""

    def __init__(self, kernel: Kernel, structure: Any, sources: list[int], outputs: Sequence[Value]) -> None:
        types = [jax.ShapeDtypeStruct(output.shape, output.dtype) for output in outputs]

        def backward(residuals: list[Value], heads: Sequence[Value | None]) -> tuple[Value, ...]:
            return structure.unflatten(residuals)(_float_heads(heads, types))

        backward.__name__ = f"{kernel.name}_backward"
        self.sources = sources
        self.run = kernel.compile(backward)


def _scatter(values: Sequence[Value], mask: Sequence[bool], replacements: Sequence[Value]) -> list[Value]:
    remaining = iter(replacements)
    return [next(remaining) if replaced else value for value, replaced in zip(values, mask, strict=True)]


def _float_heads(heads: Sequence[Value | None], outputs: Sequence[Value]) -> list[Value]:
    return [
        jnp.zeros(output.shape, output.dtype) if head is None else head
        for head, output in zip(heads, outputs, strict=True)
        if output.dtype in FLOATS
    ]


def without_updates(function: Callable[..., Sequence[Value]]) -> Callable[..., Results]:
    """A function that gives a list of outputs, as a kernel's function."""
    return lambda *operands: (function(*operands), ())


def simple_kernel(name: str, function: Callable[..., Value], wide: bool = False) -> Kernel:
    """A kernel with one output and no updates."""
    return Kernel(name, lambda *operands: ((function(*operands),), ()), wide)
