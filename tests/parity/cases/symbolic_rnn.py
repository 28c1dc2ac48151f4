import importlib
import random
import tempfile

import numpy as np

from ..harness import Case, normal


def package(mx):
    return importlib.import_module("mxnet.rnn" if mx.__name__ == "mxnet" else "gluonx.contrib.symbolic_rnn")


def stack(rnn, *cells):
    found = rnn.SequentialRNNCell()
    for cell in cells:
        found.add(cell)
    return found


def flat(nest):
    return [leaf for each in nest for leaf in flat(each)] if isinstance(nest, (list, tuple)) else [nest]


def unrolled(name, build, **options):
    """Outputs and states by name, and the weights by gate."""

    def run(mx, hybridize):
        with mx.name.NameManager():
            cell = build(package(mx))
            graph = mx.sym.Group(flat(cell.unroll(2, mx.sym.var("data"), **options)))
        shapes = zip(graph.list_arguments(), graph.infer_shape(data=(2, 2, 2))[0], strict=True)
        args = {key: mx.nd.array(normal(*shape, seed=seed) / 2) for seed, (key, shape) in enumerate(shapes)}
        outputs = graph.bind(mx.cpu(), args, grad_req="null").forward()
        unpacked = cell.unpack_weights(args)
        arrays = {f"{i}:{key}": x for i, (key, x) in enumerate(zip(graph.list_outputs(), outputs, strict=True))}
        arrays |= {f"unpacked:{key}": x for key, x in unpacked.items()}
        arrays |= {f"packed:{key}": x for key, x in cell.pack_weights(unpacked).items()}
        inner = [each for each in graph.get_internals().list_outputs() if "zeros" not in each]
        return {key: x.asnumpy() for key, x in arrays.items()} | {" ".join(inner): np.array(0)}

    return Case(name, run, modes=(False,))


def bucketing(name, build, layout):
    """A language model's perplexity after each batch, and the weights in its checkpoint."""

    def run(mx, hybridize):
        rnn, sym, scores = package(mx), mx.sym, []
        random.seed(0)
        np.random.seed(0)
        words = "ab bca c ca cab bb abc ba acb".split()
        sentences, vocab = rnn.encode_sentences(words, invalid_label=0, start_label=0)
        batches = rnn.BucketSentenceIter(sentences, 2, invalid_label=0, layout=layout)
        cell = build(rnn)

        def graph(length):
            embedded = sym.Embedding(sym.var("data"), input_dim=len(vocab), output_dim=2, name="embed")
            outputs, _ = cell.unroll(length, embedded, layout=f"{layout}C", merge_outputs=True)
            logits = sym.FullyConnected(outputs.reshape((-1, 2)), num_hidden=len(vocab), name="pred")
            head = sym.SoftmaxOutput(logits, sym.var("softmax_label").reshape((-1,)), name="softmax")
            return head, ("data",), ("softmax_label",)

        module = mx.mod.BucketingModule(graph, batches.default_bucket_key)
        with tempfile.TemporaryDirectory() as folder:
            module.fit(
                batches,
                eval_metric=mx.metric.Perplexity(0),
                initializer=fixed(mx),
                optimizer_params={"learning_rate": 0.5, "momentum": 0.9},
                num_epoch=2,
                batch_end_callback=lambda state: scores.append(state.eval_metric.get()[1]),
                epoch_end_callback=rnn.do_rnn_checkpoint(cell, f"{folder}/model", 2),
            )
            stored = mx.nd.load(f"{folder}/model-0002.params")
            weights = stored | rnn.load_rnn_checkpoint([cell], f"{folder}/model", 2)[1]
        return {key: x.asnumpy() for key, x in weights.items()} | {"scores": np.array(scores, "float32")}

    return Case(f"bucketing-{name}", run, modes=(False,))


def fixed(mx):
    class Fixed(mx.init.Initializer):
        def _init_weight(self, name, array):
            array[:] = normal(*array.shape, seed=sum(name.encode())) / 2

    return Fixed()


def both_ways(rnn, mode="gru"):
    return rnn.FusedRNNCell(2, 2, mode, bidirectional=True, dropout=0.5, get_next_state=True)


def mixed(rnn):
    zoneout = rnn.ZoneoutCell(rnn.LSTMCell(2), 0.5, 0.5)
    return stack(rnn, zoneout, rnn.DropoutCell(0.5), rnn.ResidualCell(rnn.GRUCell(2)))


CASES = [
    unrolled("mixed", mixed),
    unrolled("fused", both_ways, merge_outputs=False),
    unrolled("unfused", lambda rnn: both_ways(rnn, "rnn_relu").unfuse(), layout="TNC", merge_outputs=True),
    bucketing("cells", lambda rnn: stack(rnn, rnn.LSTMCell(2, "l0_", forget_bias=2)), "NT"),
    bucketing("fused", lambda rnn: rnn.FusedRNNCell(2), "TN"),
]
