"""Running an exported file, and comparing it with the block that it came from."""

import os

import jax
import numpy as np
import onnx
import onnxruntime

import gluonx as mx
from gluonx import nd, nn

# `make onnx` sets it.
EVERYTHING = bool(os.environ.get("GLUONX_ALL_EXPORTS"))


def rand(*shape):
    return np.random.RandomState(sum(shape)).standard_normal(shape).astype("float32")


def stack(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    net.initialize(mx.init.Xavier())
    return net


def run(path, *arrays):
    onnx.checker.check_model(os.fspath(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(os.fspath(path), options, providers=["CPUExecutionProvider"])
    return session.run(None, {given.name: x for given, x in zip(session.get_inputs(), arrays, strict=True)})


def same(got, wanted, tolerance=1e-5):
    for x, y in zip(got, wanted, strict=True):
        y = y.asnumpy() if isinstance(y, nd.NDArray) else np.asarray(y)
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


def agrees(path, net, *arrays, tolerance=1e-5):
    wanted = net(*(nd.array(x, dtype=x.dtype) for x in arrays))
    same(run(path, *arrays), jax.tree.leaves(wanted, is_leaf=lambda x: isinstance(x, nd.NDArray)), tolerance)


def operators(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]
