"""The files of one check, and the names that they import from each other."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._findings import Finding, Kind
from ._reader import Reader
from ._sources import parse
from ._values import ALIAS, ROOT, Foreign, Own, Values, attribute

# How long a chain of files that import each other is followed from its start.
_DEEPEST = 50
_UNRELATED = ("cv2", "jax", "keras", "numpy", "pandas", "scipy", "sklearn", "tensorflow", "torch")


class Project:
    """Reads each file once: when its turn comes, or when another imports it."""

    def __init__(self, files: Sequence[str]) -> None:
        self.defined: set[str] = set()  # the names of its functions and methods, but for those that override gluonx's
        self._files = {os.path.abspath(file): file for file in files}
        self._folders = {str(folder) for path in self._files for folder in Path(path).parents}
        self._modules: dict[str, Own] = {}
        self._found: dict[str, list[Finding]] = {}
        self._guesses: list[tuple[str, Finding]] = []
        self._uses_mxnet = False
        self._depth = 0

    def findings(self) -> list[Finding]:
        """All findings, in the order of the files and their lines."""
        for path in self._files:
            self._module(path)
        for name, finding in self._guesses:
            if self._uses_mxnet and name not in self.defined:
                self._found[finding.file].append(finding)
        ordered = (sorted(dict.fromkeys(self._found[file]), key=lambda x: x[:4]) for file in self._files.values())
        return [finding for findings in ordered for finding in findings]

    def _module(self, path: str) -> Own:
        if path in self._modules:
            return self._modules[path]
        module = Own({}, folder=os.path.dirname(path) if os.path.basename(path) == "__init__.py" else None)
        if path not in self._files or self._depth > _DEEPEST:
            return module
        self._modules[path], file = module, self._files[path]
        trees, problems = parse(file)
        reader = Reader(self, file, module)
        self._depth += 1
        try:
            reader.read(trees)
        except RecursionError:
            problems.append(Finding(file, reader.cell, 1, "", Kind.UNREAD, "It is nested too deeply."))
        self._depth -= 1
        self._found[file] = problems + reader.findings
        self._guesses += reader.guesses
        return module

    def _inside(self, folder: str, name: str) -> Values:
        path = os.path.join(folder, name)
        if f"{path}.py" in self._files:
            return (self._module(f"{path}.py"),)
        return (self._module(os.path.join(path, "__init__.py")),) if path in self._folders else ()

    def attribute(self, value: Any, name: str, as_module: bool = False) -> Values:
        """What ``value.name`` is, where ``value`` may be a package of the project."""
        if isinstance(value, Own) and value.folder is not None and (as_module or name not in value.names):
            return self._inside(value.folder, name)
        return attribute(value, name, as_module)

    def imported(self, file: str, dotted: str, level: int = 0) -> Values:
        """The module that ``file`` imports by this name, after ``level`` dots."""
        folders, names = list(map(str, Path(os.path.abspath(file)).parents)), dotted.split(".") if dotted else []
        values: Values
        if level:
            values = tuple(self._module(os.path.join(folder, "__init__.py")) for folder in folders[level - 1 : level])
        elif not names:
            return ()
        elif (top := names.pop(0)) in ("mxnet", "gluonx"):
            self._uses_mxnet, values = True, (ALIAS if top == "mxnet" else ROOT,)
        else:
            # A package's folder is on no search path, so its modules hide no library of their name.
            roots = (folder for folder in folders if os.path.join(folder, "__init__.py") not in self._files)
            library = Foreign(top in _UNRELATED)
            values = next(filter(None, (self._inside(folder, top) for folder in roots)), (library,))
        for name in names:
            values = tuple(found for value in values for found in self.attribute(value, name, as_module=True))
        return values
