"""What pyproject.toml declares. ``make lowest`` runs these on the oldest versions too."""

import ast
import re
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scripts.lowest_versions import pins, requirements
from tests.common import ROOT, python

DECLARED = list(map(Requirement, requirements()))


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("optax", "0.2.7"),  # it sets an option that JAX 0.10 lacks
        ("flax", "0.12.1"),  # the bridge fails on it
        ("flax", "0.12.5"),  # it requires Optax 0.2.6
        ("pillow", "10.2.0"),  # it opens a 16-bit grey PNG in the mode I
        ("loky", "3.4.1"),  # it calls os.fork(), at which JAX warns of a deadlock
    ],
)
def test_a_version_that_does_not_work_is_not_allowed(name, version):
    assert any(each.name == name and version not in each.specifier for each in DECLARED)


def test_each_lower_bound_has_one_pin():
    bounds = {(each.name, s.version) for each in DECLARED for s in each.specifier if s.operator == ">="}
    assert sorted(f"{name}=={version}" for name, version in bounds) == pins()
    assert len(dict(bounds)) == len(bounds)


def wanted_modules(source):
    """The modules without which a test file skips something."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("importorskip"):
            yield node.args[0].value
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("skipif"):
            condition = ast.unparse(node.args[0])
            yield from re.findall(r"'([\w.]+)'", condition) if "find_spec" in condition else ()


def test_no_test_skips_for_want_of_a_package_that_no_extra_names():
    sources = [text for path in (ROOT / "tests").rglob("*.py") if "skip" in (text := path.read_text(encoding="utf-8"))]
    wanted = {module.partition(".")[0] for source in sources for module in wanted_modules(source)}
    assert {"resource", "keras"} <= wanted
    named = {canonicalize_name(each.name) for each in DECLARED}
    assert not {canonicalize_name(module) for module in wanted - sys.stdlib_module_names} - named


def test_a_worker_serves_a_scripts_function_without_a_warning():
    script = """
from gluonx import data, nd

nd.ones(1).wait_to_read()
loader = data.DataLoader(data.SimpleDataset([1, 2]).transform(lambda x: 2 * x), batch_size=2, num_workers=1)
print(next(iter(loader)).asnumpy().tolist())
"""
    done = python("-c", script)
    assert done.stdout.strip() == "[2, 4]" and "Warning" not in done.stderr
