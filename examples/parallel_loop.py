"""Train with SyncBatchNorm on every device, in Gluon's own loop or as one compiled step."""

from common import accuracy, batches, contexts, digits, network, parse

from gluonx import autograd, gluon


def main():
    options = parse(__doc__, compile={"action": "store_true", "help": "use trainer.compile in place of the loop"})
    training, testing = digits()
    ctxs = contexts()
    net = network(ctxs)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.003})
    loss_fn = gluon.loss.SoftmaxCrossEntropyLoss()
    step = trainer.compile(lambda x, y: loss_fn(net(x), y))

    for images, labels in batches(*training, options):
        if options.compile:
            step(images, labels)
            continue
        xs, ys = (gluon.utils.split_and_load(array, ctxs, even_split=False) for array in (images, labels))
        with autograd.record():
            losses = [loss_fn(net(x), y) for x, y in zip(xs, ys, strict=True)]
        autograd.backward(losses)
        trainer.step(len(images))
    print(f"held-out accuracy on {ctxs}: {accuracy(net, *testing, ctxs[0]):.2%}")


if __name__ == "__main__":
    main()
