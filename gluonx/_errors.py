"""Errors that are caught both as what they are and as what MXNet raised in their place."""

from .base import MXNetError


class OperatorError(MXNetError, ValueError):
    """Bad input to an operator or a file reader, for which MXNet raised ``MXNetError``."""


class MissingFileError(FileNotFoundError, MXNetError):
    """A file or folder that is not there, for which MXNet raised ``MXNetError``."""


class UsageError(ValueError, AssertionError):
    """A bad argument that MXNet rejected with ``assert``."""


class UnsupportedError(NotImplementedError, AttributeError):
    """A name that MXNet has and gluonx lacks. ``hasattr`` answers False for it."""
