"""The rules for JAX's primitives, on JAX code with a free batch and on the operators' parity cases."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import gluonx as mx
from gluonx import nn
from tests.parity.harness import cases_of, families

from .checking import EVERYTHING, agrees, rand, run, same

ROWS = np.array([2, 0, 9, 2])


def arithmetic(x):
    tiny = 1e-6 * x
    exact = [jnp.log1p(tiny) / tiny, jnp.expm1(tiny) / tiny, jnp.arctan2(x, x[::-1]), jnp.cbrt(x), x % 0.7, x**-2]
    whole = (10 * x).astype("int32")
    return [
        *exact,
        lax.round(whole / 2),
        whole // 3,
        whole % -3,
        whole >> 1,
        lax.shift_right_logical(whole, 3),
        whole << 2,
        whole & 5,
        jnp.isfinite(x / 0),
    ]


def shapes(x):
    padded = lax.pad(x, 1.0, [(1, -1, 0), (-1, 2, 2), (0, 0, 0)])
    halves = x.reshape(-1, 2)[::5].T
    return [
        padded,
        jnp.pad(x, ((0, 0), (1, 0), (0, 2)), "edge"),
        halves,
        jnp.tile(x, (2, 1, 2)),
        *jnp.unstack(x, axis=2),
        jnp.arange(x.shape[0] ** 2) / x.shape[0],
    ]


def reading(x):
    at = x.argmax(1, keepdims=True)
    windows = jax.vmap(lambda row, i: lax.dynamic_slice(row, (i, 1), (2, 2)))(x, at[:, 0, 0])
    return [jnp.take(x, ROWS, 1), x[:, ROWS % 4, ROWS % 3], jnp.take_along_axis(x, at, 1), windows, x[at[0, 0, 0]]]


def writing(x):
    moved = lax.dynamic_update_slice(x, -x[:, :2], (0, x[0, :, 0].argmax(), 0))
    return [x.at[:, ROWS].add(x), x.at[:, ROWS].max(x + 1), x.at[:, 1:3].set(0), moved]


def ordering(x):
    return [
        jnp.sqrt(x + 1).argmin(1),
        jnp.argsort(x > 0, 1),
        jnp.lexsort((x, x > 0)),
        *lax.top_k(x, 2),
        lax.cumsum(x, 0, True),
        (x > 1).any(0),
    ]


def products(x):
    image = lax.conv_general_dilated(x, rand(2, 3, 2), (2,), [(-1, 2)], (2,), dimension_numbers=("NWC", "WIO", "NWC"))
    pooled = lax.reduce_window(x[:, :, 0], -np.inf, lax.max, (1, 2), (1, 1), [(0, 0), (1, 0)])
    return [
        jnp.einsum("bij,bkj->kbi", x, x),
        jnp.einsum("bij,bij->", x, x),
        jnp.outer(x[:, 0, 0], x[0, 0]),
        image,
        pooled,
    ]


def control(x):
    doubled = jax.vmap(lambda row: lax.while_loop(lambda y: abs(y).sum() < 20, lambda y: 2 * y, row))(x[:, 0])
    chosen = [lax.switch(x[i, 0].argmax(), [jnp.sin, jnp.cos, lambda y: y], x) for i in (0, 1, -1)]
    scanned = lax.scan(lambda total, row: (total / 2 + row, total), x[0], x, reverse=True)
    return [doubled, *chosen, *scanned, lax.fori_loop(0, 3, lambda i, y: y + i, x)]


class Jax(nn.Block):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x.asjax())


@pytest.mark.parametrize("function", [arithmetic, shapes, reading, writing, ordering, products, control])
def test_jax_code(function, tmp_path):
    path = mx.onnx.export(Jax(function), tmp_path / "net.onnx", rand(2, 4, 3))
    same(run(path, rand(5, 4, 3)), jax.jit(function)(rand(5, 4, 3)))


def parity_cases():
    cases = [case for family in (families() if EVERYTHING else ["pooling", "convolution"]) for case in cases_of(family)]
    return [case for case in cases if case.operator and case.prepare and True in case.modes][:: 1 if EVERYTHING else 12]


# What docs/onnx.md lists as refused.
REFUSED = re.compile(r"random|gamma|erfinv|linalg\.(potr|trsm|gelqf|syevd|inverse|det|slogdet)")


@pytest.mark.parametrize("case", parity_cases(), ids=lambda case: case.name)
def test_an_operator(case, tmp_path):
    net, inputs = case.prepare(mx, False)
    try:
        path = mx.onnx.export(net, tmp_path / "net.onnx", *inputs, batch_axis=None)
    except mx.MXNetError as error:
        assert REFUSED.search(case.operator), error
    else:
        agrees(path, net, *(x.asnumpy() for x in inputs), tolerance=case.tolerance)
