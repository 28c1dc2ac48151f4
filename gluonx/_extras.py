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
