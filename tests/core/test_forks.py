"""A forked child does what needs no XLA, refuses the rest by name, and always ends."""

import os

import pytest

from tests.common import python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

SCRIPT = """
import concurrent.futures, multiprocessing, os, pickle, signal, sys, threading, warnings
import jax, numpy as np, pytest
import gluonx as mx
from gluonx import _core, autograd, gluon, nd, nn

warnings.simplefilter("ignore")
os.chdir(sys.argv[1])


def in_child(check):
    if not (pid := os.fork()):
        signal.alarm(60)
        check()
        sys.exit(7)  # through the handlers at exit, which multiprocessing skips
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status == 7, (check.__name__, status)


def product(side=300):
    return nd.dot(nd.ones((side, side)), nd.ones((side, side)))


def computes():
    assert product().asnumpy()[0, 0] == 300


in_child(computes)  # JAX has not started yet
assert jax.config.values["jax_num_cpu_devices"] == int(os.environ["JAX_NUM_CPU_DEVICES"])

ctxs, net, host = [mx.cpu(0), mx.cpu(1)], nn.Dense(2, in_units=3), np.arange(10.0**6).reshape(-1, 10)
net.initialize(ctx=ctxs)
net.hybridize()
trainer, x, large = gluon.Trainer(net.collect_params(), "adam"), nd.ones((4, 3)), nd.array(host)
step = trainer.compile(lambda x: net(x).sum(axis=1))


def losses():
    with autograd.record():
        return [net(shard) for shard in shards]


shards = gluon.utils.split_and_load(x, ctxs)
step(x), autograd.backward(losses()), trainer.step(4), autograd.backward(losses()), net(x), x + 1, product()
large += 0
recorded, weight = losses(), net.weight.data(ctxs[1]).asnumpy()
loader = gluon.data.DataLoader(host[:8], 2, num_workers=1, thread_pool=True, auto_reload=True)
begun, prefetching = iter(loader), mx.io.PrefetchingIter(mx.io.NDArrayIter(host[:8], batch_size=2))
next(begun)
with_processes = gluon.data.DataLoader(host[:8], 2, num_workers=1)
list(with_processes)
with mx.recordio.MXRecordIO("a.rec", "w") as writer:
    for i in range(8):
        writer.write(mx.recordio.pack_img((0, i, i, 0), np.zeros((4, 4, 3), "uint8")))
images = mx.io.ImageRecordIter(path_imgrec="a.rec", data_shape=(3, 4, 4), batch_size=1, prefetch_buffer=1)
reader = mx.recordio.MXRecordIO("a.rec", "r")
images.next()


def works_without_xla():
    nd.waitall()
    assert (slow.asnumpy() == 1500).all()
    assert (net.weight.data(ctxs[1]).asnumpy() == weight).all()
    for dtype in ("float32", "int64", "float16"):
        array = pickle.loads(pickle.dumps(nd.array(host % 9, dtype=dtype))).as_in_context(ctxs[1])
        assert np.dtype(array.dtype) == dtype and (array.asnumpy() == host % 9).all()
    net.save_parameters("a.params")
    assert (nd.load("a.params")["weight"].asnumpy() == weight).all()
    assert (np.concatenate([batch.asnumpy() for batch in loader]) == host[:8]).all()
    assert [batch.label[0].asscalar() for batch in images] == [1, 2, 3, 4, 5, 6, 7]
    assert reader.read() and nn.Dense(1).name and mx.random.seed(1) is None


def refuses_the_rest():
    in_thread = lambda: concurrent.futures.ThreadPoolExecutor().submit(product).result()
    for call in (
        *(product, in_thread, lambda: x + 1, lambda: x.exp(), lambda: net(x), lambda: large.__iadd__(0)),
        *(lambda: autograd.backward(recorded), lambda: trainer.step(4, True), lambda: step(x), nd.random.uniform),
        *(lambda: next(begun), prefetching.next, prefetching.reset),
    ):
        with pytest.raises(mx.MXNetError, match="fork.*spawn"):
            call()
    in_child(lambda: pytest.raises(mx.MXNetError, product))


def hold_locks():
    with _core.LOCK, _core.DONATING, mx._streams.STREAMS._lock, mx.name._COUNTING, reader._lock:
        held.set()
        done.wait()


held, done, slow = threading.Event(), threading.Event(), product(1500)
threading.Thread(target=hold_locks, daemon=True).start()
held.wait()
in_child(works_without_xla)
in_child(refuses_the_rest)
done.set()


def load():
    return list(with_processes)


with multiprocessing.get_context("fork").Pool(1) as pool:
    assert (pool.apply_async(nd.NDArray.copy, [large]).get(60).asnumpy() == host).all()
    with pytest.raises(mx.MXNetError, match="fork"):
        pool.apply_async(product).get(60)
    with pytest.raises(ValueError, match="forked.*thread_pool"):
        pool.apply_async(load).get(60)
computes()
assert len(list(with_processes)) == 4  # no child has ended the parent's workers
"""


def test_a_child_works_or_says_why_not(tmp_path):
    python("-c", SCRIPT, tmp_path, timeout=200)
