"""The model zoo. The suite takes one small network, and ``make onnx`` takes all."""

import numpy as np
import pytest

import gluonx as mx
from gluonx import nd
from gluonx.model_zoo import model_store, vision

from .checking import EVERYTHING, rand, run


@pytest.mark.parametrize("name", sorted(model_store._model_sha1) if EVERYTHING else ["squeezenet1.1"])
def test_a_network_of_the_zoo(name, tmp_path):
    size = 299 if name == "inceptionv3" else 224
    mx.random.seed(0)
    net = vision.get_model(name)
    net.initialize(mx.init.Xavier(magnitude=6, factor_type="in"))
    path = mx.onnx.export(net, tmp_path / "net.onnx", np.zeros((1, 3, size, size), "float32"))
    x = rand(2, 3, size, size)
    net.hybridize()
    [got], wanted = run(path, x), net(nd.array(x)).asnumpy()
    (tmp_path / "net.onnx").unlink()
    bound = 1e-4 * abs(wanted).max()
    assert abs(wanted[0] - wanted[1]).max() > 10 * bound  # or a file that ignored its input would pass
    np.testing.assert_allclose(got, wanted, rtol=0, atol=bound)
