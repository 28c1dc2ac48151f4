"""The five baseline networks in PyTorch and Flax NNX, from one description each."""

import functools
from types import SimpleNamespace

_BOTTLENECKS = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))


def network(k, name):
    """``k`` has one framework's layers."""

    def normed(inputs, outputs, size, stride=1, groups=1):
        return k.chain(k.conv(inputs, outputs, size, stride, size // 2, groups, False), k.norm(outputs))

    if name == "mlp":
        return k.chain(k.dense(784, 256), k.relu, k.dense(256, 128), k.relu, k.dense(128, 10))
    if name == "lstm":
        return k.chain(k.lstm(256), k.lstm(256), k.flatten, k.dense(35 * 256, 10))
    if name == "convnet":
        stages = (k.chain(k.conv(*widths, 3, 1, 0, 1, True), k.relu, k.pool(2, 2, 0)) for widths in ((1, 32), (32, 64)))
        return k.chain(*stages, k.flatten, k.dense(1600, 128), k.relu, k.dense(128, 10))
    if name == "resnet18":
        layers, before = [normed(3, 64, 7, 2), k.relu, k.pool(3, 2, 1)], 64
        for width in (64, 64, 128, 128, 256, 256, 512, 512):
            stride = width // before
            body = k.chain(normed(before, width, 3, stride), k.relu, normed(width, width, 3))
            layers += [k.added(body, normed(before, width, 1, 2) if stride > 1 else k.chain()), k.relu]
            before = width
        return k.chain(*layers, k.mean, k.dense(512, 10))
    layers, before = [normed(3, 32, 3, 2), k.relu6], 32
    for width, stride in ((width, 1 if i else stride) for width, count, stride in _BOTTLENECKS for i in range(count)):
        wide = before * (1 if width == 16 else 6)
        body = k.chain(
            normed(before, wide, 1), k.relu6, normed(wide, wide, 3, stride, wide), k.relu6, normed(wide, width, 1)
        )
        layers.append(k.added(body, k.chain()) if width == before else body)
        before = width
    return k.chain(*layers, normed(320, 1280, 1), k.relu6, k.mean, k.dense(1280, 10))


def prepare_torch(name, x, y):
    import torch
    from torch import nn

    class Added(nn.ModuleList):
        def forward(self, x):
            return self[0](x) + self[1](x)

    class Outputs(nn.LSTM):
        def forward(self, x):
            return super().forward(x)[0]

    kit = SimpleNamespace(chain=nn.Sequential, dense=nn.Linear, norm=nn.BatchNorm2d, pool=nn.MaxPool2d)
    kit.relu, kit.relu6, kit.flatten = nn.ReLU(), nn.ReLU6(), nn.Flatten()
    kit.mean = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    kit.conv = lambda *sizes: nn.Conv2d(*sizes[:5], groups=sizes[5], bias=sizes[6])
    kit.added, kit.lstm = (lambda *parts: Added(parts)), (lambda width: Outputs(width, width, batch_first=True))
    net, x, y = network(kit, name), torch.tensor(x), torch.tensor(y)
    optimizer = torch.optim.SGD(net.parameters(), 0.001, 0.9)

    def step():
        optimizer.zero_grad()
        nn.functional.cross_entropy(net.train()(x), y).backward()
        optimizer.step()

    return step, torch.no_grad()(lambda: net.eval()(x))


def prepare_nnx(name, x, y):
    import jax
    import optax
    from flax import nnx

    class Added(nnx.Sequential):
        def __call__(self, x):
            return self.layers[0](x) + self.layers[1](x)

    rngs = nnx.Rngs(0)
    kit = SimpleNamespace(relu=nnx.relu, relu6=nnx.relu6, added=Added)
    kit.chain = lambda *layers: nnx.Sequential(*layers) if layers else lambda x: x
    kit.dense, kit.norm = (functools.partial(layer, rngs=rngs) for layer in (nnx.Linear, nnx.BatchNorm))
    kit.flatten, kit.mean = (lambda x: x.reshape(len(x), -1)), (lambda x: x.mean((1, 2)))
    kit.pool = lambda size, stride, pad: lambda x: nnx.max_pool(x, (size,) * 2, (stride,) * 2, [(pad, pad)] * 2)
    kit.lstm = lambda width: nnx.RNN(nnx.OptimizedLSTMCell(width, width, rngs=rngs), rngs=rngs)
    kit.conv = lambda inputs, outputs, size, stride, pad, groups, bias: nnx.Conv(
        inputs, outputs, (size, size), stride, padding=pad, feature_group_count=groups, use_bias=bias, rngs=rngs
    )
    net = network(kit, name)
    x, y = jax.device_put((x.transpose(0, 2, 3, 1) if x.ndim == 4 else x, y.astype("int32")))
    # Splitting once spares every step NNX's walk over the model.
    graph, state = nnx.split((net, nnx.Optimizer(net, optax.sgd(0.001, 0.9), wrt=nnx.Param)))

    @functools.partial(jax.jit, donate_argnums=0)
    def train(leaves, x, y):
        net, optimizer = nnx.merge(graph, tree.unflatten(leaves))
        grads = nnx.grad(lambda net: optax.softmax_cross_entropy_with_integer_labels(net(x), y).mean())(net)
        optimizer.update(net, grads)
        return jax.tree.leaves(nnx.state((net, optimizer)))

    @jax.jit
    def predict(leaves, x):
        net, _ = nnx.merge(graph, tree.unflatten(leaves))
        net.eval()
        return net(x)

    leaves, tree = jax.tree.flatten(state)

    def step():
        leaves[:] = jax.block_until_ready(train(leaves, x, y))

    return step, lambda: predict(leaves, x).block_until_ready()
