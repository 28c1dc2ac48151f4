import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn

from .common import close, leaf, rand

both_modes = pytest.mark.parametrize("hybridize", [False, True])


class Noisy(mx.operator.CustomOp):
    """Multiplies by a weight and by fresh noise, which it keeps for backward, and counts its training calls."""

    def __init__(self, spread):
        self.spread = spread

    def forward(self, is_train, req, in_data, out_data, aux):
        x, w = in_data
        self.noise = (1 + self.spread * np.random.rand(*x.shape)).astype(x.dtype)
        self.assign(out_data[0], req[0], (x * w).asnumpy() * self.noise)
        self.assign(out_data[1], req[1], self.noise)
        aux[0][:] += is_train

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        head = out_grad[0] * nd.array(self.noise, dtype=self.noise.dtype)
        self.assign(in_grad[0], req[0], head * in_data[1])
        self.assign(in_grad[1], "add", (head * in_data[0]).sum(axis=0))


@mx.operator.register("noisy")
class NoisyProp(mx.operator.CustomOpProp):
    def __init__(self, spread):
        super().__init__()
        assert isinstance(spread, str)
        self.spread = float(spread)

    def list_arguments(self):
        return ["data", "weight"]

    def list_outputs(self):
        return ["output", "noise"]

    def list_auxiliary_states(self):
        return ["calls"]

    def infer_shape(self, in_shape):
        return [in_shape[0], in_shape[0][1:]], [in_shape[0]] * 2, [[1]]

    def create_operator(self, ctx, shapes, dtypes):
        return Noisy(self.spread)


class Layer(nn.HybridBlock):
    def __init__(self, spread, hybridize, dtype="float32"):
        super().__init__()
        self.spread = spread
        options = {"shape": (0,), "allow_deferred_init": True, "dtype": dtype}
        self.weight = self.params.get("weight", init=mx.init.Constant(2), **options)
        self.calls = self.params.get("calls", init="zeros", grad_req="null", **options)
        self.initialize()
        self.hybridize(hybridize)

    def hybrid_forward(self, F, x, weight, calls):
        return F.Custom(x, calls=calls, weight=weight, spread=self.spread, op_type="noisy", name="label")


@both_modes
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
def test_each_backward_meets_the_operator_of_its_own_forward(hybridize, dtype, tolerance):
    layer, xs = Layer(1, hybridize, dtype), [leaf(rand(seed, 2, 3), dtype=dtype) for seed in (0, 1)]
    with autograd.record():
        results = [layer(x) for x in xs]
    for x, (y, noise) in zip(xs, results, strict=True):
        y.backward()
        close(y, 2 * x.asnumpy() * noise.asnumpy(), tolerance)
        close(x.grad, 2 * noise.asnumpy(), tolerance)
        close(layer.weight.grad(), (x.asnumpy() * noise.asnumpy()).sum(0), tolerance)
    layer(xs[0])
    close(layer.calls.data(), [2])


@both_modes
def test_backward_can_run_twice(hybridize):
    layer, x = Layer(0, hybridize), leaf(rand(0, 2, 3), grad_req="add")
    with autograd.record():
        y = layer(x)[0]
    y.backward(retain_graph=True)
    y.backward()
    close(x.grad, np.full((2, 3), 4))


def test_a_loop_that_never_reads_a_value_does_not_hang():
    layer, x = Layer(0, True), leaf(np.ones((400, 400)), grad_req="add")
    for _ in range(40):
        with autograd.record():
            y = layer(nd.dot(x, x) * 0 + x)[0]
        y.backward()
    close(x.grad, np.full((400, 400), 80))


def test_a_compiled_step_on_two_contexts_calls_back_from_inside_a_loop():
    layer = Layer(0, False)
    layer(nd.ones((1, 3)))
    layer.collect_params().reset_ctx([mx.cpu(0), mx.cpu(1)])
    trainer = mx.Trainer(layer.collect_params(), "sgd", {"learning_rate": 0.5})
    step = trainer.compile(lambda x: nd.contrib.foreach(lambda row, _: (layer(row)[0].sum(), []), x, [])[0])
    for _ in range(40):
        step(nd.ones((4, 1, 3)))
    close(layer.weight.data(mx.cpu(1)), np.full(3, 2 - 40 * 0.5))


def test_bad_calls_are_explained():
    x = nd.ones((2, 3))
    with pytest.raises(mx.MXNetError, match="registered as 'absent'"):
        nd.Custom(x, op_type="absent")
    with pytest.raises(mx.MXNetError, match=r"takes the arrays.*weight"):
        nd.Custom(x, op_type="noisy", spread=0)
    with pytest.raises(mx.MXNetError, match=r"wants \(3,\) for weight"):
        nd.Custom(x, x, x, op_type="noisy", spread=0)
