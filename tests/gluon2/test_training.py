"""Gluon 2's optimizers, metrics and batches, against NumPy and Optax."""

import numpy as np
import optax
import pytest

import gluonx as mx
from gluonx import metric, nd, optimizer
from gluonx.data import DataLoader, batchify
from tests.common import close, rand

WEIGHT, GRADS = rand(0, 4), rand(1, 3, 4)


def trained(rule):
    weight, updater = nd.array(WEIGHT), optimizer.get_updater(rule)
    for grad in GRADS:
        updater(0, nd.array(grad), weight)
    return weight


def test_adabelief_is_that_of_optax():
    rule, want = optax.adabelief(0.1, eps=0.01, eps_root=0.01), WEIGHT
    state = rule.init(want)
    for grad in GRADS:
        change, state = rule.update(np.clip(grad + 0.2 * want, -1, 1), state)
        want = want + np.asarray(change)
    close(trained(optimizer.create("adabelief", learning_rate=0.1, epsilon=0.01, wd=0.2, clip_gradient=1)), want)


def test_lans_follows_its_paper():
    norm, want, mean, square = np.linalg.norm, WEIGHT.astype(float), 0, 0
    for t, grad in enumerate(GRADS / norm(GRADS, axis=1, keepdims=True), 1):
        mean, square = 0.9 * mean + 0.1 * grad, 0.9 * square + 0.1 * grad**2
        r, c = (x / (np.sqrt(square / (1 - 0.9**t)) + 1e-6) + 0.2 * want for x in (mean / (1 - 0.9**t), grad))
        want = want - 0.1 * min(norm(want), 2.8) * (0.9 * r / norm(r) + 0.1 * c / norm(c))
    close(trained(optimizer.create("lans", learning_rate=0.1, beta2=0.9, wd=0.2, upper_bound=2.8)), want)


def test_adamw_without_its_correction():
    want, mean, square = WEIGHT, 0, 0
    for grad in GRADS:
        mean, square = 0.9 * mean + 0.1 * grad, 0.9 * square + 0.1 * grad**2
        want = want - 0.1 * mean / np.sqrt(square)
    close(trained(optimizer.AdamW(0.1, beta2=0.9, correct_bias=False, use_fused_step=True, aggregate_num=4)), want)


def test_the_arguments_second_names():
    rms = optimizer.create("rmsprop", rho=0.5, momentum=0.25, centered=True)
    assert (rms.gamma1, rms.gamma2) == (0.5, 0.25)
    assert optimizer.AdaGrad(epsilon=0.5).float_stable_eps == optimizer.LARS(epsilon=0.5).eps == 0.5
    with pytest.raises(TypeError, match="both gamma1 and rho"):
        optimizer.RMSProp(0.1, 0.9, rho=0.5)


@pytest.mark.parametrize("fused", [False, True])
def test_a_subclass_may_define_step(fused):
    class Plain(optimizer.Optimizer):
        def step(self, indices, weights, grads, states):
            for weight, grad in zip(weights, grads, strict=True):
                weight[:] -= mx.np.sign(grad)

        def fused_step(self, indices, weights, grads, states):
            self.step(indices, weights, [-grad for grad in grads], states)

    close(trained(Plain(use_fused_step=fused)), WEIGHT + (1 if fused else -1) * np.sign(GRADS).sum(0))


CHANCES = np.array([0.9, 0.6, 0.2, 0.4, 0.1])
BINARY = np.array([1, 0, 1, 1, 0])
SCORES = np.eye(3)[[0, 0, 1, 2, 2]]
CLASSES = np.array([0, 1, 1, 2, 0])
A, B = rand(2, 5, 3), rand(3, 5, 3)


@pytest.mark.parametrize(
    ("name", "options", "label", "pred", "want"),
    [
        ("binaryaccuracy", {}, BINARY, CHANCES, 2 / 5),
        ("binaryaccuracy", {"threshold": 0.3}, BINARY, np.stack([1 - CHANCES, CHANCES], 1), 3 / 5),
        ("fbeta", {"beta": 2}, BINARY, CHANCES[:, None], 5 * (1 / 2) * (1 / 3) / (4 / 2 + 1 / 3)),
        ("f1", {"threshold": 0.3}, BINARY, CHANCES, 2 / 3),
        ("f1", {"class_type": "multiclass"}, CLASSES, SCORES, 3 / 5),
        ("fbeta", {"class_type": "multiclass", "average": None}, CLASSES, SCORES, [1 / 2, 2 / 3, 2 / 3]),
        ("fbeta", {"class_type": "multilabel", "average": "macro"}, np.eye(3)[CLASSES], SCORES, 11 / 18),
        ("meanpairwisedistance", {"p": 1}, A, B, np.abs(A - B).sum(1).mean()),
        (
            "meancosinesimilarity",
            {},
            A,
            B,
            np.mean([a @ b / np.sqrt((a @ a) * (b @ b)) for a, b in zip(A, B, strict=True)]),
        ),
    ],
)
def test_a_metric_over_unequal_batches(name, options, label, pred, want):
    scorer = metric.create(**metric.create(name, **options).get_config())
    assert np.isnan(scorer.get()[1])
    for part in (slice(1), slice(1, None)):
        scorer.update([mx.np.array(label[part])], [mx.np.array(pred[part])])
    close(scorer.get()[1], want)
    scorer.reset_local()
    close(scorer.get_global()[1], want)
    with pytest.raises(ValueError, match="does not match"):
        scorer.update(label[:2], pred[:3])


def test_labels_of_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="multiclass"):
        metric.Fbeta().update(CLASSES, CHANCES)
    with pytest.raises(ValueError, match="0 to 1, not 2"):
        metric.Fbeta(class_type="multiclass").update(CLASSES, SCORES[:, :2])


def test_group_batches_each_field_in_its_own_way():
    samples = [([1, 2, 3], 0, "a", np.ones((1, 2))), ([], 1, "b", np.ones((3, 2)))]
    fields = [batchify.Pad(-1, round_to=2), batchify.Stack(), batchify.AsList(), batchify.Append(batch_axis=1)]
    [(tokens, labels, texts, boxes)] = DataLoader(samples, batch_size=2, batchify_fn=batchify.Group(fields))
    close(tokens, [[1, 2, 3, -1], [-1] * 4])
    close(labels, [0, 1])
    assert (tokens.dtype, texts, [x.shape for x in boxes]) == (np.int64, ["a", "b"], [(1, 1, 2), (3, 1, 2)])


def test_pad_pads_every_axis_and_keeps_the_kind_of_array():
    batch = batchify.Pad(dtype="int32")([mx.np.array([[1, 2]]), mx.np.array([[3], [4]])])
    assert (type(batch), batch.dtype) == (mx.np.ndarray, np.int32)
    assert batch.tolist() == [[[1, 2], [0, 0]], [[3, 0], [4, 0]]]


@pytest.mark.parametrize(
    ("call", "cure"),
    [
        (lambda: batchify.Pad(-1)([np.ones(2, "uint8")]), "dtype that holds"),
        (lambda: batchify.Pad()([([1, 2], 0)]), "Group"),
        (lambda: batchify.Pad(round_to=0), "from 1"),
        (lambda: batchify.Append()(["text"]), "AsList"),
        (lambda: batchify.Group(batchify.Stack), "brackets"),
        (lambda: batchify.Group(batchify.Stack())([(1, 2)]), "as many fields"),
    ],
)
def test_a_bad_batch_names_the_cure(call, cure):
    with pytest.raises((ValueError, TypeError), match=cure):
        call()
