"""The error class and type tuples that MXNet programs import from ``mxnet.base``."""

import numpy as np

__all__ = ["MXNetError", "integer_types", "numeric_types", "string_types"]

string_types = (str,)
integer_types = (int, np.int32, np.int64)
numeric_types = (float, int, np.generic)


class MXNetError(RuntimeError):
    """An operator, the tape or a file could not do what was asked."""
