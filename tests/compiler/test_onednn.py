"""oneDNN in a running process: errors, freeing, threads, signals, exit, the compilation cache and failing to load."""

import os
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import jax
import numpy as np
import pytest
from jax import lax

import gluonx
from gluonx import nd, nn
from gluonx._compiler._cpu import rewritten
from gluonx._compiler._cpu._onednn import _library, _plans, _threads, library, plan_of
from tests.common import close, python, rand
from tests.compiler.programs import equations, needs_onednn

pytestmark = [needs_onednn, pytest.mark.skipif(jax.default_backend() != "cpu", reason="It needs the CPU by default.")]

X, W = rand(0, 4, 16, 9, 9), rand(1, 16, 16, 3, 3)


def convolve(x, w):
    return lax.conv(x, w, (1, 1), "SAME")


def fast(function=convolve):
    return jax.jit(rewritten(function))


def test_a_failure_is_raised_and_the_next_call_works(monkeypatch):
    function = fast()
    with monkeypatch.context() as patch:
        patch.setattr(_plans.Plan, "run", lambda *_: _library.check(1, "execute"))
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"RESOURCE_EXHAUSTED.*dnnl_execute"):
            function(X, W).block_until_ready()
    close(function(X, W), convolve(X, W), 1e-4)


def test_an_evicted_plan_is_freed_and_made_again_but_never_given_too_little_room(monkeypatch):
    function, destroyed, destroy = fast(), [], library().quick.dnnl_primitive_destroy
    first = np.asarray(function(X, W))
    [call] = equations(function.trace(X, W).jaxpr, "ffi_call")
    text = dict(call.params["attributes"])["problem"].encode()
    plan = weakref.ref(plan_of(text))
    primitives = {handle.value for handle, _ in plan()._primitives}
    monkeypatch.setattr(library().quick, "dnnl_primitive_destroy", lambda p: (destroyed.append(p.value), destroy(p)))
    plan_of.cache_clear()
    assert plan() is None
    assert set() < primitives <= set(destroyed)
    np.testing.assert_array_equal(function(X, W), first)
    monkeypatch.setattr(plan_of(text), "workspace", 2**30)
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="another machine"):
        function(X, W).block_until_ready()


@pytest.mark.parametrize("most", [0, 1000])
def test_every_thread_and_device_gets_the_same_bits(most, monkeypatch):
    monkeypatch.setattr(_threads, "_MOST_MEMBERS", most)
    function, x = fast(lambda x, y: jax.vjp(lambda w: convolve(x, w), W)[1](y)[0]), X.copy()
    x[:, 0] *= 1e-40  # denormal

    def on(number):
        library().quick.omp_set_num_threads(1 + number % 3)  # as PyTorch does
        return np.asarray(function(jax.device_put(x, jax.devices()[number % 2]), X))

    first = np.asarray(function(x, X))
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(on, range(24)):
            np.testing.assert_array_equal(result, first)


def test_ctrl_c_during_a_convolution_is_a_keyboard_interrupt(monkeypatch, request):
    # A test runner that was started in the background ignores SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    function, run = fast(), _plans.Plan.run
    first = np.asarray(function(X, W))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_plans.Plan, "run", lambda *given: (os.kill(os.getpid(), signal.SIGINT), run(*given)))
        function(X, W).block_until_ready()
    np.testing.assert_array_equal(function(X, W), first)


SCRIPT = """
import sys, jax, gluonx
from gluonx import nd, nn
from gluonx._compiler._cpu._onednn import _plans, library
gluonx.enable_compilation_cache(sys.argv[1])
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
assert not library.cache_info().currsize
for size in map(int, sys.argv[2:]):
    net = nn.Conv2D(32, 3, in_channels=32, activation="relu", weight_initializer="ones")
    net.initialize()
    net.hybridize()
    x = nd.ones((4, 32, size, size))
    assert (net(x).asnumpy() == 288).all()
print(_plans.plan_of.cache_info().currsize, any(hits))
for _ in range(30):
    net(x)
raise KeyboardInterrupt
"""


def test_programs_from_the_cache_run_and_a_process_ends_with_work_under_way(tmp_path):
    for sizes, printed in (((20, 90), "2 False\n"), ((90,), "1 True\n")):
        done = python("-c", SCRIPT, tmp_path, *sizes, check=False, timeout=120)
        assert (done.stdout, done.returncode) == (printed, -signal.SIGINT), done.stderr
        assert done.stderr.endswith("\nKeyboardInterrupt\n")


def test_it_can_be_turned_off_and_warns_if_it_fails_to_load(monkeypatch):
    monkeypatch.setattr(_library, "_DISTRIBUTION", "gluonx-absent")
    with pytest.warns(RuntimeWarning, match="oneDNN did not load"):
        assert library.__wrapped__() is None
    monkeypatch.setenv("GLUONX_ONEDNN", "0")
    monkeypatch.setattr(metadata, "files", lambda name: pytest.fail("It looked for the library."))
    assert library.__wrapped__() is None


def test_an_exported_program_has_no_custom_call():
    net = nn.Conv2D(4, 3, in_channels=16)
    net.initialize()
    net.hybridize()
    want = net(nd.array(X)).asnumpy()
    apply, params, state = gluonx.functional(net)
    exported = jax.export.export(jax.jit(lambda x: apply(params, state, x)[0]))(X)
    assert "stablehlo.custom_call" not in exported.mlir_module()
    close(exported.call(X), want, 1e-4)
