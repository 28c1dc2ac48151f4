"""Op hooks, ``save`` and ``load``, and the default budget."""

import itertools

import pytest

import gluonx as mx
from gluonx import autograd, nd, nn
from gluonx.block import set_default_budget
from tests.common import close, rand

X = rand(0, 4, 3)
NUMBERS = itertools.count()


def network():
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.register_child(nn.Dense(2, "relu"), f"made_up{next(NUMBERS)}")
    return net


def test_an_op_hook_sees_every_node_under_mxnets_names_until_it_is_taken_off():
    net, seen = network(), []
    net.initialize()
    net.hybridize()
    net.register_op_hook(lambda name, op, array: seen.append((name, op, array)), monitor_all=True)
    with autograd.record():
        output = net(nd.array(X))
    output.backward()
    dense = "data net_dense0_fwd_data net_dense0_weight net_dense0_fwd_weight net_dense0_bias net_dense0_fwd_bias"
    rest = ["net_dense0_fwd_output", "net_dense0_relu_fwd_data", "net_dense0_relu_fwd_output"]
    assert [name for name, *_ in seen] == dense.split() + rest and seen[-1][1] == "Activation"
    close(seen[-3][2], X @ net[0].weight.data().asnumpy().T)
    close(net[0].bias.grad(), (output.asnumpy() > 0).sum(0))
    net.register_op_hook(None)
    close(net(nd.array(X)), output)
    assert len(seen) == 9


def test_load_restores_what_save_wrote_into_the_same_structure(tmp_path):
    first, second = network(), network()
    first.initialize()
    first.hybridize()
    want = first(nd.array(X))
    first.save(tmp_path / "net")
    second.load(tmp_path / "net")
    close(second(nd.array(X)), want)
    assert second._active
    with pytest.raises(ValueError, match=r"net-model.json' does not describe"):
        nn.Dense(2).load(tmp_path / "net")


def test_the_default_budget_is_for_outermost_hybridized_blocks_on_each_route():
    net, x = nn.HybridSequential(), nd.array(X)
    net.add(nn.Dense(2, "tanh"), nn.Dense(2, "tanh"))
    net.initialize()
    step = mx.Trainer(net.collect_params(), "sgd").compile(net)
    set_default_budget(1)
    try:
        with autograd.record():
            net(x)
        net.hybridize()
        net(x)
        with pytest.raises(mx.memory.BudgetError, match=r"HybridSequential .* cannot"), autograd.record():
            net(x)
        with pytest.raises(mx.memory.BudgetError, match=r"HybridSequential .* cannot"):
            step(x)
        net.hybridize(memory_budget="1MiB")
        step(x)
    finally:
        set_default_budget(None)
