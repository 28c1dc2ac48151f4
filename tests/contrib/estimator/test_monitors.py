"""The best model and early stopping go by scores of the weights that they judge."""

import contextlib
import os

import numpy as np
import pytest

import gluonx as mx
from gluonx import gluon, nd, nn
from gluonx.contrib import estimator as e
from tests.common import close
from tests.contrib.estimator.setups import on


def line(optimizer="sgd", rate=0.05):
    """An Estimator for y = w * x, from w = 0."""
    net = nn.Dense(1, in_units=1, use_bias=False)
    net.initialize(mx.init.Zero())
    return e.Estimator(
        net, gluon.loss.L2Loss(), trainer=gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": rate})
    )


def points(slope=1.0):
    x = np.ones((8, 1), "float32")
    return gluon.data.DataLoader(gluon.data.ArrayDataset(x, np.float32(slope) * x), 2)


def weight_after(epochs):
    return 1 - 0.95 ** (4 * epochs)


def best_in(folder):
    return nd.load(folder / "model-best.params")["weight"].asscalar()


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize(("slope", "epochs"), [(1, 12), (0, 9)])
def test_patience_counts_validations(slope, epochs, by_hand):
    est = line()
    validation = e.ValidationHandler(points(slope), est.evaluate, epoch_period=3)
    if by_hand:
        validation = on("epoch_end", lambda est: est.current_epoch % 3 == 2 and est.evaluate(points(slope)), -1)
    with pytest.warns(RuntimeWarning, match="not updated") if by_hand else contextlib.nullcontext():
        stopping = e.EarlyStoppingHandler(est.val_metrics[0], patience=2)
        assert len(est.fit(points(), epochs=12, event_handlers=[validation, stopping])["epoch"]) == epochs


def test_a_fit_that_has_diverged_is_stopped():
    est = line(rate=float("nan"))
    stopping = e.EarlyStoppingHandler(est.val_metrics[0], patience=2)
    assert est.fit(points(), points(), epochs=9, event_handlers=stopping)["epoch"] == [0, 1]


@pytest.mark.parametrize("periods", [{}, {"epoch_period": 3}, {"epoch_period": None, "batch_period": 7}])
@pytest.mark.parametrize("priority", [-1000, 1000])
def test_the_best_weights_are_those_that_were_validated(periods, priority, tmp_path):
    est = line()
    handlers = [
        e.CheckpointHandler(tmp_path, monitor=est.val_metrics[0], save_best=True, **periods),
        e.ValidationHandler(points(weight_after(2)), est.evaluate, priority=priority),
        on("epoch_end", lambda est: est.evaluate(points(9)), -1),  # a test set has no say
    ]
    est.fit(points(), epochs=4, event_handlers=handlers)
    close(best_in(tmp_path), weight_after(2))


@pytest.mark.parametrize("phase", ["train", "val"])
def test_a_best_model_whose_score_no_checkpoint_has_is_measured(phase, tmp_path):
    def fit(epochs, weight):
        est = line(rate=0)
        monitor = getattr(est, f"{phase}_metrics")[0]
        saver = e.CheckpointHandler(tmp_path, monitor=monitor, save_best=True, resume_from_checkpoint=True)
        setting = on("epoch_begin", lambda est: est.net.weight.set_data(nd.full((1, 1), weight)))
        est.fit(points(), points(), epochs=epochs, event_handlers=[saver, setting])
        for path in tmp_path.glob("*.run"):  # as MXNet leaves a folder
            path.unlink()
        return best_in(tmp_path)

    assert [fit(1, 2), fit(2, 50), fit(3, 1.5)] == [2, 2, 1.5]


def test_a_model_that_became_the_best_after_the_last_checkpoint_stays_so(tmp_path):
    def fit(rate):
        est = line()
        saver = e.CheckpointHandler(tmp_path, "model", est.val_metrics[0], 0, True, "min", 2, None, 5, True)
        slow = on("epoch_begin", lambda est: est.trainer.set_learning_rate(rate))
        est.fit(points(), points(), epochs=3, event_handlers=[saver, slow])

    fit(0.05), fit(0.01)
    close(best_in(tmp_path), weight_after(3))


@pytest.mark.parametrize(("owner", "method"), [("net", "save_parameters"), ("trainer", "save_states")])
def test_the_best_parameters_and_states_are_of_one_epoch_after_ctrl_c(owner, method, tmp_path):
    est = line("adam")
    save = getattr(getattr(est, owner), method)

    def interrupted(name):
        save(name)
        if est.current_epoch == 1 and "best" in os.path.basename(name):
            raise KeyboardInterrupt

    setattr(getattr(est, owner), method, interrupted)
    with pytest.raises(KeyboardInterrupt):
        est.fit(
            points(), epochs=2, event_handlers=e.CheckpointHandler(tmp_path, "model", est.train_metrics[0], 0, True)
        )
    for kind in ("params", "states"):
        assert (tmp_path / f"model-best.{kind}").read_bytes() == (tmp_path / f"model-epoch0batch4.{kind}").read_bytes()


def test_resuming_keeps_the_best_model_of_a_fit_that_reached_no_checkpoint(tmp_path):
    def fit(epochs):
        net = nn.Dense(1, use_bias=False, weight_initializer="zeros")  # its shape is deferred
        est = e.Estimator(
            net, gluon.loss.L2Loss(), trainer=gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05})
        )
        saver = e.CheckpointHandler(tmp_path, "model", est.val_metrics[0], 0, True, "min", 10, None, 5, True)
        est.fit(points(), points(), epochs=epochs, event_handlers=saver)
        return net.weight.data().asscalar()

    close([fit(3), fit(1), best_in(tmp_path)], [weight_after(3), weight_after(1), weight_after(3)])


@pytest.mark.filterwarnings("ignore:.*is not updated")
def test_a_metric_that_the_users_own_validation_updates_is_judged_once_each_time():
    def validate(**arguments):
        own.reset()
        own.update(nd.ones(1), est.net(nd.ones((1, 1))))

    est, own = line(), mx.metric.MAE()
    handlers = [e.ValidationHandler(None, validate, epoch_period=3), e.EarlyStoppingHandler(own, patience=1)]
    assert len(est.fit(points(), epochs=9, event_handlers=handlers)["epoch"]) == 9
