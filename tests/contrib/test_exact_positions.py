"""Lengths, indices and positions beyond 256, where bfloat16 starts to round."""

import numpy as np
import pytest

import gluonx as mx
from gluonx import gluon, nd, nn
from gluonx.contrib import amp
from tests.common import close

N, LENGTH = 300, 259
MARKED = (np.arange(N) == LENGTH).astype("float32")[:, None]


@pytest.fixture(autouse=True)
def turned_off_afterwards():
    yield
    amp.turn_off()


def image(h):
    return h.reshape((1, 1, 1, N))


def by_length(name):
    return lambda F, h, n: getattr(F, name)(h, sequence_length=n, use_sequence_length=True)


def region(F, n):
    return F.concat(n * 0, n, n * 0, n, n * 0, dim=0).reshape((1, 5))


# Each takes a 16-bit column that is 1 at LENGTH, and that length in float32.
TAKERS = {
    "take": lambda F, h, n: F.take(indices=n, a=h),
    "pick": lambda F, h, n: F.pick(h, n, axis=0),
    "batch_take": lambda F, h, n: F.batch_take(h.T, n),
    "Embedding": lambda F, h, n: F.Embedding(n, h),
    "one_hot": lambda F, h, n: F.one_hot(n, N),
    "gather_nd": lambda F, h, n: F.gather_nd(h, n.reshape((1, 1))),
    "scatter_nd": lambda F, h, n: F.scatter_nd(h.max(), n.reshape((1, 1)), (N,)),
    "contrib.index_copy": lambda F, h, n: F.contrib.index_copy(h, n, h[:1]),
    "fill_element_0index": lambda F, h, n: F.fill_element_0index(h.T, h[0], n),
    "SequenceMask": by_length("SequenceMask"),
    "SequenceLast": by_length("SequenceLast"),
    "SequenceReverse": by_length("SequenceReverse"),
    "softmax": lambda F, h, n: F.softmax(h.T, n, use_length=True) > 0,
    "ROIPooling": lambda F, h, n: F.ROIPooling(image(h), region(F, n), (1, 1), 1),
    "BilinearSampler": lambda F, h, n: F.round(
        F.BilinearSampler(image(h), F.concat(n / 149.5 - 1, n * 0, dim=0).reshape((1, 2, 1, 1))) * 16
    ),
    "contrib.dot_product_attention": lambda F, h, n: (
        F.contrib.dot_product_attention(h[None, :1], h[None], h[None], valid_length=n) > 0
    ),
}
MAKERS = {
    "arange_like": lambda F, h, n: F.contrib.arange_like(h, axis=0),
    "offset": lambda F, h, n: F.contrib.arange_like(h[:4], start=LENGTH) + h[:4],
    "argmax": lambda F, h, n: F.concat(h.argmax(0), h.T.argmax_channel(), h[0], dim=0),
    "topk": lambda F, h, n: F.where(h.max(), F.topk(h, axis=0)[0], h[0]),
    "count": lambda F, h, n: F.concat((h < 1).sum(), F.cumsum(F.ones_like(h)), dim=0),
    "mask": lambda F, h, n: (h > 0) * LENGTH + (h == h) + F.logical_not(h) * LENGTH,
    "like": lambda F, h, n: F.ones_like(h) * LENGTH + F.broadcast_add(F.zeros_like(h), n),
    "floor": lambda F, h, n: F.floor(h) * 257 + 2,
    "matching": lambda F, h, n: F.contrib.bipartite_matching(h, threshold=0.5)[1],
    "priors": lambda F, h, n: F.contrib.MultiBoxPrior(image(h)),
    "grid": lambda F, h, n: F.GridGenerator(F.tile(image(h), (1, 2, 1, 1)), "warp"),
    "loop": lambda F, h, n: F.contrib.foreach(lambda x, total: ([], total + (x < 1)), h, h[0])[1],
    "branch": lambda F, h, n: F.contrib.cond(n, lambda: F.ones_like(h) * LENGTH, lambda: h),
}


def compare(function, **options):
    def forward(F, x, n):
        return function(F, F.dot(x, x.max().reshape((1, 1))), n)

    inputs, net = (nd.array(MARKED), nd.array([LENGTH])), nn.HybridLambda(forward)
    want = net(*inputs)
    amp.init("bfloat16", options.get("target_dtype_ops"))
    close(net(*inputs), want, 1e-6)
    amp.turn_off()
    close(amp.convert_hybrid_block(net, "bfloat16", **options)(*inputs), want, 1e-6)


@pytest.mark.parametrize("name", TAKERS)
def test_an_operator_in_16_bits_takes_exact_positions(name):
    compare(TAKERS[name], target_dtype_ops=[name])


@pytest.mark.parametrize("name", MAKERS)
def test_positions_made_from_16_bits_are_exact(name):
    compare(MAKERS[name])


def test_a_recurrent_layer_keeps_its_lengths():
    layer = gluon.rnn.GRU(2, input_size=1, use_sequence_length=True)
    layer.initialize(mx.init.One())
    output, _ = amp.convert_hybrid_block(layer, "bfloat16")(nd.ones((N, 1, 1)), layer.begin_state(1), nd.array([259]))
    assert np.dtype(output.dtype).name == "bfloat16"
    assert np.count_nonzero(output.astype("float32").asnumpy()[:, 0, 0]) == LENGTH


def test_asking_for_rounded_positions_is_refused():
    with pytest.raises(ValueError, match="box_nms gives positions"):
        amp.init("bfloat16", ["_contrib_box_nms"])
    amp.init("bfloat16")
    close(nd.arange(257, dtype="bfloat16"), np.arange(257), 0)
    with pytest.raises(ValueError, match="arange: bfloat16 rounds positions"):
        nd.arange(N, dtype="bfloat16")


def test_without_a_policy_a_result_widens_only_to_keep_an_index():
    h = nd.array(MARKED, dtype="bfloat16")
    assert nd.contrib.arange_like(h[:257]).dtype == h.dtype
    close(nd.contrib.arange_like(h, axis=0), np.arange(N), 0)
    close(nd.contrib.arange_like(h[:2, 0], start=LENGTH), [259, 260], 0)
    close(nd.contrib.bipartite_matching(h, threshold=0.5)[1], [LENGTH], 0)
    close(nd.ravel_multi_index(nd.array([[2], [59]], dtype="bfloat16"), (3, 100)), [LENGTH], 0)
    close(nd.unravel_index(nd.array([1000], dtype="bfloat16"), (400, 3)), [[333], [1]], 0)
    close(nd.ROIPooling(image(h), region(nd, nd.array([LENGTH])), (1, 1), 1).reshape(-1), [1], 0)
    identity = nd.array([[1, 0, 0, 0, 1, 0]], dtype="bfloat16")
    close(nd.SpatialTransformer(image(h), identity, (1, N)), image(h), 1e-3)

    anchor, scores = nd.array([[[0, 0, 1, 1]]], dtype="bfloat16"), nd.array(MARKED[None], dtype="bfloat16")
    close(nd.contrib.MultiBoxDetection(nd.concat(scores[:, :1], scores), anchor[0] * 0, anchor)[0, 0, 0], [LENGTH], 0)
    close(nd.contrib.MultiBoxTarget(anchor, nd.array([[[258, 0, 0, 1, 1]]]), scores)[2], [[LENGTH]], 0)

    rpn = nd.ones((1, 2, 1, 20)), nd.zeros((1, 4, 1, 20))
    options = {"im_info": nd.array([[16, 320, 1]]), "scales": (1,), "ratios": (1,), "rpn_post_nms_top_n": 20}
    want = nd.contrib.MultiProposal(*rpn, **options)
    close(nd.contrib.MultiProposal(*(x.astype("bfloat16") for x in rpn), **options), want, 0)
