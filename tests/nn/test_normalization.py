import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn
from tests.common import close

DATA = 2 * np.random.default_rng(0).standard_normal((6, 3, 2, 2), "float32") + 5
AXES = (0, 2, 3)
NORMALIZED = (DATA - DATA.mean(AXES, keepdims=True)) / np.sqrt(DATA.var(AXES, keepdims=True) + 1e-5)

both_modes = pytest.mark.parametrize("hybridize", [False, True])


def ready(layer, hybridize=False, init=None):
    layer.initialize(init or mx.init.Uniform())
    layer.hybridize(hybridize)
    return layer


@both_modes
@pytest.mark.parametrize("width", [45, 64])
def test_conv3d_then_batchnorm_at_any_width(width, hybridize):
    """MXNet's CPU path aborted at 64 channels though it ran at 45."""
    net = nn.HybridSequential()
    net.add(nn.Conv3D(width, (1, 7, 7), (1, 2, 2), (0, 3, 3), use_bias=False, in_channels=3))
    net.add(nn.BatchNorm(in_channels=width))
    out = ready(net, hybridize, mx.init.Constant(1))(nd.ones((1, 3, 8, 160, 160))).asnumpy()
    assert out.shape == (1, width, 8, 80, 80)
    np.testing.assert_allclose(out[..., 2:-2, 2:-2], 3 * 7 * 7, rtol=1e-4)
    np.testing.assert_allclose(out[..., 0, 0], 3 * 4 * 4, rtol=1e-4)


@both_modes
@pytest.mark.parametrize("in_channels", [0, 3])
def test_batchnorm_training_forward_updates_running_statistics(in_channels, hybridize):
    """Once, with no backward pass; and backward does not move them again."""
    layer = ready(nn.BatchNorm(in_channels=in_channels), hybridize)
    with autograd.record():
        y = layer(nd.array(DATA))
    np.testing.assert_allclose(y.asnumpy(), NORMALIZED, atol=1e-5)
    for _ in range(2):
        np.testing.assert_allclose(layer.running_mean.data().asnumpy(), 0.1 * DATA.mean(AXES), rtol=1e-5)
        np.testing.assert_allclose(layer.running_var.data().asnumpy(), 0.9 + 0.1 * DATA.var(AXES), rtol=1e-5)
        y.backward(retain_graph=True)


@both_modes
def test_batchnorm_relu_clips_the_normalized_values(hybridize):
    with autograd.train_mode():
        y = ready(nn.BatchNormReLU(), hybridize)(nd.array(DATA))
    np.testing.assert_allclose(y.asnumpy(), np.maximum(NORMALIZED, 0), atol=1e-5)


def test_batchnorm_without_scale_ignores_its_gamma():
    with autograd.train_mode():
        y = ready(nn.BatchNorm(scale=False, gamma_initializer=mx.init.Constant(5)))(nd.array(DATA))
    np.testing.assert_allclose(y.asnumpy(), NORMALIZED, atol=1e-5)


@pytest.mark.parametrize(("dtype", "kept"), [("float16", "float32"), ("bfloat16", "float32"), ("float64", "float64")])
def test_batchnorm_parameters_are_never_cast_below_float32(dtype, kept):
    layer = ready(nn.BatchNorm())
    layer.cast(dtype)
    with autograd.record():
        y = layer(nd.array(DATA).astype(dtype))
    y.backward()
    assert np.dtype(y.dtype) == dtype
    assert {np.dtype(p.data().dtype).name for p in layer.collect_params().values()} == {kept}
    np.testing.assert_allclose(y.astype("float32").asnumpy(), NORMALIZED, atol=0.03)


def test_batchnorm_reads_its_options_at_each_call():
    layer = ready(nn.BatchNorm(epsilon=0))
    layer._kwargs |= {"use_global_stats": True, "cudnn_off": True}
    with autograd.train_mode():
        np.testing.assert_allclose(layer(nd.array(DATA)).asnumpy(), DATA, rtol=1e-6)


@pytest.mark.parametrize("hybridize", [False, True])
def test_batchnorm_learns_nothing_from_an_empty_shard(hybridize):
    layer = nn.BatchNorm(in_channels=2)
    layer.initialize()
    layer.hybridize(hybridize)
    with autograd.record():
        y = layer(nd.ones((3, 2))[:0])
    y.backward()
    close(layer.gamma.grad(), [0, 0])
    close(layer.running_mean.data(), [0, 0])
    close(layer.running_var.data(), [1, 1])
