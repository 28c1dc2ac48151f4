"""Convolutions beyond those of ``gluonx.nn``."""

from ._deformable import DeformableConvolution, ModulatedDeformableConvolution

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]
