"""Keeping the compiler's algebra inside one operator, so that compiled code gives the numbers of the eager run.

XLA treats floats as real numbers: it turns ``1 - p + eps`` into ``(1 + eps) - p`` and ``log(exp(x))`` into ``x``. LLVM
fuses a product into the sum that follows, which makes ``x * x - y * y`` negative for equal ``x`` and ``y``. Options
against either are only taken by an outermost ``jit``, which may be the user's, and a barrier on the data would end the
loop fusion. So between two operators goes the subtraction of a zero that neither compiler knows to be zero. It changes
no value, not even the sign of a zero, and XLA fuses and duplicates it as it does any operation with a scalar.

Sums take it on their operands, whichever operator made those. Other arithmetic takes it on its result and on the
gradients that it gives. Operators that only move or choose values need none, nor do matrix products, where it would be
a pass over memory of its own.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from .._dtypes import FLOATS
from ._registry import Array


def _opaque_identity(x: Array) -> Array:
    # JAX 0.10 drops the barrier before LLVM runs. It then inlines a constant that is a scalar, uniform or a count.
    return x - lax.optimization_barrier(np.array([0, 2], x.dtype))[0]


# As plain JAX, the zero could not be applied to a gradient, which must be linear.
_rounded = core.Primitive("rounded")
_rounded.def_impl(lambda x: x)
_rounded.def_abstract_eval(lambda aval: aval)
mlir.register_lowering(_rounded, mlir.lower_fun(_opaque_identity, multiple_results=False))
batching.defvectorized(_rounded)
ad.defjvp(_rounded, lambda tangent, _: tangent)
ad.primitive_transposes[_rounded] = lambda cotangent, _: [
    cotangent if isinstance(cotangent, ad.Zero) else rounded(cotangent)
]


def rounded(x: Array) -> Array:
    """``x``, which is computed and rounded before anything uses it.

    If a derivative uses the result of a function, round that inside a ``custom_jvp``, or backward keeps two copies.
    """
    return _rounded.bind(x) if x.dtype in FLOATS else x


@jax.custom_jvp
def _with_rounded_tangent(x: Array) -> Array:
    return x


_with_rounded_tangent.defjvp(lambda primals, tangents: (primals[0], rounded(tangents[0])))


def with_rounded_gradient(x: Array) -> Array:
    """``x`` itself, whose gradient from this use is ``rounded``."""
    return _with_rounded_tangent(x) if x.dtype in FLOATS else x


def keeping_nan(maximum: Array) -> Array:
    """A maximum, kept out of the CPU's fused reductions, whose own loses NaN under JAX 0.10."""
    if maximum.dtype not in FLOATS:
        return maximum
    return lax.reduce_precision(maximum, jnp.finfo(maximum.dtype).nexp, jnp.finfo(maximum.dtype).nmant)
