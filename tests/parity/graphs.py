"""Graphs that both libraries build. ``python -m tests.parity.graphs`` records what MXNet says of them."""

import json
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent / "recorded"
FACES = (6, 3, 16, 16)


def face_network(mx, units=(1, 1), width=4, embedding=8):
    """A network of InsightFace's kind, whose last node is ``fc1``."""
    sym = mx.sym

    def norm(x, name, fix_gamma=False):
        return sym.BatchNorm(data=x, fix_gamma=fix_gamma, eps=2e-5, momentum=0.9, name=name)

    def conv(x, name, channels, kernel=3, stride=1):
        sizes = {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": (kernel // 2,) * 2}
        return sym.Convolution(data=x, num_filter=channels, no_bias=True, workspace=256, name=name, **sizes)

    x = (sym.identity(sym.Variable("data"), name="id") - 127.5) * 0.0078125
    x = sym.LeakyReLU(norm(conv(x, "conv0", width), "bn0"), act_type="prelu", name="relu0")
    for stage, count in enumerate(units):
        for number in range(count):
            name, channels, stride = f"stage{stage + 1}_unit{number + 1}", width * 2**stage, 1 if number else 2
            y = norm(conv(norm(x, f"{name}_bn1"), f"{name}_conv1", channels), f"{name}_bn2")
            y = sym.LeakyReLU(y, act_type="prelu", name=f"{name}_relu1")
            y = norm(conv(y, f"{name}_conv2", channels, 3, stride), f"{name}_bn3")
            x = y + (x if number else norm(conv(x, f"{name}_conv1sc", channels, 1, stride), f"{name}_sc"))
            x._set_attr(mirror_stage="True")
    x = sym.FullyConnected(sym.Dropout(norm(x, "bn1"), p=0), num_hidden=embedding, name="pre_fc1")
    return norm(x, "fc1", fix_gamma=True)


def classifier(mx):
    x = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4)
    x = mx.sym.Pooling(mx.sym.Activation(mx.sym.BatchNorm(x), act_type="relu"), kernel=(2, 2), stride=(2, 2))
    with mx.AttrScope(lr_mult="2"), mx.name.Prefix("head_"):
        x = mx.sym.FullyConnected(mx.sym.Flatten(x), num_hidden=5)
    return mx.sym.SoftmaxOutput(x, name="softmax")


def branches(mx):
    first, second, third = mx.sym.split(mx.sym.var("data"), num_outputs=3)
    scale = mx.sym.var("scale", shape=(1, 1, 16, 16), wd_mult=0.0)
    joined = mx.sym.concat(1 - first, mx.sym.broadcast_mul(second, scale) ** 2, first / third > 0)
    return mx.sym.Group([joined.reshape((0, -1)).sum(axis=1), -third, mx.sym.topk(first, k=2, ret_typ="both")])


def composed(mx):
    head = mx.sym.FullyConnected(mx.sym.var("features"), num_hidden=2, name="head")
    return head(features=mx.sym.Deconvolution(mx.sym.var("data"), kernel=(2, 2), num_filter=2))


def from_block(mx):
    nn = mx.gluon.nn
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Conv2D(4, 3, activation="relu"), nn.BatchNorm(), nn.GlobalAvgPool2D(), nn.Dropout(0.5), nn.Dense(2))
    return net(mx.sym.var("data"))


GRAPHS = (face_network, classifier, branches, composed, from_block)


def facts(mx, build):
    """What a graph says about itself, as JSON would give it back."""
    with mx.name.NameManager():
        graph = build(mx)
    inner = graph.get_internals()
    found = {
        "arguments": graph.list_arguments(),
        "states": graph.list_auxiliary_states(),
        "inputs": graph.list_inputs(),
        "internals": dict(zip(inner.list_outputs(), inner.infer_shape(data=FACES)[1], strict=True)),
        "shapes": graph.infer_shape(data=FACES),
        "dtypes": [[np.dtype(each).name for each in group] for group in graph.infer_type(data="float32")],
        "rates": {name: float(a["__lr_mult__"]) for name, a in graph.attr_dict().items() if "__lr_mult__" in a},
    }
    return json.loads(json.dumps(found))


def faces():
    return np.random.RandomState(0).uniform(0, 255, FACES).astype("float32")


def fine_tune(mx, net, ctxs=None, steps=3):
    """The embeddings of ``faces()`` before and after some steps."""
    x, target = mx.nd.array(faces()), mx.nd.array(np.random.RandomState(1).standard_normal((FACES[0], 8)))
    before = net(x).asnumpy()
    # In a graph, MXNet computes PReLU over its input, and so gets the slope's gradient wrong.
    net.collect_params(".*relu").setattr("grad_req", "null")
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05, "momentum": 0.9})
    for _ in range(steps):
        shards = [mx.gluon.utils.split_and_load(each, ctxs or [mx.cpu()]) for each in (x, target)]
        with mx.autograd.record():
            losses = [(net(part) - wanted).square().mean(1) for part, wanted in zip(*shards, strict=True)]
        mx.autograd.backward(losses)
        trainer.step(len(x))
    return np.stack([before, net(x).asnumpy()])


def save_face_network(mx, prefix, shape=FACES, **sizes):
    """Write the network as a checkpoint, with random values."""
    graph, rng = face_network(mx, **sizes), np.random.RandomState(0)
    arguments, _, states = graph.infer_shape(data=shape)

    def draw(name, shape):
        if name.endswith(("gamma", "var")):
            return mx.nd.array(rng.uniform(0.5, 1, shape))
        return mx.nd.array(rng.standard_normal(shape) * (np.prod(shape[1:]) ** -0.5 if shape[1:] else 0.1))

    values = [
        {name: draw(name, shape) for name, shape in zip(names, shapes, strict=True) if name != "data"}
        for names, shapes in ((graph.list_arguments(), arguments), (graph.list_auxiliary_states(), states))
    ]
    mx.model.save_checkpoint(str(prefix), 0, graph, *values)


def main():
    import mxnet as mx

    save_face_network(mx, RECORDED / "face")
    net = mx.gluon.SymbolBlock.imports(str(RECORDED / "face-symbol.json"), "data", str(RECORDED / "face-0000.params"))
    found = {build.__name__: facts(mx, build) for build in GRAPHS} | {"embeddings": fine_tune(mx, net).tolist()}
    (RECORDED / "graphs.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main()
