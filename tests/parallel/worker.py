"""One process of a two-process run: ``python -m tests.parallel.worker JOB FOLDER``."""

import os
import signal
import sys
from pathlib import Path

import numpy as np

import gluonx as mx
from tests.parallel.setups import LOSS, batches, build, cpus, loop_step, values

# How each batch is divided between the processes: evenly, then unevenly, then all to one.
SHARES = [4, 5, 8]
ROUTES = {"loop": None, "hybridized": "states", "compiled": None, "sharded": "parameters"}


def own_parts(rank):
    for (x, y), share in zip(batches(), SHARES, strict=True):
        rows = slice(share, None) if rank else slice(share)
        yield x[rows], y[rows]


def train(rank, folder):
    results = {}
    for route in ROUTES:
        # Seeding by rank gives different first weights, which those of process 0 must replace.
        options = {"seed": rank, "kvstore": "dist_sync", "shard": ROUTES[route]}
        net, trainer = build(cpus(2), hybridize=route == "hybridized", **options)
        step = trainer.compile(lambda x, y, net=net: LOSS(net(x), y))
        for number, (x, y) in enumerate(own_parts(rank)):
            if route in ("compiled", "sharded"):
                results[f"{route} losses {number}"] = step(x, y).asnumpy()
            else:
                losses, slope = loop_step(net, trainer, x, y, cpus(2), "shard by shard", batch_size=8)
                results |= {f"{route} losses {number}": losses, f"{route} slope {number}": slope}
        results |= {f"{route} {key}": value for key, value in values(net, mx.cpu(1)).items()}
    store, parts = mx.kv.create("dist_sync"), [mx.nd.ones(2, ctx) * (rank + 1) for ctx in cpus(2)]
    store.broadcast("w", parts[0], first := mx.nd.zeros(2))
    store.pushpull("w", parts)
    results["store"] = np.stack([first, *parts])
    mx.random.seed(0)
    results["mask"] = mx.nd.Dropout(mx.nd.ones(64), mode="always").asnumpy()
    np.savez(folder / f"results{rank}.npz", **results)
    net.save_parameters(folder / f"{rank}.params")
    trainer.save_states(folder / f"{rank}.states")
    for name in (rank, "shared"):
        mx.save_run(folder / f"{name}.run", net, trainer)
    # Both get the error, and neither waits for ever.
    try:
        mx.distributed.barrier() if rank else net.save_parameters(folder / "alone.params")
    except ValueError as error:
        (folder / f"{rank}.error").write_text(str(error))
    mx.Trainer(net.collect_params(), "sgd", kvstore="dist_sync")  # which makes them whole again
    if rank:
        net.collect_params().save(folder / "1.names")
    mx.distributed.barrier()
    net.load_parameters(folder / f"{1 - rank}.params")
    mx.load_run(folder / "1.run", net, trainer)


def fail(rank, how):
    net, trainer = build(cpus(2))
    step = trainer.compile(lambda x, y: LOSS(net(x), y))
    [(x, y)] = batches(steps=1)
    for number in range(10_000):
        step(x, y).asnumpy()
        if number == 2 and how.endswith(str(rank)):
            print("failing", flush=True)
            if how.startswith("kill"):
                os.kill(os.getpid(), signal.SIGKILL)
            raise KeyError("a bug in one process")


if __name__ == "__main__":
    mx.distributed.initialize(timeout=10)
    if sys.argv[1] == "train":
        train(mx.distributed.process_index(), Path(sys.argv[2]))
    else:
        fail(mx.distributed.process_index(), sys.argv[1])
