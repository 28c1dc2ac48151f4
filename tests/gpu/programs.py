import jax
import jax.numpy as jnp

from benchmarks.h100 import compiled
from gluonx.block._functional import as_pure


def is_float(x):
    return x is not None and jnp.issubdtype(x.dtype, jnp.floating)


def compiled_block(block, inputs, training=True, gradients=True):
    """One program for an H100, with a block's outputs and new state and the gradients of all that is a float."""
    # A check of indices or lengths calls back to Python, which only a real device can be compiled for.
    apply, params, state = as_pure(block, block, checks=False)

    def run(params, state, inputs, seed):
        def forward(params, floats):
            given = [x if each is None else each for x, each in zip(inputs, floats, strict=True)]
            outputs, new_state = apply(params, state, *given, training=training, key=jax.random.key(seed))
            return list(filter(is_float, jax.tree.leaves(outputs))), (outputs, new_state)

        floats = [x if is_float(x) else None for x in inputs]
        if not gradients:
            return forward(params, floats)[1], ()
        outputs, backward, results = jax.vjp(forward, params, floats, has_aux=True)
        return results, backward(outputs)

    return compiled(run, params, state, inputs, jnp.uint32(0))
