"""The events of a fit, and the handlers that come with the Estimator."""

from ._checkpoint import CheckpointHandler
from ._events import BatchBegin, BatchEnd, Closing, EpochBegin, EpochEnd, EventHandler, Resumable, TrainBegin, TrainEnd
from ._events import _check_event_handlers as _check_event_handlers
from ._handlers import GradientUpdateHandler, MetricHandler, ValidationHandler
from ._log_files import CSVHandler, TensorBoardHandler
from ._logging import LoggingHandler
from ._progress import ProgressHandler
from ._stopping import EarlyStoppingHandler, StoppingHandler

__all__ = [
    "BatchBegin",
    "BatchEnd",
    "CSVHandler",
    "CheckpointHandler",
    "Closing",
    "EarlyStoppingHandler",
    "EpochBegin",
    "EpochEnd",
    "EventHandler",
    "GradientUpdateHandler",
    "LoggingHandler",
    "MetricHandler",
    "ProgressHandler",
    "Resumable",
    "StoppingHandler",
    "TensorBoardHandler",
    "TrainBegin",
    "TrainEnd",
    "ValidationHandler",
]
