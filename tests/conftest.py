import os

# Set before JAX starts, and inherited by the processes that tests launch.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
# Recent GPUs multiply float32 as TF32 by default, which MXNet's recorded values would not match.
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
