"""Whatever stops a save, the previous file stays whole."""

import contextlib
import errno
import os
import signal
import sys

import pytest

import gluonx as mx
from gluonx import nd
from tests.common import python

resource = pytest.importorskip("resource")

SAVES = {
    "net.params": lambda path, net, trainer: net.save_parameters(path),
    "net.safetensors": lambda path, net, trainer: net.save_parameters(path),
    "names.params": lambda path, net, trainer: net.collect_params().save(path),
    "list.nd": lambda path, net, trainer: nd.save(path, [net.weight.data()]),
    "trainer.states": lambda path, net, trainer: trainer.save_states(path),
    "whole.run": mx.save_run,
}


@pytest.fixture(params=SAVES)
def saving(request, tmp_path):
    """A path that holds an old file, a function that saves over it, and what that writes."""
    net = mx.nn.Dense(64, in_units=64)
    net.initialize()
    path, trainer = tmp_path / request.param, mx.Trainer(net.collect_params(), "sgd")

    def save():
        SAVES[request.param](path, net, trainer)

    save()
    new = path.read_bytes()
    path.write_bytes(b"old")
    return path, save, new


@pytest.fixture(params=["unnamed", "named", "unlinkable"])
def any_file_system(request, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(errno.EPERM, "no links here")

    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    elif request.param == "unlinkable":
        monkeypatch.setattr(os, "link", refuse)


@contextlib.contextmanager
def room_for(size):
    """Have the system refuse to let any file grow past ``size``. Python ignores the signal that comes with that."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_at_every_moment_the_file_is_the_old_or_the_new(saving, any_file_system):
    """A kill leaves what the system had at that moment, so this looks after each call that could change that."""
    path, save, new = saving
    seen = []

    def look(frame, event, function):
        if event == "c_return" and function.__name__ not in ("isinstance", "append"):
            seen.append(path.read_bytes())

    sys.setprofile(look)
    try:
        save()
    finally:
        sys.setprofile(None)
    assert list(dict.fromkeys(seen)) == [b"old", new]
    assert list(path.parent.iterdir()) == [path]


def test_running_out_of_room_names_the_file_and_keeps_the_old(saving, any_file_system):
    path, save, new = saving
    for size in (0, 30, len(new) // 2, len(new) - 1):
        with pytest.raises(OSError, match=path.name), room_for(size):
            save()
        assert [(each, each.read_bytes()) for each in path.parent.iterdir()] == [(path, b"old")]


def test_a_disk_that_is_found_full_only_when_syncing(saving, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path, save, _ = saving
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        save()
    assert path.read_bytes() == b"old"


KILLED = """
import os, signal, sys
import gluonx as mx
mx.save_run(sys.argv[1], [], None, epoch=1)
os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
mx.save_run(sys.argv[1], [], None, epoch=2)
"""


def test_a_killed_process_leaves_the_previous_run(tmp_path):
    assert python("-c", KILLED, tmp_path / "run", check=False).returncode == -signal.SIGKILL
    assert mx.load_run(tmp_path / "run", [], None) == {"epoch": 1}
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_RDWR))
    except (AttributeError, OSError):
        return  # here the unfinished file had a name
    assert os.listdir(tmp_path) == ["run"]
