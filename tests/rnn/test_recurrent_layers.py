import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec
from jax.test_util import check_grads

import gluonx as mx
from gluonx import autograd, nd, nn, rnn
from gluonx.ops.recurrent import RNN, Stack
from tests.common import close, leaf, rand


def ready(net):
    net.initialize(mx.init.Uniform(0.8))
    return net


@pytest.mark.parametrize(("kind", "options"), [(rnn.LSTM, {"projection_size": 2}), (rnn.GRU, {"num_layers": 2})])
def test_a_padded_sequence_gives_what_it_gives_alone(kind, options):
    options = dict(hidden_size=3, bidirectional=True, input_size=2, **options)
    padded = ready(kind(use_sequence_length=True, **options))
    plain = kind(params=padded.collect_params(), **options)
    data = rand(0, 4, 3, 2)
    data[2:, 1] = data[:, 2] = np.nan
    first = [rand(i, *info["shape"]) for i, info in enumerate(padded.state_info(3))]

    def run(net, data, first, *lengths):
        x = leaf(data)
        with autograd.record():
            out, states = net(x, [nd.array(state) for state in first], *lengths)
        autograd.backward([out, *states])
        return out.asnumpy(), [state.asnumpy() for state in states], x.grad.asnumpy()

    out, states, grad = run(padded, data, first, nd.array([4, 2, 0], dtype="int32"))
    assert all(np.isfinite(p.grad().asnumpy()).all() for p in padded.collect_params().values())
    want, want_states, want_grad = run(plain, data[:2, 1:2], [state[:, 1:2] for state in first])
    close(out[:2, 1:2], want)
    close(grad[:2, 1:2], want_grad)
    assert not out[2:, 1:].any() and not grad[2:, 1:].any() and out[3, 0].any()
    for state, alone, start in zip(states, want_states, first, strict=True):
        close(state[:, 1:2], alone)
        close(state[:, 2], start[:, 2])


def test_the_seed_controls_dropout_between_layers():
    net = ready(rnn.GRU(8, num_layers=2, dropout=0.5, input_size=3))
    x = nd.array(rand(0, 4, 2, 3))

    def run(seed):
        mx.random.seed(seed)
        with autograd.train_mode():
            return net(x).asnumpy(), net(x).asnumpy()

    (first, second), (other, _) = run(5), run(6)
    close(run(5)[0], first)
    assert not np.allclose(first, other) and not np.allclose(first, second)
    assert first.all(), "the last layer's outputs are not dropped"
    net.hybridize()
    close(run(5)[0], first)
    close(net(x), net._unfuse().unroll(4, x, layout="TNC", merge_outputs=True)[0])


@pytest.mark.parametrize("clip_nan", [False, True])
def test_clipping_bounds_the_cell_before_the_output(clip_nan):
    net = ready(rnn.LSTM(3, state_clip_min=-0.1, state_clip_max=0.2, state_clip_nan=clip_nan))
    x, cell = rand(0, 1, 4, 2), rand(1, 1, 4, 3)
    cell[0, 0, 0] = np.nan
    out, (_, last) = net(nd.array(x), [nd.zeros((1, 4, 3)), nd.array(cell)])
    gates = x @ net.l0_i2h_weight.data().asnumpy().T
    enter, keep, _, show = np.split(1 / (1 + np.exp(-gates)), 4, axis=2)
    want = np.clip(keep * cell + enter * np.tanh(gates[..., 6:9]), -0.1, 0.2)
    want[0, 0, 0] = -0.1 if clip_nan else np.nan
    np.testing.assert_allclose(last.asnumpy(), want, atol=1e-6)
    np.testing.assert_allclose(out.asnumpy(), show * np.tanh(want), atol=1e-6)


def test_derivatives_of_both_modes_and_orders_match_finite_differences():
    stack = Stack("lstm", 3, 1, 1, 2)
    options = {"state_size": 3, "num_layers": 1, "mode": "lstm", "projection_size": 2, "state_outputs": True}

    @jax.jit
    def run(*arrays):
        return RNN(*arrays, jnp.array([3, 2]), use_sequence_length=True, key=None, training=False, **options)

    with jax.enable_x64(True):
        shapes = [(3, 2, 2), (stack.size(2),), *stack.state_shapes(2)]
        check_grads(run, [0.5 * rand(i, *shape).astype(float) for i, shape in enumerate(shapes)], order=2)


def test_no_scan_carries_the_recurrent_weights_gradient():
    apply, params, state = mx.functional(ready(rnn.LSTM(5, input_size=2)))

    def carries(jaxpr):
        for equation in jaxpr.eqns:
            if equation.primitive.name == "scan":
                yield from (variable.aval.shape for variable in equation.outvars)
            for value in equation.params.values():
                if hasattr(value, "eqns"):
                    yield from carries(value)

    shapes = set(carries(jax.make_jaxpr(jax.grad(lambda p: apply(p, state, rand(0, 3, 4, 2))[0].sum()))(params)))
    assert (4, 5) in shapes and not shapes & {(20, 5), (5, 20)}


def test_gradients_under_shard_map_and_vmap_are_the_whole_batchs():
    apply, params, state = mx.functional(ready(rnn.GRU(3, layout="NTC", input_size=2)))
    x = rand(0, 4, 3, 2)
    gradient = jax.grad(lambda p, x: apply(p, state, x)[0].sum())
    mesh, specs = Mesh(np.array(jax.devices("cpu")[:2]), ("batch",)), (PartitionSpec(), PartitionSpec("batch"))
    sharded = jax.jit(jax.shard_map(gradient, mesh=mesh, in_specs=specs, out_specs=specs[0]))(params, x)
    each = jax.jit(jax.vmap(gradient, (None, 0)))(params, x[:, None])
    for key, want in jax.jit(gradient)(params, x).items():
        close(sharded[key], want)
        close(each[key].sum(0), want)


def test_it_trains_in_a_compiled_step_and_under_a_memory_budget():
    x, ctxs = nd.array(rand(0, 4, 3, 2)), [mx.cpu(0), mx.cpu(1)]
    net = nn.HybridSequential()
    net.add(rnn.RNN(3, activation="tanh", layout="NTC"), nn.Dense(2, flatten=False))
    net.initialize(mx.init.Uniform(0.8), ctxs)
    net.hybridize(memory_budget="min")
    with autograd.record():
        loss = net(x).sum(axis=(1, 2))
    loss.backward()
    weight = net[0].l0_h2h_weight
    want = weight.data(ctxs[0]).asnumpy() - weight.grad(ctxs[0]).asnumpy() / 4
    net.hybridize()
    mx.Trainer(net.collect_params(), "sgd", {"learning_rate": 1}).compile(lambda x: net(x).sum(axis=(1, 2)))(x)
    close(weight.data(ctxs[1]), want)


def test_files_name_the_parameters_as_cells(tmp_path):
    net = ready(rnn.GRU(2, 2, bidirectional=True, input_size=3, prefix="g_"))
    kinds = ["i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias"]
    assert list(net.collect_params()) == [f"g_{side}{i}_{kind}" for i in "01" for side in "lr" for kind in kinds]
    net.save_parameters(tmp_path / "net.params")
    keys = [f"_unfused.{i}.{side}_cell.{kind}" for i in "01" for side in "lr" for kind in kinds]
    assert list(nd.load(tmp_path / "net.params")) == keys
    twin = rnn.GRU(2, 2, bidirectional=True)
    assert repr(twin) == "GRU(None -> 2, TNC, num_layers=2, bidirectional)"
    twin.load_parameters(tmp_path / "net.params")
    close(twin.r1_h2h_weight.data(), net.r1_h2h_weight.data())
    assert repr(twin).startswith("GRU(3 -> 2")


@pytest.mark.parametrize("prefix", [None, ""])
def test_unfused_cells_share_the_parameters(prefix):
    net = rnn.LSTM(2, 2, dropout=0.1, bidirectional=True, prefix=prefix)
    cells = net._unfuse()
    assert [type(cell) for cell in cells] == [rnn.BidirectionalCell, rnn.DropoutCell, rnn.BidirectionalCell]
    assert list(cells.collect_params().values()) == list(net.collect_params().values())


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-2), ("float64", 1e-6)])
def test_cast_changes_the_states_too(dtype, tolerance):
    net, x = ready(rnn.RNN(3)), nd.array(rand(0, 3, 2, 2))
    want = net(x)
    net.cast(dtype)
    out, [state] = net(x.astype(dtype), net.begin_state(2)[0])
    assert out.dtype == state.dtype == np.dtype(dtype)
    close(out, want, tolerance)


def test_the_operator_settles_its_flat_parameters_and_takes_lengths_by_position():
    class Fused(mx.HybridBlock):
        def __init__(self):
            super().__init__()
            init = mx.init.FusedRNN(mx.init.One(), 1, 1, "rnn_relu")
            self.flat = self.params.get("parameters", shape=(0,), init=init, allow_deferred_init=True)

        def hybrid_forward(self, F, x, state, lengths, flat):
            return F.RNN(x, flat, state, lengths, state_size=1, num_layers=1, mode="rnn_relu", use_sequence_length=True)

    net = ready(Fused())
    close(net(nd.ones((3, 1, 2)), nd.zeros((1, 1, 1)), nd.array([2])), [[[2]], [[4]], [[0]]])
    close(net.flat.data(), [1, 1, 1, 0, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: rnn.LSTM(3, layout="CNT"), "layout must be one of"),
        (lambda x: rnn.LSTM(0), "hidden_size must be"),
        (lambda x: rnn.GRU(3, dropout=2), "dropout must be"),
        (lambda x: rnn.RNN(3, activation="elu"), "activation must be one of"),
        (lambda x: rnn.LSTM(3, state_clip_min=0), "both a minimum and a maximum"),
        (lambda x: rnn.LSTM(3, projection_size=2)._unfuse(), "cannot be unfused"),
        (lambda x: ready(rnn.RNN(3))(x[0]), "In RNN .* three axes TNC"),
        (lambda x: ready(rnn.RNN(3, input_size=5))(x), "C = 5"),
        (lambda x: ready(rnn.LSTM(3))(x, nd.zeros((1, 2, 3))), "list of 2 states"),
        (lambda x: ready(rnn.RNN(3))(x, nd.zeros((1, 4, 3))), r"state must have shape \(1, 2, 3\)"),
        (lambda x: ready(rnn.RNN(3))(x, None, nd.ones(2)), "would be ignored"),
        (lambda x: ready(rnn.RNN(3, use_sequence_length=True))(x), "sequence_length is missing"),
        (lambda x: ready(rnn.RNN(3, use_sequence_length=True))(x, None, nd.array([1, 4])), "from 0 to the 3 steps"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call(nd.ones((3, 2, 2)))


@pytest.mark.parametrize(("dtype", "short"), [("float16", "f16"), ("bfloat16", "bf16")])
def test_only_a_gpu_multiplies_in_16_bits(dtype, short):
    options = {"state_size": 4, "num_layers": 1, "mode": "lstm", "projection_size": 2, "key": None, "training": False}
    shapes = (5, 2, 3), (Stack("lstm", 4, 1, 1, 2).size(3),), (1, 2, 2), (1, 2, 4)
    gradient = jax.jit(jax.grad(lambda arrays: RNN(*arrays, **options)[0].sum()))
    traced = gradient.trace([jax.ShapeDtypeStruct(shape, dtype) for shape in shapes])
    for platform in "cuda", "cpu":
        lines = traced.lower(lowering_platforms=(platform,)).as_text().splitlines()
        products = [line for line in lines if "stablehlo.dot_general" in line]
        narrow = f"lhs_precision_type = {short}, rhs_precision_type = {short}, accumulation_type = f32"
        assert {narrow in line for line in products} == {platform == "cuda"}
        assert platform == "cuda" or not any("f16" in line for line in products)
