"""Using a library's CUDA kernel for a function's value and gradient, and plain JAX for everything else.

Such a kernel has a ``custom_vjp`` and little more: no forward mode, no second order, and ``vmap`` only in some cases.
So the value, the tangent and the gradient are each one equation of a primitive that knows the plain function too. Its
derivatives are the plain function's, and it maps by joining the mapped axis to the batch.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from ._registry import Array


@dataclass(frozen=True)
class _Step:
    """One part of a function of ``count`` arrays, of which the first ``floats`` have gradients.

    The operands are those arrays, followed by their tangents for ``"tangent"``, or the result's for ``"gradient"``.
    """

    kernel: Callable[..., Array]
    plain: Callable[..., Array]
    floats: int
    count: int
    part: Literal["value", "tangent", "gradient"] = "value"

    def by(self, function: Callable[..., Array], *operands: Array) -> list[Array]:
        floats, others, changes = operands[: self.floats], operands[self.floats : self.count], operands[self.count :]

        def of_floats(*floats: Array) -> Array:
            return function(*floats, *others)

        if self.part == "tangent":
            return [jax.jvp(of_floats, floats, changes)[1]]
        if self.part == "value" and function is self.plain:
            return [of_floats(*floats)]
        # The value too is the differentiated kernel's, so that XLA runs that once if both are in one program.
        value, pullback = jax.vjp(of_floats, *floats)
        return [value] if self.part == "value" else list(pullback(*changes))

    def plainly(self, *operands: Array) -> list[Array]:
        return self.by(self.plain, *operands)

    def by_platform(self, *operands: Array) -> list[Array]:
        if self.part == "tangent":
            return self.plainly(*operands)
        return lax.platform_dependent(*operands, cuda=functools.partial(self.by, self.kernel), default=self.plainly)

    def bind(self, *operands: Array) -> list[Array]:
        # In the jaxpr, the planner finds the FLOPs, and JAX finds that lowering needs to know the devices.
        return _step.bind(*operands, step=self, jaxpr=jax.make_jaxpr(self.by_platform)(*operands))


def _lower(ctx: Any, *operands: Any, step: _Step, jaxpr: Any) -> Any:
    # An exported program may not call a library, and the kernel refuses some of the ways that XLA splits an array.
    module = ctx.module_context
    axes = module.axis_context
    mesh = getattr(axes, "mesh", None)
    split = getattr(axes, "num_devices", 1) > 1 if mesh is None else set(mesh.axis_names) != set(axes.manual_axes)
    function = step.plainly if split or module.lowering_parameters.for_export else core.jaxpr_as_fun(jaxpr)
    return mlir.lower_fun(function, multiple_results=True)(ctx, *operands)


def _differentiate(primals: Sequence[Array], tangents: Sequence[Any], *, step: _Step, jaxpr: Any) -> Any:
    return jax.jvp(step.plainly, tuple(primals), tuple(map(ad.instantiate_zeros, tangents)))


def _transpose(cotangents: Sequence[Any], *operands: Any, step: _Step, jaxpr: Any) -> list[Array | None]:
    gradients = replace(step, part="gradient").bind(*operands[: step.count], ad.instantiate_zeros(cotangents[0]))
    pairs = zip(operands[step.count :], gradients, strict=True)
    return [None] * step.count + [gradient if ad.is_undefined_primal(each) else None for each, gradient in pairs]


def _map(operands: Sequence[Array], axes: Sequence[int | None], *, step: _Step, jaxpr: Any) -> Any:
    pairs = list(zip(operands, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    stacked = [lax.broadcast(x, (size,)) if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    results = step.bind(*(lax.collapse(x, 0, 2) for x in stacked))
    return [x.reshape(*stacked[0].shape[:2], *x.shape[1:]) for x in results], [0] * len(results)


_step = core.Primitive("cuda_kernel")
_step.multiple_results = True
_step.def_impl(lambda *operands, step, jaxpr: jax.jit(core.jaxpr_as_fun(jaxpr))(*operands))
_step.def_abstract_eval(lambda *_, step, jaxpr: jaxpr.out_avals)
mlir.register_lowering(_step, _lower)
ad.primitive_jvps[_step] = _differentiate
ad.primitive_transposes[_step] = _transpose
batching.primitive_batchers[_step] = _map


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value(step: _Step, *operands: Array) -> Array:
    return step.bind(*operands)[0]


@_value.defjvp
def _value_jvp(step: _Step, primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _value(step, *primals), replace(step, part="tangent").bind(*primals, *tangents[: step.floats])[0]


def has_old_gpu() -> bool:
    """Whether this process has a GPU that is not NVIDIA's Ampere or later."""
    abilities = [str(getattr(each, "compute_capability", "")) for each in jax.local_devices() if each.platform == "gpu"]
    return not all(major.isdigit() and int(major) >= 8 for major in (each.partition(".")[0] for each in abilities))


def with_cuda_kernel(
    kernel: Callable[..., Array], plain: Callable[..., Array], floats: Sequence[Array], others: Sequence[Array]
) -> Array:
    """``plain(*floats, *others)``, by ``kernel`` on an NVIDIA GPU unless tracing that fails.

    The first axis of every array, and of the result, is a batch of independent samples.
    """
    operands = (*floats, *others)
    step = _Step(kernel, plain, len(floats), len(operands))

    def both_ways(*operands: Array) -> list[Array]:
        return replace(step, part="gradient").by(kernel, *operands, *step.by(kernel, *operands))

    try:
        jax.eval_shape(both_ways, *operands)
    except Exception:  # JAX has no one error for a library that is absent, too old, or unfit for these types
        return plain(*operands)
    return _value(step, *operands)
