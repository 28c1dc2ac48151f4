import numpy as np
import pytest

import gluonx as mx
from gluonx import nd, sym
from gluonx._core import Program
from gluonx.block import set_default_budget
from gluonx.memory._api import tracked_operands
from gluonx.memory._measure import peak_bytes
from tests.common import close, rand


def tower(depth, middle=lambda x: x):
    x = sym.var("data")
    for i in range(depth):
        x = sym.FullyConnected(middle(x) if i == 1 else x, num_hidden=64, no_bias=True, name=f"fc{i}")
        x = sym.Activation(sym.BatchNorm(x, fix_gamma=False, name=f"bn{i}"), act_type="tanh", name=f"act{i}")
    return x


def mirrored(symbol, is_kept=lambda name: name.startswith("act") and int(name[3:-7]) % 4 == 3):
    symbol = symbol.__copy__()
    inner = symbol.get_internals()
    for index, name in enumerate(inner.list_outputs()):
        inner[index]._set_attr(force_mirroring=str(not is_kept(name)))
    return symbol


def test_marks_reach_the_copy_alone_and_survive_json():
    plain = tower(4)
    plain.get_internals()["act1_output"]._set_attr(mirror_stage="True")
    marked = sym.load_json(mirrored(plain).tojson()).get_internals()
    assert [marked[f"act{i}_output"].attr("force_mirroring") for i in (1, 3)] == ["True", "False"]
    assert marked["act1_output"].attr("mirror_stage") == "True"
    assert "force_mirroring" not in plain.tojson()


def test_the_reported_memory_follows_the_marks_and_the_batch(monkeypatch):
    def megabytes(symbol, rows=4096, grad_req="write"):
        words = symbol.simple_bind(mx.cpu(), grad_req, data=(rows, 64)).debug_str().split("\n")[-3].split()
        assert words[:1] + words[2:] == ["Total", "MB", "allocated"]
        return int(words[1])

    # Each of the 48 results is 1 MB, and two are for gradients.
    assert (megabytes(tower(16)), megabytes(tower(16), 8192), megabytes(tower(16), grad_req="null")) == (50, 100, 2)
    assert megabytes(mirrored(tower(16))) == 4 + 11 + 2
    monkeypatch.setenv("MXNET_BACKWARD_DO_MIRROR", "1")
    assert megabytes(tower(16)) == 17 + 2 + 2


@mx.operator.register("noisy_for_mirroring")
class Noisy(mx.operator.CustomOpProp):
    def create_operator(self, *_):
        class Operator(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                self.factor = np.random.uniform(1, 2)
                self.assign(out_data[0], req[0], in_data[0] * self.factor)

            def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
                self.assign(in_grad[0], req[0], out_grad[0] * self.factor)

        return Operator()


def test_marks_change_no_gradient_mask_or_statistic():
    def step(symbol):
        executor = symbol.simple_bind(mx.cpu(), data=(8, 64))
        for seed, array in enumerate(executor.arg_arrays):
            array[:] = 0.3 * rand(seed, *array.shape)
        mx.random.seed(0)
        np.random.seed(0)
        executor.forward(is_train=True)
        executor.backward(nd.array(rand(99, 8, 64)))
        return executor.grad_arrays + executor.aux_arrays + executor.outputs

    plain = tower(4, lambda x: sym.Dropout(sym.Custom(x, op_type="noisy_for_mirroring")))
    for got, want in zip(step(mirrored(plain, lambda name: "bn2" in name)), step(plain), strict=True):
        close(got, want, 1e-4)


def compilers_figure(symbol, monkeypatch, **options):
    """The peak of the program that a Module trains with."""
    figures = []

    def measure(program, arrays, call):
        figures.append(peak_bytes(program, tracked_operands(program, arrays, call.ctx), call.ctx))
        raise InterruptedError

    module = mx.mod.Module(symbol, label_names=None, **options)
    module.bind([("data", (4096, 64))])
    module.init_params()
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Program, "__call__", measure)
        module.forward(mx.io.DataBatch([nd.zeros((4096, 64))]))
    return figures[0]


def test_marks_and_the_variable_save_the_compilers_memory(monkeypatch):
    plain = compilers_figure(tower(12), monkeypatch)
    assert compilers_figure(mirrored(tower(12)), monkeypatch) < 0.7 * plain
    monkeypatch.setenv("MXNET_BACKWARD_DO_MIRROR", "1")
    assert compilers_figure(tower(12), monkeypatch) < 0.8 * plain


def test_a_budget_takes_the_place_of_marks_and_the_default_one_yields_to_others():
    def train(graph, **options):
        graph.simple_bind(mx.cpu(), data=(64, 64), **options).forward(is_train=True)

    small = mirrored(sym.tanh(sym.tanh(sym.var("data"))))
    with pytest.raises(mx.memory.BudgetError):
        train(small, memory_budget=1)
    set_default_budget(1)
    try:
        with pytest.raises(mx.memory.BudgetError):
            train(small)
        train(small, memory_budget="1GiB")
    finally:
        set_default_budget(None)
