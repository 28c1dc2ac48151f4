"""Operators: pure functions on ``jax.Array`` with MXNet's meaning. They are private: call them through ``nd``."""

import importlib
import pkgutil

from ._faults import Complaint as Complaint
from ._faults import Fault as Fault
from ._faults import outside as outside
from ._interpolation import AREA as AREA
from ._interpolation import CUBIC as CUBIC
from ._interpolation import LANCZOS as LANCZOS
from ._interpolation import LINEAR as LINEAR
from ._interpolation import NEAREST as NEAREST
from ._interpolation import resized as resized
from ._interpolation import rotated as rotated
from ._interpolation import tap_weights as tap_weights
from ._layer_inputs import LAYOUTS as LAYOUTS
from ._layer_inputs import per_axis as per_axis
from ._layer_inputs import resolve_layout as resolve_layout
from ._layer_inputs import whole as whole
from ._numbers import largest_whole as largest_whole
from ._numbers import quotient as quotient
from ._pixels import EIGENVALUES as EIGENVALUES
from ._pixels import EIGENVECTORS as EIGENVECTORS
from ._pixels import LUMA as LUMA
from ._pixels import floating as floating
from ._pixels import saturated as saturated
from ._portable import PORTABLE as PORTABLE
from ._registry import OPERATORS as OPERATORS
from ._registry import TRUTH_VALUES as TRUTH_VALUES
from ._registry import Argument as Argument
from ._registry import Array as Array
from ._registry import Kind as Kind
from ._registry import Operand as Operand
from ._registry import Operator as Operator
from ._registry import Scalar as Scalar
from ._registry import Shape as Shape
from ._registry import Updating as Updating
from ._registry import one_of as one_of
from ._registry import parse as parse
from ._registry import same_shape as same_shape
from ._rounding import keeping_nan as keeping_nan
from ._rounding import rounded as rounded
from .sampling import DRAWN_BY_POSITION as DRAWN_BY_POSITION
from .storage import SPARSE_OPERATORS as SPARSE_OPERATORS

# Importing a family declares its operators.
for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
