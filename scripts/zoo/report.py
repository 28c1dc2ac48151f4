"""The tables of docs/models.md."""

from __future__ import annotations

from collections import Counter
from statistics import median
from typing import Any

from .families import REGISTRIES
from .toolkits import TOOLKITS

STATUSES = ("matches", "differs", "fails on gluonx", "fails on MXNet", "not run")


def _table(header: list[str], rows: list[list[Any]]) -> str:
    lines = [f"| {' | '.join(' '.join(str(cell).split()) for cell in row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if rows else ""


def _reason(result: dict[str, Any]) -> str:
    errors = [
        f"{a['dtype']}: outputs {a['output']:.0e}, gradient {a['gradient']:.0e}" for a in result.get("attempts", [])
    ]
    return "; ".join(filter(None, [*errors, result.get("reason")]))


def tables(results: dict[str, dict[str, Any]]) -> str:
    """Markdown: the counts, how close the matches are, each family that does not match, and the training runs."""
    counts = []
    for package in (*REGISTRIES, *TOOLKITS):
        found = Counter(result["status"] for name, result in results.items() if name.startswith(f"{package}/"))
        counts.append([package, found.total(), *(found[status] for status in STATUSES)])
    matches = [r["attempts"][-1] for r in results.values() if r["status"] == "matches" and "attempts" in r]
    closeness = []
    for dtype in sorted({match["dtype"] for match in matches}):
        group = [match for match in matches if match["dtype"] == dtype]
        errors = ([match[key] for match in group] for key in ("output", "gradient"))
        spreads = (f"{median(values):.0e}, {max(values):.0e}" for values in errors)
        closeness.append([dtype, len(group), sum("eager" not in match for match in group), *spreads])
    others = [[name, r["status"], _reason(r)] for name, r in results.items() if r["status"] in STATUSES[1:-1]]
    if waiting := [name for name, result in results.items() if result["status"] == "not run"]:
        others.append([", ".join(waiting), "not run", ""])
    losses = [
        [r["model"], library, ", ".join(f"{loss:.5g}" for loss in history), f"{max(r['errors']):.0e}"]
        for r in results.values()
        for library, history in r.get("losses", {}).items()
    ]
    steps = []
    for kit in TOOLKITS:
        cases = [r for name, r in results.items() if name.startswith(f"{kit}/") and "differences" in r]
        for step in dict.fromkeys(step for r in cases for step in r["differences"]):
            values = [r["differences"][step] for r in cases if step in r["differences"]]
            steps.append([kit, step, len(values), f"{median(values):.0e}, {max(values):.0e}"])
    skipped = [
        [name, ", ".join(found), ", ".join(step for step, (_, ours) in found.items() if isinstance(ours, str))]
        for name, r in results.items()
        if (found := r.get("skipped"))
    ]
    parts = (
        _table(["Package", "Families", *(status[0].upper() + status[1:] for status in STATUSES)], counts),
        _table(
            ["Matched in", "Families", "Hybridized", "Outputs: median, worst", "Gradient: median, worst"], closeness
        ),
        _table(["Family", "Result", "Reason"], others),
        _table(["Model", "Library", "Loss at each step", "Worst difference in a term"], losses),
        _table(["Toolkit", "Step", "Cases", "Difference: median, worst"], steps),
        _table(["Case", "Steps that MXNet fails", "Of those, gluonx fails"], skipped),
    )
    return "\n\n".join(filter(None, parts))
