"""The benchmark's networks and training loop in Gluon. The same source runs on MXNet and on gluonx."""

import numpy as np


def network(mx, name):
    nn, zoo = mx.gluon.nn, mx.gluon.model_zoo.vision
    if name == "resnet18":
        return zoo.resnet18_v1(classes=10)
    if name == "mobilenet_v2":
        return zoo.mobilenet_v2_1_0(classes=10)
    net = nn.HybridSequential()
    if name.startswith("mlp"):
        net.add(nn.Dense(256, "relu"), nn.Dense(128, "relu"))
    elif name == "convnet":
        for channels in (32, 64):
            net.add(nn.Conv2D(channels, 3, activation="relu"), nn.MaxPool2D())
        net.add(nn.Dense(128, "relu"))
    elif name == "lstm":
        net.add(mx.gluon.rnn.LSTM(256, 2, layout="NTC"))
    elif name == "bigru":
        net.add(mx.gluon.rnn.GRU(128, 2, layout="NTC", bidirectional=True))
    elif name == "fire":
        net.add(*zoo.squeezenet1_1().features[:-1], nn.GlobalAvgPool2D())
    elif name == "prelu_resnet":
        from benchmarks.networks import face_resnet

        stem, units, head, _ = face_resnet((1, 1, 1, 1))
        net.add(stem, *units, head)
    net.add(nn.Dense(10))
    return net


def prepare(mx, name, x, y, compiled=False):
    """One training step and one prediction, each of which waits for its results."""
    net = network(mx, name)
    net.initialize(mx.init.Xavier())
    if name != "mlp_imperative":
        net.hybridize(static_alloc=True, static_shape=True)
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001, "momentum": 0.9})
    loss_fn = mx.gluon.loss.SoftmaxCrossEntropyLoss()
    x, y = mx.nd.array(x), mx.nd.array(y.astype(np.float32))
    whole_step = compiled and trainer.compile(lambda x, y: loss_fn(net(x), y))

    def step():
        if compiled:
            whole_step(x, y)
        else:
            with mx.autograd.record():
                loss = loss_fn(net(x), y)
            loss.backward()
            trainer.step(len(x))
        mx.nd.waitall()

    return step, lambda: net(x).wait_to_read()
