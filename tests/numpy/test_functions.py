"""Every function of the table against NumPy, and its gradient against finite differences."""

import numpy
import pytest

from gluonx import autograd, np, npx
from gluonx.numpy._table import ON_VALUES, TABLE
from tests.common import close, rand

# Distinct values between 0.1 and 0.9, where nearly every function is smooth.
M, N = (numpy.random.RandomState(seed).permutation(6).reshape(2, 3) * 0.13 + 0.12 + seed / 19 for seed in (0, 1))
M, N, S = M.astype("float32"), N.astype("float32"), rand(0, 3, 3) + 3 * numpy.eye(3, dtype="float32")
V, W, CUBE, INTS = M[0], N[0], M.reshape(1, 3, 2), numpy.array([3, 1, 2, 1], "int32")
_GROUPS = {
    "bitwise_and bitwise_or bitwise_xor gcd lcm left_shift right_shift": (INTS, INTS[::-1]),
    "invert bincount packbits trim_zeros": (INTS,),
    "append isclose isin kron inner vdot": (M, N),
    "convolve correlate cross outer polyadd polymul polysub polyval histogram2d polydiv": (V, W),
    "intersect1d setdiff1d setxor1d union1d in1d": (INTS, INTS[:2] + 1),
    "column_stack concatenate dstack hstack stack vstack": ([M, N],),
    "array_split hsplit split": (M.T[:2], 2),
    "vsplit repeat tile roll": (M, 2),
    "expand_dims partition rollaxis pad delete": (M, 1),
    "broadcast_arrays meshgrid": (V, W),
    "dot matmul": (M, N.T),
    "percentile quantile nanpercentile nanquantile full_like": (M, 0.3),
    "diag_indices_from tril_indices_from triu_indices_from": (S,),
    "polyint vander poly histogram_bin_edges": (V,),
    "reshape resize": (M, (3, 2)),
    "moveaxis swapaxes": (CUBE, 0, 2),
    "take": (M, INTS),
    "cond det eigvals inv matrix_rank pinv slogdet norm": (S,),
    "cholesky eigvalsh": (S @ S.T,),
    "solve tensorsolve": (S, V),
}
ARGUMENTS = {name: given for names, given in _GROUPS.items() for name in names.split()} | {
    "apply_along_axis": (numpy.sort, 1, M),
    "apply_over_axes": (numpy.sum, M, 0),
    "arccosh": (M + 1,),
    "argpartition": (V[:2], 1),
    "broadcast_to": (V, (2, 3)),
    "choose": (INTS[:3] % 2, [V, W]),
    "clip": (M, 0.3, 0.6),
    "compress": ([1, 0, 1], M, 1),
    "digitize": (M, numpy.sort(W)),
    "dsplit": (CUBE, 2),
    "einsum": ("ij,kj->ik", M, N),
    "extract": (M > 0.4, M),
    "insert": (M, 1, V, 0),
    "interp": (V, numpy.sort(W), N[1]),
    "ix_": (INTS, INTS[:2]),
    "ldexp": (V, INTS[:3]),
    "matrix_power": (S, 2),
    "multi_dot": ([M, S, N.T],),
    "piecewise": (V, [V > 0.4], [1, 2]),
    "polyfit": (V, W, 1),
    "roots": (numpy.array([1, -3, 2], "float32"),),
    "searchsorted": (numpy.sort(W), V),
    "select": ([M > 0.6, M > 0.3], [M, N]),
    "take_along_axis": (M, INTS.reshape(2, 2) % 3, 1),
    "tensordot": (M, N, ([1], [1])),
    "tensorinv": (S, 1),
    "unpackbits": (INTS.astype("uint8"),),
    "unravel_index": (INTS, (2, 2)),
    "where": (M > 0.4, M, N),
}
_REFERENCES = {"empty_like": numpy.zeros_like, "partition": lambda a, _: numpy.sort(a)}
_REFERENCES["in1d"] = numpy.isin
NAMES = sorted({entry.name for entry in TABLE} | {*ON_VALUES, "choose", "compress", "extract", "in1d"})
LINALG = sorted(set(np.linalg.__all__) & ARGUMENTS.keys())
WITHOUT_GRADIENT = {*ON_VALUES, "eigvals", "spacing", "heaviside"}


def mapped(function, nest):
    if isinstance(nest, list | tuple):
        return (
            [mapped(function, each) for each in nest]
            if isinstance(nest, list)
            else (*(mapped(function, x) for x in nest),)
        )
    return function(nest) if isinstance(nest, numpy.ndarray | np.ndarray) else nest


def flat(nest):
    return [x for each in nest for x in flat(each)] if isinstance(nest, list | tuple) else [nest]


@pytest.mark.parametrize("name", NAMES + LINALG)
def test_a_function_gives_numpys_values_and_their_slope(name):
    ours, theirs = (getattr(each.linalg if name in LINALG else each, name, None) for each in (np, numpy))
    theirs = _REFERENCES.get(name, theirs)
    given = ARGUMENTS.get(name) or (M, N)[: getattr(theirs, "nin", 1)]
    arguments, wanted = mapped(np.array, given), flat(theirs(*given))
    floats = [x for x in flat(arguments) if isinstance(x, np.ndarray) and x.dtype == "float32"]
    has_slope = floats and name not in WITHOUT_GRADIENT and numpy.asarray(wanted[-1]).dtype.kind == "f"
    for array in floats if has_slope else ():
        array.attach_grad()
    with autograd.record():
        results = flat(ours(*arguments))
    for got, want in zip(results, wanted, strict=True):
        assert type(got) is np.ndarray and got.dtype.kind == numpy.asarray(want).dtype.kind and got.dtype != "float64"
        close(got, numpy.asarray(want), 1e-4)
    if not has_slope:
        return
    head, directions = rand(2, *results[-1].shape), [rand(3 + i, *x.shape) for i, x in enumerate(floats)]
    results[-1].backward(np.array(numpy.asarray(head, "float32")))

    def moved(step):
        remaining = iter(directions)
        if name in ("cholesky", "eigvalsh"):  # they read one triangle of a symmetric matrix
            remaining = iter([(directions[0] + directions[0].T) / 2])
        there = mapped(lambda x: x + step * next(remaining).astype(float) if x.dtype == "float32" else x, given)
        return numpy.sum(flat(theirs(*there))[-1] * head)

    slope = sum((x.grad.asnumpy() * direction).sum() for x, direction in zip(floats, directions, strict=True))
    assert slope == pytest.approx((moved(1e-6) - moved(-1e-6)) / 2e-6, rel=2e-3, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "args"), [("round", (M, 2)), ("repeat", (V, [1, 0, 2])), ("split", (M, [2, 1, 9], -1)), ("tril", (V,))]
)
def test_forms_in_which_jax_departs_from_numpy(name, args, hot):
    for got, want in zip(
        *(flat(f(*x)) for f, x in [(getattr(np, name), mapped(np.array, args)), (getattr(numpy, name), args)]),
        strict=True,
    ):
        close(got, want, 0)


def test_factors_give_their_matrix_back():
    u, s, v = np.linalg.svd(np.array(M))
    close((u * s) @ v, M)
    close(np.dot(*np.linalg.qr(np.array(S))), S)
    for factorize in (np.linalg.eig, np.linalg.eigh):
        values, vectors = factorize(np.array(S @ S.T))
        close((vectors * values) @ vectors.T, S @ S.T, 1e-4)
    close(np.linalg.lstsq(np.array(S), np.array(V))[0], numpy.linalg.solve(S, V))


@pytest.mark.parametrize(
    ("name", "args", "dtype"),
    [
        ("arange", (1, 7, 2), "float32"),
        ("eye", (2, 3, 1), "float32"),
        ("full", ((2, 0), 3), "float32"),
        ("hanning", (4,), "float32"),
        ("indices", ((2, 3),), "int32"),
        ("linspace", (0, 1, 4, False), "float32"),
        ("ones", ((),), "float32"),
        ("zeros", (3, "int8"), "int8"),
    ],
)
def test_makers_give_float32_on_their_context(name, args, dtype):
    for place in ("ctx", "device"):
        made = getattr(np, name)(*args, **{place: npx.cpu(1)})
        assert (made.dtype, made.ctx) == (dtype, npx.cpu(1))
        close(made, getattr(numpy, name)(*args))


_PARAMETERS = {
    "beta": (2, 3),
    "binomial": (9, 0.3),
    "chisquare": (3,),
    "gamma": (2, 3),
    "pareto": (9,),
    "randint": (2, 9),
}
_PARAMETERS |= dict.fromkeys(("gumbel", "laplace", "logistic", "normal", "uniform"), (1, 2)) | {"lognormal": (0, 0.4)}
_PARAMETERS |= dict.fromkeys(("choice", "exponential", "poisson", "power", "rayleigh", "weibull"), (3,))
_PARAMETERS |= {"multinomial": (9, [0.2, 0.5, 0.3]), "multivariate_normal": ([1, 2], [[2, 1], [1, 3]])}


@pytest.mark.parametrize("name", _PARAMETERS)
def test_a_sampler_has_numpys_moments(name):
    np.random.seed(0)
    got = getattr(np.random, name)(*_PARAMETERS[name], size=20_000).asnumpy()
    want = getattr(numpy.random.RandomState(0), name)(*_PARAMETERS[name], size=200_000)
    close((got.mean(0) - want.mean(0)) / want.std(0), numpy.zeros(want.shape[1:]), 0.03)
    close(got.std(0) / want.std(0), numpy.ones(want.shape[1:]), 0.05)


def test_samplers_take_shapes_and_gradients_from_their_parameters():
    loc = np.array(M)
    loc.attach_grad()
    with autograd.record():
        sample = np.random.normal(loc, 2, (4, 2, 3))
    sample.backward()
    close(loc.grad, numpy.full((2, 3), 4))
    assert (np.random.uniform().shape, np.random.uniform(0, loc).shape, np.random.randint(3).dtype) == (
        (),
        (2, 3),
        "int64",
    )
    assert npx.random.normal_n(loc, batch_shape=5).shape == (5, 2, 3)
    assert npx.random.bernoulli(np.array([0, 1])).tolist() == [0, 1]
    rows = np.arange(20)
    np.random.shuffle(rows)
    assert sorted(rows.tolist()) == list(range(20)) != rows.tolist()
    assert sorted(np.random.choice(4, 2, False, [0, 0.5, 0, 0.5]).tolist()) == [1, 3]
    with pytest.raises(ValueError, match="scale of at least 0, and got -1"):
        np.random.normal(0, -1)


def test_npx_has_nds_operators_and_codes_of_its_own():
    x = np.ones((8, 3, 1, 4))
    codes = {(-2, -2, -1): (8, 3, 4), (-6, 2, -1, -4): (2, 4, 3, 1, 4), (-5, -3, -2): (24, 4)}
    assert {code: npx.reshape(x, code).shape for code in codes} == codes
    assert npx.reshape(x, (-1, -2), reverse=True).shape == (24, 4)
    close(npx.softmax(np.array(M), axis=0), numpy.exp(M) / numpy.exp(M).sum(0))
    close(npx.masked_softmax(np.zeros((2, 2)), np.array([[1, 0], [0, 0]], bool)), [[1, 0], [0, 0]])
    assert npx.nonzero(np.eye(2)).tolist() == [[0, 0], [1, 1]] and npx.pick(np.array(V), np.array(1)).shape == ()
