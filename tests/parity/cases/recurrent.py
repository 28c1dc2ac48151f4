import numpy as np

from ..harness import Case, layer, normal, op

X = normal(3, 2, 2)
LENGTHS = np.array([3, 2], "float32")


def wrapped(make, call):
    """A builder of a block that gives ``call(inner, *arrays)`` as a flat list."""

    def flat(value):
        return [leaf for item in value for leaf in flat(item)] if isinstance(value, (list, tuple)) else [value]

    def build(mx):
        class Wrapper(mx.gluon.HybridBlock):
            def __init__(self):
                super().__init__()
                self.inner = make(mx.gluon.rnn, mx.gluon.contrib.rnn)

            def hybrid_forward(self, F, *arrays):
                return flat(call(self.inner, *arrays))

        return Wrapper()

    return build


def fused(name, make, *states, **options):
    def call(net, x, *states):
        return net(x, list(states)) if states else net(x)

    return layer(name, wrapped(make, call), X, *states, **options)


def unrolled(name, make, x=X, lengths=None, layout="TNC", merge_outputs=True, **options):
    """Merged by default: in a list the last output is the state itself, and MXNet miscounts a head given twice."""

    def call(cell, x, lengths):
        steps = x.shape[layout.index("T")]
        return cell.unroll(steps, x, layout=layout, merge_outputs=merge_outputs, valid_length=lengths)

    return layer(name, wrapped(make, call), x, lengths, grad=[0], **options)


def stack(rnn, contrib):
    cells = rnn.HybridSequentialRNNCell()
    cells.add(rnn.ResidualCell(rnn.RNNCell(2)))
    cells.add(rnn.DropoutCell(0.5))
    cells.add(rnn.ZoneoutCell(rnn.RNNCell(2, "softsign"), 0.5, 0.5))
    cells.add(contrib.VariationalDropoutCell(rnn.RNNCell(2), 0.5, 0.0, 0.5))
    return cells


def dynamic(mx):
    def call(cell, x, state, lengths):
        return mx.gluon.contrib.rnn.rnn_cell.dynamic_unroll(cell, x, [state], layout="NTC", valid_length=lengths)

    return wrapped(lambda rnn, _: rnn.RNNCell(2), call)(mx)


def projected(mx, hybridize):
    """On a CPU, MXNet cannot record a projection."""
    net = mx.gluon.rnn.LSTM(3, 2, projection_size=2, bidirectional=True, input_size=2)
    net.initialize()
    net.hybridize(hybridize)
    for seed, parameter in enumerate(net.collect_params().values()):
        parameter.set_data(mx.nd.array(normal(*parameter.shape, seed=seed)))
    out, (state, cell) = net(mx.nd.array(X), net.begin_state(2))
    return {"out": out.asnumpy(), "state": state.asnumpy(), "cell": cell.asnumpy()}


def fused_initializer(mx, hybridize):
    class ByName(mx.init.Initializer):
        def _init_weight(self, name, arr):
            arr[:] = sum(map(ord, name)) + arr.shape[1] / 8

    found = {}
    for mode, gates in (("lstm", 4), ("gru", 3), ("rnn_tanh", 1)):
        arr = mx.nd.zeros(60 * gates)  # three inputs
        initializer = mx.init.FusedRNN(None, 2, 2, mode, bidirectional=True, forget_bias=2.5)
        initializer._init_weight(mx.init.InitDesc("parameters", global_init=ByName()), arr)
        found[mode] = arr.asnumpy()
    return found


CASES = [
    fused("LSTM", lambda rnn, _: rnn.LSTM(2, 2, bidirectional=True), normal(4, 2, 2), normal(4, 2, 2, seed=1)),
    fused("GRU", lambda rnn, _: rnn.GRU(2, 2, layout="NTC"), normal(2, 3, 2), modes=(True,)),
    fused("RNN-relu", lambda rnn, _: rnn.RNN(3), modes=(False,)),
    fused("RNN-tanh", lambda rnn, _: rnn.RNN(2, activation="tanh", bidirectional=True, input_size=2), modes=(True,)),
    Case("LSTM-projected", projected, modes=(True,)),
    op("RNN", X, normal(72), normal(2, 2, 2), state_size=2, num_layers=1, mode="gru", bidirectional=True),
    op("_internal._rnn_param_concat", normal(3), normal(2), dim=0),
    unrolled("RNNCell", lambda rnn, _: rnn.RNNCell(2, "relu"), layout="NTC", modes=(False,)),
    unrolled("LSTMCell", lambda rnn, _: rnn.LSTMCell(2, activation="softsign", recurrent_activation="tanh")),
    unrolled("GRUCell", lambda rnn, _: rnn.GRUCell(2), lengths=LENGTHS, merge_outputs=False),
    unrolled("LSTMPCell", lambda _, contrib: contrib.LSTMPCell(3, 2), modes=(False,)),
    unrolled(
        "Bidirectional",
        lambda rnn, _: rnn.BidirectionalCell(rnn.RNNCell(2), rnn.RNNCell(1)),
        merge_outputs=None,
        modes=(False,),
    ),
    unrolled(
        "Bidirectional-lengths",
        lambda rnn, _: rnn.BidirectionalCell(rnn.RNNCell(2), rnn.RNNCell(1)),
        normal(2, 3, 2),
        LENGTHS,
        "NTC",
    ),
    unrolled("stack", stack, lengths=LENGTHS, train=False),
    layer("dynamic_unroll", dynamic, normal(2, 3, 2), normal(2, 2), LENGTHS, grad=[0, 1]),
    unrolled(
        "Conv1DLSTMCell",
        lambda _, c: c.Conv1DLSTMCell((2, 4), 1, 2, 3, h2h_dilate=2),
        normal(2, 1, 2, 4),
        modes=(True,),
    ),
    unrolled(
        "Conv2DGRUCell",
        lambda _, c: c.Conv2DGRUCell((1, 3, 2), 1, 2, (3, 1), (0, 1)),
        normal(2, 1, 1, 3, 2),
        modes=(True,),
    ),
    unrolled(
        "Conv3DRNNCell",
        lambda _, c: c.Conv3DRNNCell((1, 3, 2, 2), 2, (2, 1, 1), 1, i2h_dilate=2),
        normal(2, 1, 1, 3, 2, 2),
        modes=(True,),
    ),
    Case("FusedRNN", fused_initializer, modes=(False,)),
]
