"""Programs that run on MXNet and on gluonx alike. With MXNet 1.9.1, ``python -m tests.sparse.scenes`` records them."""

import json
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("mxnet.json")
# `d` is dense, `c` is CSR and `r` is row-sparse. `g` stores a row of zeros.
EXPRESSIONS = """
    c; r; c + c; c + d; c * d; r * d; r + r; r - g; c * 2; c / 2; c + 1; -c; g * 2; c ** 2; c[1]; c[0:2]; c[-1]; c.T
    g.copy(); c.astype("float64"); g.as_in_context(mx.cpu(1)); c.sum(axis=1); nd.dot(c, d); nd.dot(d + 1, c)
    S.dot(c, r); r * r
    S.dot(c, d, transpose_a=True); S.square(g); S.exp(r); r.clip(-1, 1); S.add_n(r, r); S.concat(c, c, dim=0)
    S.zeros_like(r); S.retain(r, nd.array([0, 1])); nd.take(c, nd.array([2])); nd.array(c); c.tostype("default")
    S.csr_matrix(([1, 0, 2], [0, 1, 2], [0, 2, 3])); S.csr_matrix((2, 3)); S.csr_matrix(np.eye(2))
    S.csr_matrix([[1, 0]]); S.dot(S.csr_matrix(([1, 2], [0, 0], [0, 2]), shape=(1, 3)), d)
    S.row_sparse_array(([[1, 2], [0, 0]], [1, 3])); S.row_sparse_array((2, 3, 1)); S.zeros("csr", (2, 3))
    S.zeros("default", (2,)); nd.zeros((2, 3), stype="row_sparse"); nd.cast_storage(d, "csr")
    nd.sgd_update(d, g, lr=0.1, wd=0.5, out=d); nd.sgd_update(d, g, lr=0.1, wd=0.5, lazy_update=False, out=d)
    nd.adam_update(d, g, nd.ones((3, 3)), nd.ones((3, 3)), lr=0.1, out=d)
    S.adagrad_update(d, g, nd.ones((3, 3)), lr=0.1, out=d)
"""
EXPRESSIONS = [each.strip() for line in EXPRESSIONS.strip().splitlines() for each in line.split(";")]


def evaluate(mx, expression):
    """The storage type, dtype, values and parts of an expression's result."""
    nd, d = mx.nd, mx.nd.array([[0, 1, 0], [0, 0, 0], [2, 0, 3]])
    g = nd.sparse.row_sparse_array(([[1, 2, 3], [0, 0, 0]], [0, 1]), shape=(3, 3))
    names = dict(mx=mx, np=np, nd=nd, S=nd.sparse, d=d, g=g, c=d.tostype("csr"), r=d.tostype("row_sparse"))
    result = eval(expression, names)
    parts = {"csr": ("data", "indices", "indptr"), "row_sparse": ("data", "indices")}.get(result.stype, ())
    arrays = [result, *(getattr(result, part) for part in parts)]
    return [result.stype, *([np.dtype(x.dtype).name, x.asnumpy().astype(float).round(5).tolist()] for x in arrays)]


TABLE = np.linspace(-1, 1, 16, dtype="float32").reshape(8, 2)
# Row 7 is never used. Row 6 is used once, with a gradient of 0.
BATCHES = [([0, 1, 1, 6], [1, 2, -1, 0]), ([2, 3, 0, 2], [1, 1, 2, 3]), ([4, 5, 5, 1], [2, 1, 1, -1])]
DECAYING = {"momentum": 0.9, "wd": 0.1}
OPTIMIZERS = {
    "sgd": ("sgd", DECAYING),
    "sgd, not lazy": ("sgd", {**DECAYING, "lazy_update": False}),
    "adam": ("adam", {"wd": 0.1, "clip_gradient": 0.4}),
    "adagrad": ("adagrad", {}),
    "ftrl": ("ftrl", {}),
    "lars": ("lars", {**DECAYING, "eta": 0.5}),
    "lbsgd": ("lbsgd", DECAYING),
    "nag": ("nag", DECAYING),
    "nag, no momentum": ("nag", {"wd": 0.1}),
    "rmsprop": ("rmsprop", {"wd": 0.1}),
}


def losses(mx, net, rows, factors):
    return (net(rows) + 1).square().sum(axis=1) * factors


def train(mx, optimizer, layer=None, contexts=None, prepare=None, parts=1, clip=None, **options):
    """The table after each batch has been taken in ``parts``, on each of the ``contexts``."""
    contexts, (name, settings) = contexts or [mx.cpu()], OPTIMIZERS[optimizer]
    net = layer(8, 2) if layer else mx.gluon.nn.Embedding(8, 2, sparse_grad=True)
    net.initialize(mx.init.Constant(mx.nd.array(TABLE)), contexts)
    net.weight.grad_req = "add" if parts > 1 else "write"
    trainer = mx.gluon.Trainer(net.collect_params(), name, {"learning_rate": 0.1, **settings}, **options)
    step = prepare and prepare(net, trainer)
    for batch in BATCHES:
        rows, factors = map(mx.nd.array, batch)
        if step:
            step(rows, factors)
            continue
        net.weight.zero_grad()
        for part in zip(*(mx.gluon.utils.split_data(x, parts) for x in (rows, factors))):  # noqa: B905
            with mx.autograd.record():
                shards = zip(*(mx.gluon.utils.split_and_load(x, contexts) for x in part))  # noqa: B905
                heads = [losses(mx, net, *shard) for shard in shards]
            mx.autograd.backward(heads)
        if clip:
            mx.gluon.utils.clip_global_norm([net.weight.grad()], clip)
        trainer.step(4)
    return net.weight.list_row_sparse_data(mx.nd.arange(8))[-1] if layer else net.weight.list_data()[-1]


def train_module(mx, contexts, from_csr=False):
    """The table after the same batches, as the weight of a graph."""
    sym, shape = mx.sym, (4, 8) if from_csr else (4,)
    if from_csr:
        found = sym.sparse.dot(sym.var("rows", stype="csr"), sym.var("table_weight", shape=(8, 2)))
    else:
        found = sym.Embedding(sym.var("rows"), input_dim=8, output_dim=2, sparse_grad=True, name="table")
    loss = sym.MakeLoss((found + 1).square().sum(axis=1) * sym.var("factors"))
    module = mx.mod.Module(loss, ["rows", "factors"], None, context=contexts)
    module.bind([("rows", shape), ("factors", (4,))])
    module.init_params(arg_params={"table_weight": mx.nd.array(TABLE)})
    module.init_optimizer(None, "sgd", {"learning_rate": 0.1, **DECAYING})
    for rows, factors in BATCHES[from_csr:]:
        rows = mx.nd.one_hot(mx.nd.array(rows), 8).tostype("csr") if from_csr else mx.nd.array(rows)
        module.forward_backward(mx.io.DataBatch([rows, mx.nd.array(factors)]))
        module.update()
    return module.get_params()[0]["table_weight"]


def record():
    import mxnet as mx

    tables = {name: train(mx, name) for name in OPTIMIZERS}
    tables["clipped"] = train(mx, "sgd", clip=1.0)
    tables["SparseEmbedding"] = train(mx, "ftrl", mx.gluon.contrib.nn.SparseEmbedding)
    tables["module"], tables["module, csr"] = train_module(mx, [mx.cpu()]), train_module(mx, [mx.cpu()], True)
    found = {name: table.asnumpy().astype(float).round(7).tolist() for name, table in tables.items()}
    found.update({expression: evaluate(mx, expression) for expression in EXPRESSIONS})
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in found.items()]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record()
