"""Public objects of every kind that a program may pickle, most of them after some use.

Each function takes a folder for its files, and gives its objects by name.
"""

import inspect

import numpy as np
import optax
from PIL import Image

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx.contrib import amp, estimator
from gluonx.data.vision import transforms

from .programs import CPUS, X, Y, fitter, loader, network, train

ZOO = ["alexnet", "densenet121", "inceptionv3", "mobilenetv2_0.25", "resnet18_v2", "squeezenet1.1", "vgg11"]


def plain(*modules):
    """One of each public class that needs no arguments."""
    found = {}
    for module in modules:
        for name in module.__all__:
            kind = getattr(module, name)
            if inspect.isclass(kind) and not issubclass(kind, Exception):
                parameters = inspect.signature(kind).parameters.values()
                if all(p.default is not p.empty or p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL) for p in parameters):
                    found[f"{module.__name__}.{name}"] = kind()
    return found


def used(block, *inputs):
    block.initialize()
    block.hybridize()
    with autograd.record():
        block(*inputs)
    return block


def blocks(folder):
    x, steps = nd.array(X), nd.array(X).reshape(3, 4, 4)
    synced = network(lambda: mx.contrib.nn.SyncBatchNorm(in_channels=4), ctx=CPUS)
    synced[0].remat("dots_saveable")
    synced[1].hybridize(memory_budget="1MiB")
    train(synced, gluon.Trainer(synced.collect_params(), "sgd"), 1)
    exported, planned, hooked = network(nn.BatchNorm), network(), nn.Dense(2)
    exported.hybridize()
    exported(x)
    symbol_file, params_file = exported.export(str(folder / "net"))
    imported = gluon.SymbolBlock.imports(symbol_file, "data", params_file)
    imported(x)
    plan = mx.memory.plan(planned, x, budget="min")
    planned.hybridize(memory_budget=plan)
    converted = amp.convert_hybrid_block(network(), "bfloat16")
    converted(x)
    zoneout, dropped = mx.rnn.ZoneoutCell(mx.rnn.GRUCell(2), 0.5), mx.contrib.rnn.VariationalDropoutCell
    cells = {"zoneout": zoneout, "variational": dropped(mx.rnn.LSTMCell(2), 0.5, 0.5)}
    for cell in cells.values():
        cell.initialize()
        with autograd.record():
            cell.unroll(4, steps)
    return cells | {
        "synced": synced,
        "exported": exported,
        "imported": imported,
        "planned": planned,
        "converted": converted,
        "hook": (hooked, hooked.register_forward_hook(print)),
        "lambda": used(nn.Lambda("relu"), x),
        "hybrid lambda": used(nn.HybridLambda("relu"), x),
        "operator": nn.Lambda(nd.relu),
        "convolution": used(nn.Conv1D(2, 1, activation="relu"), steps),
        "lstm": used(mx.rnn.LSTM(2), steps),
        "transformer": used(mx.contrib.nn.TransformerBlock(4, 2, 8), steps),
        "symbol": mx.sym.relu(mx.sym.var("data")),
        "summary": exported.summary(x),
        **plain(nn, mx.loss, mx.rnn),
        **{name: mx.model_zoo.get_model(name) for name in ZOO},
    }


def parameters(folder):
    constant = gluon.Constant("constant", [1, 2])
    constant.initialize()
    return {
        "constant": constant,
        "dict": network().collect_params(),
        "context": mx.cpu(1),
        "array": nd.array(X)[1],
        "mixed": mx.init.Mixed([".*"], [mx.init.Constant(nd.ones(1))]),
        "load": mx.init.Load({"weight": nd.ones(1)}),
        "description": mx.init.InitDesc("weight"),
        **plain(mx.init),
    }


def training(folder):
    found = plain(mx.optimizer, mx.optimizer.contrib)
    for name in ("sgd", "adam", "nadam", "dcasgd", "optax"):
        net = network(ctx=CPUS)
        # Optax's own transformations are closures, which pickle refuses.
        rule = optax.GradientTransformation(no_state, descend) if name == "optax" else name
        found[name] = gluon.Trainer(net.collect_params(), rule)
        train(net, found[name], 1)
    scaled = gluon.Trainer(network().collect_params(), "sgd", kvstore=mx.kv.create())
    amp.init("float16")
    try:
        amp.init_trainer(scaled)
    finally:
        amp.turn_off()
    updater = mx.optimizer.get_updater(mx.optimizer.Adam())
    updater(0, nd.ones(2), nd.ones(2))
    metrics = plain(mx.metric)
    for name in ("F1", "MCC", "PCC", "Accuracy"):
        metrics[f"gluonx.metric.{name}"].update(nd.array(Y > 0), nd.array(X[:, :2]).softmax())
    metrics["micro"] = mx.metric.PearsonCorrelation(average="micro")
    metrics["micro"].update(nd.array(Y), nd.array(X[:, 0]))
    metrics["custom"] = mx.metric.create(np.dot)
    schedule = mx.lr_scheduler.CosineScheduler(5)
    return found | metrics | {"scaled": scaled, "updater": updater, "schedule": schedule}


def no_state(parameters):
    return ()


def descend(gradients, state, parameters=None):
    return {name: -0.1 * gradient for name, gradient in gradients.items()}, state


def feeding(folder):
    (folder / "images/cat").mkdir(parents=True)
    Image.new("RGB", (8, 8)).save(folder / "images/cat/0.png")
    records = mx.recordio.MXIndexedRecordIO(str(folder / "data.idx"), str(folder / "data.rec"), "w")
    records.write_idx(0, mx.recordio.pack_img(mx.recordio.IRHeader(0, 1, 0, 0), np.zeros((8, 8, 3), "uint8")))
    records.close()
    arrays, rec = gluon.data.ArrayDataset(nd.array(X), Y), str(folder / "data.rec")
    steps = transforms.Compose([transforms.Resize(4), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)])
    images = gluon.data.vision.ImageFolderDataset(str(folder / "images")).transform_first(steps)
    images[0]
    iterators = {
        "array iterator": mx.io.NDArrayIter(X, Y, 4, shuffle=True),
        "resized": mx.io.ResizeIter(mx.io.NDArrayIter(X, Y, 4), 2),
        "image iterator": mx.image.ImageIter(1, (3, 8, 8), path_imgrec=rec),
    }
    options = {"resize": 9, "rand_crop": True, "rand_mirror": True, "mean": True, "std": True, "rand_gray": 0.5}
    return iterators | {
        "batch": next(iterators["array iterator"]),
        "images": images,
        "records": gluon.data.vision.ImageRecordDataset(rec),
        "reader": mx.recordio.MXRecordIO(rec, "r"),
        "shard": arrays.shard(2, 0).take(2).filter(bool),
        "loader": gluon.data.DataLoader(arrays, 4, shuffle=True, last_batch="rollover"),
        "augmenters": mx.image.CreateAugmenter((3, 8, 8), brightness=0.1, hue=0.1, pca_noise=0.1, **options),
        **plain(transforms),
    }


def fitting(folder):
    est = fitter()
    handlers = [
        estimator.EarlyStoppingHandler(est.val_metrics[0], mode="max"),
        estimator.CheckpointHandler(str(folder / "run"), monitor=est.val_metrics[0], mode="max", save_best=True),
        estimator.LoggingHandler(metrics=est.train_metrics),
        estimator.CSVHandler(folder / "log.csv"),
        estimator.ProgressHandler(),
    ]
    history = est.fit(loader(), loader(), epochs=1, event_handlers=handlers)
    return {"estimator": est, "history": history, **{type(each).__name__: each for each in handlers}}


def bridged(folder):
    from flax import linen, nnx

    x = nd.array(X)
    modules = {"nnx": nnx.LayerNorm(4, rngs=nnx.Rngs(0)), "linen": linen.LayerNorm()}
    return {name: used(mx.contrib.flax.from_flax(module), x) for name, module in modules.items()}


GROUPS = [bridged, blocks, parameters, training, feeding, fitting]
