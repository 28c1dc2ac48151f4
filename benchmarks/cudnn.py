"""A stand-in for cuDNN's presence, with which its attention can be compiled for an H100 on a machine that has neither.

It is for measuring only. It does not show that cuDNN accepts a shape, nor the workspace that it would ask for.
"""

import contextlib
from unittest import mock

import jax
from jax._src.cudnn import fused_attention_stablehlo


@contextlib.contextmanager
def pretending_cudnn():
    """JAX's questions about the machine are answered as by cuDNN 9.10 on an H100. Trace and lower inside it."""
    answers = {
        "check_cudnn_version": lambda: 91000,
        "check_compute_capability": lambda least: tuple(map(int, least.split("."))) <= (9, 0),
        "is_cuda_compute_capability_equal": lambda capability: capability == "9.0",
    }
    jax.clear_caches()  # a trace remembers the answers
    try:
        with mock.patch.multiple(fused_attention_stablehlo, **answers):
            yield
    finally:
        jax.clear_caches()
