import numpy as np
import pytest
from gluonx.gluon.contrib.cnn.conv_layers import DeformableConvolution, ModulatedDeformableConvolution
from gluonx.gluon.contrib.nn import PixelShuffle2D, SparseEmbedding

from gluonx import autograd, nd, nn
from gluonx.base import MXNetError
from tests.parity.harness import normal

OFFSETS, FILTERS = ["offset_weight", "offset_bias"], ["deformable_conv_weight", "deformable_conv_bias"]


@pytest.mark.parametrize(
    ("kind", "alias", "names"),
    [
        (DeformableConvolution, "deformable_conv", OFFSETS + FILTERS),
        (ModulatedDeformableConvolution, "modulated_deformable_conv", FILTERS + OFFSETS),
    ],
)
def test_a_new_deformable_layer_is_a_plain_convolution(kind, alias, names):
    layer, x = kind(3, 3, strides=2, padding=1), nd.array(normal(2, 2, 5, 4))
    layer.initialize()
    layer.hybridize()
    result = layer(x)
    plain = nn.Conv2D(3, 3, strides=2, padding=1, in_channels=2)
    plain.initialize()
    plain.weight.set_data(layer.deformable_conv_weight.data())
    np.testing.assert_allclose(result.asnumpy(), plain(x).asnumpy(), atol=1e-6)
    assert layer.name.rstrip("0123456789") == alias
    assert list(layer.collect_params()) == [layer.prefix + name for name in names]
    assert repr(layer) == f"{kind.__name__}(2 -> 3, kernel_size=(3, 3), stride=(2, 2), padding=(1, 1))"


def test_sparse_embeddings_gradient_reads_as_a_whole_table():
    layer = SparseEmbedding(3, 2, prefix="table_")
    layer.initialize()
    with autograd.record():
        result = layer(nd.array([2, 0, 2]))
    result.backward()
    np.testing.assert_array_equal(result.asnumpy(), layer.weight.data().asnumpy()[[2, 0, 2]])
    assert layer.weight.grad().asnumpy().tolist() == [[1, 1], [0, 0], [2, 2]]
    assert (layer.weight.name, repr(layer)) == ("table_weight", "SparseEmbedding(3 -> 2, float32)")


def test_bad_arguments_are_explained():
    with pytest.raises(AssertionError, match="PixelShuffle2D: factor needs one size for each of the 2"):
        PixelShuffle2D((1, 2, 3))
    with pytest.raises(MXNetError, match=r"PixelShuffle2D.*multiple of 4 channels"):
        PixelShuffle2D(2)(nd.ones((1, 6, 2, 2)))
    with pytest.raises(AssertionError, match="layout must be one of 'NCHW'"):
        DeformableConvolution(2, layout="NHWC")
