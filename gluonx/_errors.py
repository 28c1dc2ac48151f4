"""Errors that are caught both as what they are and as what MXNet raised in their place."""

from .base import MXNetError


class OperatorError(MXNetError, ValueError):
    """Bad input to an operator or a file reader, for which MXNet raised ``MXNetError``."""

    # Blocks fill these in as the error passes up through them.
    block: str = ""
    path: tuple[str, ...] = ()
    caller: int = 0

    def __str__(self) -> str:
        where = f"{'.'.join(self.path)} ({self.block})" if self.path else self.block
        return f"In {where}: {super().__str__()}" if where else super().__str__()


class UsageError(ValueError, AssertionError):
    """A bad argument that MXNet rejected with ``assert``."""


class UnsupportedError(NotImplementedError, AttributeError):
    """A name that MXNet has and gluonx lacks. ``hasattr`` answers False for it."""
