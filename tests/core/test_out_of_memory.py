"""A batch for which there is no memory raises, changes nothing, and leaves the process able to train."""

import sys

import pytest

from tests.common import python

SCRIPT = """
import io, resource
import numpy as np, optax, pytest
import gluonx as mx
from gluonx import autograd, nd, nn

HUGE = 2**18  # a square of this side takes 256 GiB
column, row, x = nd.ones((HUGE, 1)), nd.ones((1, HUGE)), nd.array(np.arange(12).reshape(4, 3))


def run(route, optimizer, count, fails):
    mx.random.seed(0)
    ctxs, net = [mx.cpu(i) for i in range(count)], nn.HybridSequential()
    net.add(nn.Dense(2, in_units=3), mx.contrib.nn.SyncBatchNorm(in_channels=2))
    net.initialize(ctx=ctxs)
    net.hybridize(route == "hybridized")
    trainer = mx.Trainer(net.collect_params(), optax.adam(0.1) if optimizer == "optax" else optimizer)

    def loss(x, side):
        counts = nd.arange(side, ctx=x.context)
        square = counts.reshape(-1, 1) * x[0, 0] + counts
        scratch = nd.dot(square, square)
        return (net(x + scratch[0, 0] * 0) * nd.arange(2, ctx=x.context)).sigmoid().sum(axis=1)

    def loop(x, side):
        with autograd.record():
            losses = [loss(shard, side) for shard in mx.utils.split_and_load(x, ctxs)]
        autograd.backward(losses)
        trainer.step(4)

    step = trainer.compile(loss) if route == "compiled" else loop
    step(x, 2)
    if fails:
        with pytest.raises(RuntimeError, match="memory"):
            step(x, HUGE)
    step(x * x, 2)
    return np.concatenate([p.data(ctxs[-1]).asnumpy().ravel() for p in net.collect_params().values()])


resource.setrlimit(resource.RLIMIT_AS, (2**36, 2**36))
with pytest.raises(RuntimeError, match="memory"):
    (column + row).asnumpy()
for read in (nd.waitall, lambda: repr(failed), lambda: nd.save(io.BytesIO(), failed), lambda: failed.sum().asscalar()):
    failed = column + row
    with pytest.raises(RuntimeError, match="memory"):
        read()
    nd.waitall()
for case in [("imperative", "adam", 1), ("hybridized", "optax", 1), ("compiled", "adam", 1), ("imperative", "adam", 2)]:
    np.testing.assert_array_equal(run(*case, fails=True), run(*case, fails=False), str(case))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_training_goes_on_as_if_the_batch_had_not_come():
    python("-c", SCRIPT, timeout=200)
