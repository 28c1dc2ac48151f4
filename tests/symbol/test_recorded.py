"""``autograd.get_symbol``."""

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn


def test_the_graph_computes_what_was_recorded():
    x, weight, shift = nd.ones((2, 3)), nd.ones((4, 3)), nd.ones((1, 4))
    x.attach_grad()
    with autograd.record():
        hidden = nd.FullyConnected(x.copy(), weight, num_hidden=4, no_bias=True) + shift
        y = nd.split(2 - nd.Dropout(hidden, p=0), 2, axis=1)[1].reshape(-1) * x.sum()
    graph = autograd.get_symbol(y)
    assert graph.list_arguments() == ["var0", "var1", "var2"]
    a, b, c = (np.random.RandomState(0).rand(*each.shape) for each in (x, weight, shift))
    [got] = graph.eval(var0=nd.array(a), var1=nd.array(b), var2=nd.array(c))
    np.testing.assert_allclose(got.asnumpy(), (2 - (a @ b.T + c))[:, 2:].ravel() * a.sum(), rtol=1e-5)


def test_what_a_graph_cannot_hold_is_refused():
    block, x = nn.Activation("relu"), nd.ones(2)
    block.hybridize()
    with pytest.raises(mx.MXNetError, match="not on the tape"):
        autograd.get_symbol(x)
    x.attach_grad()
    with autograd.record(), pytest.raises(mx.MXNetError, match="unhybridized"):
        autograd.get_symbol(block(x))
