"""Beside another backend than the CPU's, with stand-ins for a GPU."""

import os

import pytest

from tests.common import python

FAILING = """
import jax._src.hardware_utils, jax.extend.backend

def start():
    raise RuntimeError("the driver is too old")

jax._src.hardware_utils.has_visible_nvidia_gpu = lambda: True
jax.extend.backend.register_backend_factory("cuda", start, priority=200, fail_quietly={})

import gluonx as mx

print(mx.context.num_gpus())
"""

WAITING = """
import jax, jax.extend.backend
from jaxlib import xla_client

jax.extend.backend.register_backend_factory("other", xla_client.make_cpu_client, priority=200)

from gluonx import nd

slow = jax.jit(lambda x: jax.lax.fori_loop(0, 100, lambda _, x: jax.numpy.tanh(x @ x), x))
value = slow(nd.ones((512, 512)).asjax())
print(value.is_ready())
nd.waitall()
print(value.is_ready())
"""

ANY_PLATFORM = os.environ | {"JAX_PLATFORMS": ""}


@pytest.mark.parametrize(("is_quiet", "status", "output"), [(False, 1, ""), (True, 0, "0\n")])
def test_a_gpu_that_fails_to_start_is_reported(is_quiet, status, output):
    done = python("-c", FAILING.format(is_quiet), env=ANY_PLATFORM, check=False)
    assert (done.returncode, done.stdout) == (status, output)
    assert "the driver is too old" in done.stderr


def test_waitall_waits_for_cpu_arrays_when_another_backend_is_the_default():
    assert python("-c", WAITING, env=ANY_PLATFORM).stdout.split() == ["False", "True"]
