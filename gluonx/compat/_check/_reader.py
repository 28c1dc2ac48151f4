"""Following the names of one file from its imports to their uses."""

from __future__ import annotations

import ast
import contextlib
from collections import ChainMap, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ... import nd
from . import _differences
from ._differences import UNKNOWN
from ._findings import Finding, Kind
from ._values import (
    Absent,
    Constant,
    Foreign,
    Instance,
    Live,
    Own,
    Values,
    attribute,
    distinctive_methods,
    result_of,
    star_names,
)

if TYPE_CHECKING:
    from ._project import Project

_Scope = ChainMap[str, Values]
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_GUARDS = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception"}
# Bounds on what is remembered of one name or class, which keep the time linear.
_MOST_VALUES = _MOST_PARENTS = 16


def _union(groups: Iterable[Values]) -> Values:
    values = dict.fromkeys(value for group in groups for value in group)
    return tuple(sorted(values, key=lambda value: isinstance(value, Constant)))[:_MOST_VALUES]


class Reader(ast.NodeVisitor):
    """Visits statements in order, and gives each expression's ``Values``.

    A function's body is read after the scope around it, whose names it then sees as they end up.
    ``guesses`` are the findings that rest on the name of a method or of ``F`` alone, with that name.
    """

    def __init__(self, project: Project, file: str, module: Own) -> None:
        self.project, self.file, self.module = project, file, module
        self.findings: list[Finding] = []
        self.guesses: list[tuple[str, Finding]] = []
        self.scope: _Scope = ChainMap(module.names)
        self.closure = self.scope  # what a function that is defined here sees, which leaves out a class's names
        self.bodies: deque[tuple[_Function, dict[str, Any]]] = deque()
        self.cell = 0
        self.owner: Own | None = None  # the class whose body this is
        self.instance: Instance | None = None  # the `self` of the method that this is
        self.globals: set[str] = set()
        self.is_guarded = False
        self.guess: str | None = None
        self.patched: set[str] = set()

    def read(self, trees: Sequence[tuple[int, ast.Module]]) -> None:
        """Read a file's cells, and then its functions."""
        for cell, tree in trees:
            self.cell = cell
            self._run(tree.body)
        while self.bodies:
            function, state = self.bodies.popleft()
            vars(self).update(state, globals=set(), owner=None)
            self._run(function.body if isinstance(function.body, list) else [function.body])

    @contextlib.contextmanager
    def _with(self, **state: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        yield
        vars(self).update(before)

    def _run(self, nodes: Iterable[ast.AST | None]) -> Values:
        return _union([self.visit(node) or () for node in nodes if node is not None])

    def generic_visit(self, node: ast.AST) -> Values:
        for child in ast.iter_child_nodes(node):
            self.visit(child)
        return ()

    # Reporting

    def _report(self, line: int, name: str, kind: Kind, text: str, guess: str | None = None) -> None:
        finding = Finding(self.file, self.cell, line, name, kind, text)
        if guess := guess or self.guess:
            self.guesses.append((guess, finding))
        else:
            self.findings.append(finding)

    def _unguarded(self, values: Values) -> Values:
        """Code that is ready for the absence of a name that MXNet 1.9.1 lacks too runs as it did there."""
        return tuple(x for x in values if not (self.is_guarded and isinstance(x, Absent) and x.listed is None))

    def _use(self, line: int, values: Values, is_import: bool = False) -> Values:
        values = self._unguarded(values)
        for value in values:
            if isinstance(value, Absent):
                if value.path not in self.patched:
                    self._report(line, value.path, Kind.LACKING, value.advice, "F" if value.is_guess else None)
            elif isinstance(value, Live) and not is_import:
                for rule in _differences.about_name(value):
                    self._report(line, value.path, rule.kind, rule.text, "F" if value.is_guess else None)
        return values

    # Names

    def _bind(self, name: str, values: Values) -> None:
        if name in self.globals:
            self.module.names[name] = _union([self.module.names.get(name, ()), values])
        self.scope[name] = values

    def _assign(self, target: ast.expr, values: Values) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, values)
        elif isinstance(target, ast.Attribute):
            for home in self.visit(target.value):
                if isinstance(home, Instance) and home.own is not None:
                    home.own.names[target.attr] = _union([home.own.names.get(target.attr, ()), values])
                elif isinstance(home, Live):
                    self.patched.add(f"{home.path}.{target.attr}")
        else:
            self.visit(target)

    def _look_up(self, node: ast.expr) -> Values:
        """``visit`` without a report, as only the whole of a dotted name gets one."""
        if isinstance(node, ast.Name):
            return self.scope.get(node.id, ())
        if not isinstance(node, ast.Attribute):
            # What this gives has been reported.
            return tuple(Foreign() if isinstance(value, Absent) else value for value in self.visit(node))
        return _union(self.project.attribute(home, node.attr) for home in self._look_up(node.value))

    def visit_Name(self, node: ast.Name) -> Values:
        if isinstance(node.ctx, ast.Load):
            return self._use(node.lineno, self._look_up(node))
        self._bind(node.id, ())
        return ()

    def visit_Attribute(self, node: ast.Attribute) -> Values:
        if not isinstance(node.ctx, ast.Load):
            self._assign(node, ())
            return ()
        return self._use(node.end_lineno or node.lineno, self._look_up(node))

    def visit_Constant(self, node: ast.Constant) -> Values:
        return (Constant(node.value),)

    def visit_Assign(self, node: ast.Assign) -> None:
        [target, *others], value = node.targets, node.value
        if not others and isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):  # noqa: SIM102
            if len(target.elts) == len(value.elts):
                for each, values in zip(target.elts, list(map(self.visit, value.elts)), strict=True):
                    self._assign(each, values)
                return
        values = self.visit(value)
        for each in node.targets:
            self._assign(each, values)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self.visit(node.annotation)
        if node.value is not None:
            self._assign(node.target, self.visit(node.value))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Values:
        values = self.visit(node.value)
        self._assign(node.target, values)
        return values

    def visit_Global(self, node: ast.Global) -> None:
        self.globals.update(node.names)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            values = self._use(alias.lineno, self.project.imported(self.file, alias.name), is_import=True)
            top = alias.name.partition(".")[0]
            self._bind(alias.asname or top, values if alias.asname else self.project.imported(self.file, top))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        homes = self.project.imported(self.file, node.module or "", node.level)
        for alias in node.names:
            names = [alias.name] if alias.name != "*" else [name for home in homes for name in star_names(home)]
            for name in names:
                values = _union(self.project.attribute(home, name) for home in homes)
                self._bind(alias.asname or name, self._unguarded(values))
            if not any(isinstance(home, Own) for home in homes):  # which has its own report
                used = homes if alias.name == "*" else self.scope[alias.asname or alias.name]
                self._use(alias.lineno, used, is_import=True)

    # Branches

    def _either(self, *branches: Sequence[ast.AST]) -> None:
        """Afterwards a name may be what any of the branches made it."""
        layers: list[dict[str, Values]] = []
        for branch in branches:
            layers.append({})
            with self._with(scope=self.scope.new_child(layers[-1])):
                self._run(branch)
        for name in {name: None for layer in layers for name in layer}:
            self.scope[name] = _union(layer.get(name, self.scope.get(name, ())) for layer in layers)

    def visit_If(self, node: ast.If) -> None:
        branches, rest = [], [node]
        while len(rest) == 1 and isinstance(rest[0], ast.If):
            self.visit(rest[0].test)
            branches.append(rest[0].body)
            rest = rest[0].orelse  # type: ignore[assignment]
        tests = (getattr(each, "id", getattr(each, "attr", None)) for each in ast.walk(node.test))
        with self._with(is_guarded=self.is_guarded or not {"hasattr", "__version__"}.isdisjoint(tests)):
            self._either(*branches, rest)

    def visit_IfExp(self, node: ast.IfExp) -> Values:
        self.visit(node.test)
        return self._run([node.body, node.orelse])

    def visit_BoolOp(self, node: ast.BoolOp) -> Values:
        return self._run(node.values)

    def visit_For(self, node: ast.For | ast.AsyncFor) -> None:
        if isinstance(node.iter, (ast.Tuple, ast.List)):  # as in `for F in (mx.nd, mx.sym)`
            self._assign(node.target, self._run(node.iter.elts))
        else:
            self._run([node.iter, node.target])
        self._either([*node.body, *node.orelse], [])

    visit_AsyncFor = visit_For

    def visit_Try(self, node: ast.Try | ast.TryStar) -> None:
        caught = {getattr(x, "id", None) for each in node.handlers if each.type for x in ast.walk(each.type)}
        is_guard = not caught.isdisjoint(_GUARDS) or any(each.type is None for each in node.handlers)
        with self._with(is_guarded=self.is_guarded or is_guard):
            self._either([*node.body, *node.orelse], *([each] for each in node.handlers))
        self._run(node.finalbody)

    visit_TryStar = visit_Try

    def visit_ExceptHandler(self, node: ast.ExceptHandler | ast.MatchAs | ast.MatchStar) -> None:
        if node.name:
            self._bind(node.name, ())
        self.generic_visit(node)

    visit_MatchAs = visit_MatchStar = visit_ExceptHandler

    # Scopes

    def _comprehension(self, node: Any) -> Values:
        scope = self.scope.new_child()
        with self._with(scope=scope, closure=scope, globals=set()):
            for loop in node.generators:
                self._run([loop.iter, loop.target, *loop.ifs])
            self._run([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])
        return ()

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension

    def visit_Lambda(self, node: _Function) -> Values:
        spec, name = node.args, getattr(node, "name", "")
        ordered = [*spec.posonlyargs, *spec.args]
        names: dict[str, Values] = {x.arg: () for x in (spec.vararg, spec.kwarg) if x is not None}
        defaults = [*[None] * (len(ordered) - len(spec.defaults)), *spec.defaults, *spec.kw_defaults]
        for each, default in zip([*ordered, *spec.kwonlyargs], defaults, strict=True):
            given = [value for value in self._run([default]) if isinstance(value, (Live, Own))]
            declared = [found for value in self._run([each.annotation]) for found in self._result(value)]
            guessed = [Live("F", nd, is_guess=True)] if each.arg == "F" and not (given or declared) else []
            names[each.arg] = (*given, *declared, *guessed)
        instance = self.instance
        decorators = {getattr(each, "id", None) for each in getattr(node, "decorator_list", ())}
        if self.owner is not None and ordered and decorators.isdisjoint({"staticmethod", "classmethod"}):
            instance = Instance(self.owner.base, self.owner)
            names[ordered[0].arg] = (instance,)
        if name == "hybrid_forward" and len(ordered) > 1:
            names[ordered[1].arg] = (Live("F", nd),)
        scope = self.closure.new_child(names)
        state = {"scope": scope, "closure": scope, "cell": self.cell, "instance": instance, "is_guarded": False}
        # Other functions need the names that these set.
        is_early = name == "__init__" or (name and any(isinstance(each, ast.Global) for each in node.body))  # type: ignore[union-attr]
        (self.bodies.appendleft if is_early else self.bodies.append)((node, state))
        return ()

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._run([*node.decorator_list, node.returns])
        self.visit_Lambda(node)
        if self.owner is None or not hasattr(self.owner.base, node.name):
            self.project.defined.add(node.name)
        self._bind(node.name, ())

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._run([*node.decorator_list, *node.keywords])
        bases = self._run(node.bases)
        parents = [each for base in bases if isinstance(base, Own) for each in (base, *base.parents)]
        classes = [base.thing if isinstance(base, Live) else getattr(base, "base", None) for base in bases]
        own = Own({}, next((x for x in classes if isinstance(x, type)), None), tuple(parents[:_MOST_PARENTS]))
        with self._with(scope=self.scope.new_child(own.names), owner=own, globals=set()):
            self._run(node.body)
        self._bind(node.name, (own,))

    # Calls

    @staticmethod
    def _result(callee: Any) -> Values:
        if isinstance(callee, Own):
            return (Instance(callee.base, callee),)
        if isinstance(callee, Live):
            return result_of(callee.thing)
        return (Foreign(),) if callee == Foreign() or isinstance(callee, Absent) else ()

    def visit_Call(self, node: ast.Call) -> Values:
        function, guess = node.func, None
        if isinstance(function, ast.Attribute):
            homes = self._look_up(function.value)
            callees = _union(self.project.attribute(home, function.attr) for home in homes)
            is_foreign = homes and all(isinstance(home, Foreign) for home in homes)
            is_open = not is_foreign and all(isinstance(callee, Foreign) for callee in callees)
            if is_open and function.attr in distinctive_methods():
                guess, callees = function.attr, (distinctive_methods()[function.attr],)
            with self._with(guess=guess):
                self._use(function.end_lineno or node.lineno, callees)
        else:
            callees = self.visit(function)
        arguments = [(each, self.visit(each)) for each in node.args]
        keywords = [(each, self.visit(each.value)) for each in node.keywords]
        with self._with(guess=guess):
            for callee in callees:
                if isinstance(callee, Live) and callable(callee.thing):
                    self._check_call(callee, arguments, keywords)
        match function, arguments:
            case ast.Name("super"), _ if self.instance is not None and self.instance.own is not None:
                return (Instance(self.instance.cls, Own({}, parents=self.instance.own.parents)),)
            case ((ast.Name("import_module") | ast.Attribute(attr="import_module")), [(_, [Constant(str(name))])]):
                return self._use(node.lineno, self.project.imported(self.file, name), is_import=True)
            case ast.Name("getattr"), [(_, homes), (_, [Constant(str(name))])]:
                return self._use(node.lineno, _union(attribute(x, name) for x in homes if isinstance(x, Live)))
        return _union(map(self._result, callees))

    def _check_call(
        self, callee: Live, arguments: list[tuple[ast.expr, Values]], keywords: list[tuple[ast.keyword, Values]]
    ) -> None:
        guess = "F" if callee.is_guess else None

        def check(name: str, node: ast.expr, values: Values, line: int, refusal: Callable[[], str | None]) -> None:
            has_remarks = False
            for value in _literals(node, values):
                for kind, text in _differences.about_argument(callee, name, value):
                    shown = "..." if value is UNKNOWN or isinstance(value, dict) else repr(value)
                    self._report(line, f"{callee.path}({name}={shown})", kind, text, guess)
                    has_remarks = True
            if not has_remarks and not guess and not self.is_guarded and (advice := refusal()):
                self._report(line, f"{callee.path}({name}=...)", Kind.LACKING, advice)
            if name == "optimizer_params" and isinstance(node, ast.Dict):
                for key, item in zip(node.keys, node.values, strict=True):
                    if isinstance(key, ast.Constant):
                        check(str(key.value), item, (), key.lineno, lambda: None)

        for name, (node, values) in zip(_differences.positional_names(callee), arguments, strict=False):
            if isinstance(node, ast.Starred):
                break
            check(name, node, values, node.lineno, lambda: None)
        for keyword, values in keywords:
            if key := keyword.arg:
                check(key, keyword.value, values, keyword.lineno, partial(_differences.refuses_keyword, callee, key))


def _literals(node: ast.expr, values: Values) -> list[Any]:
    """The values that an argument may have."""
    if isinstance(node, (ast.Dict, ast.Constant)):
        with contextlib.suppress(ValueError, TypeError):
            found = ast.literal_eval(node)
            return [None if found == {"type": "none"} else found]
    return [value.value for value in values if isinstance(value, Constant)] or [UNKNOWN]
