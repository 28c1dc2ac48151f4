"""What someone from PyTorch or Flax reaches for, against NumPy."""

import math

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx.data import BucketSampler, DataLoader, batchify
from tests.common import close, leaf, rand

TWO = [mx.cpu(0), mx.cpu(1)]
A, B = rand(0, 2, 3, 4), rand(1, 4, 5)


def rms(x, axis):
    return x / np.sqrt((x * x).mean(axis, keepdims=True) + 1e-5)


OPERATORS = {
    "matrix": (lambda F, a, b: a @ b, A @ B),
    "batches": (lambda F, a, b: b.T @ a.swapaxes(1, 2), B.T @ A.swapaxes(1, 2)),
    "vector": (lambda F, a, b: b.sum(axis=1) @ a.swapaxes(1, 2), B.sum(1) @ A.swapaxes(1, 2)),
    "tril": (lambda F, a, b: F.tril(a, 1), np.tril(A, 1)),
    "triu": (lambda F, a, b: F.triu(b, k=-1), np.triu(B, -1)),
    "gelu": (lambda F, a, b: F.Activation(a, "gelu"), A * (1 + np.vectorize(math.erf)(A / 2**0.5)) / 2),
    "silu": (lambda F, a, b: F.Activation(a, "silu"), A / (1 + np.exp(-A))),
    "RMSNorm": (
        lambda F, a, b: F.RMSNorm(a.swapaxes(1, 2), b.sum(axis=1), axis=1),
        (rms(A, 2) * B.sum(1)).swapaxes(1, 2),
    ),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_that_mxnet_lacks_gives_numpys_result_and_exports(name, tmp_path):
    function, want = OPERATORS[name]
    net, arrays = nn.HybridLambda(function), (nd.array(A), nd.array(B))
    net.hybridize()
    close(net(*arrays), want)
    close(gluon.SymbolBlock.imports(net.export(tmp_path / "net")[0], ["data0", "data1"])(*arrays), want)


def test_products_have_gradients():
    for product in (lambda a, b: a @ b, lambda a, b: nd.einsum("bik,kj->bij", a, b)):
        weight = leaf(B)
        with autograd.record():
            result = product(nd.array(A), weight)
        result.backward()
        close(result, A @ B)
        close(weight.grad, A.reshape(6, 4).T @ np.ones((6, 5)))


def test_arrays_give_python_values():
    x = nd.array([[1, 2], [3, 4]])
    assert (repr(x.sum().item()), x.item(1, 0), x.tolist(), f"{x.mean():.2f}") == ("10.0", 3, [[1, 2], [3, 4]], "2.50")
    assert f"{x}" == str(x)
    with pytest.raises(TypeError, match="one number"):
        format(x, ".2f")


def test_rms_norm_infers_its_size_and_does_not_overflow_in_16_bits():
    layer = nn.RMSNorm()
    layer.initialize()
    close(layer(nd.array(A)), rms(A, -1))
    layer.cast("float16")
    close(layer(nd.array(A * 1000, dtype="float16")), rms(A, -1), 2e-3)
    assert layer.gamma.shape == (4,)


@pytest.mark.parametrize("hybridize", [False, True])
def test_ignored_labels_do_not_count_and_smoothing_spreads_the_others(hybridize):
    loss = gluon.loss.SoftmaxCrossEntropyLoss(ignore_index=-100, label_smoothing=0.1)
    loss.hybridize(hybridize)
    scores = leaf(A)
    with autograd.record():
        found = loss(scores, nd.array([[2, -100, 0], [-100] * 3], dtype="int32"))
    found.backward()
    logarithms = A[0, ::2] - np.log(np.exp(A[0, ::2]).sum(1, keepdims=True))
    close(found, [-((0.9 * np.eye(4)[[2, 0]] + 0.025) * logarithms).sum(1).mean(), 0])
    assert scores.grad.asnumpy().any(2).tolist() == [[True, False, True], [False] * 3]


@pytest.mark.parametrize(
    ("is_compiled", "shard", "limit"), [(False, None, 0.5), (True, "parameters", 0.5), (True, None, 99)]
)
def test_the_mean_gradient_of_all_devices_is_clipped_by_its_global_norm(is_compiled, shard, limit):
    x, net = 10 * rand(0, 4, 3), nn.Dense(1, in_units=3)
    net.initialize(mx.init.Zero(), TWO)
    trainer = gluon.Trainer(net, "sgd", {"lr": 1, "clip_global_norm": limit}, shard=shard)
    if is_compiled:
        trainer.compile(lambda batch: net(batch["x"]).sum(axis=1))({"x": nd.array(x)})
    else:
        with autograd.record():
            losses = [net(part) for part in gluon.utils.split_and_load(x, TWO)]
        autograd.backward(losses)
        trainer.step(4)
    gradient = np.append(x.mean(0), 1)
    got = np.append(net.weight.data(TWO[1]).asnumpy(), net.bias.data(TWO[1]).asnumpy())
    close(got, -gradient * min(1, limit / np.linalg.norm(gradient)))


def test_an_average_follows_the_weights_lends_itself_and_resumes(tmp_path):
    def made():
        net = nn.Dense(1, in_units=2, dtype="float16")
        net.initialize(mx.init.Zero(), TWO)
        return net, mx.WeightAverage(net, 0.75)

    net, average = made()
    for value in (4, 8):
        net.weight.set_data(nd.full((1, 2), value))
        average.update()
    mx.save_run(tmp_path / "run", [net, average], None)
    net, average = made()
    mx.load_run(tmp_path / "run", [net, average], None)
    with average.applied():
        close(net.weight.data(TWO[1]), [[2.75, 2.75]])
    close(net.weight.data(TWO[1]), [[8, 8]])
    assert {path: x.dtype for path, x in average._all_params().items()} == {"weight": np.float32, "bias": np.float32}


def test_dicts_are_batched_by_field():
    samples = [{"tokens": np.full(3, i, "int32"), "label": i} for i in range(4)]
    batch = list(DataLoader(samples, batch_size=2))[1]
    assert {key: value.tolist() for key, value in batch.items()} == {"tokens": [[2] * 3, [3] * 3], "label": [2, 3]}
    with pytest.raises(ValueError, match="every sample"):
        batchify.Stack()([{"a": 1}, {"b": 1}])


def test_buckets_give_every_sample_once_in_few_shapes():
    lengths = np.random.RandomState(0).randint(1, 33, 101)
    sampler = BucketSampler(lengths, 4, round_to=8, shuffle=True)
    pad = batchify.Group({"x": batchify.Pad(round_to=8)})
    loader = DataLoader(
        [{"x": np.ones(n, "int32"), "text": ""} for n in lengths], batch_sampler=sampler, batchify_fn=pad
    )
    batches = [batch["x"] for batch in loader]
    assert len({x.shape for x in batches}) <= 5 and sum(x.size for x in batches) < 1.35 * lengths.sum()
    assert sorted(i for batch in sampler for i in batch) == list(range(101)) and list(sampler) != list(sampler)


def test_other_libraries_arguments_work():
    optimizer = gluon.Trainer(nn.Dense(1), "adamw", {"lr": 0.25, "weight_decay": 0.5, "eps": 0.125}).optimizer
    assert (optimizer.learning_rate, optimizer.wd, optimizer.epsilon) == (0.25, 0.5, 0.125)
    assert nn.Conv2D(2, (5, 3), padding="same", dilation=(1, 3))._kwargs["pad"] == (2, 3)


@pytest.mark.parametrize(
    ("attempt", "cure"),
    [
        (lambda: mx.optimizer.Adam(lr=0.1), "Use learning_rate"),
        (lambda: mx.optimizer.create("adam", betas=(0.9, 0.9)), "Use beta1 and beta2"),
        (lambda: mx.optimizer.SGD(clip_global_norm=1).update(0, nd.ones(1), nd.ones(1), None), "needs a Trainer"),
        (lambda: nn.Conv2D(2, 5, 2, "same"), r"padding=\(2, 2\)"),
        (lambda: nn.MaxPool2D(3, padding="same"), "kernel_size // 2"),
        (lambda: nn.Dense(3, 4), "number of outputs first"),
        (lambda: nn.Sequential(nn.Dense(1), nn.Dense(1)), r"call its add\("),
        (lambda: nn.Linear, "Use Dense"),
        (lambda: nn.Dense(1).eval(), "autograd.record"),
        (lambda: nd.ones(1).numpy(), "Use asnumpy"),
    ],
)
def test_other_libraries_habits_name_the_cure(attempt, cure):
    with pytest.raises((AttributeError, TypeError, ValueError), match=cure):
        attempt()


def test_a_hint_is_not_an_attribute():
    net = nn.Block()
    assert all(hasattr(net, name) for name in dir(net)) and not hasattr(net, "train")
    net.train = True
    assert net.train and "train" in dir(net)
