import gc
import os
from importlib.metadata import version
from pathlib import Path

# Tracing makes millions of objects, and with Python's threshold the collector keeps walking JAX's caches.
gc.set_threshold(50_000, 20, 20)
# Set before JAX starts, and inherited by the processes that tests launch.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
# Recent GPUs multiply float32 as TF32 by default, which MXNet's recorded values would not match.
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
# Most of the suite's time goes to compiling. Set XLA_FLAGS, even to nothing, to test optimized machine code.
_OLD_EMITTERS = " --xla_cpu_use_fusion_emitters=false" if version("jaxlib").startswith("0.10.") else ""
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0" + _OLD_EMITTERS)
# Scripts that tests launch find this checkout, whether or not it is installed.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent.parent), os.getenv("PYTHONPATH")]))
