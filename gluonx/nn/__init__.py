"""Neural-network layers."""

from .._public_paths import publish as _publish
from ..block import Block, HybridBlock, SymbolBlock
from ._activations import ELU, GELU, SELU, Activation, LeakyReLU, PReLU, Swish
from ._activations import optional_activation as optional_activation
from ._arguments import Init as Init
from ._arguments import Sizes as Sizes
from ._arguments import checking as checking
from ._arguments import describe as describe
from ._arguments import sizes as sizes
from ._arguments import window as window
from ._basic import Dense, Dropout, Embedding, Flatten, ReflectionPad2D
from ._containers import HybridLambda, HybridSequential, Lambda, Sequential
from ._containers import call_by_name as call_by_name
from ._containers import call_nd as call_nd
from ._convolution import Conv1D, Conv1DTranspose, Conv2D, Conv2DTranspose, Conv3D, Conv3DTranspose
from ._convolution import _Conv as _Conv
from ._convolution import describe_convolution as describe_convolution
from ._normalization import BatchNorm, BatchNormReLU, GroupNorm, InstanceNorm, LayerNorm
from ._normalization import _BatchNorm as _BatchNorm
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

__all__ = [
    "Activation",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "BatchNorm",
    "BatchNormReLU",
    "Block",
    "Conv1D",
    "Conv1DTranspose",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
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
    "HybridLambda",
    "HybridSequential",
    "InstanceNorm",
    "Lambda",
    "LayerNorm",
    "LeakyReLU",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "PReLU",
    "ReflectionPad2D",
    "SELU",
    "Sequential",
    "Swish",
    "SymbolBlock",
]

_publish(__name__, globals())
