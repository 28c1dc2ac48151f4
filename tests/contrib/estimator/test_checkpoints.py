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


@pytest.mark.parametrize(
    ("options", "stops"),
    [
        ({}, [3, 8]),
        ({"optimizer": optax.adam(0.1)}, [6]),
        ({"by": "batch"}, [1, 2, 4, 6]),
        ({"by": "batch", "num_workers": 1, "thread_pool": True, "auto_reload": True}, [3]),
    ],
)
def test_a_resumed_fit_is_the_uninterrupted_one(tmp_path, options, stops):
    whole = fit(tmp_path / "whole", **options)
    for seed, batch in enumerate(stops):
        with pytest.raises(KeyboardInterrupt):
            fit(tmp_path / "parts", interrupt(batch), seed=seed, **options)
    np.testing.assert_equal(fit(tmp_path / "parts", seed=9, **options), whole)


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


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_the_work_of_an_interrupted_handler_is_not_lost(error, tmp_path):
    def halve(est, failing=None):
        if est.current_epoch == failing:
            raise error
        est.trainer.set_learning_rate(est.trainer.learning_rate / 2)

    with pytest.raises(error):
        resume(tmp_path, 4, on("epoch_end", lambda est: halve(est, 1)))
    close(resume(tmp_path, 4, on("epoch_end", halve)).history["learning rate"], [0.1, 0.05, 0.025, 0.0125])


def test_resuming_continues_the_latest_fit_and_keeps_the_files_of_others(tmp_path):
    def afresh(epochs, seed, *more):
        est = build(seed=seed)
        est.fit(loader(8), epochs=epochs, event_handlers=[e.CheckpointHandler(tmp_path), *more])

    afresh(4, 1)
    with pytest.raises(KeyboardInterrupt):
        afresh(4, 2, interrupt(0))
    with pytest.raises(ValueError, match=r"finished no checkpoint.*\.earlier"):
        resume(tmp_path, 6)
    afresh(2, 0)
    assert (tmp_path / "model-epoch3batch4.params").exists()
    resume(tmp_path, 3)
    np.testing.assert_equal(values(resume(tmp_path, 6)), values(resume(tmp_path / "whole", 6)))


@pytest.mark.parametrize(
    ("name", "first", "second"), [("grad_req", "null", "write"), ("lr_mult", 1, 0), ("wd_mult", 0, 1)]
)
def test_resuming_keeps_what_the_script_sets_and_restores_what_a_handler_did(name, first, second, tmp_path):
    def fitted(value, epochs):
        est = build()
        setattr(est.net[0].weight, name, value)
        once = on("epoch_end", lambda est: None if est.current_epoch else setattr(est.net[0].bias, "lr_mult", 3))
        saver = e.CheckpointHandler(tmp_path, resume_from_checkpoint=True)
        est.fit(loader(8), epochs=epochs, event_handlers=[saver, once])
        return getattr(est.net[0].weight, name), est.net[0].bias.lr_mult

    assert [fitted(first, 1), fitted(second, 2), fitted(second, 3)] == [(first, 3), (second, 3), (second, 3)]


def test_resuming_in_the_same_process_undoes_what_handlers_did_after_the_checkpoint(tmp_path):
    est = build(nn.Dense(4))
    handlers = [e.CheckpointHandler(tmp_path, resume_from_checkpoint=True), Cooling()]
    with pytest.raises(KeyboardInterrupt):
        est.fit(loader(8), epochs=3, event_handlers=[*handlers, interrupt(1)])
    est.fit(loader(8), epochs=3, event_handlers=handlers)
    assert est.net[0].weight.lr_mult == pytest.approx(0.9**3)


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


def test_two_processes_give_the_fit_of_one_and_each_writes_its_own_files(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def launch(rank):
        return python("-m", "tests.contrib.estimator.worker", tmp_path, address, rank, timeout=240).stdout

    with ThreadPoolExecutor(2) as pool:
        logs = list(pool.map(launch, range(2)))
    assert ["[Epoch 1] Finished" in log for log in logs] == [True, False]
    est = build(val_metrics=[mx.metric.Loss(), mx.metric.PCC()])
    history = est.fit(loader(22), loader(20, 1), epochs=2, compiled=False)
    for rank in range(2):
        close(np.load(tmp_path / f"values{rank}.npy"), values(est))
        with open(tmp_path / f"log{rank}.csv") as file:
            rows = list(csv.DictReader(file))
        for name in [metric.name for metric in est.val_metrics] + ["training accuracy"]:
            close([float(row[name]) for row in rows], history[name])
        close(np.load(tmp_path / f"best{rank}.npy"), min(history["validation loss"]))
        assert (tmp_path / f"own{rank}" / "model-epoch1batch6.run").stat().st_size


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_fit_resumed_within_an_epoch_trains_on_the_rest_of_it(tmp_path, wrapped):
    class Own(gluon.data.DataLoader):
        def __iter__(self):
            return iter(list(super().__iter__()))

    def samples_read(folder, *more, seed=0):
        est, read = build(seed=seed), []
        dataset = loader()._dataset.transform(lambda x, y: (read.append(x[0]), (x, y))[1])
        saver = e.CheckpointHandler(folder, epoch_period=None, batch_period=1, resume_from_checkpoint=True)
        batches = (Own if wrapped else gluon.data.DataLoader)(dataset, 4, shuffle=True)
        est.fit(batches, batches=7, event_handlers=[saver, *more], compiled=False)
        return read, values(est)

    whole, weights = samples_read(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        samples_read(tmp_path / "parts", interrupt(3))
    np.testing.assert_equal(samples_read(tmp_path / "parts", seed=1), (whole[0 if wrapped else 12 :], weights))
