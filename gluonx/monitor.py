"""Statistics of the arrays inside a Module or an Executor."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable
from typing import Any

from .base import _as_list
from .executor import Executor
from .nd import NDArray

__all__ = ["Monitor"]


def _root_mean_square(x: Any) -> NDArray:
    return x.astype("float32").norm() / math.sqrt(x.size)


class Monitor:
    """Gathers a statistic of outputs, arguments and auxiliary states at every ``interval``-th batch.

    Give it to ``fit``, or install it and put ``tic`` and ``toc`` around each batch. Those batches run node by node.

    Args:
        stat_func: Gives an array, or a list of them, for an array. By default, its root mean square.
        pattern: A regular expression for the start of the names to watch.
        sort: Whether to list by name, and not in the order of computation.
        monitor_all: Whether to watch each node's inputs too.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[NDArray], Any] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        self.interval, self.sort, self.monitor_all = interval, sort, monitor_all
        self.stat_func = stat_func or _root_mean_square
        self.re_prog = re.compile(pattern)
        self.activated, self.step = False, 0
        self.queue: list[tuple[int, str, Any]] = []
        self.exes: list[Executor] = []

    def stat_helper(self, name: str, array: NDArray) -> None:
        """Note one array's statistic, if its name matches."""
        if self.activated and self.re_prog.match(name):
            self.queue.append((self.step, name, self.stat_func(array)))

    def install(self, exe: Executor) -> None:
        """Watch one more executor."""
        self.exes.append(exe)
        self._switch(self.activated)

    def _switch(self, is_on: bool) -> None:
        self.activated = is_on
        for exe in self.exes:
            exe.set_monitor_callback(self.stat_helper if is_on else None, self.monitor_all)

    def tic(self) -> None:
        """Start a batch."""
        if self.step % self.interval == 0:
            self.queue = []
            self._switch(True)
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """End a batch. Gives its number, a name and the statistic as text for each array, if it was watched."""
        for exe in self.exes if self.activated else ():
            for name, array in (exe.arg_dict | exe.aux_dict).items():
                self.stat_helper(name, array)
        self._switch(False)
        found, self.queue = sorted(self.queue, key=lambda each: each[1]) if self.sort else self.queue, []
        return [
            (step, name, "".join(f"{x.asscalar() if x.shape == (1,) else x.asnumpy()!s}\t" for x in _as_list(value)))
            for step, name, value in found
        ]

    def toc_print(self) -> None:
        """``toc``, to the root logger."""
        for row in self.toc():
            logging.info("Batch: %7d %-30s %s", *row)
