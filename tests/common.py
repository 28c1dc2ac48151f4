"""Small helpers that many test files use."""

import contextlib
import linecache
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

from gluonx import nd

ROOT = Path(__file__).parent.parent


def rand(seed, *shape):
    return np.random.RandomState(seed).standard_normal(shape).astype("float32")


def close(got, want, tol=1e-5):
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape
    np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=tol, atol=tol, equal_nan=False)


def leaf(values, ctx=None, dtype="float32", grad_req="write"):
    array = nd.array(values, ctx, dtype)
    array.attach_grad(grad_req)
    return array


def interrupted(call, files, line):
    """Call it with Ctrl-C at that line, counting those that run in ``files``. Returns whether it came so far."""
    count = 0

    def follow(frame, event, _):
        nonlocal count
        # A signal is never handled between the end of a `with` block and its `__exit__`.
        if event == "line" and "with " not in linecache.getline(frame.f_code.co_filename, frame.f_lineno):
            count += 1
            if count == line:
                raise KeyboardInterrupt
        return follow if frame.f_code.co_filename.endswith(files) else None

    before = sys.gettrace()
    with contextlib.suppress(KeyboardInterrupt):
        sys.settrace(follow)
        try:
            call()
        finally:
            sys.settrace(before)
    return count >= line


def python(*arguments, check=True, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=ROOT, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


@contextlib.contextmanager
def compilations():
    """The names of the programs that XLA compiles inside the block."""
    names = []

    def note(event, seconds, fun_name=None, **_):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
