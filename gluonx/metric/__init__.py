"""Running scores of predictions against labels, computed in NumPy on the host."""

from .. import nd as ndarray  # noqa: F401, as GluonTS takes it from here
from .._public_paths import publish as _publish
from ._base import EvalMetric, alias, check_label_shapes, register
from ._classification import Accuracy, CrossEntropy, NegativeLogLikelihood, Perplexity, TopKAccuracy
from ._composite import CompositeEvalMetric, CustomMetric, create, np
from ._confusion import F1, MCC, PCC
from ._confusion import BinaryCounts as BinaryCounts
from ._regression import MAE, MSE, RMSE, Caffe, Loss, PearsonCorrelation, Torch
from ._regression import Scatter as Scatter
from ._thresholded import BinaryAccuracy, Fbeta
from ._vectors import MeanCosineSimilarity, MeanPairwiseDistance

__all__ = [
    "Accuracy",
    "BinaryAccuracy",
    "Caffe",
    "CompositeEvalMetric",
    "CrossEntropy",
    "CustomMetric",
    "EvalMetric",
    "F1",
    "Fbeta",
    "Loss",
    "MAE",
    "MCC",
    "MSE",
    "MeanCosineSimilarity",
    "MeanPairwiseDistance",
    "NegativeLogLikelihood",
    "PCC",
    "PearsonCorrelation",
    "Perplexity",
    "RMSE",
    "TopKAccuracy",
    "Torch",
    "alias",
    "check_label_shapes",
    "create",
    "np",
    "register",
]

_publish(__name__, globals())
