"""Events summed up by category and name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

# By "Time" or "Memory", category, name and column.
Statistics: TypeAlias = dict[str, dict[str, dict[str, dict[str, float]]]]

SORT_KEYS = ("total", "avg", "min", "max", "count")
_HEADINGS = {
    "Time": ("Total Count", "Time (ms)", "Min Time (ms)", "Max Time (ms)", "Avg Time (ms)"),
    "Memory": ("Total Count", "Min Use  (kB)", "Max Use  (kB)", "Avg Use  (kB)"),
}


def statistics(events: Iterable[Mapping[str, Any]], sort_by: str, ascending: bool) -> Statistics:
    """Spans in milliseconds under ``Time``, and counters in thousands under ``Memory``."""
    samples: dict[tuple[str, str, str], list[float]] = {}
    for event in events:
        if event["ph"] in "XC":
            kind, value = ("Time", event["dur"]) if "dur" in event else ("Memory", event["args"][event["name"]])
            samples.setdefault((kind, event["cat"], event["name"]), []).append(value / 1000)
    rows = {
        key: {"Count": len(x), "Total": sum(x), "Min": min(x), "Max": max(x), "Avg": sum(x) / len(x)}
        for key, x in samples.items()
    }
    found: Statistics = {"Time": {}, "Memory": {}}
    for kind, category, name in sorted(rows, key=lambda key: rows[key][sort_by.title()], reverse=not ascending):
        row = found[kind].setdefault(category, {})[name] = rows[kind, category, name]
        if kind == "Memory":
            del row["Total"]
    return found


def as_table(found: Statistics) -> str:
    """One table for each category."""
    lines = ["", "Profile Statistics:"]
    for kind, categories in found.items():
        for category, rows in categories.items():
            width = max(24, *map(len, rows))
            lines += [category, "=" * 17, "Name".ljust(width) + "".join(f"{x:>16}" for x in _HEADINGS[kind])]
            for name, row in rows.items():
                count, *numbers = row.values()
                lines.append(f"{name:{width}}{count:16}" + "".join(f"{x:16.4f}" for x in numbers))
            lines.append("")
    return "\n".join(lines) + "\n"
