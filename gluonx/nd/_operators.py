"""The operators at the top of ``nd``."""

from ._namespace import export as _export

__all__ = _export(globals(), "", "gluonx.nd")
