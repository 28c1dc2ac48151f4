"""Operators that MXNet keeps private, and that other people's code calls."""

from ._namespace import export as _export

__all__ = _export(globals(), "_internal", __name__)
