"""What a fit measured in each epoch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..._errors import UsageError
from ..._extras import require
from ._sweep import TRAINING, VALIDATION, bare

EPOCH, BATCHES, RATE, SECONDS, SPEED = "epoch", "batches", "learning rate", "seconds", "samples/s"
_NOT_METRICS = (EPOCH, BATCHES, RATE, SECONDS, SPEED)


class History(Mapping[str, list[float]]):
    """For each name, a list with a value for each epoch. An epoch without that value, as of validation, has NaN.

    The names are those of the metrics, and ``"epoch"``, ``"batches"`` (so far), ``"learning rate"`` (as the epoch
    began), ``"seconds"`` and ``"samples/s"``. ``"training loss"`` and ``"validation loss"`` work whatever the loss's
    metric is called. ``rows`` has the same values as a dict for each epoch.
    """

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self._aliases: dict[str, str] = {}

    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __getitem__(self, name: str) -> list[float]:
        key = next((key for key in (name, self._aliases.get(name)) if any(key in row for row in self.rows)), None)
        if key is None:
            raise KeyError(f"The history has no {name!r}. It has {self._names()}.")
        return [row.get(key, math.nan) for row in self.rows]

    def __repr__(self) -> str:
        return f"<History of {len(self.rows)} epochs: {', '.join(self)}>"

    def plot(self, path: Any = None, names: str | Sequence[str] | None = None) -> Any:
        """Draw a panel for each metric, with training and validation together, and return the Matplotlib figure.

        Args:
            path: A file to save the picture to. Without one, the figure is pyplot's, so ``plt.show()`` shows it.
            names: What to draw, such as ``["accuracy", "learning rate"]``. By default, every metric.
        """
        panels = self._panels([names] if isinstance(names, str) else names)
        columns = 2 if len(panels) == 4 else min(len(panels), 3)
        lines = math.ceil(len(panels) / columns)
        module = require("matplotlib.pyplot" if path is None else "matplotlib.figure", "plot", "plotting a history")
        figure = (module.figure if path is None else module.Figure)(
            figsize=(4.4 * columns, 3.3 * lines), layout="constrained"
        )
        for number, (title, keys) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(lines, columns, number, xlabel=EPOCH)
            axes.set_title(title, parse_math=False, usetex=False)
            for key in keys:
                points = [(row[EPOCH], row[key]) for row in self.rows if key in row]
                phase, colour = (VALIDATION, "C1") if VALIDATION in key else (TRAINING, "C0")
                marker = "o" if len(points) <= 40 else None
                axes.plot(*zip(*points, strict=True), label=phase, color=colour, marker=marker, markersize=3.5)
            axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
            axes.grid(alpha=0.3)
            if title not in _NOT_METRICS:
                axes.legend()
        if path is not None:
            figure.savefig(path)
        return figure

    def _panels(self, wanted: Sequence[str] | None) -> dict[str, list[str]]:
        titles = {key: "loss" if key in self._aliases.values() else bare(key) for key in self}
        if wanted is None:
            keys = sorted((key for key in titles if key not in _NOT_METRICS), key=lambda key: titles[key] != "loss")
        else:
            keys = []
            for name in wanted:
                if not (found := [key for key in titles if self._aliases.get(name, name) in (key, titles[key])]):
                    raise UsageError(f"The history has no {name!r} to plot. It has {list(self)}.")
                keys += found
        if not keys:
            raise UsageError("There is nothing to plot: the history has no finished epoch, or names is empty.")
        return {titles[key]: [each for each in dict.fromkeys(keys) if titles[each] == titles[key]] for key in keys}
