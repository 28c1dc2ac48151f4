"""Programs with Module that run on either library. As a script on MXNet, it records their results."""

import json
import tempfile
import warnings

import numpy as np

from .graphs import RECORDED, face_network

SHAPE = (8, 3, 8, 8)


def draw(seed, *shape):
    return np.random.RandomState(seed).standard_normal(shape).astype("float32")


def initializer(mx):
    class Seeded(mx.init.Initializer):
        def _init_weight(self, name, arr):
            arr[:] = draw(sum(name.encode()), *arr.shape) * arr[0].size ** -0.5

    return Seeded()


def batch(mx, seed, shape=SHAPE):
    return mx.io.DataBatch([mx.nd.array(draw(seed, *shape) * 50 + 128)], [mx.nd.arange(shape[0]) % 4])


def split_classes(mx):
    """One module for the embedding, and one on each context for half of the classes. They share an optimizer."""
    contexts, sym = [mx.cpu(0), mx.cpu(1)], mx.sym
    optimizer = mx.optimizer.SGD(learning_rate=0.05, momentum=0.9, wd=0.01, rescale_grad=1 / 8)
    optimizer.lr_scheduler = mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.05)
    # Without the last normalization, over four samples, rounding is not magnified.
    embedding = face_network(mx, units=(1,)).get_internals()["pre_fc1_output"]
    for index, name in enumerate(embedding.get_internals().list_outputs()):
        # MXNet crashes with these marks, so its results are those of the unmarked graph.
        embedding.get_internals()[index]._set_attr(force_mirroring=str("bn" not in name and mx.__name__ == "gluonx"))
    # MXNet has the wrong gradient for a slope after BatchNorm.
    fixed = ["relu0_gamma", "stage1_unit1_relu1_gamma"]
    graph = sym.Group([embedding, sym.BlockGrad(sym.var("softmax_label"))])
    body = mx.mod.Module(graph, context=contexts, fixed_param_names=fixed)
    body.bind([("data", SHAPE)], [("softmax_label", (8,))])
    heads = [
        mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=2, name=f"head{i}"), label_names=None, context=ctx)
        for i, ctx in enumerate(contexts)
    ]
    for head in heads:
        head.bind([("data", (8, 8))], inputs_need_grad=True)
    for module in (body, *heads):
        module.init_params(initializer(mx))
        module.init_optimizer("device", optimizer)
    losses = []
    for step in range(3):
        body.forward(batch(mx, step), is_train=True)
        features, labels = body.get_outputs()
        for head in heads:
            head.forward(mx.io.DataBatch([features]), is_train=True)
        scores = mx.nd.concat(*(head.get_outputs()[0].as_in_context(mx.cpu()) for head in heads)).softmax()
        losses.append(-mx.nd.pick(scores, labels).log().mean().asscalar())
        for head, part in zip(heads, (scores - labels.one_hot(4)).split(2), strict=True):
            head.backward([part])
        body.backward([sum(head.get_input_grads()[0].as_in_context(mx.cpu()) for head in heads)])
        for module in (*heads, body):
            module.update()
    return [losses, optimizer.num_update]


def classifier(mx):
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), mx.sym.var("a_weight", wd_mult=3), num_hidden=4, name="a")
    hidden = mx.sym.tanh(mx.sym.BatchNorm(hidden, name="bn"))
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(hidden, num_hidden=3, name="b"), name="softmax")


def samples(mx):
    return mx.io.NDArrayIter(draw(0, 21, 5), np.arange(21) % 3, batch_size=9)


def fit_on_unequal_slices(mx):
    module, seen = mx.mod.Module(classifier(mx), context=[mx.cpu(0), mx.cpu(1)], work_load_list=[2, 1]), []
    module.fit(
        samples(mx),
        samples(mx),
        ["ce", "acc"],
        eval_end_callback=lambda param: seen.append([param.nbatch, *param.eval_metric.get()[1]]),
        batch_end_callback=lambda param: seen.append([param.nbatch, *param.eval_metric.get()[1]]),
        optimizer_params={"learning_rate": 0.3, "wd": 0.1, "clip_gradient": 0.2},
        initializer=initializer(mx),
        num_epoch=2,
    )
    return [seen, module.predict(samples(mx)), module.get_params()[1]["bn_moving_mean"], module.output_shapes[0][1]]


def buckets(mx):
    def generate(length):
        words = mx.sym.Embedding(mx.sym.var("data"), input_dim=5, output_dim=3, name="embed")
        scores = mx.sym.FullyConnected(mx.sym.reshape(words, (-1, 3)) * length, num_hidden=5, name="out")
        return mx.sym.SoftmaxOutput(scores, mx.sym.reshape(mx.sym.var("next"), (-1,))), ["data"], ["next"]

    def of(length):
        words = mx.nd.arange(2 * length).reshape((2, length)) % 5
        shapes = ([mx.io.DataDesc(name, words.shape, layout="NT")] for name in ("data", "next"))
        return mx.io.DataBatch([words], [(words + 1) % 5], 0, None, length, *shapes)

    module, perplexity, found = mx.mod.BucketingModule(generate, 3), mx.metric.Perplexity(None), []
    module.bind(of(3).provide_data, of(3).provide_label)
    module.init_params(initializer(mx))
    module.init_optimizer(optimizer="adam", optimizer_params={"learning_rate": 0.1})
    for length in (2, 3, 2):
        module.forward_backward(of(length))
        module.update()
        module.update_metric(perplexity, of(length).label)
        found.append(perplexity.get()[1])
    with tempfile.TemporaryDirectory() as folder:
        module.save_checkpoint(f"{folder}/net", 1)
        module = mx.mod.BucketingModule.load(f"{folder}/net", 1, generate, 3)
    module.bind(of(3).provide_data, of(3).provide_label, for_training=False)
    module.forward(of(2))
    return [found, module.get_outputs()[0]]


def chain_with_a_python_loss(mx):
    first = mx.mod.Module(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="a"), label_names=None)
    loss = mx.mod.PythonLossModule(grad_func=lambda scores, labels: (scores - labels.one_hot(3)).asnumpy())
    chain = mx.mod.SequentialModule().add(first).add(loss, take_labels=True, auto_wiring=True)
    chain.fit(samples(mx), initializer=initializer(mx), optimizer_params={"learning_rate": 0.1}, num_epoch=1)
    return [chain.get_params()[0]["a_weight"], chain.score(samples(mx), "acc")[0][1]]


def kept_states(mx):
    total = mx.sym.var("data") + mx.sym.var("total")
    module = mx.mod.Module(total, label_names=None, state_names=["total"], context=[mx.cpu(0), mx.cpu(1)])
    module.bind([("data", (4, 2))], for_training=False)
    module.init_params()
    module.set_states(value=1)
    for step in range(2):
        module.forward(mx.io.DataBatch([mx.nd.array(draw(step, 4, 2))]))
        module.set_states(module.get_outputs(merge_multi_context=False))
    return module.get_outputs()


PROGRAMS = (split_classes, fit_on_unequal_slices, buckets, chain_with_a_python_loss, kept_states)
OPTIMIZERS = {
    "sgd": ("float16", 1, {"momentum": 0.9, "multi_precision": True}),
    "rmsprop": ("float32", 2, {"centered": True}),
}


def results(mx, program):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [np.asarray(x.asnumpy() if hasattr(x, "asnumpy") else x, float).tolist() for x in program(mx)]


def resumable(mx, name, prefix, resume):
    """Two steps from a checkpoint with its states, or else one from the start, which is saved, and then those two."""
    dtype, count, options = OPTIMIZERS[name]
    graph = mx.sym.FullyConnected(mx.sym.Cast(mx.sym.var("data"), dtype="float32"), num_hidden=2, name="a")
    scale = mx.sym.var("b_weight", shape=(1, 2), dtype=dtype)
    graph = mx.sym.MakeLoss(mx.sym.square(mx.sym.broadcast_mul(graph, mx.sym.Cast(scale, dtype="float32"))))
    settings = {"label_names": None, "context": [mx.cpu(i) for i in range(count)]}
    module = mx.mod.Module.load(prefix, 1, True, **settings) if resume else mx.mod.Module(graph, **settings)
    module.bind([("data", (4, 3))])
    if not resume:
        module.init_params(initializer(mx))
    module.init_optimizer("device", name, {"learning_rate": 0.1, **options})
    for step in range(resume, 3):
        module.forward_backward(mx.io.DataBatch([mx.nd.array(draw(step, 4, 3))]))
        module.update()
        if not step:
            module.save_checkpoint(prefix, 1, save_optimizer_states=True)
    return [value.asnumpy().astype(float).tolist() for _, value in sorted(module.get_params()[0].items())]


def main():
    import mxnet as mx

    found = {program.__name__: results(mx, program) for program in PROGRAMS}
    found |= {name: resumable(mx, name, str(RECORDED / f"module-{name}"), False) for name in OPTIMIZERS}
    (RECORDED / "modules.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main()
