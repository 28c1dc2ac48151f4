"""The Trainer, which applies an optimizer to a set of parameters, and saving a whole run."""

from ._run import load_run, save_run
from ._step import CompiledStep
from ._trainer import Trainer

__all__ = ["CompiledStep", "Trainer", "load_run", "save_run"]
