import logging

import numpy as np
import pytest

import gluonx as mx
from gluonx import gluon, nd, nn
from gluonx.contrib import estimator as e
from tests.common import close
from tests.contrib.estimator.setups import build, loader, on, values

L2 = gluon.loss.L2Loss


def test_mxnets_paths_lead_to_it():
    from gluonx.gluon.contrib.estimator import estimator, event_handler
    from gluonx.gluon.contrib.estimator.batch_processor import BatchProcessor
    from gluonx.gluon.contrib.estimator.utils import _check_metrics

    assert (estimator.Estimator, BatchProcessor) == (gluon.contrib.estimator.Estimator, e.BatchProcessor)
    assert event_handler.EventHandler is e.EventHandler
    assert [each.name for each in _check_metrics(mx.metric.create(["acc", ["mse"]]))] == ["accuracy", "mse"]


def test_defaults_and_their_warnings():
    net = nn.Sequential()
    net.add(nn.Dense(2, in_units=3), nn.Dense(2, in_units=2))
    net[0].initialize(mx.init.Zero(), mx.cpu(1))
    with pytest.warns(UserWarning, match="No trainer specified") as caught:
        est = e.Estimator(net, L2(), initializer=mx.init.One())
    assert len(caught) == 1
    assert (est.context, est.trainer.learning_rate) == ([mx.cpu(1)], 0.001)
    assert [layer.weight.data().sum().asscalar() for layer in net] == [0, 4]
    assert [metric.name for metric in est.train_metrics + est.val_metrics] == ["training l2loss", "validation l2loss"]
    with pytest.warns(UserWarning, match="Network already fully initialized"):
        e.Estimator(net, L2(), initializer=mx.init.One(), trainer=est.trainer)

    stopping = e.EarlyStoppingHandler(est.val_metrics[0], mode="min")
    kinds = [e.GradientUpdateHandler, e.MetricHandler, e.EarlyStoppingHandler, e.StoppingHandler, e.LoggingHandler]
    given = [stopping]
    handlers = est._prepare_default_handlers(val_data=None, event_handlers=given)
    assert all(isinstance(*pair) for pair in zip(handlers, kinds, strict=True))
    assert list(map(len, est._categorize_handlers(handlers))) == [3, 2, 1, 4, 3, 2]
    assert given == [stopping]


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (ValueError, {"loss": "mse"}),
        (ValueError, {"val_loss": L2}),
        (ValueError, {"train_metrics": "acc"}),
        (ValueError, {"trainer": "sgd"}),
        (ValueError, {"context": "cpu"}),
        (AssertionError, {"context": [mx.gpu(0), mx.gpu(100)]}),
        (ValueError, {"batch_processor": object()}),
    ],
)
def test_bad_arguments(error, arguments):
    with pytest.raises(error):
        e.Estimator(nn.Dense(1), **{"loss": L2(), **arguments})


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("DataLoader", {"train_data": [nd.ones], "epochs": 1}),
        ("val_data must", {"val_data": [1], "epochs": 1}),
        ("either epochs or batches", {}),
        ("either epochs or batches", {"epochs": 1, "batches": 1}),
        ("whole number", {"epochs": -1}),
        ("whole number", {"batches": 1.5}),
        ("EventHandler", {"epochs": 1, "event_handlers": [e.LoggingHandler]}),
        ("train_metrics", {"epochs": 1, "event_handlers": e.LoggingHandler(metrics=mx.metric.RMSE())}),
        ("no batch", {"train_data": loader(3, last_batch="discard"), "batches": 2}),
        (r"\(data, label\)", {"train_data": gluon.data.DataLoader([{"x": 1.0}], 1, batchify_fn=min), "epochs": 1}),
    ],
)
def test_bad_fits(message, arguments):
    with pytest.raises(ValueError, match=message):
        build().fit(**{"train_data": loader(), **arguments})


def test_ways_to_stop():
    est = build()
    assert est.fit(loader(), epochs=5, event_handlers=e.StoppingHandler(max_batch=4))["batches"] == [3, 4]
    stop = on("batch_begin", lambda est, batch: setattr(est, "stop_training", True))
    assert est.fit(loader(), epochs=5, event_handlers=stop)["batches"] == [1]
    # As in MXNet, True from batch_end ends only the epoch.
    assert est.fit(loader(), epochs=2, event_handlers=on("batch_end", lambda est, **_: True))["batches"] == [1, 2]


@pytest.mark.parametrize(
    ("scores", "options", "epochs"),
    [
        ([3, 2, 2, 1], {}, 3),
        ([3, 4, 2, 4, 4, 1], {"patience": 2}, 5),
        ([3, 2.9, 1], {"min_delta": 0.2}, 2),
        ([3, 2, 1], {"baseline": 1, "patience": 2}, 2),
    ],
)
def test_early_stopping_takes_the_least_of_a_loss(scores, options, epochs):
    est, monitor = build(), mx.metric.Loss()
    stopping = e.EarlyStoppingHandler(monitor, **options)
    monitor.get = lambda: ("loss", scores[min(est.current_epoch, len(scores) - 1)])
    est.fit(loader(8), epochs=9, event_handlers=stopping)
    assert (stopping.current_epoch, stopping.stopped_epoch) == (epochs, epochs - 1)


def test_a_monitor_that_cannot_work_is_refused():
    est = build()
    with pytest.raises(ValueError, match=r"not updated.*val_data"):
        est.fit(loader(8), epochs=2, event_handlers=e.EarlyStoppingHandler(est.val_metrics[0]))
    with pytest.raises(ValueError, match="more or less distance"):
        e.EarlyStoppingHandler(mx.metric.np(np.subtract, "distance"))
    with pytest.raises(ValueError, match="'minimum'"):
        e.EarlyStoppingHandler(est.val_metrics[0], mode="minimum")
    with pytest.raises(ValueError, match="no batch"):
        est.fit(loader(4, last_batch="discard"), epochs=1)


def test_validation_has_its_own_network_loss_period_and_handlers():
    val_net = nn.HybridLambda(lambda F, x: x[:, :3])
    est, seen = (
        build(train_metrics=mx.metric.Accuracy(), val_net=val_net, val_loss=gluon.loss.SoftmaxCELoss(weight=2)),
        [],
    )
    spy = on("epoch_end", lambda est: seen.append(est.current_epoch))
    history = est.fit(loader(), epochs=3, event_handlers=e.ValidationHandler(loader(), est.evaluate, 2, None, -1, spy))
    logits = np.concatenate([x.asnumpy()[:, :3] for x, _ in loader()])
    loss = 2 * (np.log(np.exp(logits).sum(1)) - logits.max(1)).mean()
    np.testing.assert_allclose(history["validation loss"], [np.nan, loss, np.nan], 1e-5)
    assert (history["validation accuracy"][1], seen) == (1, [1])


def test_a_batch_processor_for_batches_of_another_form():
    class Named(e.BatchProcessor):
        def _get_data_and_label(self, batch, ctx, batch_axis=0):
            return super()._get_data_and_label((batch["x"], batch["y"]), ctx, batch_axis)

    def named(samples):
        return dict(zip("xy", gluon.data.dataloader.default_batchify_fn(samples), strict=True))

    plain = build()
    plain.fit(loader(), epochs=1)
    est = build(batch_processor=Named())
    history = est.fit(loader(batchify_fn=named), loader(batchify_fn=named), epochs=1)
    close(values(est), values(plain))
    close(history["samples/s"][0] * history["seconds"][0], 20)
    assert "Named" in est.loop_reason


def test_metrics_are_read_seldom_unless_a_handler_could_tell(monkeypatch):
    reads, read = [], nd.NDArray.asnumpy
    monkeypatch.setattr(nd.NDArray, "asnumpy", lambda x: (reads.append(est.compiled_batches), read(x))[1])
    est = build()
    late = est.fit(loader(160), epochs=1)
    assert set(reads) == {1, 20}
    est, counts = build(), []
    spy = on("batch_end", lambda est, **_: counts.append(est.train_metrics[0].num_inst))
    prompt = est.fit(loader(160), epochs=1, event_handlers=spy)
    assert counts == list(range(8, 161, 8))
    assert [late[name] == prompt[name] for name in ("training accuracy", "training loss")] == [True, True]


def test_the_loggers_level_can_change_between_fits(capsys):
    est = build()
    est.evaluate(loader())
    assert "validation accuracy" in capsys.readouterr().out
    est.logger.setLevel(logging.WARNING)
    est.evaluate(loader())
    assert not capsys.readouterr().out
