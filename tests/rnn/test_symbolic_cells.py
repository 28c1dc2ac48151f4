"""tests/parity/cases/symbolic_rnn.py compares the cells' names, values and training with MXNet's."""

import numpy as np
import pytest

import gluonx as mx
from gluonx.contrib import symbolic_rnn as rnn


def test_a_fused_cells_weights_serve_its_unfused_stack():
    fused, data = rnn.FusedRNNCell(2, mode="rnn_tanh", prefix="f_"), np.random.RandomState(0).randn(1, 2, 3)
    vector = np.linspace(-1, 1, 14)
    stack = fused.unfuse()
    args = stack.pack_weights(fused.unpack_weights({"f_parameters": mx.nd.array(vector)}))
    state = np.zeros(2)
    for step in data[0]:
        state = np.tanh(
            vector[:6].reshape(2, 3) @ step + vector[6:10].reshape(2, 2) @ state + vector[10:12] + vector[12:]
        )
    [got] = stack.unroll(2, mx.sym.var("x"))[0][-1].eval(x=mx.nd.array(data), **args)
    np.testing.assert_allclose(got.asnumpy()[0], state, rtol=1e-5)


def test_states_can_be_inputs_and_weights_shared():
    first, stack = rnn.GRUCell(2, "a_"), rnn.SequentialRNNCell()
    stack.add(first)
    stack.add(rnn.ResidualCell(rnn.GRUCell(2, "b_", first.params)))
    output, _ = stack(mx.sym.var("x"), stack.begin_state(func=mx.sym.var))
    weights = {f"a_{side}_{kind}" for side in ("i2h", "h2h") for kind in ("weight", "bias")}
    assert set(output.list_arguments()) == {"x", "a_begin_state_0", "b_begin_state_0", *weights}


def test_unknown_words_share_one_new_number():
    vocab = {"a": 0, "b": 1}
    assert rnn.encode_sentences(["axb", "y"], vocab, unknown_token="?") == ([[0, 2, 1], [2]], {"a": 0, "b": 1, "?": 2})


def test_long_sentences_are_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="1 sentences are left out"):
        [batch] = mx.rnn.BucketSentenceIter([[1, 2], [1, 2, 3, 4]], 1, [1, 3], dtype="int32")
    assert (batch.bucket_key, batch.label[0].dtype, batch.label[0].asnumpy().tolist()) == (3, np.int32, [[2, -1, -1]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rnn.LSTMCell(2).unroll(2, mx.nd.ones((1, 2, 3))), "Arrays need gluon.rnn"),
        (lambda: rnn.LSTMCell(2).unroll(2, [mx.sym.var("x")]), "inputs has 1 steps"),
        (lambda: rnn.SequentialRNNCell().add(mx.rnn.LSTMCell(2)), "not a symbolic cell"),
        (lambda: rnn.ZoneoutCell(rnn.FusedRNNCell(2)), "needs single steps"),
        (lambda: rnn.ResidualCell(rnn.RNNCell(2)).base_cell.begin_state(), "inside a modifier"),
        (lambda: rnn.FusedRNNCell(2).unpack_weights({"lstm_parameters": mx.nd.ones(41)}), "fits no input size"),
        (lambda: rnn.encode_sentences(["ab"], {"a": 0}), "unknown_token"),
        (lambda: rnn.BucketSentenceIter([[1], [1, 2]], 2), "No sentence fits"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
