"""The Trainer, which applies an optimizer to a set of parameters, and saving a whole run."""

from ._gradients import GradientProgram as GradientProgram
from ._random_state import random_restorer as random_restorer
from ._random_state import random_snapshot as random_snapshot
from ._run import from_every_process as from_every_process
from ._run import load_run, save_run
from ._step import CompiledStep
from ._step import NeedsLoop as NeedsLoop
from ._step import UnevenBatch as UnevenBatch
from ._step import check_compilable as check_compilable
from ._trainer import Trainer

__all__ = ["CompiledStep", "Trainer", "load_run", "save_run"]
