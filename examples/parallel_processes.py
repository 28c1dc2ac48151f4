"""Train in several processes. Start it with srun or mpirun, or with --launch N to run N of them on this machine."""

import os
import socket
import subprocess
import sys

from common import accuracy, batches, contexts, digits, network, parse

from gluonx import distributed, gluon


def launch(count):
    """Start this script again ``count`` times, as one would by hand, and give the worst exit status."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        shared = {"GLUONX_COORDINATOR": f"127.0.0.1:{probe.getsockname()[1]}", "GLUONX_NUM_PROCESSES": str(count)}
    # Each process takes one GPU, if there are any.
    own = [{"GLUONX_PROCESS_ID": str(rank), "JAX_LOCAL_DEVICE_IDS": str(rank)} for rank in range(count)]
    workers = [subprocess.Popen([sys.executable, *sys.argv], env=os.environ | shared | each) for each in own]
    return max(abs(worker.wait()) for worker in workers)


def main():
    options = parse(
        __doc__, launch={"type": int, "metavar": "N"}, save={"help": "where process 0 saves the parameters"}
    )
    if options.launch and "GLUONX_PROCESS_ID" not in os.environ:
        sys.exit(launch(options.launch))
    distributed.initialize()
    rank, count = distributed.process_index(), distributed.process_count()

    training, testing = digits()
    ctxs = contexts()
    net = network(ctxs)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.003}, kvstore="dist_sync")
    loss_fn = gluon.loss.SoftmaxCrossEntropyLoss()
    step = trainer.compile(lambda x, y: loss_fn(net(x), y))
    for images, labels in batches(*training, options):
        step(images[rank::count], labels[rank::count])

    if options.save and rank == 0:
        net.save_parameters(options.save)
    if rank == 0:
        print(f"held-out accuracy from {count} processes: {accuracy(net, *testing, ctxs[0]):.2%}")


if __name__ == "__main__":
    main()
