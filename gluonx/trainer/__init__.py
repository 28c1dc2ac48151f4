"""The Trainer, which applies an optimizer to a set of parameters."""

from ._step import CompiledStep
from ._trainer import Trainer

__all__ = ["CompiledStep", "Trainer"]
