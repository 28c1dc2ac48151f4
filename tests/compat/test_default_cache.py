"""``python -m gluonx`` keeps compiled programs in a private, bounded folder for each kind of machine."""

import atexit
import os
import zlib

import jax
import pytest

import gluonx as mx
from gluonx import _compilation_cache
from gluonx.__main__ import main
from tests.common import python

SCRIPT = """
import sys
import mxnet as mx
from mxnet.gluon import data

class Waves(data.Dataset):
    def __len__(self): return 1
    def __getitem__(self, index): return mx.nd.ones(2).cos()

mx.nd.ones(2).sin()
if len(sys.argv) > 1:
    list(data.DataLoader(Waves(), 1, num_workers=1))
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    (tmp_path / "script.py").write_text(SCRIPT)
    return tmp_path / "home" / "gluonx"


@pytest.fixture
def enable(root, monkeypatch):
    """Gives the folder that JAX would be told of, if any, and leaves this process's settings alone."""
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.setattr(atexit, "register", lambda *_: None)

    def enable():
        folders = [None]
        monkeypatch.setattr(_compilation_cache.compilation_cache, "set_cache_dir", folders.append)
        mx.enable_compilation_cache()
        return folders[-1]

    return enable


def test_a_script_and_its_workers_fill_it_and_a_cut_entry_is_mended(root, tmp_path):
    python("-m", "gluonx", tmp_path / "script.py", "with workers")
    [sine], [cosine] = root.glob("*/jit_sin*"), root.glob("*/jit_cos*")
    assert root.stat().st_mode & 0o777 == cosine.parent.stat().st_mode & 0o777 == 0o700
    sine.write_bytes(sine.read_bytes()[:20])
    assert not python("-m", "gluonx", tmp_path / "script.py").stderr
    assert sine.stat().st_size > 20


@pytest.mark.parametrize(("options", "expected"), [([], "theirs"), (["--no-cache"], None)])
def test_it_gives_way_to_jaxs_setting_and_to_no_cache(options, expected, root, tmp_path, monkeypatch):
    found = []
    monkeypatch.setattr("sys.argv", ["gluonx", *options, "-m", "script"])
    monkeypatch.setattr("gluonx.compat.install", lambda: None)
    monkeypatch.setattr("runpy.run_module", lambda *_, **__: found.append(jax.config.jax_compilation_cache_dir))
    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", "theirs")
    try:
        main()
    finally:
        jax.config.update("jax_compilation_cache_dir", before)
    assert found == [expected] and not root.exists()


def test_a_folder_that_others_control_is_not_used(root, enable, monkeypatch):
    own = enable()
    for folder in (own, root, root.parent):
        os.chmod(folder, 0o777)
        assert enable() is None
        os.chmod(folder, 0o700)
    assert enable() == own
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert enable() is None


def test_a_home_that_cannot_be_made_is_no_error(root, enable):
    root.parent.write_text("a file")
    assert enable() is None


def test_processors_have_their_own_folders_within_one_bound(root, enable, monkeypatch):
    folders = []
    for flags in ("avx2", "avx2 avx512f"):
        monkeypatch.setattr("pathlib.Path.read_text", lambda *_, flags=flags, **__: f"cpu MHz\t: 1\nflags\t\t: {flags}")
        folders.append(root / enable())
    assert folders[0] != folders[1]
    monkeypatch.setattr(_compilation_cache, "_codec", lambda: zlib)
    monkeypatch.setattr(_compilation_cache, "MOST_BYTES", 350_000)
    entries = [folders[age % 2] / f"jit_f-{age:064x}-cache" for age in range(6)]
    for age, entry in enumerate(entries):
        entry.write_bytes(zlib.compress(bytes(100_000), 0))
        os.utime(entry, (1000 - age, 1000 - age))
    enable()
    assert [entry.exists() for entry in entries] == [True] * 3 + [False] * 3
