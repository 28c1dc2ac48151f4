"""Finding a project's Python files and notebooks, and parsing them."""

from __future__ import annotations

import ast
import json
import os
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from ._findings import Finding, Kind

_NOT_THE_PROJECTS = ("site-packages", "dist-packages", "node_modules", "__pycache__", "__MACOSX")
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta", "bin/activate_this.py")
_PYTHON_CELL_MAGICS = ("time", "timeit", "capture", "prun", "debug", "python", "python3")
_TIMED_STATEMENT = re.compile(r"(\s*(?:[\w, ]+=\s*)?)%(?:time|timeit|prun)\s+(?:-[nrp]\s*\d+\s+|-[a-z]\s+)*(\S.*)")
_IPYTHON_LINE = re.compile(r"(\s*)(?:(?:[\w, ]+=\s*)?[!%]|\?|[\w.*]+\?+\s*$|(?:pip|conda|cd|ls|cat|mkdir|rm|cp|mv) )")


def _unread(file: str, cell: int, error: Exception) -> Finding:
    line = 1
    if isinstance(error, SyntaxError):
        line = max(error.lineno or 1, 1)
        text = f"It is not Python 3 ({error.msg}). Convert it if it is Python 2, and check again."
    elif isinstance(error, OSError):
        text = f"It cannot be read: {error.strerror or error}."
    elif isinstance(error, (RecursionError, MemoryError)):
        text = "It is nested too deeply."
    else:
        text = f"It is not {'a notebook' if file.lower().endswith('.ipynb') else 'Python source'}: {error}."
    return Finding(file, cell, line, "", Kind.UNREAD, text)


def find_files(paths: Sequence[str]) -> tuple[list[str], list[Finding]]:
    """The files to read, each once, and a finding for each folder that cannot be listed."""
    files: dict[str, str] = {}
    problems: list[Finding] = []
    visited: set[str] = set()

    def is_wanted(folder: str) -> bool:
        name = os.path.basename(folder)
        is_environment = any(os.path.exists(os.path.join(folder, mark)) for mark in _MARKS_OF_AN_ENVIRONMENT)
        return not (name.startswith(".") or name in _NOT_THE_PROJECTS or is_environment)

    def inside(top: str) -> Iterator[str]:
        for folder, folders, names in os.walk(
            top, onerror=lambda error: problems.append(_unread(error.filename, 0, error)), followlinks=True
        ):
            if os.path.realpath(folder) in visited:
                folders.clear()
                continue
            visited.add(os.path.realpath(folder))
            # Links come last, so that a file is reported under its own path.
            wanted = (name for name in folders if is_wanted(os.path.join(folder, name)))
            folders[:] = sorted(wanted, key=lambda name: (os.path.islink(os.path.join(folder, name)), name))
            for name in sorted(names):
                if name.lower().endswith((".py", ".ipynb")) and not name.startswith("."):
                    yield os.path.join(folder, name).removeprefix(f".{os.sep}")

    for path in paths:
        if not os.path.lexists(path):
            raise FileNotFoundError(f"there is no file or folder {path}")
        for file in inside(path) if os.path.isdir(path) else [path]:
            files.setdefault(os.path.realpath(file), file)
    if not files and not problems:
        raise FileNotFoundError(f"there is no .py or .ipynb file in {', '.join(paths)}")
    return list(files.values()), problems


def _parse(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # about the file's own escapes and the like
        return ast.parse(source)


def _parse_cell(source: str) -> ast.Module:
    """Only a line that Python rejects is taken for IPython's, so `%` in a string or an expression is left alone."""
    lines = re.split(r"\r\n?|\n", textwrap.dedent(source))
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    if magic := re.match(r"%%(\w+)", lines[first]):
        lines[first] = ""
        if magic[1] not in _PYTHON_CELL_MAGICS and not re.match(r"\s*%%(write)?file .*\.py\b", source):
            lines = []
    while True:
        try:
            return _parse("\n".join(lines))
        except SyntaxError as error:
            # The tokenizer may stumble on a shell command's later line, so look back to where that starts.
            at = min(error.lineno or 1, len(lines)) - 1
            while at and lines[at - 1].endswith("\\"):
                at -= 1
            if timed := _TIMED_STATEMENT.match(lines[at]):
                lines[at] = timed[1] + timed[2]
            elif command := _IPYTHON_LINE.match(lines[at]):
                end = next((end for end in range(at, len(lines)) if not lines[end].endswith("\\")), len(lines) - 1)
                lines[at : end + 1] = [f"{command[1]}pass", *[""] * (end - at)]
            else:
                raise


def _code_cells(data: bytes) -> list[tuple[int, str]]:
    notebook = json.loads(data)
    try:
        if str(notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")).lower()[:6] != "python":
            return []
        cells = [cell for sheet in notebook.get("worksheets", [notebook]) for cell in sheet["cells"]]
        code = [(number, cell) for number, cell in enumerate(cells, 1) if cell["cell_type"] == "code"]
        return [(number, "".join(cell["source" if "source" in cell else "input"])) for number, cell in code]
    except (AttributeError, KeyError, TypeError):
        raise ValueError("it has no list of cells with their source") from None


def parse(file: str) -> tuple[list[tuple[int, ast.Module]], list[Finding]]:
    """The trees of a file by cell number, and a finding for each part that cannot be parsed."""
    errors = (OSError, SyntaxError, ValueError, RecursionError, MemoryError)
    try:
        if os.path.exists(file) and not os.path.isfile(file):  # a pipe might never end
            raise OSError("it is not a regular file")
        data = Path(file).read_bytes()
        if not file.lower().endswith(".ipynb"):
            return [(0, _parse(data))], []
        cells = _code_cells(data)
    except errors as error:
        return [], [_unread(file, 0, error)]
    trees, problems = [], []
    for number, source in cells:
        try:
            trees.append((number, _parse_cell(source)))
        except errors as error:
            problems.append(_unread(file, number, error))
    return trees, problems
