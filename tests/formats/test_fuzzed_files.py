"""Damaged files load or are refused by name. ``GLUONX_FUZZ_ROUNDS=100000`` makes this a long run."""

import io
import os
import random
import struct
import warnings
import zipfile

import numpy as np
import pytest
import safetensors.numpy

import gluonx as mx
from gluonx import MXNetError, nd

from .mxnet_runs import RUNS, parameters, recorded
from .test_arrays import written
from .test_other_formats import by_numpy, zipped

ROUNDS = int(os.environ.get("GLUONX_FUZZ_ROUNDS", "100"))
ARRAYS = {"a": np.ones((2, 3), "float32"), "b": np.arange(2), "c": np.zeros((0, 2), "float16")}
NUMBERS = [0, 1, 2, 6, 12, 64, 65, 255, 2**20, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**62, 2**63, 2**64 - 1]


def damaged(content, generator):
    data = bytearray(content)
    for _ in range(generator.choice((1, 1, 2, 5))):
        at, other = (generator.randrange(len(data) + 1) for _ in range(2))
        number = struct.pack("<Q", generator.choice(NUMBERS))[: generator.choice((1, 4, 8))]
        kind = generator.choice(("number", "number", "byte", "byte", "text", "text", "copy", "cut", "insert"))
        new = {
            "number": number,
            "text": bytes([generator.choice(b"0123456789-[]{}(),.'\"N ")]),
            "copy": data[other : other + generator.randrange(24)],
        }.get(kind, generator.randbytes(1))
        data[at : {"cut": max(at, other), "insert": at}.get(kind, at + len(new))] = new
    return bytes(data)


def damaged_member(content, generator):
    """Damage under a correct checksum."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = generator.choice(list(members))
    return zipped(members | {name: damaged(members[name], generator)})


def fuzz(content, load, path, damage=damaged, state=lambda: None):
    generator, refused = random.Random(0), 0
    for _ in range(ROUNDS):
        path.write_bytes(damage(content, generator))
        before = state()
        try:
            with warnings.catch_warnings(action="ignore"):
                load(path)
        except MXNetError as error:
            assert path.name in str(error)
            assert state() == before
            refused += 1
    assert refused > ROUNDS // 10


SOUND = {
    "dense": lambda: written(list(ARRAYS.values()), list(ARRAYS)),
    "sparse": lambda: recorded("1.9")["sparse"],
    "npy": lambda: recorded("2.0")["npy"],
    "npz": lambda: recorded("2.0")["parameters"],
    "compressed": lambda: by_numpy(np.savez_compressed, **ARRAYS),
    "safetensors": lambda: safetensors.numpy.save(ARRAYS),
}


@pytest.mark.parametrize("name", SOUND)
def test_array_files(name, tmp_path):
    fuzz(SOUND[name](), nd.load, tmp_path / "fuzzed")


def test_members_of_an_npz(tmp_path):
    fuzz(recorded("2.0")["sparse"], nd.load, tmp_path / "fuzzed", damaged_member)


@pytest.mark.parametrize(
    "file", ["factor/states", "centered-float16/states", "gathering/states", "numpy-numbers/protocol0"]
)
def test_pickled_states(file, tmp_path):
    run = RUNS[file.partition("/")[0]]
    trainer = mx.Trainer(parameters(mx, run), run.optimizer)
    fuzz(recorded("1.9")[file], trainer.load_states, tmp_path / "fuzzed", state=lambda: by_numpy(trainer.save_states))


def test_own_states_and_runs(tmp_path):
    trainer = mx.Trainer(parameters(mx, RUNS["poly"]), "adam")
    trainer.load_states(io.BytesIO(recorded("1.9")["poly/states"]))
    random.seed(0), np.random.seed(0), mx.random.seed(0)
    states, run = by_numpy(trainer.save_states), by_numpy(mx.save_run, [], trainer, epoch=1)
    fuzz(states, trainer.load_states, tmp_path / "fuzzed")
    fuzz(run, lambda path: mx.load_run(path, [], trainer), tmp_path / "fuzzed")
