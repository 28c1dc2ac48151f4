"""Rotary positions, the key-value cache and GELU's tanh form."""

import os
import subprocess

import jax
import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx.contrib import amp
from gluonx.contrib.nn import MultiHeadAttention, TransformerBlock
from tests.common import close, compilations, leaf, rand

X = rand(0, 2, 5, 8)
LARGE = 2**16 // 16  # with this max_length, the cache of a batch of 2 with 8 features is written in place


def made(layer, hybridize=False, ctx=None):
    mx.random.seed(0)
    layer.initialize(mx.init.Normal(0.5), ctx)
    layer.hybridize(hybridize)
    return layer


def attention(hybridize=False, ctx=None, **options):
    return made(MultiHeadAttention(8, 2, in_units=8, **{"causal": True} | options), hybridize, ctx)


def decoded(layer, x, max_length=8, **keywords):
    """A prompt, then token by token."""
    cache, parts = layer.init_cache(batch_size=len(x), max_length=max_length), []
    for start, stop in [(0, 3), (3, 4), (4, 5)]:
        y, cache = layer(x[:, start:stop], cache=cache, **keywords)
        parts.append(y)
    assert cache.length.asscalar() == 5
    return nd.concat(*parts, dim=1)


def turned(x, heads, offset=0, base=10000):
    pairs = x.reshape(*x.shape[:2], heads, 2, -1)
    positions = np.reshape(offset, (-1, 1)) + np.arange(x.shape[1])
    angles = positions[..., None, None] / base ** np.linspace(0, 1, pairs.shape[4], endpoint=False)
    points = (pairs[..., 0, :] + 1j * pairs[..., 1, :]) * np.exp(1j * angles)
    return np.stack([points.real, points.imag], 3).reshape(x.shape)


def test_rotary_positions_are_rotations_in_the_complex_plane():
    close(nd.contrib.rotary_embedding(nd.array(X), num_heads=2), turned(X, 2))
    arguments = nd.array(X), nd.array([3, 7], dtype="int32")
    close(nd.contrib.rotary_embedding(*arguments, base=50), turned(X, 1, [3, 7], 50))
    variables = [mx.sym.var("x"), mx.sym.var("offset", dtype="int32")]
    graph = mx.sym.contrib.rotary_embedding(*variables, num_heads=2, base=50)
    close(gluon.SymbolBlock(graph, variables)(*arguments), turned(X, 2, [3, 7], 50))


def test_a_layer_turns_its_queries_and_keys():
    layer, x = attention(num_kv_heads=1, rotary=True, rotary_base=50), nd.array(X)
    q, k = (nd.array(turned(f(x).asnumpy(), n, base=50)) for f, n in ((layer.query_proj, 2), (layer.key_proj, 1)))
    mixed = nd.contrib.dot_product_attention(q, k, layer.value_proj(x), num_heads=2, num_kv_heads=1, causal=True)
    close(layer(x), layer.out_proj(mixed), 1e-4)


@pytest.mark.parametrize(
    ("options", "hybridize"), [({}, False), ({"rotary": True, "num_kv_heads": 1, "pre_norm": False}, True)]
)
def test_decoding_with_a_cache_equals_the_whole_sequence(options, hybridize):
    block = made(TransformerBlock(8, num_heads=2, causal=True, **options), hybridize)
    close(decoded(block, nd.array(X)), block(nd.array(X)), 1e-4)


def test_a_mask_and_lengths_count_the_positions_of_the_cache():
    layer, x, lengths = attention(True), nd.array(X), nd.array([4, 8])
    mask = nd.array([[[1] * 8], [[0, 0] + [1] * 6]])  # the second row is padded on the left
    close(decoded(layer, x, mask=mask, valid_length=lengths), layer(x, mask=mask[:, :, :5], valid_length=lengths), 1e-4)


def test_without_causal_new_positions_see_each_other():
    layer, x = attention(causal=False), nd.array(X)
    close(decoded(layer, x)[:, :3], layer(x[:, :3]), 1e-4)


def test_gradients_pass_through_a_cache():
    layer, whole, stepwise = attention(), leaf(X), leaf(X)
    with autograd.record():
        total = (layer(whole) ** 2).sum() + (decoded(layer, stepwise, LARGE) ** 2).sum()
    total.backward()
    close(stepwise.grad, whole.grad, 1e-4)


@pytest.mark.parametrize("hybridize", [False, True])
def test_steps_reuse_a_large_caches_memory_and_compile_nothing(hybridize, hot):
    layer = attention(hybridize, rotary=True)
    tokens = [nd.array(X[:, i : i + 1]) for i in range(5)]
    cache, places, results = layer.init_cache(2, LARGE), [], []
    for token in tokens:
        with compilations() as names:
            y, cache = layer(token, cache=cache)
            places.append([jax.block_until_ready(each._value).unsafe_buffer_pointer() for each in cache[:2]])
        assert not (names and results[1:])
        results.append(y.asnumpy())
    assert places[1:] == places[1:2] * 4
    close(np.hstack(results), layer(nd.array(X)), 1e-4)


@pytest.mark.parametrize("hybridize", [False, True])
def test_a_cache_that_is_kept_stays_valid(hybridize):
    layer, x = attention(hybridize), nd.array(X)
    _, start = layer(x[:, :1], cache=layer.init_cache(2, LARGE))
    branches = [layer(x[:, i : i + 1], cache=start)[1] for i in (1, 2)]
    for i, branch in zip((1, 2), branches, strict=True):
        close(layer(x[:, 4:], cache=branch)[0], layer(nd.array(X[:, [0, i, 4]]))[:, 2:], 1e-4)
    assert not start.keys.asnumpy()[:, :, 1:].any()


@pytest.mark.parametrize("hybridize", [False, True])
def test_running_past_the_end_is_an_error(hybridize):
    layer, x = attention(hybridize), nd.array(X[:, :3])
    _, cache = layer(x, cache=layer.init_cache(2, 5))
    with pytest.raises(ValueError, match=r"holds 3 of its 5 positions, and has no room for 3 more.*max_length"):
        layer(x, cache=cache)
    with pytest.raises(ValueError, match=r"3 positions do not fit in a cache of 2.*max_length"):
        layer(x, cache=layer.init_cache(2, 2))


def test_a_cache_follows_the_weights_context_and_takes_mixed_precision():
    layer, x = attention(True, mx.cpu(1)), nd.array(X, mx.cpu(1))
    amp.init("bfloat16")
    try:
        y, cache = layer(x, cache=layer.init_cache(2, 8))
        close(y.astype("float32"), layer(x).astype("float32"), 0.1)
    finally:
        amp.turn_off()
    assert (cache.keys.context, cache.keys.dtype, cache.length.dtype) == (mx.cpu(1), np.float32, np.int32)


@pytest.fixture
def exported(tmp_path):
    """The files of a step, and inputs of another length than it has seen, with its results for them."""
    block = made(TransformerBlock(8, 2, activation="gelu_tanh", causal=True, num_kv_heads=1, rotary=True), True)
    _, cache = block(nd.array(X[:, :2]), cache=block.init_cache(2, 7))
    files, x = block.export(tmp_path / "step"), nd.array(X[:, 2:])
    y, advanced = block(x, cache=cache)
    return files, [x, *cache], [y, *advanced]


@pytest.mark.filterwarnings("error")
def test_an_exported_step_takes_any_length(exported):
    (graph, parameters), inputs, expected = exported
    imported = gluon.SymbolBlock.imports(graph, [f"data{i}" for i in range(4)], parameters)
    imported.hybridize()
    for got, want in zip(imported(*inputs), expected, strict=True):
        close(got, want, 1e-4)


@pytest.mark.skipif("GLUONX_MXNET_PYTHON" not in os.environ, reason="GLUONX_MXNET_PYTHON names no Python with MXNet")
def test_mxnet_runs_an_exported_step(exported, tmp_path):
    files, inputs, expected = exported
    nd.save(tmp_path / "arrays", inputs)
    script = (
        "import sys, mxnet as mx;"
        "net = mx.gluon.SymbolBlock.imports(sys.argv[1], ['data0', 'data1', 'data2', 'data3'], sys.argv[2]);"
        "mx.nd.save(sys.argv[3], list(net(*mx.nd.load(sys.argv[3]))))"
    )
    subprocess.run([os.environ["GLUONX_MXNET_PYTHON"], "-c", script, *files, tmp_path / "arrays"], check=True)
    for got, want in zip(nd.load(tmp_path / "arrays"), expected, strict=True):
        close(got, want, 1e-4)


def test_gelus_tanh_form():
    x = 3 * X
    close(nn.GELU(approximation="tanh")(nd.array(x)), x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda *_: nn.GELU("sigmoid"), "approximation must be one of 'erf', 'tanh'"),
        (lambda *_: MultiHeadAttention(6, 2, rotary=True), r"multiple of 2 \* num_heads"),
        (lambda *_: TransformerBlock(8, 2, rotary=True, rotary_base=0), "rotary_base must be a positive"),
        (lambda *_: TransformerBlock(8, 2, rotary_base=500), "needs rotary=True"),
        (lambda layer, x: layer.init_cache(2, 0), "max_length must be an integer"),
        (lambda layer, x: layer(x, cache=layer.init_cache(3, 8)), r"init_cache\(batch_size=2"),
        (lambda layer, x: layer(x, cache=[layer.init_cache(2, 8)] * 3), "what this layer's init_cache gave"),
        (lambda layer, x: layer(x, x * 2, cache=layer.init_cache(2, 8)), "for self-attention"),
    ],
)
def test_bad_input_names_the_cure(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt(attention(), nd.array(X))
