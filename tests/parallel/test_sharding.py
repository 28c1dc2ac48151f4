"""``Trainer(shard=...)`` on four devices, against the run of one device without it."""

import copy
import gc
import io
import itertools
import pickle
import re

import jax
import numpy as np
import optax
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx._parallel import slicing_of
from gluonx.contrib import amp
from tests.common import close, compilations, rand
from tests.parallel.setups import LOSS, batches, build, check_parameters, cpus, loop_step, reference, values

FOUR = cpus(4)
both = pytest.mark.parametrize("shard", ["states", "parameters"])


def stack(ctxs, optimizer="adam", options=None, widths=(7, 9, 2), inputs=5, seed=0, **trainer_options):
    mx.random.seed(seed)
    net = nn.HybridSequential()
    for before, after in itertools.pairwise((inputs, *widths)):
        net.add(nn.Dense(after, "tanh", in_units=before))
    net.initialize(mx.init.Xavier(), ctxs)
    trainer = gluon.Trainer(net.collect_params(), optimizer, options, **trainer_options)
    return net, trainer, trainer.compile(lambda x, y: LOSS(net(x), y))


def batch(seed, size=8, inputs=5, outputs=2):
    return rand(seed, size, inputs), rand(10 + seed, size, outputs)


def same(net, other, tol=1e-5):
    for ctx in next(iter(net.collect_params().values())).list_ctx():
        for got, want in zip(values(net, ctx).values(), values(other, mx.cpu()).values(), strict=True):
            close(got, want, tol)


def held():
    """The bytes on each device."""
    parts = [shard.data for array in jax.live_arrays() if not array.is_deleted() for shard in array.addressable_shards]
    sizes = {(part.device, part.unsafe_buffer_pointer()): part.nbytes for part in parts}
    return np.array([sum(size for (on, _), size in sizes.items() if on == device) for device in jax.devices()])


def test_any_shape_is_cut_into_equal_slices_with_little_padding():
    draw = np.random.RandomState(0)
    for _ in range(300):
        shape, count = tuple(map(int, draw.randint(2, 30, draw.randint(1, 4)))), int(draw.randint(2, 9))
        whole = draw.rand(*shape)
        slicing = slicing_of(whole, count)
        parts = slicing.cut(whole, tuple(range(count)))
        assert {part.shape for part in parts} == {slicing.slice_shape}
        assert count * parts[0].size <= max(1.125 * whole.size, whole.size + count - 1)
        joined = np.concatenate(parts, slicing.axis).take(range(slicing.view[slicing.axis]), slicing.axis)
        assert np.array_equal(joined.reshape(shape), whole)


@both
@pytest.mark.parametrize("route", ["loop", "compiled", "budget"])
def test_sync_batchnorm_with_deferred_shapes_and_an_uneven_batch(shard, route):
    data = batches(steps=2) + batches(6, 1) * (route == "compiled")
    steps, want = reference(data)
    net, trainer = build(FOUR, shard=shard)
    if route == "budget":
        net.hybridize(memory_budget="min")
    step = trainer.compile(lambda x, y: LOSS(net(x), y))
    for (x, y), (losses, _) in zip(data, steps, strict=True):
        close(loop_step(net, trainer, x, y, FOUR)[0] if route == "loop" else step(x, y), losses, 1e-4)
    check_parameters(net, FOUR, want)


OPTIMIZERS = {
    "lamb": ("lamb", {"wd": 0.1}),
    "dcasgd": ("dcasgd", {"momentum": 0.9}),
    "sgld": ("sgld", {}),
    "global norm": (optax.chain(optax.clip_by_global_norm(0.01), optax.sgd(1.0, 0.9)), None),
    "factored": (optax.adafactor(0.1, min_dim_size_to_factor=4), None),
    "noise": (optax.chain(optax.add_noise(0.1, 0.5, key=0), optax.sgd(0.1)), None),
}


@pytest.mark.parametrize(("name", "shard"), list(zip(OPTIMIZERS, itertools.cycle(["parameters", "states"]))))
def test_optimizers_that_look_at_whole_arrays(name, shard):
    nets = []
    for ctxs, how in ((FOUR, shard), ([mx.cpu()], None)):
        net, _, step = stack(ctxs, *OPTIMIZERS[name], shard=how)
        for seed in range(3):
            step(*batch(seed))
        nets.append(net)
    same(*nets)


@both
@pytest.mark.parametrize("optimizer", ["adam", optax.adam(0.01)], ids=["built in", "optax"])
def test_each_device_holds_its_share(shard, optimizer):
    gc.collect()
    before = held()
    net, trainer, step = stack(FOUR, optimizer, widths=(255, 257, 2), inputs=250, shard=shard)
    model = sum(4 * np.prod(parameter.shape) for parameter in net.collect_params().values())
    if shard == "parameters":
        assert (held() - before).max() <= 1.25 / 4 * model
    most = model * (1.25 / 4 * 4 if shard == "parameters" else 2 + 1.25 / 4 * 2)
    step(*batch(0, inputs=250))
    assert (held() - before).max() <= most
    loop_step(net, trainer, *batch(1, inputs=250), FOUR)
    net(nd.ones((1, 250), FOUR[2])).wait_to_read()
    assert (held() - before).max() <= most

    class Watched(io.BytesIO):
        def write(self, data):
            assert self.tell() or (held() - before).max() <= most
            return super().write(data)

    files = Watched(), Watched()
    net.save_parameters(files[0]), trainer.save_states(files[1])
    net.load_parameters(io.BytesIO(files[0].getvalue())), trainer.load_states(io.BytesIO(files[1].getvalue()))
    assert (held() - before).max() <= most
    step(*batch(2, inputs=250))
    assert (held() - before).max() <= most


@pytest.mark.parametrize("how", ["plain", "remat", "bfloat16", "micro-batches"])
def test_weights_are_whole_only_while_their_layer_runs(how):
    net, trainer, step = stack(FOUR, "sgd", widths=(*[256] * 16, 2), inputs=256, shard="parameters")
    if how == "remat":
        net.remat()
    if how == "micro-batches":
        step = trainer.compile(lambda x, y: LOSS(net(x), y), micro_batches=2)
    if how == "bfloat16":
        amp.init("bfloat16")
    try:
        step(*batch(0, inputs=256))
    finally:
        amp.turn_off()
    program, layer = step.compiled(), 4 * 256 * 256
    # Micro-batches also keep the slices of one gradient, which are a quarter of the 16 layers.
    assert program.memory_analysis().temp_size_in_bytes < (6 + 4 * (how == "micro-batches")) * layer
    # Backward gathers all but the first layer again, except the latest weights that fit in two layers' bytes.
    again = 15 - (4 if how == "bfloat16" else 2)
    assert len(re.findall(r"\[256,256\]\S* all-gather\(", program.as_text())) >= 16 + again


@both
def test_micro_batches_gradients_that_add_up_and_shared_weights(shard):
    nets = []
    for ctxs, how in ((FOUR, shard), ([mx.cpu()], None)):
        net, trainer, _ = stack(ctxs, "sgd", {"momentum": 0.9}, (5, 5, 2), shard=how)
        net.collect_params().setattr("grad_req", "add")
        net[1].weight.grad_req = "null"

        def loss(x, y, net=net):
            return LOSS(net(net[0](x)), y) + net[2].weight.data(x.context).square().sum()

        step = trainer.compile(loss, micro_batches=2)
        step(*batch(0)), step(*batch(1))
        loop_step(net, trainer, *batch(2), ctxs)
        step(*batch(3))
        nets.append((net, sum(grad.asnumpy() for grad in net[0].weight.list_grad())))
    same(nets[0][0], nets[1][0])
    close(nets[0][1], nets[1][1], 1e-4)


@both
def test_clipping_between_the_sum_and_the_update(shard):
    nets = []
    for ctxs, how in ((FOUR, shard), ([mx.cpu()], None)):
        net, trainer, _ = stack(ctxs, "sgd", {"momentum": 0.9}, shard=how)
        for seed in range(2):
            with autograd.record():
                parts = (gluon.utils.split_and_load(array, ctxs) for array in batch(seed))
                losses = [LOSS(net(x), y) for x, y in zip(*parts, strict=True)]
            autograd.backward(losses)
            trainer.allreduce_grads()
            gluon.utils.clip_global_norm([each.grad(ctxs[0]) for each in net.collect_params().values()], 0.1)
            trainer.update(1)
        nets.append(net)
    same(*nets)


@pytest.mark.parametrize("optimizer", ["adam", optax.adam(0.001)], ids=["built in", "optax"])
def test_a_loss_scale_and_master_weights(optimizer):
    nets = []
    amp.init("float16")
    try:
        for ctxs, how in ((FOUR, "parameters"), ([mx.cpu()], None)):
            net, trainer, step = stack(ctxs, optimizer, {"multi_precision": True}, shard=how)
            net.cast("float16")
            amp.init_trainer(trainer)
            trainer._amp_loss_scaler.loss_scale = 256
            x, y = batch(0)
            step(x, y), step(x, y * np.inf), step(x, y)
            assert trainer._amp_loss_scaler.loss_scale == 128
            assert ("all-gather" in step.compiled().as_text()) == bool(how)
            nets.append(net)
    finally:
        amp.turn_off()
    same(*nets, 1e-3)


@pytest.mark.parametrize("optimizer", ["adam", optax.adam(0.01)], ids=["built in", "optax"])
def test_a_run_moves_between_numbers_of_devices(optimizer, tmp_path):
    want, _, plain = stack([mx.cpu()], optimizer)
    for seed, (ctxs, shard) in enumerate([(FOUR, "parameters"), (cpus(2), "states"), (cpus(3), "parameters")]):
        net, trainer, step = stack(ctxs, optimizer, seed=seed, shard=shard)
        if seed:
            mx.load_run(tmp_path / "run", net, trainer)
        step(*batch(seed, 12)), plain(*batch(seed, 12))
        mx.save_run(tmp_path / "run", net, trainer)
    net.save_parameters(tmp_path / "params"), trainer.save_states(tmp_path / "states")
    net, trainer, step = stack([mx.cpu()], optimizer, seed=9)
    net.load_parameters(tmp_path / "params"), trainer.load_states(tmp_path / "states")
    step(*batch(5)), plain(*batch(5))
    same(net, want)


def test_a_sliced_parameter_is_read_written_and_copied_as_any_other():
    nets = []
    for ctxs, how in ((FOUR, "parameters"), ([mx.cpu()], None)):
        net, trainer, step = stack(ctxs, shard=how)
        row, kept = net[0].weight.data(ctxs[-1])[1], net[0].weight.data(ctxs[-1]).copy()
        first = kept.asnumpy()
        step(*batch(0))
        close(row, net[0].weight.data(ctxs[0]).asnumpy()[1])
        close(kept, first)
        net[0].weight.set_data(nd.ones((7, 5)) / 4)
        for data in net[1].weight.list_data():
            data[2] = 0.5
        with compilations() as names:
            step(*batch(1))
        assert not [name for name in names if "train_step" in name or "update" in name]
        twin, twins_trainer = pickle.loads(pickle.dumps((net, trainer)))
        loop_step(twin, twins_trainer, *batch(2), ctxs)
        nets.append((net, copy.deepcopy(twin)))
    for pair in zip(*nets, strict=True):
        same(*pair)


@pytest.mark.parametrize("shard", [None, "states"])
def test_sums_in_buckets_as_on_a_gpu_give_the_same_gradients(shard, monkeypatch):
    monkeypatch.setattr("gluonx._compiler._overlap.BUCKET_BYTES", 100)
    monkeypatch.setattr("gluonx.trainer._device_step._gains_from_overlap", lambda *_: True)
    nets = []
    for route in ("compiled", "loop"):
        net, trainer, step = stack(FOUR, "sgd", widths=(6, 11, 13, 2), shard=shard)
        net[1].weight.grad_req = "add"
        for seed in range(2):
            step(*batch(seed)) if route == "compiled" else loop_step(net, trainer, *batch(seed), FOUR)
        nets.append([np.stack(each.list_grad() + each.list_data()) for each in net.collect_params().values()])
        if route == "compiled" and not shard:
            program = step._last
            assert program._jitted.lower(*program._operand_types).as_text().count("all_reduce") == 4
    for got, want in zip(*nets, strict=True):
        close(got, want)


def test_what_cannot_be_sharded_is_refused():
    class Own(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            weight -= grad

    with pytest.raises(ValueError, match="'states' or 'parameters'"):
        stack(FOUR, shard=True)
    with pytest.raises(ValueError, match="Own has an update of its own"):
        stack(FOUR, Own(), shard="states")
