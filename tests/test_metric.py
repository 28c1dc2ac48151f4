import json
import math

import numpy as np
import pytest
from sklearn import metrics as sklearn

from gluonx import metric, nd, registry

from .common import rand

LABELS, SCORES = np.array([0, 1, 1]), np.array([[0.8, 0.2], [0.6, 0.4], [0.1, 0.9]])


@pytest.mark.parametrize(
    ("name", "options", "classes", "reference"),
    [
        ("f1", {"average": "micro"}, 2, sklearn.f1_score),
        ("mcc", {"average": "micro"}, 2, sklearn.matthews_corrcoef),
        ("pcc", {}, 5, sklearn.matthews_corrcoef),
        ("pearsonr", {"average": "micro"}, 5, lambda x, y: np.corrcoef(x, y)[0, 1]),
    ],
)
def test_local_and_global_values_are_those_of_all_their_samples(name, options, classes, reference):
    labels, preds = (rand(seed, 60, classes).argmax(1) for seed in (0, 1))
    score = metric.create(name, **options)
    score.update(labels[:20], preds[:20])
    score.reset_local()
    score.update(np.split(labels[20:], [7]), np.split(preds[20:], [7]))
    assert score.get_name_value() == [(name, pytest.approx(reference(labels[20:], preds[20:])))]
    assert score.get_global_name_value() == [(name, pytest.approx(reference(labels, preds)))]
    score.reset()
    assert math.isnan(score.get_global()[1])


def test_a_composite_of_names_functions_and_subclasses():
    class Counts(metric.EvalMetric):
        def update(self, labels, preds):
            labels, preds = metric.check_label_shapes(labels, preds, True)
            self.num_inst += len(labels[0])

        def get(self):
            return ["seen", "twice"], [self.num_inst, 2 * self.num_inst]

    def ones(label, pred):
        return label.sum(), 4

    scores = metric.create(["acc", lambda label, pred: pred.max(), metric.np(ones)])
    scores.add(Counts("counts"))
    scores.update(nd.array(LABELS), nd.array(SCORES))
    assert scores.get()[0] == ["accuracy", "custom(<lambda>)", "ones", "seen", "twice"]
    assert scores.get()[1] == pytest.approx([2 / 3, 0.9, 0.5, 3, 6])
    assert str(scores.get_metric(2)) == "EvalMetric: {'ones': 0.5}"
    scores.reset_local()
    assert scores.get_global()[1] == pytest.approx([2 / 3, 0.9, 0.5, 0, 0])


def test_update_dict_picks_by_name():
    scores = metric.CompositeEvalMetric(["acc", metric.Accuracy(label_names=["y"])], output_names=["out"])
    scores.update_dict({"y": LABELS}, {"other": -SCORES, "out": SCORES})
    assert scores.get()[1] == [2 / 3, 2 / 3]


def test_a_configuration_makes_the_same_metric():
    first = metric.create([metric.TopKAccuracy(2), metric.F1(average="micro"), metric.Perplexity(0, axis=1)])
    second = metric.create(json.dumps(first.get_config()))
    for each in (first, second):
        each.update([LABELS] * 2, [SCORES, SCORES[::-1]])
        each.update(LABELS, SCORES)
    assert (second.get(), second.get_config()) == (first.get(), first.get_config())


def test_half_precision_losses_do_not_overflow():
    loss = metric.Loss()
    loss.update(None, nd.array(np.full(100, 1024), dtype="float16"))
    assert loss.get() == ("loss", 1024)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metric.Accuracy().update(SCORES, LABELS), "labels are the first argument"),
        (lambda: metric.Accuracy().update([LABELS] * 2, [SCORES]), "2 arrays of labels and 1"),
        (lambda: metric.MSE().update(LABELS[:2], SCORES), "MSE needs"),
        (lambda: metric.F1().update(np.arange(3), SCORES), "binary"),
        (lambda: metric.CrossEntropy().update(LABELS - 1, SCORES), "label -1"),
        (lambda: metric.F1(average="weighted"), "'macro'"),
        (lambda: metric.create("acuracy"), "accuracy"),
        (lambda: metric.create(metric.Accuracy), "brackets"),
        (lambda: metric.check_label_shapes(LABELS, SCORES, shape=True), r"\(3, 2\)"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_registry_for_any_base_class():
    class Embedding:
        def __init__(self, size=1):
            self.size = size

    register, alias, create = (
        make(Embedding, "embedding")
        for make in (registry.get_register_func, registry.get_alias_func, registry.get_create_func)
    )
    glove = register(alias("G")(type("GloVe", (Embedding,), {})))
    assert registry.get_registry(Embedding) == {"g": glove, "glove": glove}
    made = [create("GLOVE", 3), create(embedding="g", size=3), create('["g", {"size": 3}]')]
    made += [create('{"embedding": "g", "size": 3}'), create(made[0])]
    assert {(type(each), each.size) for each in made} == {(glove, 3)}
    with pytest.raises(AssertionError, match="subclasses of Embedding"):
        register(int)
    assert registry.get_registry(metric.EvalMetric)["acc"] is metric.Accuracy


@pytest.mark.parametrize(("name", "want"), [("acc", 5 / 6), ("f1", 6 / 7), ("mcc", 0.5**0.5), ("pcc", 0.5**0.5)])
@pytest.mark.parametrize("shapes", [((6,), (6, 1)), ((6, 1), (6,)), ((6, 1), (6, 1)), ((2, 3), (2, 1, 3))])
def test_classes_are_paired_whatever_axes_of_size_one_they_have(name, want, shapes):
    score = metric.create(name)
    score.update(np.reshape([1.0, 1, 1, 0, 1, 0], shapes[0]), np.reshape([1.0, 1, 1, 0, 0, 0], shapes[1]))
    assert score.get()[1] == pytest.approx(want)


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_one_hot_and_soft_labels_are_classes(smoothing):
    score, chances = metric.Accuracy(), np.array([[0.2, 0.7, 0.1], [0.6, 0.3, 0.1], [0.1, 0.8, 0.1], [0.5, 0.1, 0.4]])
    score.update(np.eye(3)[[0, 1, 2, 0]] + smoothing, chances)
    assert score.get()[1] == 1 / 4


@pytest.mark.parametrize(
    ("name", "label", "pred", "message"),
    [
        ("acc", [1, 0], [0.9, 0.2], "pred > 0.5"),
        ("f1", [1, 0], [[0.9], [0.2]], "pred > 0.5"),
        ("acc", [[1, 1], [0, 1]], [[0.9, 0.8], [0.2, 0.7]], "pred > 0.5"),
        ("acc", np.zeros((2, 3)), np.zeros((3, 4, 2)), "does not match"),
        ("ce", [0], [[-2.0, 3.0]], "softmax"),
        ("ce", np.zeros((2, 3)), np.zeros((3, 4, 2)), "does not match"),
    ],
)
def test_what_would_give_a_meaningless_score_is_refused(name, label, pred, message):
    with pytest.raises(ValueError, match=message):
        metric.create(name).update(np.array(label), np.array(pred))


def test_an_empty_shard_adds_no_error():
    score = metric.MAE()
    score.update([np.ones(2), np.ones(0)], [np.zeros(2), np.ones(0)])
    assert score.get()[1] == 1


def test_the_pixels_of_labels_may_be_flattened():
    score = metric.Accuracy()
    score.update(np.ones((2, 12)), np.arange(2.0).reshape(1, 2, 1, 1) * np.ones((2, 2, 3, 4)))
    assert score.get()[1] == 1
