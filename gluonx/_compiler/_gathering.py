"""Running a differentiated program on weights that are sliced over the devices, with few of them whole at a time.

A weight is gathered when an equation needs it, and again if backward does. So is whatever is merely made from weights,
such as a 16-bit copy. A gradient is scattered as soon as it is complete. Barriers hold XLA to that order: a gather
waits for the input of the product before it, and so runs beside that product, and for the scatters before that one.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import jax
import numpy as np
from jax import lax
from jax.extend import core

from .._dtypes import HALVES
from ._checkpoint import is_checkpoint
from ._jaxprs import Atom, array_type, opened, part_of, size_of, variables

R = TypeVar("R")

_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_PRODUCTS = ("dot_general", "conv_general_dilated", "scan", "while", "cond")
# What is cheaper to do again on gathered weights, with scalars at most, than to keep.
_CHEAP = frozenset(
    "add broadcast_in_dim concatenate convert_element_type copy div mul neg pad reshape rev slice split squeeze "
    "stop_gradient sub transpose".split()
)


class Collectives(Protocol):
    """How one weight's slices become the whole, and how its gradients become a slice of their sum."""

    def gather(self, own: jax.Array) -> jax.Array: ...

    def scatter(self, whole: jax.Array) -> jax.Array: ...


class _Step(NamedTuple):
    """An equation on other variables than its own. With None, it is an optimization barrier."""

    eqn: core.JaxprEqn | None
    inputs: Sequence[Atom]
    outputs: Sequence[core.Var]


class _Weight(NamedTuple):
    """A weight that has not been gathered, and the dtype in which to send it."""

    key: int
    dtype: np.dtype


class _Made(NamedTuple):
    """Result ``position`` of a cheap equation on weights, which has not been computed."""

    eqn: core.JaxprEqn
    operands: Sequence[_Value]
    position: int


_Value: TypeAlias = jax.Array | _Weight | _Made


def _flatten(
    closed: core.ClosedJaxpr | core.Jaxpr, inputs: Sequence[Atom], steps: list[_Step], known: dict[core.Var, _Value]
) -> list[Atom]:
    """Add a jaxpr's equations to ``steps``, with its calls and checkpoints inlined. Gives its results."""
    jaxpr, constants = opened(closed)
    known.update(constants)
    names: dict[core.Var, Atom] = dict(zip(jaxpr.invars, inputs, strict=True))

    def renamed(atoms: Sequence[Atom]) -> list[Atom]:
        return [atom if isinstance(atom, core.Literal) else names.get(atom, atom) for atom in atoms]

    def added(eqn: core.JaxprEqn | None, operands: Sequence[Atom], like: Sequence[Atom]) -> Sequence[Atom]:
        steps.append(_Step(eqn, operands, [core.Var(atom.aval) for atom in like]))
        return steps[-1].outputs

    for eqn in jaxpr.eqns:
        name, operands = eqn.primitive.name, renamed(eqn.invars)
        results: Sequence[Atom]
        if name in _CALLS:
            results = _flatten(eqn.params[_CALLS[name]], operands, steps, known)
        elif is_checkpoint(eqn):
            recomputes = eqn.params["differentiated"] and eqn.params["prevent_cse"]
            results = _flatten(
                eqn.params["jaxpr"], added(None, operands, operands) if recomputes else operands, steps, known
            )
        else:
            results = added(None if name == "optimization_barrier" else eqn, operands, eqn.outvars)
        names.update(zip(eqn.outvars, results, strict=True))
    return renamed(jaxpr.outvars)


def _completions(steps: Sequence[_Step], gradients: Mapping[int, Atom], others: Sequence[Atom]) -> dict[core.Var, int]:
    """The variable that first holds each finished gradient. Only barriers stand between it and the program's end."""
    everywhere = itertools.chain(gradients.values(), others, *(step.inputs for step in steps))
    uses = Counter(atom for atom in everywhere if isinstance(atom, core.Var))
    found = {var: key for key, var in gradients.items() if isinstance(var, core.Var) and uses[var] == 1}
    for step in reversed(steps):
        for before, after in zip(step.inputs, step.outputs, strict=True) if step.eqn is None else ():
            if after in found and isinstance(before, core.Var) and uses[before] == 1:
                found[before] = found.pop(after)
    made = {var for step in steps for var in step.outputs}
    return {var: key for var, key in found.items() if var in made}


def _is_deferred(value: _Value) -> bool:
    return isinstance(value, _Weight | _Made)


def _run(eqn: core.JaxprEqn, operands: Sequence[jax.Array], whole: core.Jaxpr) -> list[jax.Array]:
    by_variable = {atom: x for atom, x in zip(eqn.invars, operands, strict=True) if isinstance(atom, core.Var)}
    return core.jaxpr_as_fun(part_of(whole, [eqn], variables(eqn.invars), eqn.outvars))(*by_variable.values())


class _Interpreter:
    def __init__(self, jaxpr: core.Jaxpr, slices: Mapping[int, jax.Array], ways: Mapping[int, Collectives]) -> None:
        self.jaxpr, self.slices, self.ways = jaxpr, slices, ways
        # A weight that is needed again soon, as a recurrent cell's is, stays whole. These are the latest, oldest first.
        self.recent: dict[_Weight, jax.Array] = {}
        self.room = 2 * max(size_of(var.aval) for var in jaxpr.invars)
        self.anchors: list[jax.Array] = []
        self.scattered: dict[int, jax.Array] = {}
        self.under_way: list[int] = []  # scattered since the latest product began
        self.due: list[int] = []  # scattered before that

    def step(self, eqn: core.JaxprEqn | None, operands: list[_Value]) -> Sequence[_Value]:
        present = {i: x for i, x in enumerate(operands) if not isinstance(x, _Weight | _Made)}
        if eqn is None:
            behind = lax.optimization_barrier(present)
            return [behind.get(i, x) for i, x in enumerate(operands)]
        name, has_weights = eqn.primitive.name, len(present) < len(operands)
        if has_weights and name in _CHEAP and not any(array_type(eqn.invars[i]).ndim for i in present):
            first, dtype = operands[0], array_type(eqn.outvars[0]).dtype
            is_cast = name == "convert_element_type" and dtype in HALVES and not eqn.params["weak_type"]
            if is_cast and isinstance(first, _Weight) and first.dtype not in HALVES:
                return [_Weight(first.key, dtype)]
            return [_Made(eqn, operands, position) for position in range(len(eqn.outvars))]
        results = _run(eqn, [self.computed(x) for x in operands], self.jaxpr)
        if has_weights and name in _PRODUCTS:
            self.anchors = [x for i, x in present.items() if array_type(eqn.invars[i]).ndim]
            self.due, self.under_way = self.due + self.under_way, []
        return results

    def computed(self, value: _Value) -> jax.Array:
        if isinstance(value, _Made):
            return _run(value.eqn, [self.computed(x) for x in value.operands], self.jaxpr)[value.position]
        if not isinstance(value, _Weight):
            return value
        whole = self.recent[value] = self.recent.pop(value) if value in self.recent else self._gathered(value)
        while sum(map(size_of, self.recent.values())) > self.room:
            del self.recent[next(iter(self.recent))]
        return whole

    def _gathered(self, weight: _Weight) -> jax.Array:
        waiting = {key: self.scattered[key] for key in self.due}
        own, _, done = lax.optimization_barrier((self.slices[weight.key], self.anchors, waiting))
        self.scattered |= done
        self.due = []
        return self.ways[weight.key].gather(own.astype(weight.dtype))

    def scatter(self, key: int, gradient: _Value) -> jax.Array:
        self.scattered[key] = self.ways[key].scatter(self.computed(gradient))
        self.under_way.append(key)
        return self.scattered[key]


def with_gathered(
    function: Callable[[dict[int, jax.Array]], tuple[dict[int, jax.Array], R]],
    slices: Mapping[int, jax.Array],
    ways: Mapping[int, Collectives],
    start: Sequence[jax.Array],
) -> tuple[dict[int, jax.Array], R]:
    """Under a mapped function, ``function(whole weights)``, which gives some of their gradients and other results.

    The gradients come back as slices of their sum over the devices. The first gather waits for the values in ``start``.
    """
    examples = {key: ways[key].gather(own) for key, own in slices.items()}  # only their types are used
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(examples)
    steps: list[_Step] = []
    inputs = closed.jaxpr.invars
    known: dict[core.Var, _Value] = {
        var: _Weight(key, slices[key].dtype) for var, key in zip(inputs, sorted(slices), strict=True)
    }
    gradients, others = jax.tree.unflatten(jax.tree.structure(shapes), _flatten(closed, inputs, steps, known))
    completions = _completions(steps, gradients, jax.tree.leaves(others))
    interpreter = _Interpreter(closed.jaxpr, slices, ways)
    interpreter.anchors = list(start)

    def read(atoms: Sequence[Atom]) -> Iterator[_Value]:
        return (atom.val if isinstance(atom, core.Literal) else known[atom] for atom in atoms)

    def result(atom: Atom) -> jax.Array:
        return jax.numpy.asarray(interpreter.computed(*read([atom])), array_type(atom).dtype)

    for step in steps:
        for var, value in zip(step.outputs, interpreter.step(step.eqn, list(read(step.inputs))), strict=True):
            known[var] = interpreter.scatter(completions[var], value) if var in completions else value
    for key, atom in gradients.items():
        if key not in interpreter.scattered:
            interpreter.scatter(key, result(atom))
    return interpreter.scattered, jax.tree.map(result, others)
