import json
import math
import os
import subprocess

import jax
import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx.contrib import amp
from gluonx.contrib.nn import MultiHeadAttention, TransformerBlock
from tests.common import close, leaf, rand

attend = nd.contrib.dot_product_attention


def numpy_attention(q, k, v, heads, allowed=True):
    """One query and one head at a time, over only the keys that it may see."""
    width = q.shape[2] // heads
    group = q.shape[2] // k.shape[2]
    allowed = np.broadcast_to(allowed, (len(q), heads, q.shape[1], k.shape[1]))
    out = np.zeros(q.shape)
    for b, h, i in np.ndindex(allowed.shape[:3]):
        own, shared = (slice(n * width, (n + 1) * width) for n in (h, h // group))
        seen = np.flatnonzero(allowed[b, h, i])
        weights = np.exp(k[b, seen, shared].astype(float) @ q[b, i, own] / math.sqrt(width))
        out[b, i, own] = weights @ v[b, seen, shared] / (weights.sum() or 1)
    return out


def numpy_dense(layer, x):
    return x @ layer.weight.data().asnumpy().T + layer.bias.data().asnumpy()


def numpy_layer(layer, heads, q, k, v, allowed=True):
    projected = numpy_dense(layer.query_proj, q), numpy_dense(layer.key_proj, k), numpy_dense(layer.value_proj, v)
    return numpy_dense(layer.out_proj, numpy_attention(*projected, heads, allowed))


def numpy_block(block, pre_norm, x, allowed, memory, memory_allowed):
    def normalize(layer, x):
        standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return standard * layer.gamma.data().asnumpy() + layer.beta.data().asnumpy()

    def ffn(x):
        x = numpy_dense(block.ffn[0], x)
        return numpy_dense(block.ffn[2], x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2)

    for norm, branch in (
        (block.attention_norm, lambda x: numpy_layer(block.attention, 2, x, x, x, allowed)),
        (block.cross_norm, lambda x: numpy_layer(block.cross_attention, 2, x, memory, memory, memory_allowed)),
        (block.ffn_norm, ffn),
    ):
        x = x + branch(normalize(norm, x)) if pre_norm else normalize(norm, x + branch(x))
    return x


def randomized(block, *inputs, **keywords):
    block.initialize()
    block(*inputs, **keywords)
    for seed, parameter in enumerate(block.collect_params().values()):
        parameter.set_data(nd.array(0.4 * rand(seed, *parameter.shape), dtype=parameter.dtype))
    return block


def before(lengths, keys):
    return np.arange(keys) < np.reshape(lengths, (len(lengths), 1, -1, 1))


def random_case(seed):
    """The operator's arrays and options, and which scores they allow."""
    rng = np.random.default_rng(seed)
    batch, q, k, width = rng.integers(1, 5, 4)
    heads, shared = [(1, 1), (2, 2), (4, 2), (3, 1)][seed % 4]
    arrays = {"queries": rand(seed, batch, q, heads * width)}
    arrays |= {"keys": rand(seed + 1, batch, k, shared * width), "values": rand(seed + 2, batch, k, shared * width)}
    options = {"num_heads": heads, "num_kv_heads": shared, "causal": seed % 3 == 0}
    allowed = np.tri(q, k, dtype=bool) if options["causal"] else True
    shape = [None, (k,), (q, k), (batch, 1, k), (batch, q, k), (batch, heads, q, k), (1, heads, q, 1)][seed % 7]
    if shape:
        mask = rng.random(shape) < 0.6
        arrays["mask"] = mask.astype(["bool", "float32", "int32"][seed % 3])
        allowed = allowed & (mask[:, None] if mask.ndim == 3 else mask)
    if seed % 5 > 2:
        arrays["valid_length"] = rng.integers(0, k + 2, (batch, q)[: seed % 5 - 2]).astype("float32")
        allowed = allowed & before(arrays["valid_length"], k)
    expected = numpy_attention(arrays["queries"], arrays["keys"], arrays["values"], heads, allowed)
    return {name: nd.array(x, dtype=x.dtype) for name, x in arrays.items()}, options, expected


@pytest.mark.parametrize("seed", range(14))
def test_the_operator_matches_numpy(seed):
    arrays, options, expected = random_case(seed)
    close(attend(**arrays, **options), expected)


@pytest.mark.parametrize(("dtype", "tol"), [("float16", 4e-3), ("bfloat16", 3e-2), ("float64", 1e-13)])
def test_each_dtype_keeps_its_precision_and_an_empty_row_is_zero(dtype, tol):
    x, lengths = leaf(rand(0, 2, 3, 4), dtype=dtype), [0, 2]
    with autograd.record():
        y = attend(x, x, x, valid_length=nd.array(lengths), num_heads=2)
    y.backward()
    assert y.dtype == x.dtype
    exact = x.asnumpy().astype(float)
    close(y, numpy_attention(exact, exact, exact, 2, before(lengths, 3)), tol)
    gradient = x.grad.asnumpy().astype(float)
    assert not gradient[0].any() and gradient[1].all() and np.isfinite(gradient).all()


@pytest.mark.parametrize(("dtype", "tol"), [("float32", 1e-4), ("float64", 1e-7)])
def test_gradients_match_finite_differences(dtype, tol):
    values = [rand(seed, 2, 3, size).astype(float) for seed, size in enumerate((4, 2, 2))]
    head, lengths = rand(3, 2, 3, 4), [2, 3]
    arrays = [leaf(x, dtype=dtype) for x in values]
    with autograd.record():
        y = attend(*arrays, valid_length=nd.array(lengths), num_heads=2, num_kv_heads=1, causal=True)
    y.backward(nd.array(head, dtype=dtype))
    for x, array in zip(values, arrays, strict=True):
        slopes = np.zeros(x.shape)
        for index in np.ndindex(x.shape):
            for step in (1e-5, -1e-5):
                x[index] += step
                out = numpy_attention(*values, 2, before(lengths, 3) & np.tri(3, dtype=bool))
                slopes[index] += (out * head).sum() / (2 * step)
                x[index] -= step
        close(array.grad, slopes, tol)


def test_dropout_zeroes_weights_in_training_only():
    q, k, identity = rand(0, 8, 16, 16), rand(1, 8, 16, 16), np.tile(np.eye(16), (8, 1, 1))
    weights = numpy_attention(q, k, identity, 1)
    arrays = [nd.array(x) for x in (q, k, identity)]
    close(attend(*arrays, dropout=0.25), weights)
    mx.random.seed(0)
    with autograd.train_mode():
        first, second = (attend(*arrays, dropout=0.25).asnumpy() for _ in range(2))
    close(first, np.where(first == 0, 0, weights / 0.75))
    assert 0.2 < np.mean(first == 0) < 0.3 and (first != second).any()


def test_empty_sequences():
    x, nothing = nd.ones((2, 3, 4)), nd.array(np.ones((2, 0, 4)))
    close(attend(x, nothing, nothing), np.zeros((2, 3, 4)))
    assert attend(nothing, x, x, causal=True).shape == (2, 0, 4)


@pytest.mark.parametrize("hybrid", [False, True])
def test_cross_attention_takes_each_size_from_its_input(hybrid):
    q, k, v, mask = rand(0, 2, 3, 5), rand(1, 2, 4, 6), rand(2, 2, 4, 7), rand(3, 2, 3, 4) > 0
    layer, inputs = MultiHeadAttention(8, 4, num_kv_heads=2), [nd.array(x) for x in (q, k, v)]
    layer.hybridize(hybrid)
    randomized(layer, *inputs)
    assert layer.value_proj.weight.shape == (4, 7)
    close(layer(*inputs, mask=nd.array(mask)), numpy_layer(layer, 4, q, k, v, mask[:, None]))
    close(layer(*inputs, causal=True), numpy_layer(layer, 4, q, k, v, np.tri(3, 4)))
    assert repr(layer) == (
        "MultiHeadAttention(units=8, num_heads=4, num_kv_heads=2, causal=False, dropout=0.0, in_units=5)"
    )


@pytest.mark.parametrize("pre_norm", [True, False])
def test_a_decoder_block_matches_numpy_and_reloads(pre_norm, tmp_path):
    x, memory = rand(0, 2, 3, 4), rand(1, 2, 5, 6)
    keywords = {"valid_length": nd.array([2, 3]), "memory": nd.array(memory), "memory_valid_length": nd.array([5, 1])}
    block, again = (TransformerBlock(4, 2, 6, pre_norm=pre_norm, causal=True, cross_attention=True) for _ in range(2))
    randomized(block, nd.array(x), **keywords).save_parameters(tmp_path / "block.params")
    expected = numpy_block(block, pre_norm, x, before([2, 3], 3) & np.tri(3, dtype=bool), memory, before([5, 1], 5))
    close(block(nd.array(x), **keywords), expected)
    again.load_parameters(tmp_path / "block.params")
    again.hybridize()
    close(again(nd.array(x), **keywords), expected)
    apply, params, state = mx.functional(again)
    close(jax.jit(apply)(params, state, x, **{key: a.asjax() for key, a in keywords.items()})[0], expected)
    assert f"pre_norm={pre_norm}" in repr(block) and "(cross_attention): MultiHeadAttention(" in repr(block)


def test_compiling_and_recomputing_change_no_gradient():
    net, x = nn.HybridSequential(), nd.array(rand(0, 2, 32, 8))
    net.add(*(TransformerBlock(8, 2, attention_dropout=rate, causal=True) for rate in (0, 0.2)))
    randomized(net, x)

    def gradients():
        mx.random.seed(1)
        with autograd.record():
            loss = net(x).square().mean()
        loss.backward()
        return np.concatenate([p.grad().asnumpy().ravel() for p in net.collect_params().values()])

    expected = gradients()
    net.hybridize(memory_budget="160KiB")  # the plain step takes over 250
    close(gradients(), expected)
    net.hybridize()
    net[1].remat()
    close(gradients(), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_a_block_works_in_its_dtype(dtype):
    x = nd.array(rand(0, 2, 3, 4))
    blocks = TransformerBlock(4, 2), TransformerBlock(4, 2, dtype=dtype)
    for block in blocks:
        block.hybridize()
    got = randomized(blocks[1], x.astype(dtype))(x.astype(dtype))
    assert got.dtype == x.astype(dtype).dtype
    close(got, randomized(blocks[0], x)(x), 3e-2)


def test_mixed_precision_does_not_round_lengths():
    layer = MultiHeadAttention(1, 1, use_bias=False, weight_initializer="ones")
    layer.initialize()
    query, keys, values = nd.zeros((1, 1, 1)), nd.zeros((1, 258, 1)), nd.one_hot(nd.array([256]), 258).reshape(1, -1, 1)
    got = amp.convert_hybrid_block(layer, "bfloat16")(query, keys, values * 257, None, nd.array([257]))
    assert np.dtype(got.dtype).name == "bfloat16"  # which has no 257
    close(got, [[[1]]], 1e-2)


def test_blocks_share_parameters():
    first = TransformerBlock(4, 2)
    second = TransformerBlock(4, 2, params=first.collect_params())
    assert list(map(id, second.collect_params().values())) == list(map(id, first.collect_params().values()))


@pytest.mark.parametrize("seed", [0, 3, 9, 12])
def test_the_operator_as_a_graph(seed):
    arrays, options, expected = random_case(seed)
    variables = {name: mx.sym.var(name, shape=x.shape, dtype=x.dtype) for name, x in arrays.items()}
    graph = mx.sym.contrib.dot_product_attention(**variables, **options)
    close(gluon.SymbolBlock(graph, list(variables.values()))(*arrays.values()), expected)


@pytest.fixture
def exported(tmp_path):
    """The files of a block, and inputs of another size than it has seen, with its output for them."""
    block = TransformerBlock(8, 4, attention_dropout=0.1, causal=True, num_kv_heads=2)
    block.hybridize()
    randomized(block, nd.ones((1, 2, 8)), nd.ones((1, 2, 2)), nd.ones(1))
    inputs = [nd.array(x) for x in (rand(0, 3, 5, 8), rand(1, 3, 5, 5) > -0.5, [0, 3, 5])]
    return block.export(tmp_path / "block"), inputs, block(*inputs)


@pytest.mark.filterwarnings("error")
def test_an_exported_block_takes_any_batch_and_length(exported):
    (graph, parameters), inputs, expected = exported
    close(gluon.SymbolBlock.imports(graph, ["data0", "data1", "data2"], parameters)(*inputs), expected)


@pytest.mark.skipif("GLUONX_MXNET_PYTHON" not in os.environ, reason="GLUONX_MXNET_PYTHON names no Python with MXNet")
def test_mxnet_runs_an_exported_block(exported, tmp_path):
    files, inputs, expected = exported
    nd.save(tmp_path / "inputs", inputs)
    script = (
        "import sys, mxnet as mx;"
        "net = mx.gluon.SymbolBlock.imports(sys.argv[1], ['data0', 'data1', 'data2'], sys.argv[2]);"
        "print(net(*mx.nd.load(sys.argv[3])).asnumpy().tolist())"
    )
    command = [os.environ["GLUONX_MXNET_PYTHON"], "-c", script, *files, tmp_path / "inputs"]
    close(json.loads(subprocess.check_output(command)), expected, 1e-4)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: MultiHeadAttention(10, 4), "MultiHeadAttention: units .* 10 is not a multiple of 4"),
        (lambda: MultiHeadAttention(8, 0), "num_heads must be an integer"),
        (lambda: MultiHeadAttention(8, 4, num_kv_heads=3), "multiple of num_kv_heads"),
        (lambda: TransformerBlock(8, 3), "TransformerBlock: units"),
        (lambda: TransformerBlock(8, 2, attention_dropout=2), "attention_dropout must be between"),
        (lambda: TransformerBlock(8, 2, activation="geglu"), "activation must be one of 'gelu'"),
    ],
)
def test_bad_settings(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("block", "keywords", "message"),
    [
        (MultiHeadAttention(4, 2), {"key": (3, 4)}, r"key must have shape \(batch, length, features\)"),
        (MultiHeadAttention(4, 2), {"key": (5, 3, 4)}, r"keys must have shape \(2, length, 4\)"),
        (MultiHeadAttention(4, 2), {"value": (2, 5, 4)}, r"values must have shape \(2, 3, 4\)"),
        (MultiHeadAttention(4, 2), {"mask": (2, 3)}, r"\(batch, 1, keys\), or valid_length"),
        (MultiHeadAttention(4, 2), {"valid_length": (3,)}, r"valid_length must have shape \(batch,\) = \(2,\)"),
        (TransformerBlock(6, 2), {}, r"TransformerBlock.*\(batch, length, 6\), not \(2, 3, 4\)"),
        (TransformerBlock(4, 2), {"memory": (2, 3, 4)}, "cross_attention=True"),
        (TransformerBlock(4, 2, cross_attention=True), {}, "needs a memory"),
    ],
)
def test_bad_inputs(block, keywords, message):
    block.initialize()
    block.hybridize()
    with pytest.raises(ValueError, match=message):
        block(nd.ones((2, 3, 4)), **{name: nd.ones(shape) for name, shape in keywords.items()})


def test_an_additive_mask_is_refused():
    x = nd.ones((1, 2, 4))
    with pytest.raises(ValueError, match="mask == 0"):
        attend(x, x, x, nd.array([[0, -np.inf], [0, 0]]))
