"""Cutting a jaxpr anywhere and running its pieces changes nothing, and holds no value longer than it must."""

import itertools
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend import core

from gluonx._compiler import fingerprint
from gluonx._compiler._split import Environment, compose, split
from tests.common import close, rand

INPUTS = [rand(seed, 4) for seed in range(3)]
CONSTANT = rand(3, 4)
_product = jax.jit(lambda x, y: (x * y, x - y))

OPERATIONS = [
    lambda x, y: x + y,
    lambda x, y: x * x,
    lambda x, y: jnp.sin(x),
    lambda x, y: x * 0.5,  # a literal
    lambda x, y: x - CONSTANT,
    lambda x, y: _product(x, y)[0],  # a nested jaxpr, with a result that is dropped
    lambda x, y: lax.iota(x.dtype, 4),  # no operand
]


def read_by(eqns, *others):
    atoms = itertools.chain(*(eqn.invars for eqn in eqns), *others)
    return {atom for atom in atoms if isinstance(atom, core.Var)}


def random_jaxpr(random):
    """A jaxpr with unused equations, whose outputs include an input, a constant, a literal and a repeat."""

    def function(*inputs):
        values = list(inputs)
        for operation in random.permutation(OPERATIONS * 2):
            values.append(operation(*(values[i] for i in random.integers(len(values), size=2))))
        chosen = [values[i] for i in random.integers(len(inputs), len(values), size=3)]
        return [values[-1], *chosen, chosen[0], inputs[random.integers(len(inputs))], CONSTANT, 2.0]

    def with_drops(eqn):
        """Tracing names every result, so mark half of the unused ones as JAX's own passes do."""
        dropped = [var not in used and random.random() < 0.5 for var in eqn.outvars]
        outvars = [core.DropVar(var.aval) if drop else var for var, drop in zip(eqn.outvars, dropped, strict=True)]
        return eqn.replace(outvars=outvars)

    closed = jax.make_jaxpr(function)(*INPUTS)
    used = read_by(closed.eqns, closed.jaxpr.outvars)
    return core.ClosedJaxpr(closed.jaxpr.replace(eqns=list(map(with_drops, closed.eqns))), closed.consts)


def random_cuts(random, closed):
    """Cuts with a repeat, which may also be at either end."""
    cuts = random.integers(len(closed.eqns) + 1, size=random.integers(1, 8)).tolist()
    return sorted([*cuts, cuts[0]])


def values_and_gradients(function):
    outputs, pullback = jax.vjp(function, *INPUTS)
    cotangents = [rand(seed, 4) if np.ndim(output) else 1.0 for seed, output in enumerate(outputs)]
    return *outputs, *pullback(cotangents)


@pytest.mark.parametrize("seed", range(12))
def test_the_pieces_give_the_values_and_gradients_of_the_whole(seed):
    random = np.random.default_rng(seed)
    closed = random_jaxpr(random)
    count = len(closed.eqns)
    cuts = {0: [], 1: [0, *range(count + 1), count]}.get(seed, random_cuts(random, closed))
    pieces = split(closed, cuts)
    assert [len(piece.eqns) for piece in pieces] == np.diff([0, *cuts, count]).tolist()
    for piece in pieces:
        core.check_jaxpr(piece.jaxpr.jaxpr)
    composed = compose(closed, [(piece, piece.function()) for piece in pieces])
    for got, want in zip(values_and_gradients(composed), values_and_gradients(core.jaxpr_as_fun(closed)), strict=True):
        close(got, want, 0)


def test_a_jaxpr_without_equations_has_one_piece():
    closed = jax.make_jaxpr(lambda x, y: [y, np.int8(3), y])(1.0, 2.0)
    [piece] = split(closed, [])
    results = compose(closed, [(piece, piece.function())])(1.0, 2.0)
    assert results == [2.0, 3, 2.0]
    assert results[1].dtype == np.int8


class Token:
    """Stands for a value, to show when it is released."""


@pytest.mark.parametrize("seed", range(12))
def test_a_value_lives_from_the_piece_that_makes_it_to_the_last_that_reads_it(seed):
    random = np.random.default_rng(seed)
    closed = random_jaxpr(random)
    cuts, alive = random_cuts(random, closed), weakref.WeakValueDictionary()

    def tokens(variables):
        return [alive.setdefault(var, Token()) for var in variables]

    jaxpr = closed.jaxpr
    values = Environment(closed, tokens(jaxpr.invars))
    unread = set(jaxpr.invars) - read_by(jaxpr.eqns)  # no piece is the last to read these
    for piece, stop in zip(split(closed, cuts), [*cuts, len(jaxpr.eqns)], strict=True):
        values.advance(piece, tokens(piece.outputs))
        made = {*jaxpr.invars, *(var for eqn in jaxpr.eqns[:stop] for var in eqn.outvars)}
        assert set(alive) == made & read_by(jaxpr.eqns[stop:], jaxpr.outvars) | unread


def signature(function, dtype="float32", shape=(4,)):
    [piece] = split(jax.make_jaxpr(function)(*[jax.ShapeDtypeStruct(shape, dtype)] * 2), [])
    return fingerprint(piece.jaxpr)


def test_signatures_are_equal_only_for_the_same_computation():
    def signatures():
        """Each differs from a neighbour in one respect."""
        return [
            signature(lambda x, y: x + y),
            signature(lambda x, y: x + y, dtype="int32"),
            signature(lambda x, y: x + y, shape=(5,)),
            signature(lambda x, y: x - y),
            signature(lambda x, y: x - x),
            signature(lambda x, y: (x - y) * x),
            signature(lambda x, y: (x - y) * y),
            signature(lambda x, y: x * 2.0),
            signature(lambda x, y: x * 0.0),
            signature(lambda x, y: x * -0.0),
            signature(lambda x, y: x**2),
            signature(lambda x, y: x**3),
            signature(lambda x, y: _product(x, y)[0]),
            signature(lambda x, y: _product(x, y)[1]),
            signature(lambda x, y: jax.jit(lax.add)(x, y)),
            signature(lambda x, y: jax.jit(lax.sub)(x, y)),
            signature(lambda x, y: [-x, abs(y)]),
            signature(lambda x, y: [-x, abs(y)][:1]),
        ]

    first, again = signatures(), signatures()
    assert [[one == other for other in again] for one in first] == np.eye(len(first), dtype=bool).tolist()
    assert len({*first, *again}) == len(first)


@pytest.mark.parametrize("seed", range(4))
def test_pieces_of_one_jaxpr_share_a_signature_if_they_give_the_same_values(seed):
    layers = [lambda x: jnp.sin(x) * 2.0, lambda x: jnp.sin(x) * 3.0, lambda x: jnp.cos(x) * 2.0, lambda x: -x * x]

    def function(x):
        for layer in np.random.default_rng(seed).choice(layers, 8):
            x = layer(x)
        return x

    pieces = split(jax.make_jaxpr(function)(INPUTS[0]), range(2, 16, 2))
    for one, other in itertools.combinations(pieces, 2):
        same_values = np.array_equal(one.function()(INPUTS[0]), other.function()(INPUTS[0]))
        assert (fingerprint(one.jaxpr) == fingerprint(other.jaxpr)) == same_values
