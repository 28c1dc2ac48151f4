"""Neural-network layers."""

from .._public_paths import publish as _publish
from ..block import Block, HybridBlock, SymbolBlock
from ._activations import ELU, GELU, SELU, Activation, LeakyReLU, PReLU, SiLU, Swish
from ._activations import optional_activation as optional_activation
from ._arguments import Init as Init
from ._arguments import Sizes as Sizes
from ._arguments import checking as checking
from ._arguments import describe as describe
from ._arguments import sizes as sizes
from ._arguments import window as window
from ._basic import Dense, Dropout, Embedding, Flatten, ReflectionPad2D
from ._branches import Concatenate, HybridConcatenate, Identity
from ._branches import Concurrent as Concurrent
from ._branches import HybridConcurrent as HybridConcurrent
from ._containers import HybridLambda, HybridSequential, Lambda, Sequential
from ._containers import call_by_name as call_by_name
from ._containers import call_nd as call_nd
from ._convolution import Conv1D, Conv1DTranspose, Conv2D, Conv2DTranspose, Conv3D, Conv3DTranspose
from ._convolution import _Conv as _Conv
from ._convolution import describe_convolution as describe_convolution
from ._deformable import DeformableConvolution, ModulatedDeformableConvolution
from ._normalization import BatchNorm, BatchNormReLU, GroupNorm, InstanceNorm, LayerNorm, RMSNorm
from ._normalization import _BatchNorm as _BatchNorm
from ._pixel_shuffle import PixelShuffle1D, PixelShuffle2D, PixelShuffle3D
from ._pooling import (
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    GlobalAvgPool3D,
    GlobalMaxPool1D,
    GlobalMaxPool2D,
    GlobalMaxPool3D,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
)
from ._pooling import _Pooling as _Pooling
from ._sync_batchnorm import SyncBatchNorm
from ._sync_batchnorm import convert_sync_batchnorm as convert_sync_batchnorm

__all__ = [
    "Activation",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "BatchNorm",
    "BatchNormReLU",
    "Block",
    "Concatenate",
    "Conv1D",
    "Conv1DTranspose",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "DeformableConvolution",
    "Dense",
    "Dropout",
    "ELU",
    "Embedding",
    "Flatten",
    "GELU",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GlobalAvgPool3D",
    "GlobalMaxPool1D",
    "GlobalMaxPool2D",
    "GlobalMaxPool3D",
    "GroupNorm",
    "HybridBlock",
    "HybridConcatenate",
    "HybridLambda",
    "HybridSequential",
    "Identity",
    "InstanceNorm",
    "Lambda",
    "LayerNorm",
    "RMSNorm",
    "LeakyReLU",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "ModulatedDeformableConvolution",
    "PReLU",
    "PixelShuffle1D",
    "PixelShuffle2D",
    "PixelShuffle3D",
    "ReflectionPad2D",
    "SELU",
    "Sequential",
    "SiLU",
    "Swish",
    "SymbolBlock",
    "SyncBatchNorm",
]

_publish(__name__, globals())
