"""What the check reports."""

from __future__ import annotations

import enum
from typing import NamedTuple


class Kind(enum.Enum):
    """How much a finding matters. The first and the last fail the check."""

    LACKING = "lacking"
    DIFFERENT = "different"
    NO_EFFECT = "without effect"
    UNREAD = "not checked"


class Finding(NamedTuple):
    """One name on one line. ``cell`` counts all of a notebook's cells from 1, and is 0 for other files."""

    file: str
    cell: int
    line: int
    name: str
    kind: Kind
    text: str

    def __str__(self) -> str:
        place = f"{self.file}:cell {self.cell}" if self.cell else self.file
        return ": ".join(filter(None, [f"{place}:{self.line}", self.name, f"{self.kind.value}. {self.text}"]))


class Report(NamedTuple):
    """The number of files, and what was found in them."""

    files: int
    findings: list[Finding]
