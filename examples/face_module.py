"""Train a face network as a Symbol with Module, within a memory budget, with its classes split over the contexts.

With millions of identities, the last layer does not fit on one device. So one Module over all contexts gives the
embedding, and one more on each context scores that context's share of the identities. It learns from scikit-learn's
bundled digits, with each digit as one identity.
"""

import numpy as np
from common import batches, contexts, digits, parse

import gluonx as mx
from gluonx import nd, sym
from gluonx.io import DataBatch

WIDTH, SCALE, MARGIN = 64, 16, 0.2


def conv(x, channels, kernel=3, stride=1):
    sizes = {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": (kernel // 2,) * 2}
    return norm(sym.Convolution(x, num_filter=channels, no_bias=True, **sizes))


def norm(x):
    return sym.contrib.SyncBatchNorm(x, fix_gamma=False, key="any")


def embedding(units, width):
    x = sym.LeakyReLU(conv(sym.var("data"), width), act_type="prelu")
    for stage, count in enumerate(units):
        for number in range(count):
            channels, stride = width * 2**stage, 1 if number else 2
            body = conv(sym.LeakyReLU(conv(norm(x), channels), act_type="prelu"), channels, 3, stride)
            x = body + (x if number else conv(x, channels, 1, stride))
    return sym.L2Normalization(norm(sym.FullyConnected(x, num_hidden=WIDTH)))


def head(first, count):
    """Scaled cosines with the identities from ``first`` on, less a margin at the right one (Wang et al. 2018)."""
    centres = sym.L2Normalization(sym.var(f"centres{first}_weight", shape=(count, WIDTH)))
    cosines = sym.FullyConnected(sym.var("data"), centres, num_hidden=count, no_bias=True)
    is_right = sym.one_hot(sym.var("label") - first, count)
    return sym.Group([SCALE * (cosines - MARGIN * is_right), sym.BlockGrad(is_right)])


def train_step(body, heads, images, labels):
    body.forward(DataBatch([images]), is_train=True)
    for module in heads:
        module.forward(DataBatch(body.get_outputs(), [labels]), is_train=True)
    # A softmax over all contexts, for which only two numbers of each sample leave a device.
    logits, targets = zip(*(module.get_outputs() for module in heads), strict=True)
    top = nd.concat(*(x.max(1, keepdims=True).as_in_context(mx.cpu()) for x in logits)).max(1, keepdims=True)
    powers = [(x - top.as_in_context(x.context)).exp() for x in logits]
    total = sum(x.sum(1, keepdims=True).as_in_context(mx.cpu()) for x in powers)
    for module, power, target in zip(heads, powers, targets, strict=True):
        module.backward([power / total.as_in_context(power.context) - target])
    body.backward([sum(module.get_input_grads()[0].as_in_context(mx.cpu()) for module in heads)])
    for module in (body, *heads):
        module.update()


def main():
    options = parse(
        __doc__,
        budget={"default": "2MiB", "help": 'for each device: a size such as "2GiB", or "min"'},
        units={"type": int, "nargs": "+", "default": [2, 1], "help": "in each stage; ResNet-100 has 3 13 30 3"},
        width={"type": int, "default": 16, "help": "channels of the first stage; ResNet-100 has 64"},
    )
    (images, labels), (test_images, test_labels) = digits()
    ctxs, size, heads = contexts(), options.batch_size, []
    graph = embedding(options.units, options.width)
    body = mx.mod.Module(graph, label_names=None, context=ctxs, memory_budget=options.budget)
    body.bind([("data", (size, *images.shape[1:]))])
    for ctx, identities in zip(ctxs, np.array_split(np.arange(10), len(ctxs)), strict=True):
        heads.append(mx.mod.Module(head(int(identities[0]), len(identities)), label_names=["label"], context=ctx))
        heads[-1].bind([("data", (size, WIDTH))], [("label", (size,))], inputs_need_grad=True)
    for module in (body, *heads):
        module.init_params(mx.init.Xavier())
        module.init_optimizer(optimizer="adam", optimizer_params={"learning_rate": 0.01})
    for x, y in batches(images, labels, options):
        train_step(body, heads, nd.array(x), nd.array(y))

    found = body.predict(mx.io.NDArrayIter(test_images.astype("float32"), batch_size=size)).asnumpy()
    nearest = (found @ found.T - 2 * np.eye(len(found))).argmax(1)
    print(f"held-out identification rate on {ctxs}: {np.mean(test_labels[nearest] == test_labels):.2%}")


if __name__ == "__main__":
    main()
