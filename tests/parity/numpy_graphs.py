"""Expressions in NumPy mode. ``python -m tests.parity.numpy_graphs`` records MXNet's graphs and values for them."""

import json
import os
from pathlib import Path

import numpy

RECORDED = Path(__file__).parent / "recorded"
INPUTS = {
    "x": numpy.array([[0.5, -1.5, 2.5], [1.25, -0.75, 3.5]], "float32"),
    "y": numpy.array([[2, 0.75, -1], [1.5, -2, 0.25]], "float32"),
    "p": numpy.array([[0.1, 0.7, 0.4], [0.9, 0.3, 0.6]], "float32"),
    "v": numpy.array([1.5, -0.5, 2], "float32"),
    "m": numpy.array([[4, 1, 0.5], [1, 3, -1], [0.5, -1, 2]], "float32"),
    "t": numpy.sin(numpy.arange(1, 13, dtype="float32")).reshape(2, 3, 2),
    "s": numpy.array(1.5, "float32"),
    "e": numpy.zeros((0, 3), "float32"),
    "i": numpy.array([[1, -2, 3], [4, 6, 0]], "int32"),
    "k": numpy.array([2, 0], "int32"),
}


def _cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


_UNARY = "abs sign negative reciprocal square cbrt exp expm1 sin cos tan sinh cosh tanh arctan arcsinh degrees radians"
_UNARY += " ceil floor trunc fix rint around logical_not isnan isinf isfinite isposinf isneginf copy ravel zeros_like"
# gluonx can write these too.
WRITTEN = [
    *(f"np.{name}(x)" for name in _UNARY.split()),
    *(f"np.{name}(p)" for name in "sqrt log log2 log10 log1p arcsin arccos arctanh".split()),
    *(form.format(op) for op in "+ - * / % == != < <= > >=".split() for form in ("x {} v", "x {} 2.5", "2.5 {} x")),
    *(
        f"np.{name}({operands})"
        for name in "maximum minimum hypot arctan2 copysign".split()
        for operands in ("x, y", "x, -0.8", "0.8, x")
    ),
    *(
        f"np.{name}({each})"
        for name in "bitwise_and bitwise_or bitwise_xor lcm".split()
        for each in ("i, i + 1", "i, 6")
    ),
    *(f"x.{name}({each})" for name in "sum prod mean max min std var".split() for each in ("", "1, keepdims=True")),
    *_cases("""
    np.arccosh(p + 1); p ** x; x ** 2; 2 ** x; -x; np.invert(i); i + 1; 1 - i; i / 2; i / (i + 3); i > 1; i.sum()
    i.mean(); (x > 0).sum(); (x > 0) * y; x.astype('int32'); x.astype('bool'); s * x; s + 1; s.reshape(1, 1); e + 1
    e.sum(axis=0); np.expand_dims(s, 0); npx.relu(s); np.maximum(s, 0); np.maximum(s, s * 2); np.clip(s, 0, 1)
    t.sum(axis=(0, 2)); x.std(ddof=1); x.sum(dtype='float16'); np.all(i > 0); np.any(i > 3, axis=1); x.cumsum()
    x.cumsum(1); x.argmax(); x.argmin(1); np.argsort(x); np.sort(x, 0); np.sort(x, None); np.around(p * x, 1)
    x.reshape(-1, 2); x.flatten(); v[:1].reshape(()); t.T; t.transpose(1, 0, 2); t.swapaxes(0, 1); np.moveaxis(t, 0, 2)
    np.expand_dims(x, -1); x[:1].squeeze(); x[:1, :1].squeeze(0); np.broadcast_to(v, (2, 3)); np.tile(x, (2, 1, 2))
    np.tile(s, 2); x.repeat(2); x.repeat(2, 1); np.flip(x); np.flip(x, 1); np.roll(x, 1); np.roll(x, (1, 2), (0, 1))
    np.tril(m, -1); np.diag(v, 1); np.diag(m); np.diagflat(x); np.diagonal(t, 0, 1, 2); np.trace(m); np.diff(x)
    np.nan_to_num(x); np.clip(x, 0, 2); x.clip(None, 1); np.ones_like(i); np.full_like(x, 3); np.concatenate([x, y])
    np.concatenate([x, y], 1); np.concatenate([x, v], None); np.concatenate([e, x]); np.append(x, v)
    np.stack([x, y], -1); np.stack([s, s]); np.vstack([x, v]); np.hstack([x, y]); np.dstack([x, y])
    np.column_stack([v, v]); np.split(x, 3, 1); np.split(x, [1], 1); np.split(t, 2); np.where(x > 0, x, y)
    np.where(x > 0, x, 2); np.where(x > 0, 2, y); np.where(x > 0, 1.0, 2.0); np.dot(x, m); np.dot(v, v); np.dot(t, x)
    np.matmul(x, m); np.tensordot(x, y); np.tensordot(t, x, ((1,), (1,))); np.einsum('ij,kj->ik', x, y); np.outer(v, x)
    np.inner(x, y); np.vdot(x, y); np.polyval(v, x); np.take(x, k, 1); np.take(x, k); np.take(v, k + 2, mode='wrap')
    np.take(v, k + 2, mode='clip'); np.take(v, k[0]); x[0]; x[-2]; x[1, 2]; x[:, 1]; x[:, 1:]; t[1, ::-1]; x[:, 2:2]
    x[1:]; np.linalg.norm(x); np.linalg.norm(x, axis=1, keepdims=True); np.linalg.inv(m); np.linalg.det(m)
    np.linalg.slogdet(m); np.linalg.solve(m, y.T); npx.relu(x); npx.sigmoid(x); npx.softmax(x)
    npx.log_softmax(x, axis=0); npx.reshape(t, (-2, -5)); npx.reshape(t, (-1, -2), reverse=True); npx.batch_flatten(t)
    npx.pick(x, k); npx.pick(v, k[0]); npx.one_hot(k, 3); npx.one_hot(k[0], 3); npx.topk(x, k=2)
    npx.batch_dot(t, t, transpose_b=True); npx.erf(x); npx.smooth_l1(x, 1); npx.activation(x, act_type='softrelu')
    npx.leaky_relu(x); npx.reshape_like(x, y.T); npx.arange_like(x, axis=1); npx.gather_nd(m, np.stack([k, k]))
    npx.embedding(k, m, input_dim=3, output_dim=3); npx.embedding(k[0], m, input_dim=3, output_dim=3)
    x + np.ones((2, 3)); v * np.arange(3)
    """),
]
READ = _cases("""
    i * 0.5; i > 0.5; i == 1.5; i + 1.5; (x > 0) * 2.5; (x > 0) * 2; np.maximum(i, 1.5); np.rot90(x); np.ldexp(x, y)
    np.ldexp(x, 2); np.ldexp(2, x); np.zeros(()); np.zeros((0, 2)); np.ones(2, 'int32'); np.full((), 2)
    np.full((2, 0), 2); np.full(2, 7, 'int32'); np.arange(1, 2, 0.25); np.arange(0); np.eye(2, 3, 1); np.eye(2)
    np.identity(2); np.linspace(0, 1, 4, False); np.logspace(0, 1, 3, base=2); np.indices((2, 1)); np.hanning(4)
    np.hamming(4); np.blackman(4); np.diag_indices_from(m); np.atleast_1d(s); np.atleast_2d(v, s); np.atleast_3d(x)
    np.hsplit(x, 3); np.hsplit(v, [1]); np.vsplit(x, 2); np.dsplit(t, 2); np.array_split(x, 2, 1); np.split(v, [1, 1])
    np.average(x); np.average(x, 1, p); np.average(x, 1, p, True); np.percentile(x, 30); np.quantile(x, p[0], 1)
    np.percentile(x, 30, 1, interpolation='lower', keepdims=True); np.ediff1d(x); np.ediff1d(x, 1.0, v)
    np.ediff1d(x, v, 2.0); np.insert(v, 1, 5.0); np.insert(x, 1, v, 0); np.insert(v, slice(0, 2), v[1:])
    np.insert(v, k.astype('int64'), v[:2]); np.resize(x, (2, 4)); np.unravel_index(k, (2, 2)); np.empty_like(e)
    np.pad(x, ((1, 0), (0, 2))); np.pad(x, ((1, 1), (2, 1)), 'reflect'); np.pad(x, ((1, 1), (0, 1)), 'edge')
    np.pad(x, ((1, 1), (2, 1)), 'symmetric'); np.pad(x, ((1, 0), (0, 1)), 'maximum'); np.broadcast_to(x, (2, -2, -2))
    np.linalg.norm(x, 1); np.linalg.norm(v, 1); np.linalg.norm(v, 3); np.linalg.norm(x, 'fro')
    np.linalg.norm(x, 'nuc', (0, 1)); np.linalg.norm(x, 2, (0, 1)); np.linalg.norm(x, 'inf', 1)
    np.linalg.norm(x, -2, (0, 1)); np.linalg.norm(t, axis=(0, 2)); np.linalg.norm(t, keepdims=True)
    np.linalg.norm(x, 2); np.linalg.cholesky(np.dot(m, m.T)); np.linalg.pinv(x); np.linalg.pinv(x, s * 1e-6)
    np.linalg.eigvalsh(m); list(map(np.abs, np.linalg.eigh(m))); np.linalg.svd(x)[1]; np.abs(np.linalg.svd(x)[2])
    np.linalg.tensorinv(m, 1); np.linalg.tensorsolve(m, v); npx.constraint_check(p > 0, 'not positive')
    npx.shape_array(x)
""")
# Only the types of these can be compared.
RANDOM = [
    *(
        f"np.random.{name}({each})"
        for name in "uniform normal gamma gumbel logistic".split()
        for each in ("p, 2", "1, 2")
    ),
    *(f"np.random.{name}(2, size=(2, 1))" for name in "exponential rayleigh weibull pareto power randint".split()),
    *_cases("""
    np.random.normal(x, p); np.random.uniform(0, p); np.random.exponential(p); np.random.randint(3)
    np.random.choice(4, 2); np.random.choice(v, 2, False); np.random.choice(3, 2, p=npx.softmax(v))
    np.random.multivariate_normal(v, m, 2); npx.random.bernoulli(p); npx.random.bernoulli(logit=0.5, size=2)
    npx.random.normal_n(x, 1, 2); npx.random.uniform_n(0, 1, (2,))
    """),
]
# MXNet's symbols lack these, or its dtypes differ.
ONLY_WRITTEN = _cases("""
    x[-1]; x[..., None]; x[(k > 0).astype('int32')]; x @ m; i * 0.5; np.exp(i); i > 0.5; i == x; i + x
    (x > 0) & (y > 0); ~(x > 0); (x > 0) * 2; np.clip(i, 0.5, 2.5); np.maximum(i, 1.5); np.maximum(i, 2); np.dot(i, m)
    np.where(x, i, 0.5); np.where(x > 0, 1, 2); np.concatenate([i, x]); i.var(); (x > 0).argmax()
    x.as_nd_ndarray().flatten().as_np_ndarray().sum(); x.detach().flatten(); (x > 0).mean(); i % 4; (x > 0).any()
    (i > 0).T; np.cumsum(t, -1); np.full_like(x, True); np.sort(x); np.dstack([v, v]); np.hstack([s, v])
""")
ARRAYS = {"scalar": INPUTS["s"], "empty": INPUTS["e"], "ints": INPUTS["i"], "truths": INPUTS["x"] > 0}


def names_in(case):
    return [name for name in INPUTS if name in compile(case, case, "eval").co_names]


def evaluated(case, np, npx, arrays):
    """The results of one of the expressions above, as a list."""
    result = eval(case, {"np": np, "npx": npx, **arrays})
    return list(result) if isinstance(result, (list, tuple)) else [result]


def weights(shape):
    """The gradient that an output of this shape is given."""
    return numpy.cos(numpy.arange(numpy.prod(shape, dtype=int), dtype="float32")).reshape(shape)


def network(mx):
    """Built-in layers, ``np``, ``npx`` and a parameter with no axes. It takes ``INPUTS["t"]``."""
    nn = mx.gluon.nn

    class Network(nn.HybridBlock):
        def __init__(self):
            super().__init__(prefix="net_")
            with self.name_scope():
                self.body = nn.HybridSequential()
                self.body.add(nn.Conv1D(4, 1, activation="relu"), nn.BatchNorm(), nn.Dropout(0.5), nn.LayerNorm())
                self.recurrent, self.head = mx.gluon.rnn.GRU(2, input_size=2), nn.Dense(3)
                self.scale = self.params.get("scale", shape=())

        def hybrid_forward(self, F, x, scale):
            state = F.np.expand_dims(self.body(x)[0] * 0, 0)
            y = self.head(self.recurrent(self.body(x), [state])[0])
            return F.npx.softmax(y * scale), (y - y.mean()).flatten().sum()

    return Network()


def _described(array):
    host = array.asnumpy()
    return {"shape": host.shape, "dtype": host.dtype.name, "values": [float(f"{x:.7g}") for x in host.ravel().tolist()]}


def _record(mx, case):
    names = names_in(case)
    results = evaluated(case, mx.sym.np, mx.sym.npx, {name: mx.sym.var(name).as_np_ndarray() for name in names})
    graph = mx.sym.Group([result.as_nd_ndarray() for result in results])
    has_gradient = names and case not in RANDOM and not any(word in case for word in _NO_GRADIENT)

    def arrays():
        return {name: mx.np.array(INPUTS[name], INPUTS[name].dtype) for name in graph.list_inputs()}

    def outputs(given):
        if has_gradient:
            found = mx.nd.CachedOp(graph)(*given.values())
        else:
            found = graph.bind(mx.cpu(), {name: x.as_nd_ndarray() for name, x in given.items()}).forward()
        return [each.as_np_ndarray() for each in (found if isinstance(found, list) else [found])]

    data = json.loads(graph.tojson())
    kept = {"case": case, "graph": {key: data[key] for key in ("nodes", "heads", "attrs")}, "gradients": {}}
    kept["outputs"] = list(map(_described, outputs(arrays())))
    if case in RANDOM:
        kept["outputs"] = [each | {"values": None} for each in kept["outputs"]]
    elif has_gradient and all(each["dtype"] == "float32" for each in kept["outputs"]):
        given = arrays()
        floats = {name: x for name, x in given.items() if x.dtype == "float32"}
        for x in floats.values():
            x.attach_grad()
        if floats:
            with mx.autograd.record(train_mode=False):
                found = outputs(given)
            mx.autograd.backward(found, [mx.np.array(weights(y.shape)) for y in found], train_mode=False)
        kept["gradients"] = {name: _described(x.grad) for name, x in floats.items()}
    return kept


# MXNet has no gradient for these, gives zeros, or gives one that is not the derivative.
_NO_GRADIENT = _cases("""
    insert; resize; empty_like; reflect; edge; symmetric; 'maximum'; copysign(x, -; copysign(0; .std; .var; atleast
    percentile; quantile; pinv; eig; rot90; arctan2(0; 0, x, 2); 0, 2, y); p, True
""")


def _mxnet():
    os.environ |= {"MXNET_MKLDNN_ENABLED": "0", "MXNET_USE_MKLDNN_RNN": "0", "MXNET_STORAGE_FALLBACK_LOG_VERBOSE": "0"}
    import mxnet as mx

    mx.npx.set_np()
    return mx


def main():
    mx = _mxnet()
    mx.npx.random.seed(0)
    lines = [json.dumps(_record(mx, case), separators=(",", ":")) for case in (*WRITTEN, *READ, *RANDOM)]
    (RECORDED / "numpy-graphs.jsonl").write_text("\n".join(lines) + "\n")
    mx.npx.save(str(RECORDED / "numpy-arrays.params"), {key: mx.np.array(x, x.dtype) for key, x in ARRAYS.items()})
    net = network(mx)
    net.initialize(mx.init.Uniform(1))
    net.hybridize()
    outputs = net(mx.np.array(INPUTS["t"]))
    net.export(str(RECORDED / "numpy-net"))
    net.save_parameters(str(RECORDED / "numpy-net.params"))
    mx.npx.save(str(RECORDED / "numpy-net-outputs.params"), list(outputs))


def run_exports(folder):
    """Under MXNet: load what gluonx has written in a folder, and write the results beside it."""
    mx = _mxnet()
    mx.npx.save(f"{folder}/arrays-again.params", mx.npx.load(f"{folder}/arrays.params"))
    net = network(mx)
    net.load_parameters(f"{folder}/net.params")
    mx.npx.save(f"{folder}/net-direct.params", list(net(mx.np.array(INPUTS["t"]))))
    for path in Path(folder).glob("*-symbol.json"):
        prefix = str(path).removesuffix("-symbol.json")
        inputs = mx.npx.load(f"{prefix}-inputs.params")
        parameters = f"{prefix}-0000.params"
        block = mx.gluon.SymbolBlock.imports(str(path), list(inputs), parameters if mx.npx.load(parameters) else None)
        mx.npx.save(f"{prefix}-outputs.params", block(*inputs.values()))


if __name__ == "__main__":
    main()
