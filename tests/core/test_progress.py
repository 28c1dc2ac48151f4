"""A long wait shows on a terminal, with its cause."""

import io
import sys
import threading

import jax
import pytest

from gluonx._core import _progress, renamed, state_cause, waiting_for


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def isatty(self):
        return True

    def flush(self):
        self.written.set()


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(_progress, "_LINE", _progress._Line())
    monkeypatch.setattr(_progress, "SHOWN_AFTER", 0)
    monkeypatch.setattr(_progress, "REDRAWN_EVERY", 0.001)


def test_the_outermost_wait_shows_without_control_characters_and_is_cleared(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with waiting_for("planning \x1b[2J\n\x9b" + "x" * 200), waiting_for("inner"):
        assert terminal.written.wait(60)
    *lines, last = filter(None, terminal.getvalue().split("\r"))
    assert all("planning" in line and line.isprintable() and len(line) < 80 for line in lines)
    assert last == " " * len(lines[-1])


def test_a_compilation_shows_with_its_cause(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())

    def hold(event, value, **_):
        assert not event.endswith("backend_compile_duration") or terminal.written.wait(60)

    state_cause("tagger", "`margin` changed")
    jax.monitoring.register_scalar_listener(hold)
    try:
        jax.jit(renamed(lambda x: x + 1, "tagger_backward"))(1)
    finally:
        jax.monitoring.unregister_scalar_listener(hold)
    assert "compiling tagger_backward: `margin` changed" in terminal.getvalue()
    assert terminal.getvalue().endswith(" \r")


@pytest.mark.parametrize(("is_terminal", "after"), [(False, 0), (True, 1000)])
def test_nothing_shows_in_a_log_or_for_a_short_wait(is_terminal, after, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := Terminal())
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr(_progress, "SHOWN_AFTER", after)
    with waiting_for("planning"):
        stream.written.wait(0.05)
    assert not stream.getvalue()
