"""Convolutions beyond those of ``gluonx.nn``."""

from ..._public_paths import publish as _publish
from ._deformable import DeformableConvolution, ModulatedDeformableConvolution

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]

_publish(__name__, globals())
