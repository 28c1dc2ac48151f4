"""The deformable convolutions of ``gluonx.nn``, where MXNet 1 had them."""

from ...nn import DeformableConvolution, ModulatedDeformableConvolution

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]
