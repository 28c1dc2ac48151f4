"""The interpreter that does the CPU rewrite: it runs each equation of a jaxpr by a rule, or as it is."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Container, Sequence
from typing import TypeAlias, TypeVar, cast

import jax
from jax import lax
from jax.extend import core

from .._jaxprs import Atom, opened, part_of, uses_primitive, variables
from .._scopes import scopes_like
from .._vjp import scatter
from ._convolution import convolution
from ._layout import LAYOUT_RULES, Operand, is_permuted, plain

R = TypeVar("R")
# Takes the jaxpr of a nested `jit`, and returns its rewritten function under a `jit` again.
Jitted: TypeAlias = Callable[[core.ClosedJaxpr], Callable[..., list[Operand]]]

_CONVOLUTION = "conv_general_dilated"
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call")
_LOOPS = {"scan": ("jaxpr",), "while": ("cond_jaxpr", "body_jaxpr")}
_convolves = uses_primitive(_CONVOLUTION)
has_cpu_rules = uses_primitive(_CONVOLUTION, "optimization_barrier")


def _evaluate(
    closed: core.ClosedJaxpr | core.Jaxpr, values: Sequence[Operand], jitted: Jitted, final: Container[core.Var] = ()
) -> list[Operand]:
    """The results of a jaxpr. The caller will put those that are in ``final`` in the default layout."""
    jaxpr, constants = opened(closed)
    known: dict[core.Var, Operand] = {**constants}
    known.update(zip(jaxpr.invars, values, strict=True))

    def read(atoms: Sequence[Atom]) -> list[Operand]:
        return [atom.val if isinstance(atom, core.Literal) else known[atom] for atom in atoms]

    # JAX reverses a kernel for the input's gradient, and oneDNN wants it as it was.
    unreversed: dict[tuple[object, ...], Operand] = {}
    for eqn in jaxpr.eqns:
        operands, results = read(eqn.invars), None
        if eqn.primitive.name == "rev":
            unreversed[eqn.outvars[0], *eqn.params["dimensions"]] = operands[0]
        if eqn.primitive.name == _CONVOLUTION:
            unflipped = unreversed.get((*variables(eqn.invars[1:]), *eqn.params["dimension_numbers"].rhs_spec[2:]))
            with scopes_like(eqn):
                results = convolution(eqn, operands[0], operands[1], unflipped, eqn.outvars[0] in final)
        elif any(map(is_permuted, operands)) or has_cpu_rules(eqn):
            with scopes_like(eqn):
                results = _by_rule(eqn, operands, jitted)
        if results is None:
            inputs = variables(eqn.invars)
            results = core.jaxpr_as_fun(part_of(jaxpr, [eqn], inputs, eqn.outvars))(*map(plain, read(inputs)))
        known.update(zip(eqn.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _behind_barrier(operands: list[Operand]) -> list[Operand]:
    """In a ``shard_map``, one barrier would make each operand vary as any does. So each kind has its own."""
    leaves, tree = jax.tree.flatten(operands)
    kinds = [jax.typeof(leaf).manual_axis_type.varying for leaf in leaves]
    for kind in dict.fromkeys(kinds):
        mask = [each == kind for each in kinds]
        leaves = scatter(leaves, mask, lax.optimization_barrier(list(itertools.compress(leaves, mask))))
    return jax.tree.unflatten(tree, leaves)


def _by_rule(eqn: core.JaxprEqn, operands: list[Operand], jitted: Jitted) -> Sequence[Operand] | None:
    """The results of an equation, or None if no rule applies to it."""
    name, params = eqn.primitive.name, eqn.params

    def with_plain_results(inner: core.ClosedJaxpr | core.Jaxpr) -> Callable[..., tuple[jax.Array, ...]]:
        return lambda *values: tuple(map(plain, _evaluate(inner, values, jitted)))

    if name in LAYOUT_RULES:
        return LAYOUT_RULES[name](eqn, *operands)
    if name == "jit":
        return jitted(params["jaxpr"])(*operands)
    if name in _CALLS:
        return _evaluate(params["call_jaxpr"], operands, jitted)
    if name == "optimization_barrier":
        return lax.optimization_barrier(operands)
    if "prevent_cse" in params:  # a checkpoint: after differentiation, all that it adds is a barrier
        recomputes = params["differentiated"] and params["prevent_cse"]
        return _evaluate(params["jaxpr"], _behind_barrier(operands) if recomputes else operands, jitted)
    if name == "cond":
        return lax.switch(operands[0], [with_plain_results(branch) for branch in params["branches"]], *operands[1:])
    if name in _LOOPS and _convolves(eqn):
        bodies = {
            key: jax.make_jaxpr(with_plain_results(params[key]))(*(var.aval for var in opened(params[key])[0].invars))
            for key in _LOOPS[name]
        }
        if not any(body.consts for body in bodies.values()):  # a loop's body may have none
            return eqn.primitive.bind(*map(plain, operands), **params | bodies)
    if name == "shard_map":
        options = {key: params[key] for key in ("mesh", "in_specs", "out_specs", "check_vma")}
        return jax.shard_map(with_plain_results(params["jaxpr"]), **options)(*map(plain, operands))
    return None


def rewritten(function: Callable[..., R], any_layout: int | None = None) -> Callable[..., R]:
    """``function`` with the CPU rewrite, for a ``jit`` that nothing will differentiate. Arguments may be ``Permuted``.

    Results are in the default layout. If they are a tuple, its item at ``any_layout`` may hold ``Permuted`` values
    instead, which is how residuals reach the backward pass without two transposes.
    """

    @functools.wraps(function)
    def run(*arguments: object) -> R:
        leaves, tree = jax.tree.flatten(arguments, is_leaf=is_permuted)
        types = [jax.ShapeDtypeStruct(each.shape, each.dtype) if is_permuted(each) else each for each in leaves]
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*jax.tree.unflatten(tree, types))
        if not any(map(is_permuted, leaves)) and not any(map(has_cpu_rules, closed.jaxpr.eqns)):
            return jax.tree.unflatten(jax.tree.structure(shapes), core.jaxpr_as_fun(closed)(*leaves))

        @functools.cache  # so that layers of one kind and shape are traced and lowered once
        def jitted(inner: core.ClosedJaxpr) -> Callable[..., list[Operand]]:
            return jax.jit(lambda *values: _evaluate(inner, values, jitted))

        outputs = jax.tree.unflatten(jax.tree.structure(shapes), closed.jaxpr.outvars)
        final = outputs if any_layout is None else [*outputs[:any_layout], *outputs[any_layout + 1 :]]
        values = _evaluate(closed, leaves, jitted, set(variables(jax.tree.leaves(final))))
        results = jax.tree.unflatten(jax.tree.structure(shapes), values)
        if any_layout is None:
            return jax.tree.map(plain, results, is_leaf=is_permuted)
        parts = (
            part if position == any_layout else jax.tree.map(plain, part, is_leaf=is_permuted)
            for position, part in enumerate(results)
        )
        return cast(R, tuple(parts))

    return run
