import csv
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import optax
import pytest

import gluonx as mx
from gluonx import gluon, nd, nn
from gluonx.contrib import estimator as e
from tests.common import close, python
from tests.contrib.estimator import mxnet_fit
from tests.contrib.estimator.setups import build, figures, interrupt, loader, on, values
from tests.parity.harness import RECORDED


class Cooling(e.EpochBegin, e.EpochEnd, e.Resumable):
    """Has a state, draws a random number and changes the optimizer, all after the checkpoint's handler."""

    def __init__(self):
        self.total = 0.0

    def epoch_begin(self, estimator):
        estimator.net[0].weight.lr_mult *= 0.9

    def epoch_end(self, estimator):
        self.total += np.random.rand()
        estimator.net[0].bias.lr_mult = self.total

    def state_dict(self):
        return {"total": self.total}


def fit(folder, *more, seed=0, by="epoch", optimizer="sgd", **loading):
    options = {"momentum": 0.9, "lr_scheduler": mx.lr_scheduler.FactorScheduler(2, 0.8, base_lr=0.1)}
    metrics = [mx.metric.Accuracy(), mx.metric.PCC()]
    layers = nn.Dense(4), nn.Dropout(0.2)
    est = build(
        *layers, optimizer=optimizer, options=options if optimizer == "sgd" else {}, seed=seed, train_metrics=metrics
    )
    periods = {"epoch_period": None, "batch_period": 1} if by == "batch" else {}
    saver = e.CheckpointHandler(
        folder, "m", est.val_metrics[1], 1, True, "max", max_checkpoints=2, resume_from_checkpoint=True, **periods
    )
    stopping = e.EarlyStoppingHandler(est.train_metrics[0], patience=9, mode="min")
    validation = e.ValidationHandler(loader(8, 1), est.evaluate, 2 if by == "epoch" else None, by == "batch" and 4)
    handlers = [saver, Cooling(), stopping, validation, e.CSVHandler(folder / "log.csv"), *more]
    limit = {"epochs": 4} if by == "epoch" else {"batches": 7}
    est.fit(loader(shuffle=True, last_batch="rollover", **loading), event_handlers=handlers, compiled=False, **limit)
    with open(folder / "log.csv") as file:
        rows = [figures(row) for row in csv.DictReader(file)]
    return {
        "values": values(est),
        "history": figures(est.history),
        "counts": [(each.current_epoch, getattr(each, "current_batch", 0)) for each in (est, saver, stopping)],
        "best": (saver.best, stopping.best, stopping.wait, nd.load(folder / "m-best.params")["0.bias"].asnumpy()),
        "files": sorted(os.listdir(folder)),
        "rows": rows,
        "draws": (np.random.rand(), nd.random.uniform().asscalar()),
    }


unmonitored = pytest.mark.filterwarnings("ignore:.*is not updated")


@unmonitored
@pytest.mark.parametrize(
    ("options", "stops"),
    [
        ({}, [3, 8]),
        ({"optimizer": optax.adam(0.1)}, [6]),
        ({"by": "batch"}, [1, 2, 4, 6]),
        ({"by": "batch", "num_workers": 1, "thread_pool": True}, [3]),
    ],
)
def test_a_resumed_fit_is_the_uninterrupted_one(tmp_path, options, stops):
    whole = fit(tmp_path / "whole", **options)
    for seed, batch in enumerate(stops):
        with pytest.raises(KeyboardInterrupt):
            fit(tmp_path / "parts", interrupt(batch), seed=seed, **options)
    np.testing.assert_equal(fit(tmp_path / "parts", seed=9, **options), whole)


@unmonitored
def test_a_crash_at_any_write_of_a_checkpoint_changes_nothing(tmp_path, monkeypatch):
    whole, replace = fit(tmp_path / "whole"), os.replace
    for suffix in ("m-epoch1batch5.states", "m-epoch1batch5.params", "m-best.params", "m-epoch1batch5.run"):

        def failing(source, target, suffix=suffix):
            if target.endswith(suffix):
                raise OSError("no power")
            replace(source, target)

        with monkeypatch.context() as patch, pytest.raises(OSError, match="no power"):
            patch.setattr(os, "replace", failing)
            fit(tmp_path / suffix)
        np.testing.assert_equal(fit(tmp_path / suffix, seed=9), whole)


def resume(folder, epochs, *more, **options):
    est = build(**options)
    est.fit(loader(8), epochs=epochs, event_handlers=[e.CheckpointHandler(folder, resume_from_checkpoint=True), *more])
    return est


def test_a_handler_that_fails_after_the_save_does_not_cost_the_epoch(tmp_path):
    with pytest.raises(ZeroDivisionError):
        resume(tmp_path, 3, on("epoch_end", lambda est: 0 / (est.current_epoch - 1)))
    est = resume(tmp_path, 3)
    assert (est.max_epoch, est.history["epoch"]) == (1, [0, 1, 2])


def test_a_damaged_checkpoint_is_passed_over_and_a_foreign_one_refused(tmp_path):
    want = values(resume(tmp_path, 3))
    with pytest.raises(ValueError, match="maximum number of epochs"):
        resume(tmp_path, 3)
    latest = tmp_path / "model-epoch2batch3.run"
    latest.write_bytes(latest.read_bytes()[:-40])
    with pytest.warns(UserWarning, match="epoch2batch3.run.* earlier checkpoint model-epoch1batch2"):
        np.testing.assert_equal(values(resume(tmp_path, 3, seed=1)), want)
    with pytest.raises(mx.MXNetError, match=r"epoch2batch3\.run"):
        resume(tmp_path, 5, optimizer="adam")
    with pytest.raises(AssertionError, match="epoch_period=None"):
        build().fit(loader(), batches=9, event_handlers=e.CheckpointHandler(tmp_path, resume_from_checkpoint=True))


def test_a_fit_that_stopped_early_stays_stopped(tmp_path):
    def run(patience):
        est = build()
        stopping = e.EarlyStoppingHandler(est.train_metrics[1], patience=patience, mode="max")
        est.fit(
            loader(8), epochs=9, event_handlers=[e.CheckpointHandler(tmp_path, resume_from_checkpoint=True), stopping]
        )
        return est.compiled_batches, est.history["epoch"]

    assert [run(1), run(1), run(2)] == [(2, [0, 1]), (0, [0, 1]), (1, [0, 1, 2])]


def test_only_the_oldest_checkpoints_go_and_the_graph_loads(tmp_path):
    est = build(hybridize=True)
    saver = e.CheckpointHandler(tmp_path, "best", epoch_period=None, batch_period=1, max_checkpoints=10)
    est.fit(loader(96), batches=12, event_handlers=saver)
    assert {path.stem for path in tmp_path.glob("*batch*")} == {f"best-epoch0batch{i}" for i in range(2, 12)}
    assert est.compiled_batches == 12
    graph = mx.sym.load(tmp_path / "best-symbol.json")
    x = nd.ones((1, 4))
    close(gluon.SymbolBlock(graph, mx.sym.var("data"), est.net.collect_params())(x), est.net(x))


def test_a_folder_that_mxnet_wrote_resumes(tmp_path):
    for path in RECORDED.glob("estimator-epoch*"):
        shutil.copy(path, tmp_path)
    est = mxnet_fit.fit(mx, tmp_path, 4)
    assert (est.max_epoch, est.history["epoch"]) == (2, [2, 3])
    assert (tmp_path / "estimator-epoch3batch12.states").exists()
    for key, want in nd.load(RECORDED / "estimator-final.params").items():
        close(est.net._collect_params_with_prefix()[key].data(), want)


def test_two_processes_give_the_fit_of_one_and_only_the_first_writes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def launch(rank):
        return python("-m", "tests.contrib.estimator.worker", tmp_path, address, rank, timeout=240).stdout

    with ThreadPoolExecutor(2) as pool:
        logs = list(pool.map(launch, range(2)))
    assert ["[Epoch 1] Finished" in log for log in logs] == [True, False]
    est = build()
    est.fit(loader(22), epochs=2, compiled=False)
    for rank in range(2):
        close(np.load(tmp_path / f"values{rank}.npy"), values(est))
    assert [path.name for path in tmp_path.glob("*.csv")] == ["log0.csv"]
    assert len((tmp_path / "log0.csv").read_text().splitlines()) == 3
