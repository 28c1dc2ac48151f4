"""Parameters: the named arrays that blocks hold and trainers update."""

from .._core import DeferredInitializationError
from .._public_paths import publish as _publish
from ..nd import NDArray
from ..symbol import Symbol
from ._dict import ParameterDict
from ._foreign import Forthcoming as Forthcoming
from ._foreign import Preset as Preset
from ._loading import A_DICT as A_DICT
from ._loading import load_into as load_into
from ._loading import read_named as read_named
from ._loading import without_roles as without_roles
from ._loading import write_named as write_named
from ._parameter import DEFAULT_INIT as DEFAULT_INIT
from ._parameter import TRAINED as TRAINED
from ._parameter import Constant, Parameter
from ._parameter import FixedValue as FixedValue
from ._parameter import as_contexts as as_contexts
from ._parameter import merge_shapes as merge_shapes

__all__ = ["Constant", "DeferredInitializationError", "Parameter", "ParameterDict", "tensor_types"]

tensor_types = (Symbol, NDArray)

_publish(__name__, globals())
