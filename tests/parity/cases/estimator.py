import contextlib
import importlib
import io
import os
import re
import tempfile
import warnings

import numpy as np

from ..harness import Case, integers, normal


def text(lines):
    return np.frombuffer("\n".join(lines).encode(), np.uint8)


def fit(name, handlers=lambda e, est, folder: [], contexts=1, regression=False, again=None, modes=(False,), **limit):
    """A case for a whole fit: its events, losses, metrics, parameters, files, and log lines without their figures."""

    def run(mx, hybridize):
        e = importlib.import_module(f"{mx.__name__}.gluon.contrib.estimator")
        nn, data = mx.gluon.nn, mx.gluon.data
        events, losses, values = [], [], []

        class Watcher(e.TrainBegin, e.EpochBegin, e.BatchBegin, e.BatchEnd, e.EpochEnd, e.TrainEnd):
            def batch_end(self, est, *args, **kwargs):
                parts = [[(x.shape, str(x.context)) for x in kwargs[key]] for key in ("pred", "label", "loss")]
                events.append(f"batch_end {args} {sorted(kwargs)} {parts}")
                losses.extend(x.asnumpy().mean() for x in kwargs["loss"])
                values.append([metric.get()[1] for metric in est.train_metrics + est.val_metrics])

        for event in ("train_begin", "epoch_begin", "batch_begin", "epoch_end", "train_end"):
            setattr(Watcher, event, lambda self, est, event=event, **kw: events.append(f"{event} {sorted(kw)}"))

        def loader(size, seed):
            labels = normal(size, 3, seed=seed) if regression else integers(size, high=3, seed=seed)
            return data.DataLoader(data.ArrayDataset(normal(size, 4, seed=seed), labels), 8, shuffle=True)

        net = nn.HybridSequential()
        net.add(nn.Dense(5, "tanh", in_units=4), nn.Dense(3, in_units=5))
        ctx = [mx.cpu(i) for i in range(contexts)]
        net.initialize(ctx=ctx)
        net.hybridize(hybridize)
        parameters = net._collect_params_with_prefix()
        for parameter in parameters.values():
            parameter.set_data(mx.nd.array(normal(*parameter.shape)))
        schedule = mx.lr_scheduler.FactorScheduler(4, 0.5)
        options = {"learning_rate": 0.1, "momentum": 0.9, "lr_scheduler": schedule}
        # On one context the kvstore makes no difference, and on several MXNet would count each update for each.
        trainer = mx.gluon.Trainer(net.collect_params(), "sgd", options, update_on_kvstore=contexts > 1)
        loss = mx.gluon.loss.L2Loss() if regression else mx.gluon.loss.SoftmaxCrossEntropyLoss()
        metrics = mx.metric.create(["rmse", "mae"]) if regression else None
        np.random.seed(0)
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as log:
            est = e.Estimator(net, loss, metrics, trainer=trainer, context=ctx)
            for each in filter(None, [limit, again]):
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    given = [Watcher(), *handlers(e, est, folder)]
                    if not any(isinstance(handler, e.LoggingHandler) for handler in given):
                        given.append(e.LoggingHandler(metrics=est.train_metrics))
                    est.fit(loader(20, 0), loader(12, 1), event_handlers=given, **each)
            files = sorted(file for file in os.listdir(folder) if not file.endswith((".run", ".json")))
        # gluonx's default log of validation has the speed, and the true epoch. A resumed one goes on counting epochs.
        lines = [line for line in log.getvalue().splitlines() if not re.search("Handler|Hanlder|symbol|s, valid", line)]
        lines = [re.sub(r"\d+(\.\d+)?s|(?<=: )\d\.\d{4}(?=,|$)", "#", line) for line in lines]
        return {
            "events": text(events),
            "log": text([] if again else lines),
            "files": text([] if again else files),
            "names": text(metric.name for metric in est.train_metrics + est.val_metrics),
            "limits": np.array([est.max_epoch or 0, est.max_batch or 0]),
            "losses": np.array(losses, "float32"),
            "metrics": np.array(values, "float64"),
            **{key: parameter.data(ctx[0]).asnumpy() for key, parameter in parameters.items()},
        }

    return Case(name, run, modes=modes)


def best(e, est, folder):
    return [e.CheckpointHandler(folder, monitor=est.val_metrics[1], save_best=True, mode="min", max_checkpoints=2)]


CASES = [
    fit("epochs", best, epochs=3, modes=(False, True)),
    fit("two-contexts", contexts=2, epochs=2),
    fit("regression", lambda e, est, _: [e.LoggingHandler(2, est.train_metrics)], regression=True, epochs=2),
    fit("batches", lambda e, est, folder: [e.CheckpointHandler(folder, "m", batch_period=2)], batches=5),
    fit("early", lambda e, est, _: [e.EarlyStoppingHandler(est.val_metrics[1], 0.3, 2, "min")], epochs=9),
    fit(
        "resumed",
        lambda e, est, folder: [e.CheckpointHandler(folder, resume_from_checkpoint=True)],
        epochs=1,
        again={"epochs": 3},
    ),
]
