"""Hints for MXNet's scheduler, which have no effect."""

import contextlib

__all__ = ["bulk", "set_bulk_size"]


def bulk(size: int) -> contextlib.AbstractContextManager[None]:
    """A ``with`` block in which MXNet would run ``size`` operators at a time."""
    return contextlib.nullcontext()


def set_bulk_size(size: int) -> int:
    """The same hint for the whole process. It gives the previous size, which is always 0."""
    return 0
