"""New pickles name only paths that will last, and the names in old ones still lead somewhere."""

import copy
import importlib
import io
import logging
import pickle
import pkgutil
from pathlib import Path

import pytest

import gluonx as mx
from gluonx import nd
from gluonx.contrib import amp

from .objects import GROUPS
from .programs import X, fitter, loader, network, weights

OLD_NAMES = sorted(Path(__file__).parent.glob("*/pickled_names.txt"))
# They have these names in MXNet.
UNDERSCORED = {"_LazyTransformDataset", "_SampledDataset", "_TransformFirstClosure"}


def is_private(module):
    return "._" in module or f"{module}.".startswith(("gluonx.ops.", "gluonx.formats."))


def names_in(stored):
    """The module and the name of each of gluonx's classes and functions that loading looks up."""
    found = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            found.add((module, name))
            return super().find_class(module, name)

    Noting(io.BytesIO(stored)).load()
    return {(module, name) for module, name in found if module.partition(".")[0] == "gluonx"}


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group.__name__)
def test_a_pickle_names_only_public_paths(group, tmp_path):
    found = {label: names_in(pickle.dumps(made)) for label, made in group(tmp_path).items()}
    assert all(found.values())
    assert [
        (label, module, name)
        for label, names in found.items()
        for module, name in names
        if is_private(module) or (name.startswith("_") and name not in UNDERSCORED)
    ] == []


def test_each_public_class_is_pickled_by_a_public_path():
    paths = [each.name for each in pkgutil.walk_packages(mx.__path__, "gluonx.") if not is_private(each.name)]
    modules = [mx, *map(importlib.import_module, paths)]
    things = [getattr(module, name) for module in modules for name in getattr(module, "__all__", ())]
    named = [thing for thing in things if isinstance(thing, type)]
    assert mx.nn.Dense in named
    assert [thing for thing in named if is_private(thing.__module__)] == []
    assert [thing for thing in named if pickle.loads(pickle.dumps(thing)) is not thing] == []


def test_running_a_block_adds_no_cache_to_its_pickle():
    net = network()
    net(nd.array(X))
    net.hybridize()
    before = pickle.dumps(net)
    for rows in (1, 2, 3):
        net(nd.array(X[:rows]))
    assert len(pickle.dumps(net)) == len(before)


@pytest.mark.parametrize("file", OLD_NAMES, ids=lambda file: file.parent.name)
def test_the_private_names_in_a_releases_pickles_are_found(file):
    """The file has those that the release wrote for ``objects.py``."""
    for module, name in map(str.split, file.read_text().splitlines()):
        assert callable(pickle.loads(f"c{module}\n{name}\n.".encode()))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda block: pickle.loads(pickle.dumps(block))])
def test_a_converted_block_keeps_its_precision(duplicate):
    low = amp.convert_hybrid_block(network(), "bfloat16")
    full = amp.convert_hybrid_block(network(), "bfloat16", fp32_ops=iter(["FullyConnected"]))
    x = nd.array(X)
    assert [duplicate(block)(x).asnumpy().dtype.name for block in (low, full)] == ["bfloat16", "float32"]
    assert (duplicate(low)(x).asnumpy() == low(x).asnumpy()).all()


def test_a_pickled_estimator_fits_on():
    first = fitter()
    first.logger.setLevel(logging.WARNING)
    first.fit(loader(), epochs=1)
    second = pickle.loads(pickle.dumps(first))
    for each in (first, second):
        each.fit(loader(), epochs=1)
    assert (weights(second.net) == weights(first.net)).all()
    assert (second.logger.level, second.compiled_batches) == (logging.WARNING, first.compiled_batches)
