"""A worker gives what the loader's own process would, whatever the program changed after importing its modules."""

import importlib
import json
import subprocess
import sys

import pytest
from gluonx.gluon.data import DataLoader

FILES = {
    "project/settings.py": """
import argparse, dataclasses, enum, functools, logging, sqlite3, threading

class Attributes(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__

class Wrapped:
    def __init__(self): self.values = {"size": 1}
    def __getattr__(self, name): return self.values[name]

@dataclasses.dataclass
class Options:
    sizes: list = dataclasses.field(default_factory=list)

class Mode(enum.Enum):
    TRAIN, TEST = 1, 2

scale, gone, mode = 1, 1, Mode.TRAIN
cfg, wrapped, options, flags = Attributes(size=1, late=0), Wrapped(), Options(), argparse.Namespace(size=1)
registry, NOTHING = {}, object()
lock, log, database = threading.Lock(), logging.getLogger("settings"), sqlite3.connect(":memory:")

def register(function):
    assert function.__name__ not in registry
    registry[function.__name__] = function
    return function

def size(given=NOTHING, cfg=cfg):
    with lock:
        return cfg.size if given is NOTHING else given

def patched(): return "old"
@functools.cache
def remembered(): return {"size": 1}
def _counter():
    count = 0
    def step(by):
        nonlocal count
        count += by
        return count
    return step
step = _counter()
""",
    "project/late.py": """
import settings
from PIL import ImageFile
settings.cfg.late = 1
ImageFile.LOAD_TRUNCATED_IMAGES = False
value = "old"
""",
    "project/plugin.py": "import settings\n@settings.register\ndef plugged(): return settings.scale",
    "project/package/__init__.py": "",
    "project/package/part.py": "value = 'old'",
    "elsewhere/hidden.py": "value = 'old'",
    "site-packages/library/__init__.py": """
from .config import cfg
_level = 0

class Base:
    mean = 0
    def __getitem__(self, index, cfg=cfg): return [cfg["crop"].tolist(), _level, self.mean]
""",
    "site-packages/library/config.py": "import numpy\ncfg = {'crop': numpy.ones(2)}",
    "site-packages/other.py": "options = {'depth': 1}\nlimit = 1\ndef read(): return limit",
    "project/samples.py": """
import os, sys
from random import random
import library, numpy, other, package, settings
from settings import scale

class Samples(library.Base):
    size = 1
    def __init__(self): self.nothing = settings.NOTHING
    def __len__(self): return 2
    def method(self): return "old"
    def __getitem__(self, index):
        import by_path, late, renamed
        from PIL import Image, ImageFile
        return os.getpid(), random(), {
            "rebound": [settings.scale, scale, hasattr(settings, "gone"), settings.mode is settings.Mode.TEST],
            "mutated": [settings.cfg.size, settings.wrapped.size, settings.options.sizes, settings.flags.size],
            "held by functions": [settings.size(self.nothing), settings.step(0), settings.remembered()],
            "class": [self.size, self.method()],
            "patched": [settings.patched(), other.read(), numpy.whole.__name__],
            "registered": {name: function() for name, function in settings.registry.items()},
            "imported late": [late.value, settings.cfg.late, by_path.value, renamed.value, package.part.value],
            "process": [os.environ["SETTING"], os.path.basename(os.getcwd()), numpy.geterr()["divide"]],
            "libraries": [Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, other.options],
            "its package": super().__getitem__(index),
        }
""",
    "train.py": """
import dataclasses, functools, importlib.util, json, os, sys, warnings
sys.path += [os.path.abspath("project"), os.path.abspath("site-packages")]
import late, library, numpy, other, package.part, plugin, samples, settings
from PIL import Image, ImageFile
from gluonx.gluon import data

spec = importlib.util.spec_from_file_location("by_path", "elsewhere/hidden.py")
by_path = sys.modules["by_path"] = sys.modules["renamed"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(by_path)
by_path.value = late.value = package.part.value = os.environ["SETTING"] = "new"
settings.scale, settings.mode = 255, settings.Mode.TEST
del settings.gone
settings.cfg.size = settings.wrapped.values["size"] = settings.flags.size = samples.Samples.size = 2
settings.cfg.late = 2
settings.options.sizes.append(2)
settings.step(2)
settings.remembered()["size"] = 2
settings.patched = samples.Samples.method = lambda *_: "new"
settings.register(lambda: "script")
read, other.limit, other.options["depth"], numpy.whole = other.read, 2, 2, int
other.read = functools.wraps(read)(lambda: 10 * read())
library.cfg["crop"][0] = library._level = library.Base.mean = 2
Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = None, True
numpy.seterr(divide="raise")
os.chdir("elsewhere")

epoch, logged = 0, []

class Refusal(Exception):
    count = 0

@dataclasses.dataclass
class Batch:
    samples: list
    used = 0
    def log(self): logged.append(epoch)

def batchify(samples):
    if len(samples) == 3:
        raise Refusal
    if len(samples) == 4:
        try:
            settings.database.execute("select 1")
        except Exception:
            return "no database"
        return os.getpid()
    return Batch(samples), batchify

order = [[0], [1]]
loader = data.DataLoader(samples.Samples(), batch_sampler=order, batchify_fn=batchify, num_workers=1)
seen, same = [], []
for epoch in range(2):
    for batch, function in loader:
        batch.log()
        Batch.used += 1
        seen += batch.samples
        same.append(type(batch) is Batch and function is batchify)
order[:], Refusal.count = [[0] * 3], 1
try:
    list(loader)
except Refusal:
    same.append(Refusal.count == 1)
order[:] = [[0] * 4]
with warnings.catch_warnings(record=True) as caught:
    [needing] = loader
print(json.dumps({
    "here": samples.Samples()[0], "there": seen, "script": [logged, Batch.used, same],
    "unsent": [needing, str(caught[0].message)],
}))
""",
}


def test_workers_see_settings_and_change_nothing(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = subprocess.run([sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    report = json.loads(done.stdout)
    pid, _, wanted = report["here"]
    assert wanted["rebound"] == [255, 1, False, True] and wanted["its package"] == [[2, 1], 2, 2]
    for worker, _, seen in report["there"]:
        assert worker != pid and seen == wanted
    assert len({draw for _, draw, _ in report["there"]}) == 4
    assert report["script"] == [[0, 0, 1, 1], 4, [True] * 5]
    # A batch that needs what cannot be copied is made in the loader's process.
    assert report["unsent"][0] == pid and "settings.database" in report["unsent"][1]


def test_a_module_that_a_setting_shaped_is_used_in_this_process(tmp_path, monkeypatch):
    (tmp_path / "chosen.py").write_text("bases = []")
    (tmp_path / "shaped.py").write_text("import chosen\nclass Samples(chosen.bases[0]): pass")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("chosen").bases.append(list)
    dataset = importlib.import_module("shaped").Samples([1, 2])
    with pytest.warns(RuntimeWarning, match="module shaped.*IndexError"):
        assert [int(batch) for batch in DataLoader(dataset, 1, num_workers=1)] == [1, 2]
    del sys.modules["chosen"], sys.modules["shaped"]


DESTRUCTIVE = """
import importlib, pathlib, warnings
from gluonx.gluon import data

warnings.simplefilter("always")
for name in ("removing", "emptying", "shelling", "harmless"):
    module = importlib.import_module(name)
    vars(module).update(__private=5, __scale__=2, table=dict.fromkeys(range(20_000), 1))
    pathlib.Path(name, "saved").write_text("kept")
    with warnings.catch_warnings(record=True) as caught:
        (batch,) = data.DataLoader(data.SimpleDataset([1]).transform(module.scaled), 1, num_workers=1)
    print(batch.asscalar(), pathlib.Path(name, "saved").read_text(), any(name in str(w.message) for w in caught))
"""


def test_importing_the_programs_modules_in_a_worker_destroys_no_file(tmp_path):
    effects = {
        "removing": "shutil.rmtree(__name__, ignore_errors=True); os.mkdir(__name__)",
        "emptying": "open('emptying/saved', 'w').close()",
        "shelling": "os.system('rm -f shelling/saved')",
        "harmless": "open('harmless/saved', 'a').close(); tempfile.TemporaryFile().close()",
    }
    for name, effect in effects.items():
        (tmp_path / name).mkdir()
        code = f"import os, shutil, tempfile\n{effect}\nscaled = lambda x: x * __private * __scale__ * table[7]\n"
        (tmp_path / f"{name}.py").write_text(code)
    (tmp_path / "train.py").write_text(DESTRUCTIVE)
    done = subprocess.run([sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.stdout.splitlines() == ["10 kept True"] * 3 + ["10 kept False"], done.stderr
