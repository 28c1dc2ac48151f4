"""Fitting training into a memory budget by recomputing part of the forward pass during backward."""

from .._public_paths import publish as _publish
from ._api import plan
from ._api import plan_program as plan_program
from ._api import tracked_operands as tracked_operands
from ._marks import MARKS as MARKS
from ._marks import follow_marks as follow_marks
from ._marks import in_stretch as in_stretch
from ._marks import kept as kept
from ._plan import Plan
from ._planner import BudgetError
from ._planner import Trial as Trial
from ._scopes import descendants as descendants
from ._scopes import marked_scopes as marked_scopes
from ._scopes import paths_of as paths_of
from ._scopes import scopes_of as scopes_of
from ._sizes import aligned as aligned
from ._sizes import format_size as format_size
from ._sizes import parse_budget as parse_budget

__all__ = ["BudgetError", "Plan", "plan"]

_publish(__name__, globals())
