import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn
from gluonx.base import MXNetError


@pytest.mark.parametrize(
    "kind", ["Conv1D", "Conv2D", "Conv3D", "Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose"]
)
def test_channels_last_convolution_equals_channels_first(kind):
    rank = int(kind[4])
    data = np.random.default_rng(0).standard_normal((1, 4, *(5, 4, 3)[:rank]), "float32")
    options = {"kernel_size": (3, 2, 1)[:rank], "strides": 2, "groups": 2, "bias_initializer": "normal"}
    first, last = (getattr(nn, kind)(6, layout=form.format("DHW"[-rank:]), **options) for form in ("NC{}", "N{}C"))
    first.initialize()
    last.initialize()
    want = first(nd.array(data)).asnumpy()
    moved = nd.array(np.moveaxis(data, 1, -1))
    last(moved)
    last.weight.set_data(nd.array(np.moveaxis(first.weight.data().asnumpy(), 1, -1)))
    last.bias.set_data(first.bias.data())
    np.testing.assert_allclose(np.moveaxis(last(moved).asnumpy(), -1, 1), want, atol=1e-6)


@pytest.mark.parametrize(("make", "operator"), [(lambda: nn.Conv2D(1, 2), "Convolution"), (nn.MaxPool2D, "Pooling")])
def test_options_are_read_at_each_call_and_fit_the_operator(make, operator):
    layer, x = make(), nd.arange(64).reshape(1, 1, 8, 8)
    layer.initialize()
    layer(x)
    layer._kwargs["stride"] = (3, 6)
    y = layer(x)
    assert y.shape == (1, 1, 3, 2)
    direct = getattr(nd, operator)(x, *(p.data() for p in layer.collect_params().values()), **layer._kwargs)
    np.testing.assert_array_equal(y.asnumpy(), direct.asnumpy())


@pytest.mark.parametrize("hybridize", [False, True])
def test_dropout_draws_afresh_in_training_at_the_rate_assigned_to_it(hybridize):
    layer = nn.Dropout(0)
    layer._rate = 0.5
    layer.hybridize(hybridize)
    with autograd.train_mode():
        first, second = (layer(nd.ones(100)).asnumpy() for _ in range(2))
    assert set(first) == {0, 2}
    assert (first != second).any()
    assert set(layer(nd.ones(100)).asnumpy()) == {1}


def test_a_sparse_embeddings_gradient_reads_as_a_whole_table():
    layer = nn.Embedding(3, 1, sparse_grad=True)
    layer.initialize()
    with autograd.record():
        y = layer(nd.array([2, 0, 2]))
    y.backward()
    np.testing.assert_array_equal(layer.weight.grad().asnumpy(), [[1], [0], [2]])


def test_prelu_can_take_its_channels_from_the_input():
    layer = nn.PReLU(in_channels=0)
    layer.initialize()
    np.testing.assert_array_equal(layer(-nd.ones((1, 3))).asnumpy(), [[-0.25] * 3])
    assert layer.alpha.shape == (3,)


@pytest.mark.parametrize("by_name", [False, True])
def test_bilinear_upsampling_settles_its_weight_and_interpolates(by_name):
    class Enlarge(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.weight = self.params.get("weight", shape=(0,) * 4, init=mx.init.Bilinear(), allow_deferred_init=True)

        def hybrid_forward(self, F, x, weight):
            if by_name:
                return F.UpSampling(data=x, weight=weight, scale=2, sample_type="bilinear")
            return F.UpSampling(x, weight, scale=2, sample_type="bilinear")

    layer = Enlarge()
    layer.initialize()
    y = layer(nd.array(np.broadcast_to(np.arange(3), (1, 2, 3, 3))))
    np.testing.assert_allclose(y.asnumpy()[0, 1, 2, 1:-1], [0.25, 0.75, 1.25, 1.75])


def test_an_empty_batch_passes_through():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(2, 2), nn.BatchNorm(), nn.MaxPool2D(), nn.GlobalAvgPool2D(), nn.Dense(3))
    net.initialize()
    assert net(nd.zeros((0, 1, 5, 5))).shape == (0, 3)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: nn.Conv2D(4, (3,)), AssertionError, "Conv2D: kernel_size needs one size for each"),
        (lambda: nn.Conv2D(4, ()), AssertionError, "must not be empty"),
        (lambda: nn.Conv2D(4, 3, layout="NCW"), AssertionError, "layout must be one of"),
        (lambda: nn.Conv2D(4.5, 3), MXNetError, "channels must be an integer"),
        (lambda: nn.Conv2D(4, 3, strides=0), MXNetError, "strides must be"),
        (lambda: nn.Conv2D(4, 3, groups=3), MXNetError, "4 output channels cannot be split"),
        (lambda: nn.Conv2D(4, 3, groups=2, in_channels=3), MXNetError, "3 input channels cannot be split"),
        (lambda: nn.Conv2DTranspose(4, 3, output_padding=(1, 1, 1)), AssertionError, "output_padding needs"),
        (lambda: nn.MaxPool3D((2, 2)), AssertionError, "pool_size needs"),
        (lambda: nn.AvgPool1D(padding=-1), MXNetError, "padding must be"),
        (lambda: nn.GlobalAvgPool2D("NWC"), AssertionError, "layout must be one of"),
        (lambda: nn.Dense(-1), MXNetError, "Dense: units must be"),
        (lambda: nn.Dense(1, "softmax"), MXNetError, "activation must be one of"),
        (lambda: nn.Embedding(2.5, 1), MXNetError, "input_dim must be"),
        (lambda: nn.Dropout(50), MXNetError, "between 0 and 1"),
        (lambda: nn.LeakyReLU(-0.1), AssertionError, "at least 0"),
        (lambda: nn.BatchNorm(in_channels=-2), MXNetError, "in_channels must be"),
        (lambda: nn.GroupNorm(0), MXNetError, "num_groups must be"),
        (lambda: nn.ReflectionPad2D((1, 1)), AssertionError, "one number, or eight"),
        (lambda: nn.Lambda("no_such_function"), AssertionError, "no function named"),
        (lambda: nn.HybridLambda(3), ValueError, "takes a function"),
    ],
)
def test_bad_constructor_arguments_are_explained(make, error, message):
    with pytest.raises(error, match=message):
        make()
