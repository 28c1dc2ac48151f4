"""Gluon's own loop on several contexts."""

import copy
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import gluonx as mx
from gluonx import _core, autograd, gluon, nd, nn
from gluonx.contrib.nn import SyncBatchNorm, convert_sync_batchnorm
from tests.common import close, interrupted, leaf, rand
from tests.parallel.setups import LOSS, batches, build, check_parameters, cpus, loop_step, reference, values

pytestmark = pytest.mark.filterwarnings("error")
both_modes = pytest.mark.parametrize("hybridize", [False, True])


def by_channel(parts):
    rows = [np.moveaxis(p, 1, 0).reshape(p.shape[1], p.size // p.shape[1]) for p in parts]
    return np.concatenate(rows, axis=1).astype(float)


def batchnorm(parts, heads=None):
    """NumPy's outputs of normalizing all parts together or, given heads, the input gradients."""
    x = by_channel(parts)
    std = np.sqrt(x.var(1, keepdims=True) + 1e-5)
    flat = (x - x.mean(1, keepdims=True)) / std
    if heads is not None:
        g = by_channel(heads)
        flat = (g - g.mean(1, keepdims=True) - flat * (g * flat).mean(1, keepdims=True)) / std
    pieces = np.split(flat, np.cumsum([p.size // p.shape[1] for p in parts])[:-1], axis=1)
    shapes = [(p.shape[1], p.shape[0], *p.shape[2:]) for p in parts]
    return [np.moveaxis(piece.reshape(shape), 0, 1) for piece, shape in zip(pieces, shapes, strict=True)]


def all_close(got, want, tol=1e-4):
    for one, other in zip(got, want, strict=True):
        close(one, other, tol)


def layer_on(ctxs, hybridize, **options):
    layer = SyncBatchNorm(**options)
    layer.initialize(ctx=ctxs)
    layer.hybridize(hybridize)
    return layer


def load(parts, ctxs):
    return [leaf(part, ctx, part.dtype) for part, ctx in zip(parts, ctxs, strict=False)]


def check_run(net, trainer, ctxs, data, style="together"):
    steps, final = reference(data)
    for (x, y), want in zip(data, steps, strict=True):
        all_close(loop_step(net, trainer, x, y, ctxs, style), want)
    check_parameters(net, ctxs, final)


@both_modes
@pytest.mark.parametrize("style", ["together", "each", "shard by shard"])
def test_four_devices_give_the_run_of_one(style, hybridize):
    check_run(*build(cpus(4), hybridize=hybridize), cpus(4), batches(), style)


@both_modes
@pytest.mark.parametrize(("contexts", "size"), [(3, 8), (4, 3), (6, 6)], ids=["uneven", "empty", "shared devices"])
def test_other_splits_give_it_too(contexts, size, hybridize):
    check_run(*build(cpus(contexts), hybridize=hybridize), cpus(contexts), batches(size, 2), "shard by shard")


@both_modes
def test_allreduce_clip_and_update(hybridize):
    def run(ctxs, norm):
        net, trainer = build(ctxs, norm, hybridize)
        [(x, y)] = batches(steps=1)
        with autograd.record():
            shards = zip(*(gluon.utils.split_and_load(array, ctxs) for array in (x, y)), strict=True)
            losses = [LOSS(net(shard), label) for shard, label in shards]
        for loss in losses:
            loss.backward()
        trainer.allreduce_grads()
        trained = [p for p in net.collect_params().values() if p.grad_req != "null"]
        norms = [gluon.utils.clip_global_norm([p.grad(ctx) for p in trained], 0.5) for ctx in ctxs]
        trainer.update(8)
        return net, norms[0]

    (many, norm), (one, want) = run(cpus(4), SyncBatchNorm), run(cpus(1), nn.BatchNorm)
    close(norm, want, 1e-4)
    check_parameters(many, cpus(4), values(one, mx.cpu()))


@both_modes
@pytest.mark.parametrize(
    "shapes",
    [[(5, 3, 2, 2), (2, 3, 2, 2), (1, 3, 2, 2)], [(2, 3, 4, 5), (1, 3, 2, 3)], [(4, 3), (0, 3)], [(2, 3, 2, 2, 2)] * 2],
    ids=["uneven", "image sizes", "empty", "rank 5"],
)
def test_shards_are_weighted_by_their_size(shapes, hybridize):
    ctxs = cpus(len(shapes))
    parts, heads = ([rand(seed + i, *shape) + i for i, shape in enumerate(shapes)] for seed in (0, 10))
    layer, xs = layer_on(ctxs, hybridize), load(parts, ctxs)
    with autograd.record():
        ys = [layer(x) for x in xs]
    autograd.backward(ys, [nd.array(head, ctx) for head, ctx in zip(heads, ctxs, strict=True)])
    all_close(ys, batchnorm(parts))
    all_close([x.grad for x in xs], batchnorm(parts, heads))
    close(np.sum(layer.gamma.list_grad(), 0), (by_channel(heads) * by_channel(batchnorm(parts))).sum(1), 1e-4)
    close(layer.running_var.data(ctxs[-1]), 0.9 + 0.1 * by_channel(parts).var(1))


@both_modes
@pytest.mark.parametrize(("scale", "offset", "dtype"), [(1, 4096, "float32"), (400, 0, "float16"), (1, 1e9, "float64")])
def test_large_values_keep_their_variance(scale, offset, dtype, hybridize):
    parts = [(scale * rand(i, 4, 3, 2, 2).astype(float) + offset).astype(dtype) for i in range(2)]
    layer = layer_on(cpus(2), hybridize)
    layer.cast(dtype)
    with autograd.record():
        ys = [layer(x) for x in load(parts, cpus(2))]
    autograd.backward(ys)
    all_close(ys, batchnorm(parts), 1e-2)
    assert ys[0].dtype == np.dtype(dtype)


def test_channels_may_be_on_any_axis():
    parts, layer = [rand(i, 2, 3, 4) for i in range(2)], layer_on(cpus(2), False, axis=-1)
    with autograd.train_mode():
        ys = [layer(x.swapaxes(1, 2)).swapaxes(1, 2) for x in load(parts, cpus(2))]
    all_close(ys, batchnorm(parts))


@both_modes
def test_layers_that_share_a_prefix_stay_apart(hybridize):
    ctxs, data = cpus(2), [rand(0, 6, 5), 3 * rand(1, 6, 10, 20) + 1, rand(2, 6, 5) - 4]
    layers = [layer_on(ctxs, hybridize, prefix="bn_", num_devices=2) for _ in data]
    shards = [gluon.utils.split_and_load(x, ctxs) for x in data]
    with autograd.record():
        rows = [[layer(parts[d]) for layer, parts in zip(layers, shards, strict=True)] for d in range(2)]
    for k, x in enumerate(data):
        close(np.concatenate([row[k] for row in rows]), batchnorm([x])[0], 1e-4)
        close(layers[k].running_mean.data(ctxs[0]), 0.1 * by_channel([x]).mean(1))


@both_modes
@pytest.mark.parametrize("one_backward", [False, True])
def test_the_nth_call_pools_with_the_nth_call(one_backward, hybridize):
    ctxs, layer = cpus(2), layer_on(cpus(2), hybridize)
    parts, heads = ([[rand(s + 2 * k + d, 2, 3) + 3 * k for d in range(2)] for k in range(2)] for s in (0, 20))
    xs = [load(row, ctxs) for row in parts]
    for d, ctx in enumerate(ctxs):
        with autograd.record():
            terms = [(layer(xs[k][d]) * nd.array(heads[k][d], ctx)).sum() for k in range(2)]
            losses = [sum(terms)] if one_backward else terms
        for loss in losses:
            loss.backward()
    for k in range(2):
        all_close([x.grad for x in xs[k]], batchnorm(parts[k], heads[k]))
    first, second = (by_channel(row).mean(1) for row in parts)
    close(layer.running_mean.data(ctxs[1]), 0.09 * first + 0.1 * second)


@both_modes
def test_prediction_needs_no_other_context(hybridize):
    layer, [x] = layer_on(cpus(2), hybridize), load([rand(0, 4, 3)], [mx.cpu(1)])
    with autograd.record(train_mode=False):
        y = layer(x)
    y.backward()
    close(y, x.asnumpy() / np.sqrt(1 + 1e-5))
    close(x.grad, np.ones((4, 3)), 1e-4)


@both_modes
def test_an_idle_context_is_left_out_and_the_next_batch_starts_afresh(hybridize):
    ctxs, data = cpus(3), batches(6, 2)
    net, trainer = build(ctxs, hybridize=hybridize)
    x, y = (gluon.utils.split_and_load(array, ctxs[1:]) for array in data[0])
    with autograd.record():
        losses = [LOSS(net(shard), label) for shard, label in zip(x, y, strict=True)]
    autograd.backward(losses)
    trainer.step(6, ignore_stale_grad=True)
    loop_step(net, trainer, *data[1], ctxs)
    check_parameters(net, ctxs, reference(data)[1])


@both_modes
def test_an_early_read_uses_the_contexts_present(hybridize):
    layer, parts = layer_on(cpus(2), hybridize), [rand(i, 4, 3) for i in range(2)]
    xs = load(parts, cpus(2))
    with autograd.record():
        early = layer(xs[0])
        early.wait_to_read()
        assert early.shape == (4, 3)
        close(early, batchnorm(parts[:1])[0], 1e-4)
        all_close([layer(x) for x in xs], batchnorm(parts))


@both_modes
@pytest.mark.parametrize("calls", [1, 2])
def test_a_context_that_arrives_after_an_early_read_is_an_error(hybridize, calls):
    layer, other = layer_on(cpus(2), hybridize), layer_on(cpus(1), False)
    trainers = [mx.Trainer(each.collect_params(), "sgd") for each in (layer, other)]
    first, second = load([rand(i, 4, 3) for i in range(2)], cpus(2))
    with autograd.record():
        layer(first).asnumpy()
        for _ in range(calls - 1):
            layer(first)
    trainers[1].step(1, ignore_stale_grad=True)  # another network's step does not end this one's
    with pytest.raises(mx.MXNetError, match=r"SyncBatchNorm.*without cpu\(1\)"), autograd.record():
        for _ in range(calls):
            layer(second)


@both_modes
def test_a_short_batch_never_takes_a_shard_of_the_next_unseen(hybridize):
    layer, parts = layer_on(cpus(2), hybridize), [rand(i, 4, 3) for i in range(2)]
    trainer, xs = mx.Trainer(layer.collect_params(), "sgd"), load(parts, cpus(2))
    for shards in (xs[:1], xs):
        with autograd.record():
            outputs = [layer(x) for x in shards]
        autograd.backward(outputs)
    with pytest.raises(mx.MXNetError, match=r"less often on cpu\(1\)"):
        trainer.step(12)
    with autograd.record():
        all_close([layer(x) for x in xs], batchnorm(parts))


@both_modes
def test_contexts_may_take_turns_at_being_idle(hybridize):
    layer, parts = layer_on(cpus(2), hybridize), [rand(i, 4, 3) for i in range(2)]
    trainer = mx.Trainer([layer.gamma], "sgd", {"learning_rate": 0})
    for x, part in zip(load(parts, cpus(2)), parts, strict=True):
        with autograd.record():
            y = layer(x)
        y.backward()
        close(y, batchnorm([part])[0], 1e-4)
        trainer.step(4, ignore_stale_grad=True)


@both_modes
def test_an_exception_in_mid_step_leaves_nothing_open(hybridize):
    layer, parts = layer_on(cpus(2), hybridize), [rand(i, 4, 3) for i in range(2)]
    with pytest.raises(KeyError), autograd.record():
        layer(nd.array(rand(5, 4, 3) + 100))
        raise KeyError
    with autograd.record():
        all_close([layer(x) for x in load(parts, cpus(2))], batchnorm(parts))


@both_modes
def test_queued_calls_keep_the_values_that_they_were_given(hybridize):
    layer, parts = layer_on(cpus(2), hybridize), [rand(i, 4, 3) for i in range(2)]
    first, second, shift = nd.array(parts[0]), nd.array(parts[1], mx.cpu(1)), nd.ones(3)
    with autograd.train_mode():
        y = layer(first) + shift
        row = y[0]
        row *= 2
        first[:] = shift[:] = 9
        layer(second)
    close(y, (batchnorm(parts)[0] + 1) * [[2], [1], [1], [1]], 1e-4)


@both_modes
def test_one_contexts_backward_reaches_the_others(hybridize):
    parts, heads = [rand(i, 2, 3) for i in range(2)], [rand(5, 2, 3), np.zeros((2, 3))]
    layer, xs = layer_on(cpus(2), hybridize), load(parts, cpus(2))
    with autograd.record():
        ys = [layer(x) for x in xs]
    ys[0].backward(nd.array(heads[0]))
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        ys[0].backward()
    all_close([x.grad for x in xs][::-1], batchnorm(parts, heads)[::-1])


@both_modes
def test_gradients_accumulate_over_held_passes(hybridize):
    parts, heads = ([rand(seed + i, 2, 3) for i in range(2)] for seed in (0, 5))
    layer, xs = layer_on(cpus(2), hybridize), [leaf(p, c, grad_req="add") for p, c in zip(parts, cpus(2), strict=True)]
    for x, head in 2 * list(zip(xs, heads, strict=True)):
        with autograd.record():
            layer(x).backward(nd.array(head, x.context))
    all_close([x.grad / 2 for x in xs], batchnorm(parts, heads))


@both_modes
def test_second_order_gradients_match_one_device(hybridize):
    def penalty_gradient(ctxs):
        layer, xs = layer_on(ctxs, hybridize), load(np.split(rand(0, 8, 3), len(ctxs)), ctxs)
        with autograd.record():
            slopes = autograd.grad([layer(x) ** 3 for x in xs], xs, create_graph=True)
            penalties = [slope.square() for slope in slopes]
        autograd.backward(penalties)
        return np.concatenate([x.grad for x in xs])

    close(penalty_gradient(cpus(2)) / 100, penalty_gradient(cpus(1)) / 100, 1e-4)


def test_opposite_orders_are_an_error_that_the_layers_survive():
    first, second = layer_on(cpus(2), False), layer_on(cpus(2), False)
    xs = load([rand(i, 4, 3) for i in range(2)], cpus(2))
    with autograd.record():
        crossed = [second(first(xs[0])), first(second(xs[1]))]
    with pytest.raises(mx.MXNetError, match="different orders"):
        crossed[0].asnumpy()
    with autograd.record():
        all_close([first(x) for x in xs], batchnorm([x.asnumpy() for x in xs]))
    close(first.running_mean.data(mx.cpu(0)), 0.1 * np.concatenate(xs).mean(0))


@both_modes
def test_two_networks_interleaved(hybridize):
    ctxs, [(x, y)] = cpus(2), batches(steps=1)
    nets = []
    for _ in range(2):
        nets.append(build(ctxs, hybridize=hybridize))
        nets[-1][0].infer_shape(nd.array(x))
    shards = zip(*(gluon.utils.split_and_load(array, ctxs) for array in (x, y)), strict=True)
    for number, (shard, label) in enumerate(shards):
        for net, trainer in nets:
            with autograd.record():
                LOSS(net(shard), label).backward()
            if number == 1:
                trainer.step(8)
    for net, _ in nets:
        check_parameters(net, ctxs, reference([(x, y)])[1])


@both_modes
def test_two_threads_with_a_network_each(hybridize):
    ctxs, data = cpus(2), batches()
    pairs = []
    for _ in range(2):
        pairs.append(build(ctxs, hybridize=hybridize))
        pairs[-1][0].infer_shape(nd.array(data[0][0]))
    start = threading.Barrier(2)

    def train(pair):
        for x, y in data:
            start.wait(60)
            loop_step(*pair, x, y, ctxs, "shard by shard")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(train, pairs))
    for net, _ in pairs:
        check_parameters(net, ctxs, reference(data)[1])


@both_modes
def test_one_thread_for_each_context(hybridize):
    parts, layer = [rand(i, 2, 3) for i in range(4)], layer_on(cpus(4), hybridize)

    def forward(x):
        with autograd.record():
            y = layer(x)
        y.wait_to_read()
        return y

    with ThreadPoolExecutor(4) as pool:
        ys = list(pool.map(forward, load(parts, cpus(4))))
    all_close(ys, batchnorm(parts))


@both_modes
def test_plain_batchnorm_stays_per_device_until_converted(hybridize):
    ctxs, parts = cpus(2), [rand(i, 4, 3) + i for i in range(2)]
    net = nn.HybridSequential()
    net.add(nn.BatchNormReLU())
    net.initialize(ctx=ctxs)
    net.hybridize(hybridize)
    with autograd.record():
        all_close([net(x) for x in load(parts, ctxs)], [np.maximum(batchnorm([part])[0], 0) for part in parts])
    before = dict(net.collect_params().items())
    assert convert_sync_batchnorm(net) is net
    assert isinstance(net[0], SyncBatchNorm)
    assert dict(net.collect_params().items()) == before
    for each in (net, copy.deepcopy(net)):
        with autograd.record():
            all_close([each(x) for x in load(parts, ctxs)], np.maximum(batchnorm(parts), 0))


def test_a_subclass_of_batchnorm_is_converted_or_refused():
    class Gentle(nn.BatchNorm):
        def __init__(self):
            super().__init__(momentum=0.99, in_channels=3)

    class Custom(nn.BatchNorm):
        def hybrid_forward(self, F, x, **parameters):
            return x

    net = nn.HybridSequential()
    net.add(Gentle(), Custom())
    with pytest.raises(ValueError, match=r"Custom.*hybrid_forward"):
        convert_sync_batchnorm(net)
    assert type(net[0]) is Gentle
    layer, parts = convert_sync_batchnorm(net[0]), [rand(i, 4, 3) + i for i in range(2)]
    layer.initialize(ctx=cpus(2))
    with autograd.record():
        all_close([layer(x) for x in load(parts, cpus(2))], batchnorm(parts))


def test_a_mapped_function_must_say_what_it_pools_over():
    layer = SyncBatchNorm(in_channels=3)
    layer.initialize()
    apply, params, state = mx.functional(layer)
    x = rand(0, 2, 4, 3)
    with pytest.raises(ValueError, match="no axis to pool over"):
        jax.pmap(lambda x: apply(params, state, x, training=True)[0], "batch")(x)
    alone = jax.pmap(lambda x: apply(params, state, x, training=True, axis_name=())[0])(x)
    close(alone, [batchnorm([part])[0] for part in x], 1e-4)


def test_a_count_of_devices_that_disagrees_gets_a_warning():
    with pytest.warns(UserWarning, match="num_devices=2"), autograd.record():
        layer_on(cpus(1), False, num_devices=2)(nd.ones((2, 3)))


@both_modes
def test_the_batch_after_an_interrupt_starts_afresh(hybridize):
    ctxs, [(x, y)] = cpus(2), batches(steps=1)
    net, _ = build(ctxs, hybridize=hybridize)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0})

    def step():
        return loop_step(net, trainer, x, y, ctxs, "each")

    want = step()
    for line in itertools.count(1, 37):
        if not interrupted(step, ("_pending.py", "_rendezvous.py", "_held.py"), line):
            break
        for got, each in zip(step(), want, strict=True):
            close(got, each)
    assert line > 500 and all(np.isfinite(value).all() for value in values(net, ctxs[1]).values())


def test_a_pending_value_is_not_forced_while_others_are_kept_from_donating():
    ctxs, layer = cpus(2), SyncBatchNorm(in_channels=2)
    layer.initialize(ctx=ctxs)
    with autograd.train_mode():
        pending = layer(nd.array([[1, 2], [3, 0]]))
    array, was_free = nd.zeros((2, 2)), []

    class Raced(_core.Lazy):
        """Another thread's write, which comes after any look that was taken at the buffer."""

        def resolve(self, ctx):
            return pending._buffer.value

    def try_lock():
        was_free.append(_core.DONATING.acquire(blocking=False))
        if was_free[-1]:
            _core.DONATING.release()

    class Probe(_core.Task):
        def run(self):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(try_lock)
            return []

    probe = Probe()
    probe.need([pending._buffer.value])
    probe.release()
    array._buffer.write(Raced())
    _core.update_in_place([array], lambda values: [values[0] * 2])
    close(array, [[-2, 2], [2, -2]], 1e-4)
    assert was_free == [True]
