"""Switching recording and training on and off."""

from __future__ import annotations

from ._state import STATE
from ._taped import stop_following


def set_recording(is_recording: bool) -> bool:
    """Turn recording on or off, and give the earlier setting."""
    before = STATE.recording
    _switch_recording(bool(is_recording))
    if STATE.following_jax and not is_recording and STATE.trace is None:
        stop_following()
    return before


def _switch_recording(on: bool) -> None:
    STATE.recording = on
    STATE.paused_in_trace = STATE.trace is not None and not on


def set_training(train_mode: bool) -> bool:
    """Turn training mode on or off, and give the earlier setting."""
    before, STATE.training = STATE.training, bool(train_mode)
    return before


class Modes:
    """A reusable ``with`` block that sets the modes which are not None."""

    def __init__(self, recording: bool | None, training: bool | None) -> None:
        self._recording = recording
        self._training = training
        self._outer: list[tuple[bool, bool, bool, bool]] = []

    def __enter__(self) -> None:
        self._outer.append((STATE.recording, STATE.training, STATE.paused_in_trace, STATE.following_jax))
        if self._recording is not None:
            _switch_recording(self._recording)
        if self._training is not None:
            set_training(self._training)

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        recording, training, STATE.paused_in_trace, following = self._outer.pop()
        if self._recording is not None:
            STATE.recording = recording
        if STATE.following_jax and not following and not STATE.recording:
            stop_following()
        if self._training is not None:
            STATE.training = training
