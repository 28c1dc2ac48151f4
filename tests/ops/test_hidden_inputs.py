"""A NaN, an infinity or a huge value that is masked, padded, in the future or outside a window reaches nothing."""

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn, rnn
from gluonx.contrib.nn import TransformerBlock
from tests.common import close, leaf, rand

POISONS = (np.nan, np.inf, -np.inf, 3e38)
at = np.s_
ALL = at[...]
attend = nd.contrib.dot_product_attention


def lengths():
    return nd.array([2, 4])


def sequence(name):
    return lambda x: getattr(nd, name)(x, lengths(), use_sequence_length=True)


def pool(kind, size, **options):
    return lambda x: nd.Pooling(x, (size, size), kind, **options)


def convolve(operator, shape, **options):
    return lambda x: operator(x, nd.array(rand(1, *shape, 3, 3) / 24), kernel=(3, 3), no_bias=True, **options)


def regions(operator, **options):
    return lambda x: operator(x, nd.array([[0, 0, 0, 3, 3]]), spatial_scale=1, **options)


def dropped(x):
    mx.random.seed(0)
    return nd.Dropout(x, 1 - 1e-6, mode="always") + x[0]


def joined(output, states):
    return nd.concat(output, *(state.reshape((-1, 2, output.shape[2])) for state in states), dim=0)


STEPS, TOKENS, IMAGE = (4, 2, 4), (2, 4, 4), (1, 4, 12, 12)
PAST, CORNER = at[2:, 0], at[..., 11, 11]
# For each name: the function, its input's shape, where the poison goes, and the outputs that must not change.
CASES = {
    "SequenceMask": (sequence("SequenceMask"), STEPS, PAST, ALL),
    "SequenceLast": (sequence("SequenceLast"), STEPS, PAST, ALL),
    "SequenceReverse": (sequence("SequenceReverse"), STEPS, PAST, at[:2]),
    "where": (lambda x: nd.where(nd.array([1, 0]), x, nd.ones_like(x)), TOKENS, 1, ALL),
    "Dropout": (dropped, TOKENS, 1, ALL),
    "cumsum": (lambda x: nd.cumsum(x, 0), STEPS, at[2:], at[:2]),
    "softmax": (lambda x: nd.softmax(x, lengths().astype("int32"), use_length=True), (2, 4), at[0, 2:], ALL),
    "CTC": (lambda x: nd.CTCLoss(x, nd.array([[1], [2]]), lengths(), use_data_lengths=True), STEPS, PAST, ALL),
    "causal": (lambda x: attend(x, x, x, num_heads=2, causal=True), TOKENS, at[:, 3, 0], at[:, :3]),
    "valid_length": (lambda x: attend(nd.ones((2, 3, 8)), x, x, None, lengths(), 4, 2), TOKENS, at[0, 2:], ALL),
    "mask": (lambda x: attend(nd.ones(TOKENS), x, x, 1 - nd.eye(4)), TOKENS, at[:, 1], at[:, 1]),
    "nothing to see": (lambda x: attend(x, x, x, valid_length=nd.array([0, 4])), TOKENS, 0, ALL),
    "max": (pool("max", 3, stride=(2, 2), pad=(1, 1)), IMAGE, CORNER, at[..., :5]),
    "wide max": (pool("max", 9), IMAGE, CORNER, at[..., :3]),
    "average": (pool("avg", 3, stride=(2, 2)), IMAGE, CORNER, ALL),
    "adaptive average": (lambda x: nd.contrib.AdaptiveAvgPooling2D(x, 5), IMAGE, CORNER, at[..., :4]),
    "wide convolution": (
        convolve(nd.Convolution, (64, 64), num_filter=64, pad=(1, 1)),
        (8, 64, 16, 16),
        at[0, 0, 5, 5],
        at[..., 7:],
    ),
    "strided": (convolve(nd.Convolution, (2, 4), num_filter=2, stride=(2, 2)), IMAGE, CORNER, ALL),
    "depthwise": (convolve(nd.Convolution, (4, 1), num_filter=4, num_group=4), IMAGE, at[:, 3], at[:, :3]),
    "transposed": (convolve(nd.Deconvolution, (4, 2), num_filter=2, stride=(2, 2)), IMAGE, CORNER, at[..., :22]),
    "ROIAlign": (regions(nd.contrib.ROIAlign, pooled_size=(2, 2)), IMAGE, CORNER, ALL),
    "PSROIPooling": (regions(nd.contrib.PSROIPooling, output_dim=1, pooled_size=2), IMAGE, CORNER, ALL),
    "BilinearSampler": (lambda x: nd.BilinearSampler(x, nd.array([[[[0, 3]]] * 2])), IMAGE, CORNER, ALL),
}
# A huge key overflows the scores of the queries that do see it, and their NaN meets a gradient of 0.
VALUES_ONLY = {"mask": (3e38,), "causal": (3e38,)}


def check(function, shape, hidden, kept, values_only=()):
    def run(values):
        x = leaf(values)
        with autograd.record():
            y = function(x)[kept]
        y.backward(nd.array(rand(2, *y.shape)))
        return y, x.grad

    values = rand(0, *shape)
    want, gradient = run(values)
    for poison in POISONS:
        values[hidden] = poison
        got = run(values)
        close(got[0], want)
        if poison not in values_only:
            close(got[1], gradient)


@pytest.mark.parametrize("name", CASES)
def test_an_operator(name):
    function, *where = CASES[name]
    block = nn.HybridLambda(lambda F, x: function(x))
    block.hybridize()
    check(block, *where, VALUES_ONLY.get(name, ()))


@pytest.mark.parametrize("name", ["causal", "valid_length", "ROIAlign", "PSROIPooling"])
def test_a_nan_that_is_not_hidden_shows(name):
    function, shape, *_ = CASES[name]
    values = rand(0, *shape)
    values.flat[0] = np.nan
    result = function(nd.array(values)).asnumpy()
    assert np.isnan(result.flat[0]) and np.isfinite(result.flat[-1])


def test_a_recurrent_layer():
    layer = rnn.LSTM(2, bidirectional=True, use_sequence_length=True)
    layer.initialize()
    check(lambda x: joined(*layer(x, layer.begin_state(2), lengths())), STEPS, PAST, ALL)


def test_unrolled_cells():
    cell = rnn.BidirectionalCell(rnn.ResidualCell(rnn.GRUCell(4)), rnn.LSTMCell(4))
    cell.initialize()

    def unroll(x):
        output, states = cell.unroll(4, x, layout="TNC", merge_outputs=True, valid_length=lengths())
        return nd.concat(output.reshape(-1), *(state.reshape(-1) for state in states), dim=0)

    # As in MXNet, a cell steps through the padding, and its gradients meet what is there.
    check(unroll, STEPS, PAST, ALL, POISONS)


def test_a_causal_transformer():
    block = TransformerBlock(4, 2, causal=True)
    block.initialize()
    block.hybridize()
    check(block, TOKENS, at[:, 3], at[:, :3], POISONS)


@pytest.mark.parametrize("name", ["max", "min"])
def test_an_extreme_of_a_large_array_keeps_nan(name):
    x = np.ones((2, 2**15), "float32")
    x[0, 77] = np.nan
    assert np.isnan(getattr(nd, name)(nd.array(x), axis=1).asnumpy()).tolist() == [True, False]
