"""The error class, type tuples and data folder that MXNet programs import from ``mxnet.base``."""

import os

import numpy as np

__all__ = ["MXNetError", "data_dir", "data_dir_default", "integer_types", "numeric_types", "string_types"]

string_types = (str,)
integer_types = (int, np.int32, np.int64)
numeric_types = (float, int, np.generic)


def _as_list(obj: object) -> list | tuple:
    return obj if isinstance(obj, list | tuple) else [obj]


class MXNetError(RuntimeError):
    """An operator, the tape or a file could not do what was asked."""


def data_dir_default() -> str:
    """``~/.mxnet``, or on Windows ``mxnet`` in the application data folder."""
    if os.name == "nt" and "APPDATA" in os.environ:
        return os.path.join(os.environ["APPDATA"], "mxnet")
    return os.path.join(os.path.expanduser("~"), ".mxnet")


def data_dir() -> str:
    """The folder for downloaded models and datasets: ``MXNET_HOME`` if it is set."""
    return os.environ.get("MXNET_HOME") or data_dir_default()
