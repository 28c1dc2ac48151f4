import ast
import doctest
import re

import pytest

import gluonx as mx
from tests.common import ROOT

PAGES = [
    path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))) if "```python" in path.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_code_on_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert blocks
    exec(compile("\n".join(blocks), page.name, "exec"), {"__name__": page.stem})


WITH_EXAMPLES = [
    path for path in sorted((ROOT / "gluonx").rglob("*.py")) if re.search(r"^ *>>> ", path.read_text(), re.MULTILINE)
]


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_the_examples_in_docstrings_give_what_they_show(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Read from the source, since doctest's finder passes over classes that have been given their public path.
    names = {"mx": mx, "autograd": mx.autograd, "gluon": mx.gluon, "nd": mx.nd, "nn": mx.nn}
    runner = doctest.DocTestRunner(verbose=False)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)) and (text := ast.get_docstring(node)):
            name, line = getattr(node, "name", path.stem), node.body[0].lineno - 1
            runner.run(doctest.DocTestParser().get_doctest(text, {"__name__": name, **names}, name, str(path), line))
    assert runner.tries and not runner.failures
