"""Fitting training into a memory budget by recomputing part of the forward pass during backward."""

from ._api import plan
from ._plan import Plan
from ._planner import BudgetError

__all__ = ["BudgetError", "Plan", "plan"]
