"""One of two processes that share each batch, and resume after the first epoch."""

import sys
from pathlib import Path

import numpy as np

import gluonx as mx
from gluonx.contrib import estimator as e
from tests.contrib.estimator.setups import build, loader, values

if __name__ == "__main__":
    mx.distributed.initialize(sys.argv[2], 2, int(sys.argv[3]))
    folder, rank = Path(sys.argv[1]), mx.distributed.process_index()
    # The last batch is shared unevenly, so it runs in the loop.
    shares = [[range(4), range(8, 12), range(16, 20)], [range(4, 8), range(12, 16), range(20, 22)]]
    data = mx.gluon.data.DataLoader(loader(22)._dataset, batch_sampler=shares[rank])
    # One process has two batches to validate on, and the other has one.
    valid = mx.gluon.data.DataLoader(
        loader(20, 1)._dataset, batch_sampler=[[range(3)], [range(3, 9), range(9, 20)]][rank]
    )
    for epochs in (1, 2):
        est = build(seed=rank + epochs - 1, val_metrics=[mx.metric.Loss(), mx.metric.PCC()])
        saver = e.CheckpointHandler(folder, monitor=est.val_metrics[0], save_best=True, resume_from_checkpoint=True)
        own = [e.CSVHandler(folder / f"log{rank}.csv"), e.CheckpointHandler(folder / f"own{rank}")]
        est.fit(data, valid, epochs=epochs, event_handlers=[saver, *own])
        assert (est.compiled_batches, est.loop_batches) == (2, 1)
    np.save(folder / f"values{rank}.npy", values(est))
    np.save(folder / f"best{rank}.npy", saver.best)
