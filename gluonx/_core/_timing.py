"""Where a profiler sees each kernel run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

# While a profiler runs, this holds its `timer(name, is_operator, run)`, which gives what `run()` does.
TIMERS: list[Callable[[str, bool, Callable[[], Any]], Any]] = []
