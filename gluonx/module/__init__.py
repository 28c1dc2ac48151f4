"""Training a Symbol: ``mx.mod``. A Module is a face on the same compiled programs and update as Gluon's loop."""

from .._public_paths import publish as _publish
from ._base import BaseModule
from ._bucketing import BucketingModule
from ._group import DataParallelExecutorGroup
from ._inputs import _check_input_names as _check_input_names
from ._inputs import _check_names_match as _check_names_match
from ._inputs import _parse_data_desc as _parse_data_desc
from ._module import Module
from ._python import PythonLossModule, PythonModule
from ._sequential import SequentialModule

__all__ = [
    "BaseModule",
    "BucketingModule",
    "DataParallelExecutorGroup",
    "Module",
    "PythonLossModule",
    "PythonModule",
    "SequentialModule",
]

_publish(__name__, globals())
