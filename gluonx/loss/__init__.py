"""Losses. Unless its own description says otherwise, a loss gives one value for each sample: shape ``(batch,)``."""

from .._public_paths import publish as _publish
from ._base import Loss
from ._base import _apply_weighting as _apply_weighting
from ._base import _reshape_like as _reshape_like
from ._classification import (
    CTCLoss,
    HingeLoss,
    KLDivLoss,
    LogisticLoss,
    SigmoidBinaryCrossEntropyLoss,
    SoftmaxCrossEntropyLoss,
    SquaredHingeLoss,
)
from ._embedding import CosineEmbeddingLoss, SDMLLoss, TripletLoss
from ._regression import HuberLoss, L1Loss, L2Loss, PoissonNLLLoss

SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss
SoftmaxCELoss = SoftmaxCrossEntropyLoss

__all__ = [
    "CTCLoss",
    "CosineEmbeddingLoss",
    "HingeLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "L2Loss",
    "LogisticLoss",
    "Loss",
    "PoissonNLLLoss",
    "SDMLLoss",
    "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss",
    "SoftmaxCELoss",
    "SoftmaxCrossEntropyLoss",
    "SquaredHingeLoss",
    "TripletLoss",
]

_publish(__name__, globals())
