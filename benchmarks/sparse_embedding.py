"""CPU time of one Adam step of an embedding, by the table's size: ``python -m benchmarks.sparse_embedding``.

With ``--mxnet`` it measures MXNet 1.9.1, in an environment that has it.
"""

from __future__ import annotations

import importlib
import statistics
import sys
import time

import numpy as np

mx = importlib.import_module("mxnet" if "--mxnet" in sys.argv else "gluonx")
TABLES, WIDTH, BATCH = (10_000, 100_000, 1_000_000), 64, 512
WARM_UP, STEPS = 40, 40


def milliseconds(rows: int, route: str) -> float:
    """The median step, counting all of the process's threads."""
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Embedding(rows, WIDTH, sparse_grad=route != "dense"), mx.gluon.nn.Dense(1, in_units=WIDTH))
    contexts = [mx.cpu(i) for i in range(2 if route == "two contexts" else 1)]
    net.initialize(ctx=contexts)
    net.hybridize(route != "imperative")
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")

    def loop(batch: object) -> None:
        with mx.autograd.record():
            losses = [net(shard).square() for shard in mx.gluon.utils.split_and_load(batch, contexts)]
        mx.autograd.backward(losses)
        trainer.step(BATCH)

    step = trainer.compile(lambda x: net(x).square()) if route == "compile" else loop
    random, times = np.random.RandomState(0), []
    warm_up, steps = (2, 3) if route == "dense" else (WARM_UP, STEPS)
    for _ in range(warm_up + steps):
        batch, start = mx.nd.array(random.randint(rows, size=BATCH)), time.process_time()
        step(batch)
        mx.nd.waitall()
        times.append(time.process_time() - start)
    return 1000 * statistics.median(times[warm_up:])


def main() -> None:
    print(f"{'rows':14}" + "".join(f"{rows:>12,}" for rows in TABLES))
    for route in ("imperative", "hybridized", "two contexts", "compile", "dense"):
        if route != "compile" or hasattr(mx.gluon.Trainer, "compile"):
            print(f"{route:14}" + "".join(f"{milliseconds(rows, route):9.1f} ms" for rows in TABLES), flush=True)


if __name__ == "__main__":
    main()
