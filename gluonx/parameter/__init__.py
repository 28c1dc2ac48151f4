"""Parameters: the named arrays that blocks hold and trainers update."""

from ..nd import NDArray
from ..nd._deferred import DeferredInitializationError
from ._dict import ParameterDict
from ._parameter import TRAINED as TRAINED
from ._parameter import Constant, Parameter

__all__ = ["Constant", "DeferredInitializationError", "Parameter", "ParameterDict", "tensor_types"]

tensor_types = (NDArray,)
