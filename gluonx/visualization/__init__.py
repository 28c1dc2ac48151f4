"""Drawing and listing the layers of a Symbol or a Block. It is also ``mx.viz``."""

from .._public_paths import publish as _publish
from ._drawing import plot_network
from ._table import print_summary

__all__ = ["plot_network", "print_summary"]

_publish(__name__, globals())
