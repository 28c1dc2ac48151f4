import numpy as np

import gluonx as mx
from gluonx import nd, sym
from tests.common import rand

TWO = [mx.cpu(0), mx.cpu(1)]
X, Y, W, B = rand(0, 8, 5), np.arange(8, dtype="float32") % 3, rand(1, 3, 5), rand(2, 3)
SHAPES = [("data", X.shape)], [("softmax_label", Y.shape)]


def dense(**variables):
    return sym.FullyConnected(sym.var("data"), num_hidden=3, name="fc", **variables)


def classifier(**variables):
    return sym.SoftmaxOutput(dense(**variables), name="softmax")


def weights():
    return {"fc_weight": nd.array(W), "fc_bias": nd.array(B)}


def batch():
    return mx.io.DataBatch([nd.array(X)], [nd.array(Y)])


def softmax(w=W, b=B):
    e = np.exp(X @ w.T + b)
    return e / e.sum(1, keepdims=True)


def gradients(w=W, b=B):
    """Of the cross-entropy summed over the batch."""
    error = softmax(w, b) - np.eye(3)[Y.astype(int)]
    return error.T @ X, error.sum(0)


def bound(symbol, contexts=TWO, **options):
    module = mx.mod.Module(symbol, context=contexts)
    module.bind(*SHAPES, **options)
    module.set_params(weights(), {})
    return module
