"""Attention in blocks of queries, and all of the way by cuDNN but the kernel itself."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gluonx.ops import _blockwise_attention
from gluonx.ops._blockwise_attention import blockwise_attention
from gluonx.ops._cuda_kernels import with_cuda_kernel
from gluonx.ops._cudnn_attention import cudnn_attention
from gluonx.ops.attention import dot_product_attention
from tests.common import close, rand

attend = functools.partial(dot_product_attention, key=None, training=False)


def use_blocks_of_three(monkeypatch):
    monkeypatch.setattr(_blockwise_attention, "BLOCK_SCORES", 0)
    monkeypatch.setattr(_blockwise_attention, "FEWEST_QUERIES", 3)


def both_ways(function):
    def run(head, *inputs):
        output, backward = jax.vjp(function, *inputs)
        return output, *backward(head)

    return jax.jit(run)


def test_blocks_change_no_value_or_gradient_and_hide_as_much(monkeypatch):
    head, queries, keys, values = rand(0, 2, 7, 8), rand(1, 2, 7, 8), rand(2, 2, 8, 4), rand(3, 2, 8, 4)
    mask, lengths = rand(4, 2, 4, 7, 8) > -1, np.array([[5, 0, 2, 5, 3, 5, 4], [8] * 7])
    mask[..., 1] = False
    function = functools.partial(attend, mask=mask, valid_length=lengths, num_heads=4, num_kv_heads=2, causal=True)
    expected = both_ways(function)(head, queries, keys, values)
    use_blocks_of_three(monkeypatch)
    for x in keys, values:
        x[:, 1], x[0, 5:], x[:, 7] = np.nan, np.inf, np.nan  # masked, padded and future
    for got, want in zip(both_ways(function)(head, queries, keys, values), expected, strict=True):
        close(got, want)


def test_each_block_drops_other_weights_and_backward_drops_the_same(monkeypatch):
    use_blocks_of_three(monkeypatch)
    zeros, identity, head = np.zeros((1, 32, 32), "float32"), np.eye(32, dtype="float32")[None], rand(0, 1, 9, 32)
    function = functools.partial(attend, zeros[:, :9], zeros, dropout=0.5, key=jax.random.key(0), training=True)
    weights, gradient = (np.asarray(x)[0] for x in both_ways(function)(head, identity))
    assert set(weights.flat) == {0, 1 / 16} and len(np.unique(weights, axis=0)) == 9
    close(gradient, weights.T @ head[0])


def test_a_long_sequence_never_has_all_of_its_scores():
    x = jax.ShapeDtypeStruct((1, 4096, 8), "float32")
    program = both_ways(functools.partial(attend, causal=True)).lower(x, x, x, x).compile()
    assert program.memory_analysis().temp_size_in_bytes < 4096 * 4096 * 4 / 4


@pytest.mark.parametrize("shape", ["batch, 7, 4", "batch, length, 4"])
def test_an_export_may_leave_sizes_free(shape, monkeypatch):
    use_blocks_of_three(monkeypatch)
    free = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), "float32")
    exported = jax.export.export(jax.jit(lambda x: attend(x, x, x, causal=True)), platforms=["cpu", "cuda"])(free)
    x = rand(0, 2, 7, 4)
    weights = np.exp(x @ x.swapaxes(1, 2) / 2) * np.tri(7)
    close(exported.call(x), weights @ x / weights.sum(2, keepdims=True))


def test_cudnn_is_given_nothing_that_could_pass_its_mask(monkeypatch):
    real = jax.nn.dot_product_attention  # like cuDNN's, XLA's multiplies hidden values by 0
    monkeypatch.setattr(jax.nn, "dot_product_attention", lambda *args, implementation, **kwargs: real(*args, **kwargs))
    queries, keys, values, lengths = rand(0, 3, 5, 4, 2), rand(1, 3, 5, 2, 2), rand(2, 3, 5, 2, 2), np.array([0, 3, 9])
    queries[0] = keys[0] = values[1, 3:] = values[2, 4, 0] = np.nan
    got, want = (
        np.asarray(jax.jit(way, static_argnums=0)(True, queries, keys, values, lengths))
        for way in (cudnn_attention, blockwise_attention)
    )
    assert np.isnan(got[2, 4, :2]).all() and np.isnan(got).sum() == 4
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


def test_a_function_with_a_kernel_keeps_its_transformations():
    def plain(x, y, scale):
        return jnp.sin(x * y) * scale

    def transformed(function):
        def total(x):
            return function(x, x + 1, np.array([[2], [3]])).sum()

        return jax.jit(
            lambda x: (jax.vmap(jax.value_and_grad(total))(x), jax.jacfwd(total)(x[0]), jax.hessian(total)(x[0]))
        )

    def with_kernel(x, y, scale):
        return with_cuda_kernel(lambda *given: -plain(*given), plain, (x, y), (scale,))

    x = rand(0, 4, 2, 3)
    jax.tree.map(close, transformed(with_kernel)(x), transformed(plain)(x))
