import numpy as np
import pytest

import gluonx as mx
from gluonx import Block, HybridBlock, Parameter, autograd, nd, nn
from tests.common import close, rand


class Pair(HybridBlock):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.first = nn.Dense(3)
            self.second = nn.Dense(2, use_bias=False)

    def hybrid_forward(self, F, x, unused=None):
        return self.second(self.first(x))


def ready(net):
    net.initialize()
    net(nd.ones((1, 4)))
    return net


def test_prefixes_follow_scopes():
    with mx.name.NameManager():
        net = Pair()
        with net.name_scope():
            clear = nn.HybridSequential(prefix="")
            with clear.name_scope():
                clear.add(nn.Dense(1), nn.Dense(1, prefix="z_"))
        outside = nn.Dense(1)
    assert list(net.collect_params()) == ["pair0_dense0_weight", "pair0_dense0_bias", "pair0_dense1_weight"]
    assert [block.name for block in (*clear, outside)] == ["pair0_dense2", "pair0_z", "dense0"]
    assert list(net.collect_params(".*bias")) == ["pair0_dense0_bias"]
    with pytest.warns(UserWarning, match="No parameter of Pair matches"):
        assert not list(net.collect_params("weight"))


def test_sharing_gives_the_same_parameters():
    donor = Pair()
    twin = Pair(params=donor.collect_params())
    assert twin.first.weight is donor.first.weight
    with pytest.raises(AssertionError, match="shape"):
        nn.Dense(7, params=donor.first.params)


def test_layers_with_one_prefix_both_train_and_save(tmp_path):
    net = nn.Sequential()
    net.add(nn.Dense(2, prefix="d_"), nn.Dense(2, prefix="d_"))
    ready(net).save_parameters(tmp_path / "net")
    assert list(net.collect_params()) == ["d_weight", "d_bias", "d_weight_1", "d_bias_1"]
    assert list(nd.load(tmp_path / "net")) == ["0.weight", "0.bias", "1.weight", "1.bias"]


def test_registration_mistakes_are_explained():
    net = Pair()
    with pytest.raises(TypeError, match="cannot become"):
        net.first = None
    with pytest.raises(ValueError, match="HybridSequential"):
        net.third = nn.Sequential()
    net.layers = [{"a": nn.Dense(1)}]
    with pytest.warns(UserWarning, match=r"Pair\.layers"):
        net.collect_params()

    class Forgetful(Block):
        def __init__(self):
            self.child = nn.Dense(1)

    with pytest.raises(AttributeError, match=r"super\(\)"):
        Forgetful()


def test_hooks_apply_and_repr():
    net, seen = ready(Pair()), []
    with net.first.register_forward_pre_hook(lambda block, inputs: seen.append(inputs[0].shape)):
        handle = net.register_forward_hook(lambda block, inputs, output: seen.append(output.shape))
        net(nd.ones((5, 4)))
    handle.detach()
    net(nd.ones((5, 4)))
    assert net.apply(lambda block: seen.append(type(block).__name__)) is net
    assert seen == [(5, 4), (5, 2), "Dense", "Dense", "Pair"]
    assert repr(net) == "Pair(\n  (first): Dense(4 -> 3, linear)\n  (second): Dense(3 -> 2, linear)\n)"


class Custom(HybridBlock):
    def __init__(self, use):
        super().__init__()
        self.use = use
        self.weight = self.params.get("weight", shape=(4, 0), init="ones", allow_deferred_init=True)

    def hybrid_forward(self, F, x, weight):
        return self.use(F, x, weight)


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize(
    "use",
    [
        lambda F, x, w: F.FullyConnected(x, w, no_bias=True, num_hidden=4),
        lambda F, x, w: F.FullyConnected(x, F.relu(w * 2) / 2, no_bias=True, num_hidden=4),
        lambda F, x, w: F.dot(x * w, w.T),
    ],
)
def test_operators_settle_deferred_shapes(use, hybridize):
    net = Custom(use)
    net.initialize()
    net.hybridize(hybridize)
    with pytest.raises(mx.gluon.DeferredInitializationError):
        net.weight.data()
    with autograd.record():
        y = net(nd.ones((4, 3)))
    y.backward()
    close(y, np.full((4, 4), 3))
    assert net.weight.grad().shape == (4, 3)
    assert net.weight.grad().min() > 0


def test_a_shape_that_no_operator_tells_comes_from_infer_shape():
    class Told(Custom):
        def infer_shape(self, x):
            self.weight.shape = (4, x.shape[1])

    untold, told = (kind(lambda F, x, w: w.sum()) for kind in (Custom, Told))
    untold.initialize()
    told.initialize()
    with pytest.raises(mx.gluon.DeferredInitializationError, match="infer_shape"):
        untold(nd.ones((1, 3)))
    close(told(nd.ones((1, 3))), [12])


def test_infer_shape_needs_no_values_and_an_input_may_be_unused():
    net = Pair()
    net.infer_shape(nd.ones((1, 5)), nd.ones(1))
    assert (net.first.weight.shape, net.second.weight.shape) == ((3, 5), (2, 3))
    net = Pair()
    net.initialize(mx.init.One())
    net.hybridize()
    close(net(nd.ones((1, 5)), nd.ones(7)), [[15, 15]])


def test_grad_req_add_with_a_layer_used_many_times():
    net = ready(nn.Dense(2, use_bias=False))
    net.collect_params().setattr("grad_req", "add")
    inputs = rand(0, 3, 7, 4, 4)
    for batch in inputs:
        with autograd.record():
            loss = sum(net(nd.array(x)).sum() for x in batch)
        loss.backward()
    close(net.weight.grad(), np.tile(inputs.sum((0, 1, 2)), (2, 1)))
    net.collect_params().zero_grad()
    close(net.weight.grad(), np.zeros((2, 4)))


def test_initializer_precedence_and_reinitializing():
    own, plain = Parameter("a_weight", shape=1, init="ones"), Parameter("b_bias", shape=1)
    params = mx.ParameterDict()
    params.update({"a": own, "b": plain})
    params.initialize(mx.init.Constant(5))
    assert (own.data().asscalar(), plain.data().asscalar()) == (1, 5)
    with pytest.warns(UserWarning, match="force_reinit"):
        own.initialize(mx.init.Constant(2))
    assert own.data().asscalar() == 1
    own.initialize(mx.init.Constant(2), force_reinit=True)
    assert own.data().asscalar() == 2


def test_parameter_arrays_last_and_live_on_their_contexts():
    parameter = Parameter("w", shape=(2,), init="zeros")
    with pytest.raises(RuntimeError, match="not been initialized"):
        parameter.data()
    parameter.initialize(ctx=[mx.cpu(1), mx.cpu(2)])
    held = parameter.data(mx.cpu(2))
    parameter.set_data(nd.array([1, 2]))
    close(held, [1, 2])
    held[:] = 3
    close(parameter.data(mx.cpu(1)), [1, 2])
    with pytest.raises(RuntimeError, match=r"not on cpu\(0\)"):
        parameter.data()
    with pytest.raises(AssertionError, match="does not fit"):
        parameter.set_data(nd.ones(3))
    parameter.reset_ctx(mx.cpu(3))
    close(parameter.data(), [2, 2.5])
    parameter.grad_req = "null"
    with pytest.raises(RuntimeError, match="grad_req"):
        parameter.grad()


def test_constants_are_saved_and_never_trained(tmp_path):
    net = Custom(None)
    net.table = net.params.get_constant("table", [[1, 2]])
    net.initialize(mx.init.Constant(9))
    net.weight.set_data(nd.ones((4, 1)))
    with pytest.warns(UserWarning, match="never trained"):
        net.collect_params().setattr("grad_req", "write")
    net.save_parameters(tmp_path / "net")
    close(nd.load(tmp_path / "net")["table"], [[1, 2]])


@pytest.mark.parametrize(
    "save",
    [
        lambda net, path: net.save_parameters(path),
        lambda net, path: net.collect_params().save(path),
        lambda net, path: net.collect_params().save(path, strip_prefix="net_"),
        lambda net, path: nd.save(path, {f"arg:{key}": p.data() for key, p in net.collect_params().items()}),
    ],
)
def test_loading_needs_no_initialize_and_knows_every_key_scheme(save, tmp_path):
    source, target = ready(Pair(prefix="net_")), Pair(prefix="net_")
    save(source, tmp_path / "net")
    target.load_parameters(tmp_path / "net", ctx=mx.cpu(1))
    close(target(nd.ones((1, 4), ctx=mx.cpu(1))), source(nd.ones((1, 4))))


def test_a_failed_load_names_every_problem_and_changes_nothing(tmp_path):
    net = ready(Pair())
    nd.save(tmp_path / "bad", {"first.bias": nd.ones(3), "first.weight": nd.ones((3, 9)), "spare": nd.ones(1)})
    with pytest.raises(AssertionError, match=r"(?s)bad.*'first.weight' has shape \(3, 9\).*second.weight.*spare"):
        net.load_parameters(tmp_path / "bad")
    close(net.first.bias.data(), np.zeros(3))
    with pytest.raises(ValueError, match="no key matches"):
        net.load_dict({"other": nd.ones(1)}, allow_missing=True, ignore_extra=True)


def test_loading_another_dtype():
    net, values = ready(Pair()), {"first.bias": nd.ones(3, dtype="float16")}
    with pytest.raises(AssertionError, match="cast_dtype"):
        net.load_dict(values, allow_missing=True)
    for source, dtype in (("current", np.float32), ("saved", np.float16)):
        net.load_dict(values, allow_missing=True, cast_dtype=True, dtype_source=source)
        assert net.first.bias.data().dtype is dtype


def test_deduplicated_files_keep_the_last_key_and_load(tmp_path):
    net, first = nn.Sequential(), nn.Dense(4, use_bias=False)
    net.add(first, nn.Dense(4, use_bias=False, params=first.params))
    ready(net).save_parameters(tmp_path / "net", deduplicate=True)
    assert list(nd.load(tmp_path / "net")) == ["1.weight"]
    net.load_parameters(tmp_path / "net")


class Bank(mx.Block):
    def __init__(self, parent=None):
        super().__init__()
        self.row0, self.parent = self.params.get("first", shape=(1,)), [parent]
        self.rows = [self.params.get("row0", shape=(1,)), mx.Parameter("loose", shape=(1,))]
        self.layers = {"a": [nn.Dense(1, in_units=1, use_bias=False)], "unused": nn.Dense(1)}
        for each in self.held:
            each.initialize(mx.init.Zero())

    @property
    def held(self):
        return [self.row0, *self.rows, self.layers["a"][0].weight]


def banked():
    net = nn.Sequential()
    net.add(Bank(net))
    return net


@pytest.mark.filterwarnings("ignore:.*unregistered")
@pytest.mark.parametrize("route", ["parameters", "run", "functional"])
def test_parameters_in_lists_and_dicts_are_saved_whatever_their_prefix(route, tmp_path):
    first, second, path = banked(), banked(), tmp_path / "saved"
    for number, each in enumerate(first[0].held, 1):
        each.set_data(nd.full(each.shape, number))
    if route == "parameters":
        first.save_parameters(path), second.load_parameters(path)
        assert list(nd.load(path)) == ["0.row0", "0.row0_", "0.rows.1", "0.layers.a.0.weight"]
    elif route == "run":
        mx.save_run(path, first, None), mx.load_run(path, second, None)
    else:
        second.load_dict(mx.functional(first)[1])
    assert [each.data().asscalar() for each in second[0].held] == [1, 2, 3, 4]


@pytest.mark.filterwarnings("ignore:.*unregistered")
def test_a_file_of_attributes_alone_loads_and_one_that_lacks_some_others_does_not():
    net = banked()
    with pytest.warns(UserWarning, match=r"saved without 0\.row0_"):
        net.load_dict({"0.row0": nd.ones(1)})
    with pytest.raises(ValueError, match=r"missing: '0\.rows\.1'"):
        net.load_dict({"0.row0": nd.zeros(1), "0.row0_": nd.ones(1)})
    assert net[0].row0.data().asscalar() == 1


def test_adding_a_child_never_replaces_one():
    net = nn.Sequential()
    net.register_child(nn.Dense(1), "1")
    net.add(nn.Dense(2))
    assert len(net) == 2


@pytest.mark.parametrize("rows", [nd.array([2049, 4095], dtype="int32"), np.array([2049, 4095]), [2049, 4095]])
def test_casting_keeps_a_table_of_indices(rows):
    class Chosen(mx.HybridBlock):
        def __init__(self):
            super().__init__()
            self.rows, self.shift = self.params.get_constant("rows", rows), self.params.get_constant("shift", [1, 2])

        def hybrid_forward(self, F, x, rows, shift):
            return F.take(x, rows) + shift

    net = Chosen()
    net.initialize()
    net.cast("float16")
    got = net(nd.array(np.arange(5000) % 7, dtype="float16"))
    assert (got.dtype, got.asnumpy().tolist()) == (np.float16, [2049 % 7 + 1, 4095 % 7 + 2])
