"""Record files that MXNet writes: ``python -m tests.formats.record``, under MXNet 1.4.1, 1.5.1, 1.9.1 or 2.0.0b1."""

import pickle
import tempfile
from pathlib import Path

import mxnet as mx
import numpy as np

from .mxnet_runs import RECORDED, RUNS, STEPS, parameters, train

SPARSE = [[0, 1, 0], [0, 0, 0], [2, 0, 3]]


def written(save):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        save(str(path))
        (path,) = (each for each in Path(folder).iterdir() if each.suffix != ".json")
        return path.read_bytes()


def resumable(name):
    run = RUNS[name]
    params = parameters(mx, run)
    options = {"learning_rate": 0.1, "wd": 0.1, "multi_precision": run.dtype == "float16"} | run.options
    if run.schedule:
        options["lr_scheduler"] = run.schedule(mx.lr_scheduler)
    trainer = mx.gluon.Trainer(params, run.optimizer, options, update_on_kvstore=run.on_kvstore)
    kept = {"before": train(mx, params, trainer, 0), "states": written(trainer.save_states)}
    if name == "numpy-numbers":
        kept |= {f"protocol{n}": pickle.dumps(pickle.loads(kept["states"]), n) for n in range(6)}
    if name == "sgd":
        kept["bare"] = trainer._updaters[0].get_states()
    kept["after"] = train(mx, params, trainer, STEPS)
    return {f"{name}/{key}": value for key, value in kept.items()}


def sparse_arrays():
    return {kind: mx.nd.array(SPARSE).tostype(kind) for kind in ("csr", "row_sparse")} | {
        f"empty_{kind}": mx.nd.sparse.zeros(kind, (2, 3)) for kind in ("csr", "row_sparse")
    }


def sparse_states():
    weight = mx.nd.ones((3, 3)).tostype("row_sparse")
    updater = mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=1, momentum=0.5))
    updater(0, sparse_arrays()["row_sparse"], weight)
    mx.nd.waitall()  # or MXNet may write the shape from before the update
    return updater.get_states(dump_optimizer=True)


def version_1():
    names = list(RUNS) if mx.__version__ == "1.9.1" else ["sgd", "adam", "nag-undecayed", "nag-undecayed-float16"]
    kept = {key: value for name in names for key, value in resumable(name).items()}
    return kept | {"sparse": written(lambda path: mx.nd.save(path, sparse_arrays())), "sparse-states": sparse_states()}


def version_2():
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Dense(2), mx.gluon.nn.BatchNorm())
    net.initialize(mx.init.Uniform(1))
    net.hybridize()
    half = mx.nd.amp_cast(mx.nd.array([1, 2]), dtype=np.dtype([("bfloat16", np.uint16)]))
    return {
        "output": net(mx.np.ones((1, 3))).asnumpy(),
        "parameters": written(net.save_parameters),
        "exported": written(net.export),
        "states": written(mx.gluon.Trainer(net.collect_params(), "sgd").save_states),
        "npy": written(lambda path: mx.npx.save(path, mx.np.array(SPARSE))),
        "sparse": written(lambda path: mx.npx.savez(path, **sparse_arrays())),
        "bfloat16": written(lambda path: mx.npx.savez(path, half=half)),
    }


def main():
    kept = version_2() if mx.__version__.startswith("2.") else version_1()
    arrays = {key: np.frombuffer(x, np.uint8) if isinstance(x, bytes) else x for key, x in kept.items()}
    RECORDED.mkdir(exist_ok=True)
    np.savez_compressed(RECORDED / f"mxnet-{mx.__version__[:3]}.npz", **arrays)


if __name__ == "__main__":
    main()
