"""DataLoader and its workers. Each worker process costs an import of JAX, so tests share them where they can."""

import importlib.util
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from gluonx.gluon.data import ArrayDataset, DataLoader, SimpleDataset
from gluonx.gluon.data.vision import transforms

import gluonx as mx
from gluonx import nd


def is_there(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 3, "thread_pool": True, "prefetch": 0}])
def test_batches_are_in_order_and_a_last_single_sample_keeps_its_axis(options):
    values = np.random.default_rng(0).random((7, 2), "float32")
    loader = DataLoader(ArrayDataset(list(values), nd.array(values), np.arange(7)), batch_size=3, **options)
    for _ in range(2):
        batches = list(loader)
        assert len(batches) == len(loader) == 3
        for i, (listed, rows, labels) in enumerate(batches):
            np.testing.assert_array_equal(listed.asnumpy(), values[3 * i : 3 * i + 3], strict=True)
            np.testing.assert_array_equal(rows.asnumpy(), values[3 * i : 3 * i + 3], strict=True)
            assert labels.dtype == np.int64 and labels.context == mx.cpu()
    assert [len(a[0]) + len(b[0]) for a, b in zip(loader, loader, strict=True)] == [6, 6, 2]


def test_options():
    [batch] = DataLoader(np.ones((2, 3)), 2, pin_memory=True, pin_device_id=1)
    assert batch.context == mx.cpu_pinned(1) and batch.dtype == np.float64
    assert list(DataLoader("abc", sampler=[2, 0, 1], batch_size=2, batchify_fn="".join)) == ["ca", "b"]
    for bad in ({}, {"batch_size": 0}, {"batch_size": 1, "shuffle": True, "sampler": [0]}, {"timeout": 0}):
        with pytest.raises(ValueError, match=r"batch_size|sampler|timeout"):
            DataLoader([1], **bad)
    with pytest.raises(ValueError, match="leave out"):
        DataLoader([1], 1, batch_sampler=[[0]])


def test_auto_reload_prefetches_before_the_loop():
    read = threading.Semaphore(0)
    dataset = SimpleDataset([1, 2]).transform(lambda x: read.release() or x)
    loader = DataLoader(dataset, 1, num_workers=1, thread_pool=True, auto_reload=True)
    for _ in range(2):
        assert read.acquire(timeout=30) and read.acquire(timeout=30)
        assert [int(batch) for batch in loader] == [1, 2]


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "thread_pool": True}])
def test_errors_name_the_sample(options):
    with pytest.raises(ZeroDivisionError, match="sample 2"):
        list(DataLoader(SimpleDataset([2, 1, 0]).transform(lambda x: 1 / x), 3, **options))
    with pytest.raises(RuntimeError, match=r"StopIteration.*sample 0"):
        list(DataLoader(SimpleDataset([[]]).transform(lambda x: next(iter(x))), 1, **options))
    with pytest.raises(IndexError, match="sample 9"):
        list(DataLoader(np.ones(3), batch_sampler=[[0, 9]], **options))
    with pytest.raises(ValueError, match=r"different shapes.*samples \[0, 1\]"):
        list(DataLoader([np.ones(1), np.ones(2)], 2, **options))


def test_random_streams_differ_by_batch_and_epoch_and_follow_the_seeds():
    draws = SimpleDataset(range(4)).transform(
        lambda _: (random.random(), np.random.rand(), float(nd.random.uniform()), os.getpid())
    )
    loader = DataLoader(draws, 1, shuffle=True, num_workers=2, batchify_fn=lambda samples: samples[0])

    def two_epochs(seed):
        for generator in (random, np.random, mx.random):
            generator.seed(seed)
        return np.array([list(loader), list(loader)]).reshape(8, 4)

    other, first, again = two_epochs(2), two_epochs(1), two_epochs(1)
    np.testing.assert_array_equal(first[:, :3], again[:, :3])
    assert len(np.unique([first[:, :3], other[:, :3]])) == 48
    # Workers take nothing from NumPy's generator, so later shuffles are those of MXNet.
    expected = np.random.RandomState(1)
    expected.permutation(4), expected.permutation(4)
    assert np.random.rand() == expected.rand()

    pids = {int(pid) for pid in first[:, 3]}
    abandoned = iter(loader)
    next(abandoned)
    loader = None
    assert all(map(is_there, pids))
    del abandoned
    assert not any(map(is_there, pids))


def test_a_workers_error_death_and_hang_name_the_sample(tmp_path):
    class Awkward(Exception):
        def __init__(self, a, b):
            super().__init__(f"{a} and {b}")

    def sample(index):
        if index == 11:
            raise Awkward("this", "that")
        if index == 12:
            (tmp_path / "absent").read_bytes()
        if index == 13:
            os.kill(os.getpid(), signal.SIGKILL)
        if index == 14:
            time.sleep(600)
        return os.getpid()

    batch = [0]
    loader = DataLoader(SimpleDataset(range(20)).transform(sample), batch_sampler=[batch], num_workers=1, timeout=3)
    for index, kind, message in [
        (11, Awkward, "this and that"),
        (12, FileNotFoundError, "absent"),
        (13, RuntimeError, "SIGKILL"),
        (14, multiprocessing.TimeoutError, "3 seconds"),
    ]:
        batch[:] = [0]
        [pid] = map(int, loader)
        batch[:] = [0, index, 1]
        with pytest.raises(kind, match=message) as caught:
            list(loader)
        assert f"sample {index}" in str(caught.value)
        assert is_there(pid) == (index < 13)
        assert index > 12 or "in sample" in str(caught.value.__cause__)


def test_a_dataset_that_cannot_be_pickled_loads_here_with_a_warning():
    lock = threading.Lock()
    with pytest.warns(RuntimeWarning, match="without workers.*lock"):
        batches = list(DataLoader(SimpleDataset([1, 2]).transform(lambda x: x + lock.locked()), 2, num_workers=1))
    assert batches[0].asnumpy().tolist() == [1, 2]


def test_a_worker_that_cannot_start_says_why():
    class Fragile(SimpleDataset):
        def __reduce__(self):
            return int, ("no number",)

    with pytest.raises(RuntimeError, match=r"could not start: ValueError.*no number"):
        list(DataLoader(Fragile([1]), 1, num_workers=1))


@pytest.mark.filterwarnings("error:DataLoader is loading without workers")
def test_workers_get_blocks_mapped_files_and_code_that_was_loaded_by_path(tmp_path, monkeypatch):
    (tmp_path / "by_path.py").write_text("class Twice:\n    def __call__(self, x):\n        return 2 * x\n")
    spec = importlib.util.spec_from_file_location("by_path", tmp_path / "by_path.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "by_path", module)
    spec.loader.exec_module(module)
    np.save(tmp_path / "images.npy", np.full((2, 4, 4, 3), 51, "uint8"))
    images = np.load(tmp_path / "images.npy", mmap_mode="r")
    steps = transforms.Compose([transforms.RandomFlipLeftRight(), transforms.ToTensor(), transforms.Normalize(0, 0.5)])
    steps[0].hybridize()
    dataset = SimpleDataset(images).transform(module.Twice())
    dataset = dataset.transform(lambda x: (steps(nd.from_numpy(x)), images.filename is not None))
    assert dataset[0][0].shape == (3, 4, 4)
    [(batch, mapped)] = DataLoader(dataset, 2, num_workers=1)
    np.testing.assert_allclose(batch.asnumpy(), np.full((2, 3, 4, 4), 0.8), rtol=1e-6)
    assert mapped.asnumpy().all()


LIBRARY = """
import os, pickle, time
import mxnet as mx

def sample(index):
    time.sleep(600 * index)
    return os.getpid(), os.environ["JAX_PLATFORMS"], os.environ["CUDA_VISIBLE_DEVICES"], mx.__version__

def remember(value):
    global remembered
    remembered = value

def work(samples, batchify_fn, dataset):
    return pickle.dumps(batchify_fn([mx.nd.ones(1) * remembered * i for i in samples]))
"""
SCRIPT = """
import multiprocessing, sys
from mxnet.gluon import data
import library

if "forked" in sys.argv:  # as GluonCV's RandomTransformDataLoader does, with JAX already running
    library.mx.nd.ones(1).asnumpy()
    with multiprocessing.get_context("fork").Pool(1, library.remember, [3]) as pool:
        stack = data.dataloader.default_mp_batchify_fn
        [batch] = data.dataloader._MultiWorkerIter(pool, stack, [[1, 2]], worker_fn=library.work)
    assert batch.asnumpy().tolist() == [[3], [6]]
dataset = data.SimpleDataset([0, 1]).transform(lambda index: library.sample(index))
for [fields] in data.DataLoader(dataset, 1, num_workers=1, batchify_fn=list):
    print(*fields, sep=",", flush=True)
"""


@pytest.mark.parametrize(("ending", "argument"), [(signal.SIGINT, "plain"), (signal.SIGKILL, "forked")])
def test_an_unguarded_mxnet_script_leaves_no_process(tmp_path, ending, argument):
    (tmp_path / "library.py").write_text(LIBRARY)
    # A test runner that was started in the background passes on SIGINT as ignored.
    preamble = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    (tmp_path / "script.py").write_text(preamble + SCRIPT)
    with subprocess.Popen(
        [sys.executable, "-m", "gluonx", tmp_path / "script.py", argument],
        cwd=Path(mx.__file__).parents[1],
        env={**os.environ, "PYTHONPATH": "", "CUDA_VISIBLE_DEVICES": "0"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as script:
        line = script.stdout.readline()
        (os.killpg if ending == signal.SIGINT else os.kill)(script.pid, ending)
        # The pipes close only when the script and every process that it started have ended.
        _, errors = script.communicate(timeout=60)
    assert line.strip().split(",")[1:] == ["cpu", "", "1.9.1"], errors
    assert errors.count("Traceback") == (ending == signal.SIGINT), errors
