"""A table with a row for each block, as text or in a notebook."""

from __future__ import annotations

import html
import sys
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from ..memory import aligned


class Row(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def depth(self) -> int: ...

    def cells(self) -> tuple[str, ...]: ...


R = TypeVar("R", bound=Row)


def printable(name: str) -> str:
    """``name`` with escapes for line breaks and other control characters."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)


class Table(Generic[R]):
    """The rows under a subclass's header, the network's own first, and then lines of totals."""

    _header: ClassVar[tuple[str, ...]]
    _sides: ClassVar[str]  # "<" or ">" for each column

    def __init__(self, rows: Sequence[R], totals: Sequence[str]) -> None:
        self._rows, self._totals = rows, totals
        self._shown_in: Any = None

    def __str__(self) -> str:
        header, *lines = aligned([self._header, *(row.cells() for row in self._rows)], self._sides)
        return "\n".join([header, "-" * len(header), *lines, "-" * len(header), *self._totals])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {printable(self._rows[0].path)}>"

    def _show(self) -> None:
        if (cell := _running_cell()) is None:
            print(self)
        else:
            self._ipython_display_()
            self._shown_in = cell

    def _ipython_display_(self) -> None:
        if self._shown_in != _running_cell():  # as a cell's last expression it would appear twice
            sys.modules["IPython.display"].display({"text/html": self._repr_html_(), "text/plain": str(self)}, raw=True)
        self._shown_in = None

    def _repr_html_(self) -> str:
        def line(cells: Sequence[str], tag: str, depth: int = 0) -> str:
            styles = [f"text-align:{'left' if side == '<' else 'right'};white-space:nowrap" for side in self._sides]
            styles[0] += f";padding-left:{depth + 0.5}em"
            pairs = zip(styles, map(html.escape, cells), strict=True)
            return "<tr>" + "".join(f'<{tag} style="{style}">{cell}</{tag}>' for style, cell in pairs) + "</tr>"

        body = "".join(line(row.cells(), "td", row.depth) for row in self._rows)
        totals = "<br>".join(map(html.escape, self._totals))
        return f"<table><thead>{line(self._header, 'th')}</thead><tbody>{body}</tbody></table><p>{totals}</p>"


def _running_cell() -> int | None:
    """The number of the notebook's cell that is running, or None outside a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell.execution_count if hasattr(shell, "kernel") else None  # type: ignore[union-attr]
