"""``python -m gluonx --check``: what a project uses that gluonx lacks or treats differently. It runs nothing."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections import Counter
from collections.abc import Sequence

from ._findings import Finding, Kind, Report
from ._project import Project
from ._sources import find_files

__all__ = ["Finding", "Kind", "Report", "check", "show"]

# Generated code may nest deeper than Python's default allows a reader to follow.
_RECURSION_LIMIT = 10_000


def check(paths: Sequence[str | os.PathLike[str]]) -> Report:
    """Read the Python files and notebooks at ``paths``, which are files or folders."""
    files, problems = find_files([os.fspath(path) for path in paths])
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        return Report(len(files), problems + Project(files).findings())
    finally:
        sys.setrecursionlimit(limit)


def show(report: Report) -> int:
    """Print a line for each finding, and a summary. Gives the exit status."""
    counts = Counter(finding.kind for finding in report.findings)
    totals = ", ".join(f"{counts[kind]} {kind.value}" for kind in Kind if counts[kind] or kind is Kind.LACKING)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be in any encoding
    with contextlib.suppress(BrokenPipeError):
        for finding in report.findings:
            print(finding)
        print(f"{report.files} file{'s' * (report.files != 1)}: {totals}.", flush=True)
    return int(bool(counts[Kind.LACKING] or counts[Kind.UNREAD]))
