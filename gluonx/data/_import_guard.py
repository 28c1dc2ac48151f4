"""Keeping the program's modules, which a worker runs again, from destroying files that the program has written."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

_CHANGING = {"os.remove": 1, "os.rmdir": 1, "os.truncate": 1, "shutil.rmtree": 1, "os.rename": 2}  # how many paths
_COMMANDS = {"os.system": 0, "subprocess.Popen": 1}  # which argument is the command
_DESTRUCTIVE = re.compile(r"\b(rm|mv|cp|rsync|truncate|tee)\b|>(?! *(/dev/null|&))")


class ImportGuard:
    """Calls ``refuse``, which must raise, before a guarded import overwrites or removes a file that it did not make."""

    def __init__(self, refuse: Callable[[str], None]) -> None:
        self._refuse = refuse
        self._module: str | None = None
        self._made: set[str] = set()
        sys.addaudithook(self._audit)

    @contextlib.contextmanager
    def importing(self, module: str | None) -> Iterator[None]:
        """The import of one of the program's modules, or with None of a library, which is trusted."""
        outer, self._module = self._module, module
        try:
            yield
        finally:
            self._module = outer

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._module is None:
            return
        if event in _COMMANDS and _DESTRUCTIVE.search(str(arguments[_COMMANDS[event]])):
            self._refuse(f"the module {self._module}, whose import runs {arguments[_COMMANDS[event]]!r}")
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not arguments[2] & os.O_APPEND
        for given in arguments[: 1 if writes else _CHANGING.get(event, 0)]:
            path = "" if isinstance(given, int) else os.path.abspath(os.fsdecode(given))
            if not path or path in self._made or ".pyc" in os.path.basename(path):
                continue
            if os.path.isfile(path) or (not writes and os.path.lexists(path)):
                self._refuse(f"the module {self._module}, whose import would overwrite or remove '{path}'")
            self._made.add(path)
