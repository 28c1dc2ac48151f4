"""A run that is saved with its DataLoader gives the batches of a run that was never stopped."""

import io
import itertools
import random

import numpy as np
import pytest
from gluonx.gluon.data import DataLoader, Sampler, SimpleDataset

import gluonx as mx

DATA = np.arange(11)
THREADS = {"num_workers": 2, "thread_pool": True}


class OwnGenerators(Sampler):
    """Its order depends on its earlier orders, on a count, and on generators that no seed reaches."""

    def __init__(self):
        self.order, self.epoch = list(range(11)), 0
        self.generators = np.random.default_rng(np.random.randint(99)), random.Random(random.random())
        self.old = np.random.RandomState(np.random.randint(99))

    def __iter__(self):
        self.epoch += 1
        for generator in (*self.generators, self.old):
            generator.shuffle(self.order)
        return iter(np.roll(self.order, self.epoch))

    def __len__(self):
        return 11


class Buckets:
    """A batch sampler without a length, which draws as it goes and refills one list."""

    def __iter__(self):
        batch = []
        for bucket in np.random.permutation([0, 4, 8]):
            batch[:] = np.random.permutation(DATA[bucket : bucket + 4])
            yield batch


class WithStateDict(Sampler):
    def __init__(self):
        self.seed = "a"

    def __iter__(self):
        self.seed += "a"
        return iter(random.Random(self.seed).sample(range(11), 11))

    def state_dict(self):
        return {"seed": self.seed}

    def load_state_dict(self, state):
        self.seed = state["seed"]


LOADERS = {
    **{
        f"{last} {len(more)}": lambda last=last, more=more: DataLoader(DATA, 3, True, last_batch=last, **more)
        for last in ("keep", "discard", "rollover")
        for more in ({}, THREADS, THREADS | {"auto_reload": True})
    },
    "auto_reload alone": lambda: DataLoader(DATA, 3, True, auto_reload=True),
    "random transform": lambda: DataLoader(SimpleDataset(DATA).transform(lambda x: x + np.random.rand()), 3, True),
    "own generators": lambda: DataLoader(DATA, 3, sampler=OwnGenerators(), last_batch="rollover", **THREADS),
    "buckets": lambda: DataLoader(DATA, batch_sampler=Buckets()),
    "state_dict": lambda: DataLoader(DATA, 3, sampler=WithStateDict()),
    "keys": lambda: DataLoader({(i, "a"): i for i in range(5)}, 2, sampler=[(i, "a") for i in range(5)]),
}


def seeded(make, seed):
    random.seed(seed), np.random.seed(seed), mx.random.seed(seed)
    return make()


def saved(loader, **extras):
    stream = io.BytesIO()
    mx.save_run(stream, [], None, loader=loader, **extras)
    return stream.getvalue()


def load(file, loader):
    return mx.load_run(io.BytesIO(file), [], None, loader=loader)


def events(loader, first=0, last=3):
    """After each batch and after each epoch: the epoch to go on with, and the batch or None."""
    for epoch in range(first, last):
        for batch in loader:
            yield epoch, batch.asnumpy().tolist()
        yield epoch + 1, None


@pytest.mark.parametrize("name", LOADERS)
def test_a_run_resumes_after_any_batch_and_between_epochs(name):
    whole, loader = list(events(seeded(LOADERS[name], 0))), seeded(LOADERS[name], 0)
    steps = [(event, saved(loader, epoch=event[0])) for event in events(loader)]
    assert [event for event, _ in steps] == whole
    for done, (_, file) in enumerate(steps, 1):
        loader = seeded(LOADERS[name], done)
        file = saved(loader, **load(file, loader))  # a resumed run may be saved before it has gone on
        assert list(events(loader, load(file, loader)["epoch"])) == whole[done:]


def test_worker_processes_draw_for_the_rest_as_they_would_have():
    loader = DataLoader(SimpleDataset(DATA).transform(lambda x: x + np.random.rand()), 2, True, num_workers=1)
    run = events(loader, last=2)
    next(run), next(run)
    file, rest = saved(loader), list(run)
    load(file, loader)
    assert list(events(loader, last=2)) == rest


def test_a_loop_that_was_left_resumes_and_loads_only_the_rest():
    read = []
    first, second = (DataLoader(SimpleDataset(DATA).transform(lambda x: read.append(x) or x), 2, True) for _ in "ab")
    look = iter(first)
    next(look), list(first)
    seen = np.concatenate(list(itertools.islice(first, 2))).tolist()
    load(saved([first, second]), [second, first])
    read.clear()
    assert np.concatenate(list(second)).tolist() == read and sorted(seen + read) == DATA.tolist()
    assert len(np.concatenate(list(first))) == 11


def test_a_pass_over_the_loader_within_its_loop_does_not_lose_the_place():
    loader = DataLoader(DATA, 2, True)
    run = events(loader, last=1)
    next(run), next(run), list(loader), next(iter(loader))
    file, rest = saved(loader), list(run)
    load(file, loader)
    assert list(events(loader, last=1)) == rest


@pytest.mark.parametrize("length", [None, 11])
def test_an_endless_sampler_is_run_again_to_its_place(length):
    class Endless(Sampler):
        def __iter__(self):
            generator = np.random.RandomState(np.random.randint(99))
            while True:
                yield from generator.permutation(11).tolist()

    if length:
        Endless.__len__ = lambda self: length
    first, second = (DataLoader(DATA, 1, sampler=Endless(), batchify_fn=sum) for _ in "ab")
    batches = iter(first)
    next(batches), next(batches)
    load(saved(first), second)
    assert list(itertools.islice(second, 5000)) == list(itertools.islice(batches, 5000))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (DataLoader(DATA[1:], 3, True), "11 samples.*10 samples"),
        (DataLoader(DATA, 4, True), "batch_size=3.*batch_size=4"),
        (DataLoader(DATA, 3), "RandomSampler.*SequentialSampler"),
        (DataLoader(DATA, 3, True, last_batch="discard"), "keep.*discard"),
        ([DataLoader(DATA, 3, True)] * 2, "1 loaders, not 2"),
    ],
)
def test_a_loader_that_does_not_fit_is_refused_and_nothing_changes(other, message):
    file = saved(DataLoader(DATA, 3, True))
    np.random.seed(4)
    with pytest.raises(mx.MXNetError, match=message):
        load(file, other)
    assert np.random.rand() == np.random.RandomState(4).rand()


def test_what_has_no_place_is_refused():
    class Own(DataLoader):
        def __iter__(self):
            return iter(())

    with pytest.raises(mx.MXNetError, match=r"0 loaders, not 1.*Leave loader out"):
        load(saved(None), DataLoader(DATA, 3))
    with pytest.raises(TypeError, match="Own defines its own __iter__"):
        saved(Own(DATA, 3))
    with pytest.raises(TypeError, match=r"DataLoader or a list.*generator"):
        saved(iter(DataLoader(DATA, 3)))
