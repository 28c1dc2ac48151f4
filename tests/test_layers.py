"""Imports follow the table of layers in docs/architecture.md."""

import ast
import graphlib
import importlib.util
import re
from collections import defaultdict

from tests.common import ROOT


def imports(walk=ast.walk):
    """Each source file with each dotted name that it imports, also inside functions."""
    for path in sorted((ROOT / "gluonx").rglob("*.py")):
        parts = path.relative_to(ROOT).with_suffix("").parts
        for node in walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                yield from ((parts, f"{module}.{alias.name}") for alias in node.names)


def is_module(parts):
    return ROOT.joinpath(*parts).is_dir() or ROOT.joinpath(*parts).with_suffix(".py").exists()


IMPORTS = list(imports())
TABLE = (ROOT / "docs/architecture.md").read_text().split("## Layers")[1].split("## ")[0]
ROWS = [re.findall(r"`(\w+)/?`", row) for row in re.findall(r"^\| (`.*?) \|", TABLE, re.MULTILINE)]
DEPTHS = {part: depth for depth, row in enumerate(ROWS) for part in row}


def uses():
    found = defaultdict(set)
    for (_, part, *_), name in IMPORTS:
        package, used, *_ = f"{name}.".split(".")
        if package == "gluonx" and part != "__init__" and used != part and used in DEPTHS:
            found[part].add(used)
    return found


def test_the_table_lists_every_part():
    parts = {path.relative_to(ROOT).with_suffix("").parts[1] for path in (ROOT / "gluonx").rglob("*.py")}
    assert parts - {"__init__"} == DEPTHS.keys()


def test_imports_point_down():
    assert [(part, used) for part, each in uses().items() for used in each if DEPTHS[used] < DEPTHS[part]] == []


def test_parts_form_no_cycle():
    order = list(graphlib.TopologicalSorter(uses()).static_order())
    assert order.index("_compiler") < order.index("_core") < order.index("_parallel") < order.index("block")
    assert order.index("ops") < order.index("nd") < order.index("block") < order.index("nn")


def run_time_nodes(node):
    """The nodes of a syntax tree, but for those under ``if TYPE_CHECKING``."""
    yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from run_time_nodes(child)


def module_graph(found):
    """For each module, those that it takes names from. A package stands for its ``__init__``."""
    graph = defaultdict(set)
    for importer, name in found:
        path = name.split(".")
        if path[0] == "gluonx":
            graph[".".join(importer).removesuffix(".__init__")].add(".".join(path if is_module(path) else path[:-1]))
    return graph


def cycle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_modules_form_no_cycle():
    found = list(imports(run_time_nodes))
    assert cycle_in(module_graph(found)) is None
    assert cycle_in(module_graph([*found, (("gluonx", "symbol", "_attention"), "gluonx.symbol")]))
    assert cycle_in(module_graph([*found, (("gluonx", "block", "_calls"), "gluonx.block._block.Block")]))


def test_a_package_is_reached_only_through_its_init():
    def trespasses(importer, name):
        path = name.split(".")
        # The package's own top-level modules are shared by all. Below them, a private module is for its neighbours.
        return path[0] == "gluonx" and any(
            part.startswith("_") and is_module(path[: depth + 1]) and tuple(path[:depth]) != importer[:depth]
            for depth, part in enumerate(path)
            if depth > 1
        )

    assert trespasses(("gluonx", "nn", "_basic"), "gluonx._core._tape.Node")
    assert not trespasses(("gluonx", "nn", "_basic"), "gluonx._core.Node")
    assert [("/".join(importer), name) for importer, name in IMPORTS if trespasses(importer, name)] == []


def test_the_threads_state_is_read_only_in_the_core():
    assert {parts[1] for parts, name in IMPORTS if name.endswith(".STATE")} == {"_core"}


def test_only_public_jax_is_imported_and_flax_only_by_the_bridge():
    assert [name for _, name in IMPORTS if re.match(r"(jax|jaxlib|flax|optax)\b.*\._", name)] == []
    assert {parts[1:3] for parts, name in IMPORTS if name.startswith("flax")} == {("contrib", "flax")}
