"""What all neural-network operators promise: every kind of derivative, lean residuals, and clear errors."""

import jax
import numpy as np
import pytest

from gluonx import nd
from gluonx.base import MXNetError
from gluonx.ops import activation, batchnorm, convolution, normalization, pooling, resize, softmax

DATA, TANGENT = np.random.default_rng(0).standard_normal((2, 2, 2, 3, 10))


def vector(x):
    """Parameters that depend on the input, so that their derivatives are checked too."""
    return x[0, :, 0, 0]


def leaky(x, act_type, gamma=None):
    return activation.LeakyReLU(x, gamma, act_type, key=None, training=False)


def batch_norm(x):
    return batchnorm.BatchNorm(x, *[vector(x)] * 4, fix_gamma=False, training=True).result


KEEP_ONE_ARRAY = {
    "BatchNorm": batch_norm,
    "LayerNorm": lambda x: normalization.LayerNorm(x, x[0, 0, 0], x[0, 0, 1]),
    "InstanceNorm": lambda x: normalization.InstanceNorm(x, vector(x), vector(x)),
    "relu": lambda x: activation.Activation(x, "relu"),
    "prelu": lambda x: leaky(x, "prelu", vector(x)),
    "elu": lambda x: leaky(x, "elu"),
    "selu": lambda x: leaky(x, "selu"),
    "gelu": lambda x: leaky(x, "gelu"),
}
FUNCTIONS = KEEP_ONE_ARRAY | {
    "GroupNorm": lambda x: normalization.GroupNorm(x, vector(x), vector(x), 2),
    "LRN": lambda x: normalization.LRN(x, 0.5, nsize=3),
    "max": lambda x: pooling.Pooling(x, (2, 9), stride=(2, 1), pad=(1, 1)),
    "avg": lambda x: pooling.Pooling(x, (2, 9), "avg"),
    "lp": lambda x: pooling.Pooling(x, (2, 2), "lp", p_value=2),
    "Deconvolution": lambda x: convolution.Deconvolution(x, x[:, :1, :2, :2], None, (2, 2), num_filter=2, num_group=2),
    "masked softmax": lambda x: softmax.softmax(x, np.arange(12).reshape(2, 2, 3), use_length=True),
    "bilinear": lambda x: resize.BilinearResize2D(x, height=4, width=3),
    "adaptive": lambda x: resize.AdaptiveAvgPooling2D(x, (2, 3)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_first_and_second_derivatives_match_finite_differences_under_vmap(name):
    def loss(x):
        return jax.numpy.sin(FUNCTIONS[name](x)).sum()

    @jax.jit
    def derivatives(x):
        step = 1e-6
        values, gradients = jax.vmap(jax.value_and_grad(loss))(x + np.stack([step * TANGENT, -step * TANGENT]))
        slope = jax.jvp(loss, (x,), (TANGENT,))[1]
        curvature = jax.grad(lambda x: (jax.grad(loss)(x) * TANGENT).sum())(x)
        return [(slope, (values[0] - values[1]) / (2 * step)), (curvature, (gradients[0] - gradients[1]) / (2 * step))]

    with jax.enable_x64(True):
        for got, want in derivatives(DATA):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", KEEP_ONE_ARRAY)
def test_backward_keeps_one_array_of_the_inputs_size(name, dtype):
    def large_residuals(x):
        leaves = jax.tree.leaves(jax.vjp(KEEP_ONE_ARRAY[name], x)[1])
        return list({id(leaf): leaf for leaf in leaves if leaf.size >= x.size}.values())

    kept = jax.eval_shape(large_residuals, DATA.astype(dtype))
    assert [leaf.dtype for leaf in kept] == [dtype]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_dtype_is_kept_when_wider_ones_are_enabled(name):
    with jax.enable_x64(True):
        for dtype in (jax.numpy.bfloat16, np.float16, np.float32):
            assert jax.eval_shape(FUNCTIONS[name], DATA.astype(dtype)).dtype == dtype


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nd.FullyConnected(x, nd.ones((2, 3)), num_hidden=2, no_bias=True), "3 features.* got 48"),
        (lambda x: nd.FullyConnected(x, nd.ones((2, 48)), num_hidden=2), "bias is missing"),
        (lambda x: nd.FullyConnected(x, nd.ones((2, 48)), nd.ones(1), 2), r"bias must have shape \(2,\)"),
        (lambda x: nd.Activation(x, "swish"), "act_type must be one of"),
        (lambda x: nd.Activation(x.astype("int32"), "tanh"), "must be floating point"),
        (lambda x: nd.LeakyReLU(x, act_type="prelu"), "gamma is missing"),
        (lambda x: nd.LeakyReLU(x, nd.ones(2), "prelu"), "one for each channel"),
        (lambda x: nd.LayerNorm(x, nd.ones(3), nd.ones(3)), "3 channels.* got 4"),
        (lambda x: nd.GroupNorm(x, nd.ones(2), nd.ones(2), 2), "2 equal groups"),
        (lambda x: nd.InstanceNorm(x[0, 0], nd.ones(4), nd.ones(4)), "at least 3 axes"),
        (lambda x: nd.LRN(x, nsize=2), "must be odd"),
        (lambda x: nd.softmax(x, nd.ones((2, 3, 4))), "would be ignored"),
        (lambda x: nd.softmax(x, nd.ones(2), use_length=True), "length must have shape"),
        (lambda x: nd.log_softmax(x, use_length=True), "no length input"),
        (lambda x: nd.softmax(x, dtype="int32"), "dtype must be floating point"),
        (lambda x: nd.contrib.BilinearResize2D(x, scale_height=0.1), "output height"),
        (lambda x: nd.contrib.BilinearResize2D(x, mode="odd_scale"), "needs scale_height"),
        (lambda x: nd.contrib.BilinearResize2D(x, mode="like"), "like is missing"),
        (lambda x: nd.contrib.AdaptiveAvgPooling2D(x[0]), "must have 4 axes"),
        (lambda x: nd.UpSampling(x, scale=2, sample_type="bilinear"), "takes two arrays"),
        (lambda x: nd.UpSampling(x, nd.ones((2, 3, 3, 3)), scale=2, sample_type="nearest"), "no whole factor"),
        (lambda x: nd.image.normalize(x, (1, 2), 1), "each of the 3 channels"),
        (lambda x: nd.image.normalize(x.astype("uint8"), 1, 1), "must be floating point"),
        (lambda x: nd.image.to_tensor(x[0, 0]), "must be one image"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(MXNetError, match=message):
        call(nd.ones((2, 3, 4, 4)))
