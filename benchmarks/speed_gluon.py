"""The benchmark's networks and training loop in Gluon. The same source runs on MXNet and on gluonx."""

import numpy as np


def encoder_layer(mx, width, heads):
    nn = mx.gluon.nn

    class Layer(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.project, self.join = nn.Dense(3 * width, flatten=False), nn.Dense(width, flatten=False)
            self.widen, self.narrow = nn.Dense(4 * width, "relu", flatten=False), nn.Dense(width, flatten=False)
            self.first, self.second = nn.LayerNorm(), nn.LayerNorm()

        def hybrid_forward(self, F, x):
            by_head = self.project(x).reshape((0, 0, heads, -1)).swapaxes(1, 2).reshape((-3, 0, 0))
            queries, keys, values = F.split(by_head, 3, axis=2)
            weights = F.softmax(F.batch_dot(queries, keys, transpose_b=True) * (width / heads) ** -0.5)
            mixed = F.batch_dot(weights, values).reshape((-4, -1, heads, 0, 0)).swapaxes(1, 2).reshape((0, 0, -1))
            x = self.first(x + self.join(mixed))
            return self.second(x + self.narrow(self.widen(x)))

    return Layer()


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
    elif name == "conv3d":
        for channels in (16, 32, 64):
            net.add(nn.Conv3D(channels, 3, padding=1, activation="relu"), nn.MaxPool3D())
    elif name == "transposed":
        for channels in (64, 32, 16):
            net.add(nn.Conv2DTranspose(channels, 4, 2, 1), nn.BatchNorm(), nn.Activation("relu"))
        net.add(nn.GlobalAvgPool2D())
    elif name == "dilated":
        net.add(*(nn.Conv2D(32, 3, padding=gap, dilation=gap, activation="relu") for gap in (1, 2, 4, 8)))
        net.add(nn.GlobalAvgPool2D())
    elif name == "transformer":
        net.add(encoder_layer(mx, 128, 4), encoder_layer(mx, 128, 4))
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
