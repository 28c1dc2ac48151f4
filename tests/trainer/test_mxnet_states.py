import copy
import io
import os
import pickle
import struct

import optax
import pytest

import gluonx as mx
from gluonx import MXNetError, Trainer, nd
from tests.common import close
from tests.formats.mxnet_runs import RUNS, SHAPES, STEPS, parameters, recorded, train

from .test_states import saved


def resumed(name, version="1.9", file="states", **options):
    """A Trainer with default options, or these, after loading MXNet's states."""
    run, kept = RUNS[name], recorded(version)
    params = parameters(mx, run, kept[f"{name}/before"])
    if name == "own-schedule":
        options = {"lr_scheduler": run.schedule(mx.lr_scheduler)}
    trainer = Trainer(params, run.optimizer, options)
    trainer.load_states(io.BytesIO(kept[f"{name}/{file}"]))
    return params, trainer


OLDER = [(name, version) for version in ("1.4", "1.5") for name in RUNS if f"{name}/states" in recorded(version)]


@pytest.mark.parametrize(("name", "version"), [(name, "1.9") for name in RUNS] + OLDER)
def test_training_continues_with_the_numbers_of_mxnet(name, version):
    # One step of float16 near 1 is 0.001.
    tolerance = 1e-3 if RUNS[name].dtype == "float16" else 1e-5
    close(train(mx, *resumed(name, version), STEPS), recorded(version)[f"{name}/after"], tolerance)


def test_every_built_in_optimizer_is_covered():
    built_in = {name for name, kind in mx.optimizer.Optimizer.opt_registry.items() if "gluonx" in kind.__module__}
    assert built_in - {run.optimizer for run in RUNS.values()} == {"adabelief", "adamw", "lans"}


@pytest.mark.parametrize("protocol", range(6))
def test_every_protocol_gives_the_same_states(protocol):
    assert saved(resumed("numpy-numbers", file=f"protocol{protocol}")[1]) == saved(resumed("numpy-numbers")[1])


def test_states_without_an_optimizer_leave_its_options():
    params, trainer = resumed("sgd", file="bare", learning_rate=0.1, wd=0.1, momentum=0.9)
    close(train(mx, params, trainer, STEPS), recorded("1.9")["sgd/after"])


def test_master_copies_keep_their_extra_digits():
    for name in ("sgd-float16", "adam-float16"):
        params, trainer = resumed(name)
        master, weight = trainer._updaters[0].states[0][0].asnumpy(), params["z_weight"].data().asnumpy()
        assert (master.astype("float16") == weight).all()
        assert (master != weight).any()


def test_an_updater_reads_sparse_states_as_dense():
    updater, weight = mx.optimizer.get_updater(mx.optimizer.SGD()), nd.zeros((3, 3))
    updater.set_states(recorded("1.9")["sparse-states"])
    updater(0, nd.zeros((3, 3)), weight)
    close(weight, [[0, -0.5, 0], [0, 0, 0], [-1, 0, -1.5]])


def test_shapes_may_be_deferred_and_the_states_can_be_saved_again():
    params = mx.ParameterDict()
    for name in SHAPES:
        params.get(name, shape=(0, 0), allow_deferred_init=True).initialize()
    first = Trainer(params, "adam")
    first.load_states(io.BytesIO(recorded("1.9")["adam/states"]))
    params = parameters(mx, RUNS["adam"], recorded("1.9")["adam/before"])
    second = Trainer(params, "adam")
    second.load_states(io.BytesIO(saved(first)))
    close(train(mx, params, second, STEPS), recorded("1.9")["adam/after"])


@pytest.mark.parametrize(
    ("optimizer", "kept", "version", "file", "message"),
    [
        ("sgd", slice(None), "1.9", "adam/states", "Adam.*SGD"),
        ("adam", slice(None), "1.9", "sgd/bare", "not those of Adam"),
        ("adam", slice(2), "1.9", "adam/states", "parameter 2, and only 2 parameters"),
        ("adam", slice(None), "1.9", "adam/states", r"'m_weight' has shape \(3, 1\), not the saved \(2, 3\)"),
        ("sgd", slice(None), "2.0", "states", "MXNet 2.0"),
        (optax.sgd(1), slice(None), "1.9", "sgd/states", "Optax"),
    ],
)
def test_states_that_do_not_fit_change_nothing(optimizer, kept, version, file, message):
    trainer = Trainer(list(parameters(mx, RUNS["adam"]).values())[kept], optimizer)
    before = saved(trainer)
    with pytest.raises(MXNetError, match=message):
        trainer.load_states(io.BytesIO(recorded(version)[file]))
    assert saved(trainer) == before


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_no_code_runs(protocol, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "bad.states").write_bytes(pickle.dumps({0: MakesAFolder()}, protocol))
    with pytest.raises(MXNetError, match=r"bad.states.*calls \w+.mkdir.*Nothing in it was run"):
        Trainer(parameters(mx, RUNS["sgd"]), "sgd").load_states(tmp_path / "bad.states")
    assert not (tmp_path / "made").exists()


def doubling(times):
    tree = ()
    for _ in range(times):
        tree = (tree, tree)
    return tree


def cycle():
    states = {}
    states[0] = [states]
    return states


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x80\x05\x96" + struct.pack("<Q", 2**40) + b".", "truncated"),
        (b"\x80\x04Nr\xff\xff\xff\xff.", "not of an optimizer"),
        (pickle.dumps({0: doubling(25)}), "expands"),
        (pickle.dumps({doubling(3): None}), "key of type tuple"),
        (pickle.dumps(cycle()), "contains itself"),
        (b"\x80\x04)" + b"\x85" * 5000 + b".", "nested"),
        (b"\x80\x04NQ.", "BINPERSID"),
        (pickle.dumps({0: copy.copy}), "not those of SGD"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_absurd_pickles_are_refused(content, message):
    with pytest.raises(MXNetError, match=message):
        Trainer(parameters(mx, RUNS["sgd"]), "sgd").load_states(io.BytesIO(content))
