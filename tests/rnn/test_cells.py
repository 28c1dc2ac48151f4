import copy
import importlib

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd, nn, rnn
from gluonx.contrib import rnn as contrib
from tests.common import close, rand


class Count(rnn.HybridRecurrentCell):
    """A user's cell, whose output and state are the sum of its inputs so far."""

    def state_info(self, batch_size=0):
        return [{"shape": (batch_size, 32), "__layout__": "NC"}]

    def hybrid_forward(self, F, inputs, states):
        return inputs + states[0], [inputs + states[0]]


def stack(*cells, kind=rnn.SequentialRNNCell):
    stacked = kind()
    for cell in cells:
        stacked.add(cell)
    return stacked


def unroll(cell, x, **options):
    with autograd.train_mode():
        return cell.unroll(len(x), x, layout="TNC", merge_outputs=True, **options)[0].asnumpy()


# With merge_outputs=None, whether MXNet gives one array for: an array, the same with lengths, a list, the same.
@pytest.mark.parametrize(
    ("make", "merged"),
    [
        (Count, "0101"),
        (lambda: rnn.DropoutCell(0.1), "1100"),
        (lambda: rnn.ResidualCell(Count()), "0101"),
        (lambda: rnn.BidirectionalCell(Count(), Count()), "0101"),
        (lambda: stack(Count(), rnn.DropoutCell(0.1)), "0101"),
        (lambda: contrib.VariationalDropoutCell(Count(), 0.1, 0, 0.3), "1111"),
        (lambda: contrib.VariationalDropoutCell(Count(), 0.1, 0.1, 0.3), "0101"),
    ],
)
def test_every_form_of_a_sequence_gives_the_same_values(make, merged):
    cell, x = make(), nd.array(rand(0, 3, 2, 32))
    forms = [(inputs, lengths) for inputs in (x, list(x)) for lengths in (None, nd.array([3, 1]))]
    for (inputs, lengths), natural in zip(forms, merged, strict=True):
        want = cell.unroll(3, x.swapaxes(0, 1), merge_outputs=True, valid_length=lengths)[0].asnumpy().swapaxes(0, 1)
        assert want[1:, 1].any() == (lengths is None)
        for merge in (None, True, False):
            outputs, _ = cell.unroll(3, inputs, layout="TNC", merge_outputs=merge, valid_length=lengths)
            assert isinstance(outputs, nd.NDArray) == (natural == "1" if merge is None else merge)
            close([step.asnumpy() for step in outputs], want)


@pytest.mark.parametrize("hybridize", [False, True])
def test_zoneout_repeats_the_last_output_or_takes_the_new_one(hybridize):
    cell = stack(rnn.ZoneoutCell(Count(), zoneout_outputs=0.5), kind=rnn.HybridSequentialRNNCell)
    cell.hybridize(hybridize)
    first, second, _ = unroll(cell, nd.ones((3, 2, 32)))
    assert set(first.flat) == {0, 1}
    assert set(second.flat) == {0, 1, 2} and ((second == first) | (second == 2)).all()
    states = unroll(rnn.ZoneoutCell(Count(), zoneout_states=0.5), nd.ones((3, 2, 32)))
    assert set(states[0].flat) == {1} and set(states[2].flat) == {1, 2, 3}


@pytest.mark.parametrize("drop_states", [0, 0.5])
@pytest.mark.parametrize("compiled", ["nothing", "cell", "parent"])
def test_variational_masks_last_for_one_sequence_and_follow_the_seed(drop_states, compiled):
    class Parent(mx.HybridBlock):
        def __init__(self):
            super().__init__()
            self.cell = contrib.VariationalDropoutCell(Count(), 0.5, drop_states, 0.5)

        def hybrid_forward(self, F, x):
            return self.cell.unroll(3, x, layout="TNC", merge_outputs=True)[0]

    def run(seed):
        mx.random.seed(seed)
        with autograd.train_mode():
            return net(nd.ones((3, 2, 32))).asnumpy()

    net = Parent()
    want = run(1)
    net.hybridize(compiled == "parent")
    net.cell.hybridize(compiled == "cell")
    assert set(want[0].flat) == {0, 4} and ((want == 0) == (want[0] == 0)).all()
    assert (want[2] == 28).any() == bool(drop_states)
    assert (run(2) != want).any()
    close(run(1), want)
    net = copy.deepcopy(net)
    close(run(1), want)


def test_a_mask_made_while_tracing_does_not_leak():
    class Step(mx.HybridBlock):
        def __init__(self):
            super().__init__()
            self.cell = contrib.VariationalDropoutCell(Count(), drop_inputs=0.5)

        def hybrid_forward(self, F, x):
            return self.cell(x, [x])[0]

    net, x = Step(), nd.ones((2, 32))
    net.hybridize()
    with autograd.train_mode():
        assert set(net(x).asnumpy().flat) == {1, 3}
    close(net(x), 2 * x)
    close(net.cell(x, [x])[0], 2 * x)


def test_dynamic_unroll_settles_shapes_and_shares_its_masks():
    cell, x = rnn.GRUCell(2), nd.array(rand(0, 3, 2, 2))
    cell.initialize()
    close(contrib.dynamic_unroll(cell, x, cell.begin_state(2))[0], unroll(cell, x))
    with autograd.train_mode():
        out = contrib.dynamic_unroll(Count(), nd.ones((3, 2, 32)), [nd.zeros((2, 32))], 0.5, 0.5)[0].asnumpy()
    assert set(out[0].flat) == {0, 4}
    close(out[2], 3 * out[0])


def test_first_states_take_the_inputs_context_and_dtype():
    out, [state] = Count().unroll(1, nd.ones((2, 1, 32), mx.cpu(1), "float16"))
    assert (len(out), state.context, state.dtype) == (1, mx.cpu(1), np.float16)


def test_channels_last_matches_channels_first():
    first = contrib.Conv1DLSTMCell((2, 5), 3, 2, 3, activation=nn.LeakyReLU(0.1))
    last = contrib.Conv1DLSTMCell((5, 2), 3, 2, 3, conv_layout="NWC", activation=nn.LeakyReLU(0.1))
    first.initialize(mx.init.Uniform(0.8))
    values = {key: p.data().asnumpy() for key, p in first._collect_params_with_prefix().items()}
    last.load_dict({key: value.swapaxes(1, 2) if value.ndim > 1 else value for key, value in values.items()})
    first.hybridize()
    last.hybridize()
    x = rand(0, 2, 1, 2, 5)
    close(unroll(last, nd.array(x.swapaxes(2, 3))).swapaxes(2, 3), unroll(first, nd.array(x)))


def test_names_and_reprs_are_mxnets():
    cell = rnn.ZoneoutCell(rnn.GRUCell(3, prefix="g_"), 0.1, 0.2)
    assert (cell.prefix, next(iter(cell.collect_params()))) == ("g_zoneout", "g_i2h_weight")
    assert repr(stack(cell, rnn.RNNCell(3, input_size=2), contrib.LSTMPCell(4, 2))).splitlines() == [
        "SequentialRNNCell(",
        "(0): ZoneoutCell(p_out=0.1, p_state=0.2, GRUCell(None -> 9))",
        "(1): RNNCell(2 -> 3, tanh)",
        "(2): LSTMPCell(None -> 16 -> 2)",
        ")",
    ]
    assert repr(contrib.Conv2DLSTMCell((2, 5, 5), 3, 3, 3)) == "Conv2DLSTMCell(2 -> 12, tanh, NCHW)"
    assert importlib.import_module("gluonx.gluon.rnn.rnn_cell").GRUCell is gluon.rnn.rnn_cell.GRUCell is rnn.GRUCell
    assert gluon.rnn.rnn_layer.LSTM is rnn.LSTM
    assert not hasattr(mx.rnn, "FusedRNNCell")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: Count().unroll(2, x), "length=2, but in layout NTC the inputs have 3"),
        (lambda x: Count().unroll(3, x, layout="NCT"), "layout must start"),
        (lambda x: Count().unroll(3, x.asnumpy()), "takes an NDArray"),
        (lambda x: Count().unroll(0, []), "at least one step"),
        (lambda x: stack(Count(), Count())(x, [x]), "list of 2 states, but got 1"),
        (lambda x: stack(nn.Dense(2)), "takes recurrent cells"),
        (lambda x: rnn.ResidualCell(Count()).base_cell.begin_state(2), "already wrapped"),
        (lambda x: rnn.ResidualCell(Count()).begin_state(2), "batch_size=2"),
        (lambda x: rnn.ZoneoutCell(rnn.BidirectionalCell(Count(), Count())), "Wrap the cells inside"),
        (lambda x: rnn.DropoutCell("half"), "rate must be a number"),
        (lambda x: contrib.Conv1DRNNCell((2, 5), 3, 3, 2), "must be odd"),
        (lambda x: contrib.Conv2DRNNCell((2, 5), 3, 3, 3), "sizes CHW"),
        (lambda x: contrib.Conv1DRNNCell((2, 2), 3, 3, 3), "larger than the input"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call(nd.ones((2, 3, 32)))


def test_a_sequence_of_no_steps_keeps_its_first_states():
    cell, x, first = rnn.GRUCell(3), nd.array(rand(0, 2, 4, 5)), nd.array(rand(1, 2, 3))
    cell.initialize()
    [state] = cell.unroll(4, x, [first], valid_length=nd.array([0, 2]))[1]
    close(state[0], first[0])
    close(state[1], cell.unroll(2, x[:, :2], [first])[1][0][1])


def test_states_made_without_a_batch_size_are_refused():
    cell = rnn.LSTMCell(3)
    cell.initialize()
    with pytest.raises(ValueError, match=r"begin_state\(batch_size="):
        cell(nd.ones((1, 2)), cell.begin_state())
