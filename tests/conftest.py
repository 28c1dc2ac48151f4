import atexit
import gc
import os
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest

# Tracing makes millions of objects, and with Python's threshold the collector keeps walking JAX's caches.
gc.set_threshold(50_000, 20, 20)
# Set before JAX starts, and inherited by the processes that tests launch.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
# Recent GPUs multiply float32 as TF32 by default, which MXNet's recorded values would not match.
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
# Most of the suite's time goes to compiling. Set XLA_FLAGS, even to nothing, to test optimized machine code.
_OLD_EMITTERS = " --xla_cpu_use_fusion_emitters=false" if version("jaxlib").startswith("0.10.") else ""
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0" + _OLD_EMITTERS)
# `python -m gluonx` keeps compiled programs there.
os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(prefix="gluonx-tests-")
atexit.register(shutil.rmtree, os.environ["XDG_CACHE_HOME"], ignore_errors=True)
# Scripts that tests launch find this checkout, whether or not it is installed.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent.parent), os.getenv("PYTHONPATH")]))


@pytest.fixture(autouse=True, scope="module")
def frozen_heap():
    """What earlier files left in JAX's caches grows to gigabytes, which every full collection would walk."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def hot(monkeypatch):
    """Operators are compiled at their first call, as they otherwise are once a shape is in constant use."""
    monkeypatch.setattr("gluonx._core._warming.HOT_CALLS", 0)
