import numpy as np
import pytest

from gluonx import nd, nn
from gluonx.contrib.nn import Concurrent, HybridConcurrent, Identity


@pytest.mark.parametrize("container", [Concurrent, HybridConcurrent])
def test_branches_are_joined_along_the_axis_which_a_slice_keeps(container):
    net = container(axis=0)
    net.add(Identity(), nn.Activation("relu"), nn.HybridLambda("negative"))
    x = nd.array([[-1, 2]])
    np.testing.assert_array_equal(net(x).asnumpy(), [[-1, 2], [0, 2], [1, -2]])
    np.testing.assert_array_equal(net[1:](x).asnumpy(), [[0, 2], [1, -2]])
