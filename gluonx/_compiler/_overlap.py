"""Placing collectives inside a differentiated program, so that they run beside its products.

A sliced weight is gathered when an equation needs it, and again if backward does. So is whatever is merely made from
weights, such as a 16-bit copy. Gradients are summed in buckets, in the order that backward finishes them.

Barriers hold XLA to that. A gather waits for the input of the product before the one that needs it. A product waits
for the sum of every bucket but the latest.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import jax
import numpy as np
from jax import lax
from jax.extend import core

from .._dtypes import HALVES
from ._checkpoint import is_checkpoint
from ._jaxprs import Atom, array_type, opened, part_of, size_of, variables

R = TypeVar("R")
ByKey: TypeAlias = dict[int, jax.Array]

_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_PRODUCTS = ("dot_general", "conv_general_dilated", "scan", "while", "cond")
# What is cheaper to do again on gathered weights, with scalars at most, than to keep.
_CHEAP = frozenset(
    "add broadcast_in_dim concatenate convert_element_type copy div mul neg pad reshape rev slice split squeeze "
    "stop_gradient sub transpose".split()
)
# A bucket is sent once it has this much, which keeps a link busy for far longer than its latency.
BUCKET_BYTES = 25 * 2**20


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
# In place of a gradient that is in a bucket, so that later barriers do not keep it.
_SENT = _Weight(-1, np.dtype(bool))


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


def _run(eqn: core.JaxprEqn, operands: Sequence[jax.Array], whole: core.Jaxpr) -> list[jax.Array]:
    by_variable = {atom: x for atom, x in zip(eqn.invars, operands, strict=True) if isinstance(atom, core.Var)}
    return core.jaxpr_as_fun(part_of(whole, [eqn], variables(eqn.invars), eqn.outvars))(*by_variable.values())


class _Weights:
    """Gathers the weights in ``slices``. Each gather waits for ``anchors``."""

    def __init__(self, jaxpr: core.Jaxpr, slices: ByKey, gather: Callable[[int, jax.Array], jax.Array]) -> None:
        self.jaxpr, self.slices, self.gather = jaxpr, slices, gather
        self.anchors: Sequence[jax.Array] = ()
        self.largest = max((size_of(var.aval) for var in jaxpr.invars), default=BUCKET_BYTES)
        # A weight that is needed again soon, as a recurrent cell's is, stays whole. These are the latest, oldest first.
        self.recent: dict[_Weight, jax.Array] = {}

    def computed(self, value: _Value) -> jax.Array:
        if isinstance(value, _Made):
            return _run(value.eqn, list(map(self.computed, value.operands)), self.jaxpr)[value.position]
        if not isinstance(value, _Weight):
            return value
        whole = self.recent[value] = self.recent.pop(value) if value in self.recent else self._gathered(value)
        while sum(map(size_of, self.recent.values())) > 2 * self.largest:
            del self.recent[next(iter(self.recent))]
        return whole

    def _gathered(self, weight: _Weight) -> jax.Array:
        own, _ = lax.optimization_barrier((self.slices[weight.key], self.anchors))
        return self.gather(weight.key, own.astype(weight.dtype))


class _Buckets:
    """Sums gradients with ``reduce``, once they amount to ``size`` bytes."""

    def __init__(self, reduce: Callable[[ByKey], ByKey], size: int) -> None:
        self.reduce, self.size = reduce, size
        self.own: ByKey = {}
        self.sums: ByKey = {}
        self._filling: list[int] = []
        self._latest: list[int] = []
        self._due: list[int] = []

    def add(self, key: int, gradient: jax.Array) -> None:
        self.own[key] = gradient
        self._filling.append(key)
        if sum(size_of(self.own[each]) for each in self._filling) >= self.size:
            self.send()

    def send(self) -> None:
        # Without this, XLA would merge two buckets, and wait for both.
        bucket, _ = lax.optimization_barrier(
            ({key: self.own[key] for key in self._filling}, [self.sums[key] for key in self._latest])
        )
        self.sums |= self.reduce(bucket)
        self._due, self._latest, self._filling = self._due + self._latest, self._filling, []

    def awaited(self, operands: ByKey) -> ByKey:
        """The operands, once all buckets but the latest have been summed."""
        if self._due:
            operands, done = lax.optimization_barrier((operands, {key: self.sums[key] for key in self._due}))
            self.sums, self._due = self.sums | done, []
        return operands


def _evaluate(eqn: core.JaxprEqn | None, operands: list[_Value], weights: _Weights, buckets: _Buckets) -> list[_Value]:
    present = {i: x for i, x in enumerate(operands) if not isinstance(x, _Weight | _Made)}
    if eqn is None:
        behind = lax.optimization_barrier(present)
        return [behind.get(i, x) for i, x in enumerate(operands)]
    name, has_weights = eqn.primitive.name, len(present) < len(operands)
    arrays = {i: x for i, x in present.items() if getattr(eqn.invars[i].aval, "ndim", 0)}
    if has_weights and name in _CHEAP and not arrays:
        first, dtype = operands[0], array_type(eqn.outvars[0]).dtype
        is_cast = name == "convert_element_type" and dtype in HALVES and not eqn.params["weak_type"]
        if is_cast and isinstance(first, _Weight) and first.dtype not in HALVES:
            return [_Weight(first.key, dtype)]
        return [_Made(eqn, operands, position) for position in range(len(eqn.outvars))]
    if name in _PRODUCTS:
        arrays = buckets.awaited(arrays)
    results = _run(eqn, [weights.computed(arrays.get(i, x)) for i, x in enumerate(operands)], weights.jaxpr)
    if has_weights and name in _PRODUCTS:
        weights.anchors = list(arrays.values())
    return list(results)


def overlapped(
    function: Callable[[ByKey], tuple[ByKey, R]],
    slices: ByKey,
    gather: Callable[[int, jax.Array], jax.Array],
    reduce: Callable[[ByKey], ByKey],
    start: Sequence[jax.Array],
) -> tuple[ByKey, ByKey, R]:
    """Under a mapped function, run ``function(whole weights)``, which gives gradients and other results.

    Returns those gradients, what ``reduce`` makes of them, and the others. The first gather waits for ``start``.
    """
    examples = {key: gather(key, own) for key, own in slices.items()}  # of most, only the type is used
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(examples)
    steps: list[_Step] = []
    inputs = closed.jaxpr.invars
    known: dict[core.Var, _Value] = {
        var: _Weight(key, slices[key].dtype) for var, key in zip(inputs, sorted(slices), strict=True)
    }
    gradients, others = jax.tree.unflatten(jax.tree.structure(shapes), _flatten(closed, inputs, steps, known))
    completions = _completions(steps, gradients, jax.tree.leaves(others))
    weights = _Weights(closed.jaxpr, slices, gather)
    # Biases and the like are gathered once and together, since each gather would cost its latency.
    by_size = sorted(examples, key=lambda key: size_of(examples[key]))
    totals = itertools.accumulate(size_of(examples[key]) for key in by_size)
    small = {key for key, total in zip(by_size, totals, strict=True) if total <= weights.largest / 2}
    known |= {var: examples[key] for var, key in zip(inputs, sorted(slices), strict=True) if key in small}
    weights.anchors, buckets = start, _Buckets(reduce, min(BUCKET_BYTES, weights.largest))

    def read(atoms: Sequence[Atom]) -> list[_Value]:
        return [atom.val if isinstance(atom, core.Literal) else known[atom] for atom in atoms]

    def result(atom: Atom) -> jax.Array:
        return jax.numpy.asarray(weights.computed(*read([atom])), array_type(atom).dtype)

    for step in steps:
        known.update(zip(step.outputs, _evaluate(step.eqn, read(step.inputs), weights, buckets), strict=True))
        for var in filter(completions.__contains__, step.outputs):
            buckets.add(completions[var], result(var))
            known[var] = _SENT
    for key, atom in gradients.items():
        if key not in buckets.own:
            buckets.add(key, result(atom))
    buckets.send()
    return buckets.own, buckets.sums, jax.tree.map(result, others)
