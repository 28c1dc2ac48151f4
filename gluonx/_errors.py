"""Errors that are caught both as what they are and as what MXNet raised in their place."""

from typing import NoReturn

from .base import MXNetError


class OperatorError(MXNetError, ValueError):
    """Bad input to an operator or a file reader, for which MXNet raised ``MXNetError``."""


class NoValueError(MXNetError):
    """Python code read the value of an array that is being traced."""


class NotFiniteError(FloatingPointError):
    """A NaN or an infinity under ``jax.debug_nans`` or ``debug_infs``. The message names the layer that made it."""


class MissingFileError(FileNotFoundError, MXNetError):
    """A file or folder that is not there, for which MXNet raised ``MXNetError``."""


class UsageError(ValueError, AssertionError):
    """A bad argument that MXNet rejected with ``assert``."""


class UnsupportedError(NotImplementedError, AttributeError):
    """A name that MXNet has and gluonx lacks. ``hasattr`` answers False for it."""


def unsupported_message(path: str, advice: str) -> str:
    """What to tell somebody who uses one of MXNet's names that gluonx lacks."""
    return f"{path} is part of MXNet, but gluonx does not support it. {advice}".strip()


class UnsupportedMember:
    """In a class's body, a member that MXNet's class has. Reading it raises ``UnsupportedError`` with the advice."""

    def __init__(self, advice: str) -> None:
        self.advice = advice

    def __set_name__(self, owner: type, name: str) -> None:
        self._path = f"{owner.__name__}.{name}"

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise UnsupportedError(unsupported_message(self._path, self.advice))
