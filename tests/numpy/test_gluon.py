"""Gluon with np's arrays. The reference is the same work with nd's, or NumPy."""

import copy
import pickle
import random

import jax
import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gluonx as mx
from gluonx import autograd, contrib, data, gluon, image, init, loss, metric, nd, nn, np, npx, rnn
from gluonx.contrib.estimator import Estimator
from gluonx.data.vision import transforms  # noqa: F401  (the table of blocks names it)

TWO = [mx.cpu(0), mx.cpu(1)]


@pytest.fixture(autouse=True)
def switch_is_left_off():
    yield
    npx.reset_np()


def values(*shape):
    return numpy.random.default_rng(shape).uniform(0.1, 0.9, shape).astype("float32")


def seed():
    for each in (random, numpy.random, mx.random):
        each.seed(0)


def leaves(nest):
    return jax.tree.leaves(nest, is_leaf=lambda x: isinstance(x, nd.NDArray))


def assert_same(found, expected):
    """``found`` has np's arrays where ``expected`` has nd's."""
    for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
        if isinstance(theirs, nd.NDArray):
            assert (type(ours), type(theirs), ours.dtype) == (np.ndarray, nd.NDArray, theirs.dtype)
        assert_allclose(numpy.asarray(ours), numpy.asarray(theirs), rtol=1e-5, atol=1e-6, strict=True)


def both(work, switch=True):
    """Compare ``work(array)`` for np's ``array`` and nd's."""
    seed()
    expected = work(lambda x: nd.array(x, dtype=x.dtype))
    seed()
    npx.set_np(switch, switch)
    assert_same(work(np.array), expected)


def subclassed(block):
    """As a user's subclass that hands its arrays on to the built-in method."""
    base = type(block)
    if isinstance(block, nn.HybridBlock):
        method = lambda self, F, *args, **kwargs: base.hybrid_forward(self, F, *args, **kwargs)  # noqa: E731
        block.__class__ = type("Own", (base,), {"hybrid_forward": method})
    return block


def stack(*layers, kind=nn.HybridSequential):
    net = kind()
    for layer in layers:
        net.add(layer)
    return net


ROWS, STEPS, MAPS, PICTURE = values(2, 4), values(3, 2, 4), values(2, 4, 3, 3), values(5, 6, 3)
LABELS, SIGNS = numpy.float32([1, 2]), numpy.float32([1, -1])
BLOCKS = """
    nn.Dense(2, "relu") | ROWS
    nn.Embedding(3, 2) | LABELS
    nn.Activation("tanh"); nn.ELU(); nn.GELU(); nn.LeakyReLU(0.1); nn.PReLU(); nn.SELU(); nn.Swish() | ROWS - 0.5
    nn.BatchNorm(); nn.BatchNormReLU(); nn.GroupNorm(2); nn.InstanceNorm(axis=-1); nn.LayerNorm() | MAPS
    nn.Dropout(0.5); nn.Flatten(); nn.ReflectionPad2D(1); nn.Lambda("tanh"); nn.HybridLambda("flatten") | MAPS
    nn.Conv2D(1, 2); nn.Conv2DTranspose(1, 2); nn.MaxPool2D(); nn.AvgPool2D(); nn.GlobalAvgPool2D() | MAPS
    contrib.nn.Identity(); contrib.nn.PixelShuffle2D(2); contrib.nn.SyncBatchNorm() | MAPS
    contrib.nn.PixelShuffle1D(2); contrib.nn.MultiHeadAttention(4, 2); contrib.nn.TransformerBlock(4, 2) | STEPS
    contrib.nn.PixelShuffle3D((1, 2, 2)) | MAPS[..., None]
    contrib.nn.SparseEmbedding(3, 2) | LABELS
    contrib.cnn.DeformableConvolution(1); contrib.cnn.ModulatedDeformableConvolution(1) | MAPS
    stack(nn.ELU(), nn.Flatten(), kind=contrib.nn.Concurrent) | ROWS
    stack(nn.ELU(), nn.Flatten(), kind=contrib.nn.HybridConcurrent) | ROWS
    rnn.LSTM(2); rnn.GRU(2, layout="NTC") | STEPS
    mx.model_zoo.vision.BasicBlockV2(4, 1) | MAPS
    loss.L1Loss(); loss.L2Loss(); loss.HuberLoss(0.2); loss.KLDivLoss(False); loss.SDMLLoss() | ROWS, ROWS[::-1]
    loss.SigmoidBCELoss(); loss.HingeLoss(); loss.SquaredHingeLoss(); loss.LogisticLoss() | ROWS, ROWS[::-1], ROWS
    loss.PoissonNLLLoss(compute_full=True) | ROWS, ROWS * 3
    loss.SoftmaxCELoss() | ROWS, LABELS.astype("int64")
    loss.SoftmaxCELoss() | ROWS, LABELS, SIGNS
    loss.TripletLoss() | ROWS, ROWS[::-1], ROWS * 2
    loss.CosineEmbeddingLoss() | ROWS, ROWS[::-1], SIGNS
    loss.CTCLoss("TNC") | STEPS, LABELS[:, None]
    transforms.Cast("float16"); transforms.ToTensor(); transforms.Resize(4); transforms.CenterCrop(3) | PICTURE
    transforms.CropResize(1, 1, 3, 3, 2); transforms.RandomResizedCrop(3); transforms.RandomLighting(1) | PICTURE
    transforms.RandomFlipLeftRight(); transforms.RandomColorJitter(0.3, 0.3, 0.3, 0.3); transforms.Rotate(20) | PICTURE
    transforms.Normalize(0.5, 2); transforms.RandomApply([transforms.RandomRotation((5, 9))], 1) | PICTURE[:3]
    transforms.Compose([transforms.Resize(4), lambda x: x * 2, transforms.ToTensor()]) | PICTURE
"""
CASES = [(block, row.split("|")[1]) for row in BLOCKS.strip().splitlines() for block in row.split("|")[0].split(";")]


@pytest.mark.parametrize("switch", [True, False], ids=["switch", "subclass"])
@pytest.mark.parametrize("source, inputs", CASES, ids=[source.strip() for source, _ in CASES])
def test_blocks_take_and_give_np_arrays(source, inputs, switch):
    def work(array):
        block = eval(source) if switch else subclassed(eval(source))
        block.initialize()
        return block(*map(array, eval(f"[{inputs}]")))

    both(work, switch)


@pytest.mark.parametrize("dtype", ["bool", "int64", "float64"])
def test_losses_take_labels_and_weights_of_any_dtype(dtype):
    def work(array):
        pred, label = array(ROWS), array((ROWS > 0.5).astype(dtype if array is np.array else "float32"))
        plain = loss.L2Loss(), loss.KLDivLoss(False), loss.HingeLoss(), loss.SoftmaxCELoss(sparse_label=False)
        found = [each(pred, label, label[:, :1]) for each in plain]
        return (
            found,
            loss.SigmoidBCELoss()(pred, label, label, label),
            loss.CosineEmbeddingLoss()(pred, -pred, label[:, 0]),
        )

    both(work)


@pytest.mark.parametrize(
    "cell",
    [
        lambda: rnn.ResidualCell(rnn.GRUCell(4)),
        lambda: rnn.BidirectionalCell(rnn.RNNCell(2), subclassed(rnn.LSTMCell(2))),
        lambda: stack(rnn.ZoneoutCell(rnn.RNNCell(2), 0.5, 0.5), rnn.DropoutCell(0.5), kind=rnn.SequentialRNNCell),
        lambda: contrib.rnn.VariationalDropoutCell(contrib.rnn.LSTMPCell(3, 2), 0.5),
    ],
)
def test_cells(cell):
    def work(array):
        made = cell()
        made.initialize()
        states = made.begin_state(batch_size=2)
        return states, made.unroll(3, array(STEPS), states, "TNC", True, array(LABELS))

    both(work)


def test_dynamic_unroll():
    def work(array):
        cell = contrib.rnn.Conv1DRNNCell((1, 4), 1, 1, 1)
        cell.initialize()
        return contrib.rnn.dynamic_unroll(
            cell, array(STEPS[:, :, None]), cell.begin_state(2), valid_length=array(LABELS)
        )

    both(work)


class KnowsTheSwitch(data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return np.arange(2) + index, index, index / 2, npx.is_np_array(), np.array(index)


@pytest.mark.parametrize("workers", [{}, {"num_workers": 1, "thread_pool": True}, {"num_workers": 1}], ids=str)
def test_the_loader_follows_the_switch_in_its_workers(workers):
    loader = data.DataLoader(KnowsTheSwitch(), 2, **workers)
    for switch in (True, False):
        npx.set_np(switch, switch)
        _, batch = loader
        expected = numpy.float32([[2, 3], [3, 4]]), [2, 3], [1, 1.5], [switch] * 2, numpy.float32([2, 3])
        for found, wanted in zip(batch, expected, strict=True):
            assert type(found) is np.ndarray
            assert_array_equal(found.asnumpy(), numpy.array(wanted), strict=True)


@pytest.mark.parametrize("transform", [None, lambda *sample: sample])
@pytest.mark.parametrize("switch", [True, False])
def test_batches_of_arrays(switch, transform):
    def work(array):
        sets = [data.ArrayDataset(array(ROWS), array(LABELS), [1, 2]), data.ArrayDataset(array(LABELS), array(SIGNS))]
        return [list(data.DataLoader(each.transform(transform) if transform else each, 2)) for each in sets]

    both(work, switch)


def test_images_and_their_data_sets(tmp_path):
    (tmp_path / "a").mkdir()
    Image.fromarray((PICTURE * 255).astype("uint8")).save(path := tmp_path / "a/1.png")
    (tmp_path / "test_batch.bin").write_bytes(bytes(range(7)) * 439)
    with pytest.warns(UserWarning, match="not the published"):
        earlier = data.vision.CIFAR10(tmp_path, train=False)
    jitter = dict.fromkeys(["brightness", "contrast", "saturation", "hue", "pca_noise", "rand_gray"], 0.9)

    def work(array):
        images = npx.image if npx.is_np_array() else image
        steps = images.CreateAugmenter((3, 3, 3), 4, True, True, True, True, True, **jitter)
        batches = mx.io.PrefetchingIter(images.ImageIter(1, (3, 3, 3), imglist=[[1, str(path)]], path_root="")).next()
        picture = images.imread(path)
        return [
            [picture, images.imdecode(path.read_bytes()), batches.data, batches.label],
            [images.SequentialAug(steps)(picture), images.HorizontalFlipAug(1)(picture)],
            [images.copyMakeBorder(picture, 1, 0, 0, 1), images.random_crop(picture, (2, 2)), earlier[0]],
            [images.color_normalize(array(PICTURE), array(ROWS[0, :3])), images.imrotate(array(PICTURE), 20)],
            [data.vision.ImageFolderDataset(tmp_path)[0], list(data.DataLoader(earlier, 1))],
            mx.model_zoo.vision.Preprocessing((3, 4, 4))(picture),
        ]

    both(work)


def test_detection_augmenters():
    def work(array):
        picture, boxes = array(PICTURE), numpy.float32([[0, 0.1, 0.1, 0.9, 0.9]])
        for step in image.CreateDetAugmenter((3, 4, 4), rand_crop=1, rand_pad=1, rand_mirror=True, mean=True):
            picture, boxes = step(picture, boxes)
        return picture, boxes

    both(work)


@pytest.mark.parametrize("shuffle", [False, True])
def test_iterators_give_np_arrays_only_for_np_arrays(shuffle):
    both(lambda array: mx.io.NDArrayIter(array(ROWS), array(LABELS), 2, shuffle).next().data)
    assert type(mx.io.NDArrayIter(ROWS, batch_size=2).next().data[0]) is nd.NDArray


def test_split_and_load_keeps_a_host_array_s_dtype():
    npx.set_np()
    parts = gluon.utils.split_and_load(numpy.arange(4), TWO)
    assert [(type(x), x.dtype, x.ctx, x.tolist()) for x in parts] == [
        (np.ndarray, "int64", TWO[0], [0, 1]),
        (np.ndarray, "int64", TWO[1], [2, 3]),
    ]


@pytest.mark.parametrize("name", "acc f1 mcc pcc ce nll_loss perplexity mae rmse pearsonr loss".split())
def test_metrics(name):
    def work(array):
        score = metric.create(name, **({"ignore_label": None} if name == "perplexity" else {}))
        labels = numpy.float32([0, 1, 1, 0])
        score.update(array(labels), array(values(4) if name in ("mae", "rmse", "pearsonr") else values(4, 2)))
        return score.get()[1]

    both(work)


def test_a_loss_with_no_axes_is_one_sample():
    score = metric.Loss()
    score.update(None, np.array(3.0))
    score.update(None, [np.array(1.0)])
    assert score.get()[1] == 2


@pytest.mark.parametrize(
    "made",
    "Xavier() Orthogonal() MSRAPrelu() Bilinear() LSTMBias() Constant(array(MAPS)) Load({'w':array(MAPS)})".split(),
)
def test_initializers(made):
    def work(array):
        parameter = gluon.Parameter("w", shape=(8,) if "LSTM" in made else MAPS.shape, init=eval(f"init.{made}"))
        parameter.initialize()
        return parameter.data(), parameter.list_grad(), parameter.data().grad, gluon.Constant("c", [1, 2]).value

    both(work)


class Cube(autograd.Function):
    def forward(self, x):
        self.save_for_backward(x)
        return x**3

    def backward(self, head):
        assert type(head) is type(self.saved_tensors[0]) is np.ndarray
        return 3 * np.square(self.saved_tensors[0]) * head


@pytest.mark.parametrize("hybrid", [False, True])
def test_functions_and_higher_gradients(hybrid):
    x, block = np.array(ROWS), nn.HybridLambda(lambda F, x: Cube()(x).sum())
    block.hybridize(hybrid)
    x.attach_grad()
    with autograd.record():
        y = block(x)
    y.backward(np.array(2.0))
    assert y.shape == ()
    assert_same(x.grad, nd.array(6 * ROWS**2))
    with autograd.record():
        [first] = autograd.grad((x**3).sum(), [x], create_graph=True)
    assert_same(autograd.grad(first, [x]), [nd.array(6 * ROWS)])


class Net(nn.HybridBlock):
    """Written for whichever arrays it should get, so that the wrong ones fail."""

    def __init__(self, is_np, norm=nn.BatchNorm):
        super().__init__()
        self.is_np, self.factor = is_np, 2
        self.first, self.norm, self.last = nn.Dense(4, use_bias=False), norm(), nn.Dense(3)
        self.gain = self.params.get("gain", shape=(4,), init="ones")

    def hybrid_forward(self, F, x, gain):
        y = self.norm(self.first(x))
        assert [isinstance(each, np.ndarray) for each in (x, y, gain, self.gain.data(x.ctx))] == [self.is_np] * 4
        y = F.np.tanh(y) * gain if self.is_np else F.tanh(y) * gain
        return self.last(y * self.factor)


class Halving(mx.optimizer.Optimizer):
    def create_state(self, index, weight):
        return nd.zeros_like(weight)

    def update(self, index, weight, grad, state):
        state[:] = state / 2 + grad
        weight -= 0.1 * state


def network(array, contexts=TWO[:1], **options):
    net = Net(array is np.array, **options)
    net.initialize(init.Xavier(), contexts)
    return net


def state_of(net):
    return [each.list_data() for each in net.collect_params().values()]


X, Y = values(4, 4), numpy.float32([0, 1, 2, 1])


@pytest.mark.parametrize("route", ["plain", "hybridize", "budget", "remat", "sync", "hybrid sync"])
def test_training(route):
    def work(array):
        contexts = TWO if "sync" in route else TWO[:1]
        net = network(array, contexts, norm=contrib.nn.SyncBatchNorm if "sync" in route else nn.BatchNorm)
        if route == "remat":
            net.remat()
        elif route not in ("plain", "sync"):
            net.hybridize(memory_budget="min" if route == "budget" else None)
        trainer, found = gluon.Trainer(net.collect_params(), Halving() if route == "plain" else "sgd"), []
        for net.factor in (2, 3) if route == "hybridize" else (2,):
            shards = zip(*(gluon.utils.split_and_load(array(each), contexts) for each in (X, Y)), strict=True)
            with autograd.record():
                losses = [loss.SoftmaxCELoss()(net(x), y) for x, y in shards]
            autograd.backward(losses)
            gluon.utils.clip_global_norm(net.last.weight.list_grad(), 0.1)
            trainer.step(array(Y).sum())
            found += losses
        return found, state_of(net)

    both(work, switch=route != "remat")


class Stateful(nn.HybridBlock):
    def __init__(self, array):
        super().__init__()
        self.table, self.total = array(ROWS), array(ROWS * 0)
        self.mean = self.params.get("mean", shape=(4,), init="zeros", differentiable=False)

    def forward(self, x):
        y = x * self.table
        y += x
        self.latest, self.total = y, self.total + y.detach()
        with autograd.pause():
            self.mean.data()[:] += y.mean(axis=0)
        return {"y": y, "table": self.table}


def test_guards_follow_arrays_in_attributes():
    def work(array):
        block, x, found = Stateful(array), array(ROWS), []
        block.initialize()
        block.hybridize(array is np.array)
        x.attach_grad()
        for step in range(3):
            block.table = array(ROWS + step)
            with autograd.record():
                result = block(x)
            result["y"].backward()
            found += [result, block.latest, x.grad.copy()]
        return found, block.total, block.mean.data()

    both(work)


def test_the_compiled_step():
    def work(array):
        net, criterion = network(array, TWO), loss.SoftmaxCELoss()
        step = gluon.Trainer(net.collect_params(), "sgd").compile(lambda x, y: criterion(net(x), y))
        return step(array(X), array(Y)), step(X, Y), state_of(net)

    both(work)


def test_functional():
    def work(array):
        net = network(array)
        net(array(X))
        apply, params, state = mx.functional(net)
        return jax.jit(jax.grad(lambda p, x: apply(p, state, x, training=True)[0].var()))(params, X)

    both(work)


class SeesKinds(metric.Accuracy):
    def update(self, labels, preds):
        assert all(isinstance(each, np.ndarray) == npx.is_np_array() for each in leaves([labels, preds]))
        super().update(labels, preds)


def test_the_estimator():
    def work(array):
        net, batches = network(array), data.DataLoader(data.ArrayDataset(array(X), array(Y)), 4)
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        estimator = Estimator(net, loss.SoftmaxCELoss(), SeesKinds(), trainer=trainer, context=TWO[0])
        estimator.fit(batches, batches, epochs=2, compiled=True)
        assert estimator.loop_reason is None
        return [each.get()[1] for each in estimator.train_metrics + estimator.val_metrics], state_of(net)

    both(work)


def test_inspecting_by_shapes_alone(tmp_path):
    def work(array):
        net, like = network(array), jax.ShapeDtypeStruct(X.shape, X.dtype)
        counts = [len(str(net.summary(each)).splitlines()) for each in (like, array(X))]
        mx.export_stablehlo(net, tmp_path / "net.hlo", array(X))
        exported = jax.export.deserialize(bytearray((tmp_path / "net.hlo").read_bytes()))
        assert len({mx.memory.plan(net, each, budget=None).peak_bytes for each in (like, array(X))}) == 1
        return counts, exported.call(X)

    both(work)


def test_tracing_a_forward_directly_needs_no_switch():
    net = network(np.array)
    net.infer_shape(np.array(X))
    assert net.last.weight.shape == (3, 4)
    assert mx.memory.plan(net, np.array(X), budget=None).peak_bytes > 0


def test_saving_and_loading(tmp_path):
    def work(array):
        nets = [network(array) for _ in range(3)]
        trainers = [gluon.Trainer(net.collect_params(), "adam") for net in nets]
        with autograd.record():
            y = nets[0](array(X))
        y.backward()
        trainers[0].step(1)
        nets[0].save_parameters(tmp_path / "weights")
        trainers[0].save_states(tmp_path / "states")
        mx.save_run(tmp_path / "run", nets[0], trainers[0])
        trainers[1].load_states(tmp_path / "states")
        nets[1].load_parameters(tmp_path / "weights")
        mx.load_run(tmp_path / "run", nets[2], trainers[2])
        return [net(array(X)) for net in (*nets, copy.deepcopy(nets[0]), pickle.loads(pickle.dumps(nets[0])))]

    both(work)
