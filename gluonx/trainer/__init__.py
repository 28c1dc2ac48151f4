"""The Trainer, which applies an optimizer to a set of parameters, and saving a whole run."""

from .._public_paths import publish as _publish
from ._average import WeightAverage
from ._gradients import GradientProgram as GradientProgram
from ._optax_update import OptaxUpdate as OptaxUpdate
from ._run import from_every_process as from_every_process
from ._run import load_run, save_run
from ._run import place_of as place_of
from ._run import place_restorer as place_restorer
from ._step import CompiledStep
from ._step import NeedsLoop as NeedsLoop
from ._step import NeedsLoopNow as NeedsLoopNow
from ._step import check_compilable as check_compilable
from ._trainer import Trainer
from ._transformation import Member as Member
from ._update import OptimizerUpdate as OptimizerUpdate

__all__ = ["CompiledStep", "Trainer", "WeightAverage", "load_run", "save_run"]

_publish(__name__, globals())
