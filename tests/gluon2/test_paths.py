"""A parameter's path selects it, indexes it and keys it for Optax."""

import io
import warnings

import optax
import pytest

import gluonx as mx
from gluonx import nn
from tests.common import close
from tests.trainer.runs import give_gradient


class Net(nn.Block):
    """Its names are dense0_weight and so on, one behind its attributes."""

    def __init__(self):
        super().__init__()
        with mx.name.NameManager():
            self.dense1, self.dense2, self.head = (nn.Dense(1, in_units=1) for _ in range(3))
        self.initialize(mx.init.One())


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        ("head", "head.weight head.bias"),
        ("dense0_", "dense1.weight dense1.bias"),
        (r"dense1\.", "dense1.weight dense1.bias"),
        ("dense1.weight", "dense1.weight"),
        ("head.weight|.*(bias|beta)", "dense1.bias dense2.bias head.weight head.bias"),
        ("(?!head).*weight", "dense1.weight dense2.weight"),
        ("(?!dense0_).*weight", "dense2.weight head.weight"),
        ("(?!.*bias)dense", "dense1.weight dense2.weight head.weight"),
        ("(?i)[|]|HEAD.b", "head.bias"),
    ],
)
def test_a_pattern_is_for_paths_or_for_names(pattern, paths):
    with warnings.catch_warnings(action="error"):
        assert list(Net().collect_params(pattern).by_path()) == paths.split()


@pytest.mark.parametrize(("pattern", "count", "text"), [("backbone", 0, "No parameter"), ("dense1.*", 2, "for names")])
def test_a_doubtful_pattern_warns_once(pattern, count, text):
    net = Net()
    with pytest.warns(UserWarning, match=text) as caught:
        assert [len(net.collect_params(pattern)) for _ in range(2)] == [count] * 2
    assert [each.filename for each in caught] == [__file__]


def test_the_dict_takes_paths_and_names():
    params = Net().collect_params(".*weight")
    assert params["head.weight"] is params.get("head.weight") is params["dense2_weight"]
    assert ("head.weight" in params, "head.bias" in params, len(params)) == (True, False, 3)
    with pytest.raises(KeyError, match=r"head\.bias"):
        params["head.bias"]


def test_a_stale_gradient_is_named_by_path():
    with pytest.raises(UserWarning, match=r"dense2_bias' \(head\.bias\)"):
        mx.Trainer(Net().collect_params("head.bias"), "sgd").step(1)


def test_optax_labels_by_path_train_and_resume():
    net = Net()
    labels = {path: path.partition(".")[0] == "head" for path in net.collect_params().by_path()}
    rule = optax.multi_transform({True: optax.sgd(0.5, momentum=0.5), False: optax.set_to_zero()}, labels)
    saved = io.BytesIO()
    for resumes in (False, True):
        trainer = mx.Trainer(net.collect_params(), rule)
        if resumes:
            trainer.load_states(io.BytesIO(saved.getvalue()))
        for parameter in net.collect_params().values():
            give_gradient(parameter, 1)
        trainer.step(1)
        trainer.save_states(saved)
    close(net.head.weight.data(), [[1 - 0.5 - 0.75]])
    close(net.dense2.weight.data(), [[1]])
