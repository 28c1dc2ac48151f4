"""Importing the libraries that only an extra installs."""

import importlib
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    """The module, or an ImportError that says what needs it and how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        raise ImportError(f'The {library} library is needed for {purpose}: pip install "gluonx[{extra}]".') from error


def axes_or_new(ax: Any, **options: Any) -> Any:
    """``ax``, or if that is None the axes of a new Matplotlib figure with these options."""
    if ax is None:
        return require("matplotlib.pyplot", "plot", "plotting").subplots(layout="constrained", **options)[1]
    return ax
