"""Small networks of the shapes that the planner must handle, and one step of training on them."""

import jax

import gluonx as mx
from gluonx import HybridBlock, autograd, nd, nn
from tests.common import rand


def sequence(*layers):
    block = nn.HybridSequential()
    block.add(*layers)
    return block


def unit(channels=8, norm=nn.BatchNorm, rate=0.2):
    return sequence(nn.Conv2D(channels, 3, padding=1), norm(), nn.PReLU(), nn.Dropout(rate))


def chain(depth=3, wrap=lambda block: block, **options):
    return sequence(*(wrap(unit(**options)) for _ in range(depth)), nn.Dense(16), options.get("norm", nn.BatchNorm)())


class Flat(HybridBlock):
    """One forward with no children, which uses one weight many times."""

    def __init__(self):
        super().__init__()
        self.weight = self.params.get("weight", shape=(12, 12))

    def hybrid_forward(self, F, x, weight):
        for _ in range(12):
            x = F.tanh(F.dot(x, weight))
        return x.mean((1, 2))


class Concatenating(HybridBlock):
    def __init__(self):
        super().__init__()
        self.layers = sequence(*(sequence(nn.BatchNorm(), nn.Activation("tanh"), nn.Conv2D(2, 1)) for _ in range(3)))

    def hybrid_forward(self, F, x):
        for layer in self.layers:
            x = F.concat(x, layer(x))
        return x.mean((2, 3))


class UNet(HybridBlock):
    def __init__(self):
        super().__init__()
        self.down, self.up = (
            sequence(*(nn.Conv2D(4, 3, padding=1, activation="tanh") for _ in range(2))) for _ in "du"
        )

    def hybrid_forward(self, F, x):
        skips, outputs = [], []
        for layer in self.down:
            skips.append(layer(x))
            x = F.Pooling(skips[-1], kernel=(2, 2), stride=(2, 2), pool_type="avg")
        for layer in self.up:
            x = layer(F.concat(F.UpSampling(x, scale=2, sample_type="nearest"), skips.pop()))
            outputs.append(x.mean((2, 3)))
        return F.concat(*outputs)


class Transformer(HybridBlock):
    """The same attention layer, twice over."""

    def __init__(self):
        super().__init__()
        self.norm, self.mix = nn.LayerNorm(), nn.Dense(36, flatten=False)

    def hybrid_forward(self, F, x):
        x = x.reshape(0, -1, 12)
        for _ in range(2):
            query, key, value = self.mix(self.norm(x)).split(3, axis=2)
            x = x + F.batch_dot(F.softmax(F.batch_dot(query, key, transpose_b=True)), value)
        return x.mean(1)


def ready(make, shape=(4, 3, 12, 12)):
    """A network with its shapes settled, and its input."""
    mx.random.seed(0)
    net, x = make(), nd.array(rand(0, *shape))
    net.initialize(mx.init.Xavier())
    net(x)
    return net, x


def held_after_forward(net, *shards):
    """The bytes of the arrays that a recorded forward pass leaves alive."""

    def buffers():
        parts = (part.data for array in jax.live_arrays() for part in array.addressable_shards)
        # Asking for an address waits with the GIL held, which a convolution that is under way needs.
        return {part.block_until_ready().unsafe_buffer_pointer(): part for part in parts}

    before = buffers()  # this keeps them alive, so no new array can have one of their addresses
    with autograd.record():
        outputs = [net(shard) for shard in shards]
    held = sum(part.nbytes for address, part in buffers().items() if address not in before)
    autograd.backward(outputs)
    return held


def step(net, x):
    """The output, the input's gradient, and each parameter's gradient or running statistic."""
    x.attach_grad()
    with autograd.record():
        y = net(x)
    y.backward(nd.array(rand(1, *y.shape)))
    return [y, x.grad, *(p.data() if p.grad_req == "null" else p.grad() for p in net.collect_params().values())]
