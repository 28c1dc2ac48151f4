"""A layer's path in compiled code, in profiles and in errors."""

import json
import re

import jax
import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd, nn

DEVICES = [mx.cpu(0), mx.cpu(1)]


def sequence(*layers):
    block = nn.HybridSequential()
    block.add(*layers)
    return block


class Net(nn.HybridBlock):
    def __init__(self, middle=None, ctx=None):
        super().__init__()
        self.features = sequence(nn.Dense(4, in_units=3), middle or nn.Activation("tanh"), nn.Dense(4, in_units=4))
        self.head = nn.Dense(2, in_units=4)
        self.initialize(mx.init.Normal(1), ctx)

    def forward(self, x):
        return self.head(self.features(x))


class Root(nn.HybridBlock):
    """``sqrt(0 * x + shift)``, whose value is NaN for a negative shift, and whose gradient is for 0."""

    def __init__(self, shift):
        super().__init__()
        self.shift = self.params.get_constant("shift", np.full(1, shift, "float32"))

    def hybrid_forward(self, F, x, shift):
        return F.sqrt(F.broadcast_add(x - x, shift) * shift.square())


def compiled_names(net, x, loss=None, **options):
    step = gluon.Trainer(net.collect_params(), "sgd").compile(loss or net, **options)
    step(x)
    return re.findall(r'op_name="([^"]*)"', step.compiled().as_text())


def passes(names, operation):
    """The innermost layer of each such operation, and whether it is in backward."""
    named = [name for name in names if operation in name and name.startswith("jit(train_step)")]
    return {(re.findall(r"block:([\w.]+)", name)[-1], "transpose(" in name) for name in named}


def both_passes(*paths):
    return {(path, is_backward) for path in paths for is_backward in (False, True)}


@pytest.mark.parametrize("route", ["plain", "remat", "parts"])
def test_compiled_operations_carry_their_layers_path(route):
    net = Net()
    if route == "remat":
        net.features.remat()
    loss = (lambda x: net.head(net.features(x))) if route == "parts" else net
    assert passes(compiled_names(net, nd.ones((5, 3)), loss), "dot_general") == both_passes(
        "features.0", "features.2", "head"
    )


def test_convolutions_keep_their_own_names_when_the_cpu_rewrites_them():
    net = sequence(*(nn.Conv2D(2, 3, padding=1, in_channels=2, use_bias=False) for _ in range(2)))
    net.initialize()
    assert passes(compiled_names(net, nd.ones((1, 2, 4, 4))), "/jit(") == both_passes("0", "1")


def test_a_step_does_not_show_the_names_of_another_network_that_computes_the_same():
    nets = [nn.HybridSequential(), nn.HybridSequential()]
    steps = []
    for net, name in zip(nets, ("left", "right"), strict=True):
        net.register_child(nn.Dense(2, in_units=3), name)
        net.initialize()
        steps.append(gluon.Trainer(net.collect_params(), "sgd").compile(net))
        steps[-1](nd.ones((5, 3)))
        assert set(re.findall(r"block:(\w+)", steps[-1].compiled().as_text())) == {name}


def test_the_users_own_jit_has_the_paths():
    apply, params, state = mx.functional(Net())
    gradient = jax.jit(jax.grad(lambda params: apply(params, state, np.ones((5, 3), "float32"))[0].sum()))
    assert re.search(r"transpose[^\"]*block:features\.2", gradient.lower(params).as_text(debug_info=True))


def twins(*shifts):
    net = nn.Sequential()
    net.add(nn.Dense(4, in_units=3), *(sequence(Root(shift)) for shift in shifts))
    net.initialize()
    for child in net:
        child.hybridize()
    return net


def test_twins_share_compiled_code_unless_names_are_asked_for(caplog):
    def compilations():
        caplog.clear()
        with jax.log_compiles():
            net(nd.ones((7, 3)))
        return sum("Compiling jit(HybridSequential)" in record.getMessage() for record in caplog.records)

    net, flag = twins(1, 1), "jax_compilation_cache_include_metadata_in_key"
    assert compilations() == 1
    jax.config.update(flag, True)
    try:
        assert compilations() == 2
    finally:
        jax.config.update(flag, False)


def test_the_profilers_events_name_their_layer(tmp_path):
    net = Net()
    mx.profiler.set_config(filename=tmp_path / "trace.json", profile_api=False)
    mx.profiler.set_state("run")
    try:
        train(net)
    finally:
        mx.profiler.dump()
        mx.profiler.set_config()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    for name in ("FullyConnected", "_backward_FullyConnected"):
        assert {each["args"]["layer"] for each in events if each["name"] == name} == {
            "features.0",
            "features.2",
            "head",
        }


# The first NaN


def train(net):
    with autograd.record():
        y = net(nd.ones((4, 3)))
    y.backward()


def on_route(route, shift):
    net = Net(Root(shift), DEVICES if route == "devices" else None)
    if route in ("compile", "devices"):
        step = gluon.Trainer(net.collect_params(), "sgd").compile(net, micro_batches=1 + (route == "devices"))
        return lambda: step(nd.ones((4, 3)))
    net.hybridize(route != "imperative", memory_budget="min" if route == "budget" else None)
    if route == "remat":
        net.features.remat()
    return lambda: train(net)


@pytest.mark.parametrize("route", ["imperative", "hybridized", "remat", "budget", "compile", "devices"])
@pytest.mark.parametrize(("shift", "phase"), [(-1, "forward"), (0, "backward")])
def test_debug_nans_names_the_layer_that_made_the_first(route, shift, phase):
    with jax.debug_nans(True), pytest.raises(FloatingPointError) as raised:
        on_route(route, shift)()
    assert re.fullmatch(rf"In features\.1: [\w ]+ made the first NaN, in the {phase} pass\.", str(raised.value))


def test_the_twin_that_made_the_nan_is_named_even_if_both_have_run_before():
    net = twins(1, -1)
    net(nd.ones((4, 3)))
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match=r"^In 2\.0: sqrt made the first NaN"):
        net(nd.ones((4, 3)))


def test_a_check_of_backward_alone_says_that_it_cannot_tell_twins_apart():
    net = twins(1, 0)
    with autograd.record():
        y = net(nd.ones((4, 3)))
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match="another layer that computes the same"):
        y.backward()


def test_a_gradient_that_is_itself_recorded_counts_as_backward():
    net = Net(Root(0))
    with jax.debug_nans(True), autograd.record():
        y = net(nd.ones((4, 3)))
        with pytest.raises(FloatingPointError, match=r"features\.1: the gradient of .* in the backward pass"):
            autograd.grad(y, [net.features[0].weight.data()], create_graph=True)


def test_the_layers_of_a_compiled_graph_are_its_nodes():
    data = mx.sym.var("data")
    net = gluon.SymbolBlock(-mx.sym.sqrt(-data, name="root"), data)
    net.hybridize()
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match=r"^In root: sqrt made the first NaN"):
        net(nd.ones((4, 3)))


def test_a_nan_in_the_data_is_not_blamed_on_the_layer():
    net, x = Net(), nd.full((4, 3), np.nan)
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match=r"features\.0: .*inputs or parameters already"):
        net(x)


def test_debug_infs_names_the_layer_too():
    net = sequence(nn.Flatten(), nn.HybridLambda(lambda F, x: F.log(x - x)), nn.HybridLambda("negative"))
    net.hybridize()
    with jax.debug_infs(True), pytest.raises(FloatingPointError, match="In 1: log made the first infinity"):
        net(nd.ones((4, 3)))


# Errors about parameters


def test_errors_give_a_parameters_path_beside_its_name():
    net = sequence(sequence(nn.Dense(2, in_units=3)), nn.Dense(2))
    first, deferred = net[0][0].weight, net[1].weight

    def fails(parameter, path, attempt):
        with pytest.raises(Exception, match=re.escape(f"'{parameter.name}' ({path})")):
            attempt()

    fails(first, "0.0.weight", lambda: net(nd.ones((1, 3))))
    net.initialize()
    fails(deferred, "1.weight", deferred.data)
    fails(first, "0.0.weight", lambda: first.set_data(nd.ones((5, 5))))
    fails(first, "0.0.weight", lambda: net.load_dict({first.name: nd.ones((5, 5))}, allow_missing=True))
    fails(first, "0.0.weight", lambda: first.data(mx.cpu(1)))
