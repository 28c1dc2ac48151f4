"""These tests compile for an H100 and run nothing on it. ``make gpu-compile`` sets up what they need."""

import importlib.util
import os

import pytest

_READY = importlib.util.find_spec("jax_cuda12_plugin") and os.getenv("JAX_SKIP_CUDA_CONSTRAINTS_CHECK")


class _Skipped(pytest.Module):
    def collect(self):
        pytest.skip("compiling for an H100 takes JAX's CUDA plugin: run `make gpu-compile`")


def pytest_pycollect_makemodule(module_path, parent):
    """Without the plugin, each file is one skip, and is not even imported."""
    return None if _READY else _Skipped.from_parent(parent, path=module_path)


@pytest.fixture(autouse=True)
def users_precision():
    """The other tests turn TF32 off, which would compile other kernels than users get."""
    import jax

    with jax.default_matmul_precision(None):
        yield
