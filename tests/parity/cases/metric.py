import json

import numpy as np

from ..harness import Case, integers, normal, uniform

SIZES = [7, 12, 5, 9]


def scoring(name, batch, label="", overall=True, **options):
    """Three updates, the first with two pairs of arrays, and a local reset before the last.

    ``batch(size)`` gives labels and predictions.
    """

    def run(mx, hybridize):
        metric = mx.metric.create(name, **options)
        pairs = [[mx.nd.array(x) for x in batch(size)] for size in SIZES]
        local, whole = [metric.get()[1]], []
        for step, (labels, preds) in enumerate([map(list, zip(*pairs[:2], strict=True)), *pairs[2:]]):
            if step == 2 and overall:
                metric.reset_local()
            metric.update(*([labels], [preds]) if step and name == "perplexity" else (labels, preds))
            local.append(metric.get()[1])
            whole.append(metric.get_global()[1] if overall else 0)
        text = json.dumps(metric.get()[0] if options else metric.get_config(), sort_keys=True)
        results = {"local": local, "global": whole, "count": [metric.num_inst]}
        return {key: np.array(x, float) for key, x in results.items()} | {"text": np.frombuffer(text.encode(), "uint8")}

    title = "-".join(filter(None, [name, label, *(f"{key}={value}" for key, value in options.items())]))
    return Case(title, run, modes=(False,))


def scores(classes, *between):
    return lambda size: (integers(size, *between, high=classes), uniform(size, *between, classes))


def sequences(size):
    return integers(size, 2, high=4), uniform(2 * size, 4)


def chosen(size):
    return integers(size, high=3), integers(size, high=3, seed=1)


def reals(size):
    return normal(size, 2), normal(size, 2, seed=1)


CASES = [
    *(scoring(name, scores(4)) for name in ("acc", "ce", "nll_loss", "pcc")),
    *(scoring(name, chosen, "classes") for name in ("acc", "pcc")),
    scoring("acc", scores(3, 2), axis=2),
    scoring("acc", lambda size: (integers(size, 1, high=3), uniform(size, 3)), "column"),
    scoring("top_k_accuracy", scores(5), top_k=2),
    scoring("ce", scores(4), eps=0.1),
    *(scoring("perplexity", sequences, ignore_label=ignored) for ignored in (None, 0)),
    *(scoring(name, scores(2)) for name in ("f1", "mcc")),
    *(scoring(name, scores(2), average="micro") for name in ("f1", "mcc")),
    *(scoring(name, lambda size: (np.zeros(size), uniform(size, 2)), "one-class") for name in ("f1", "mcc", "pcc")),
    *(scoring(name, reals) for name in ("mae", "mse", "rmse", "pearsonr", "loss", "torch", "caffe")),
    scoring("mse", lambda size: (normal(size), normal(size, 1)), "column"),
    scoring("mae", lambda size: (normal(size), normal(size, 2)), "broadcast"),
    # MXNet keeps no global value for this one.
    scoring("pearsonr", reals, overall=False, average="micro"),
]
