"""Operators that MXNet keeps under ``nd.contrib``."""

from ._namespace import export as _export

__all__ = _export(globals(), "contrib", __name__)
