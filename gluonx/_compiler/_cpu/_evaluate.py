"""Running a jaxpr again, equation by equation, with the CPU's rules."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax
from jax.extend import core

from .._jaxprs import as_function, opened, search_for, variables
from ._convolution import convolution
from ._layout import LAYOUT_RULES, Permuted, plain

_CONVOLUTION = "conv_general_dilated"
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call")
has_cpu_rules = search_for(_CONVOLUTION, "optimization_barrier")


def _is_permuted(value: Any) -> bool:
    return isinstance(value, Permuted)


def _evaluate(closed: Any, values: Sequence[Any], jitted: Callable[[Any], Any]) -> list[Any]:
    jaxpr, known = opened(closed)
    known.update(zip(jaxpr.invars, values, strict=True))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if isinstance(atom, core.Literal) else known[atom] for atom in atoms]

    for eqn in jaxpr.eqns:
        operands = read(eqn.invars)
        results = _by_rule(eqn, operands, jitted) if any(map(_is_permuted, operands)) or has_cpu_rules(eqn) else None
        if results is None:
            inputs = variables(eqn.invars)
            results = as_function(jaxpr, [eqn], inputs, eqn.outvars)(*map(plain, read(inputs)))
        known.update(zip(eqn.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _by_rule(eqn: Any, operands: list[Any], jitted: Callable[[Any], Any]) -> Sequence[Any] | None:
    name, params = eqn.primitive.name, eqn.params

    def in_usual_order(inner: Any) -> Callable[..., tuple[Any, ...]]:
        return lambda *values: tuple(map(plain, _evaluate(inner, values, jitted)))

    if name == _CONVOLUTION:
        return convolution(eqn, *operands)
    if name in LAYOUT_RULES:
        return LAYOUT_RULES[name](eqn, *operands)
    if name == "jit":
        return jitted(params["jaxpr"])(*operands)
    if name in _CALLS:
        return _evaluate(params["call_jaxpr"], operands, jitted)
    if name == "optimization_barrier":
        return lax.optimization_barrier(operands)
    if "prevent_cse" in params:  # a checkpoint, of which only the barrier is left to do
        fenced = params["differentiated"] and params["prevent_cse"]
        return _evaluate(params["jaxpr"], lax.optimization_barrier(operands) if fenced else operands, jitted)
    if name == "cond":
        return lax.switch(operands[0], [in_usual_order(branch) for branch in params["branches"]], *operands[1:])
    if name == "shard_map":
        options = {key: params[key] for key in ("mesh", "in_specs", "out_specs", "check_vma")}
        return jax.shard_map(in_usual_order(params["jaxpr"]), **options)(*map(plain, operands))
    return None


def rewritten(function: Callable[..., Any], unordered: int | None = None) -> Callable[..., Any]:
    """``function`` for a ``jit`` that nothing will differentiate. Its arguments may be ``Permuted``.

    Its results are in the usual order, except that those in its item ``unordered`` may be ``Permuted``.
    """

    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        leaves, tree = jax.tree.flatten(arguments, is_leaf=_is_permuted)
        types = [jax.ShapeDtypeStruct(each.shape, each.dtype) if _is_permuted(each) else each for each in leaves]
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*jax.tree.unflatten(tree, types))
        if not any(map(_is_permuted, leaves)) and not any(map(has_cpu_rules, closed.jaxpr.eqns)):
            return jax.tree.unflatten(jax.tree.structure(shapes), core.jaxpr_as_fun(closed)(*leaves))

        @functools.cache  # so that layers of one kind and shape are traced and lowered once
        def jitted(inner: Any) -> Any:
            return jax.jit(lambda *values: _evaluate(inner, values, jitted))

        results = jax.tree.unflatten(jax.tree.structure(shapes), _evaluate(closed, leaves, jitted))
        if unordered is None:
            return jax.tree.map(plain, results, is_leaf=_is_permuted)
        return tuple(
            part if position == unordered else jax.tree.map(plain, part, is_leaf=_is_permuted)
            for position, part in enumerate(results)
        )

    return run
