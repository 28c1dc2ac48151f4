"""InsightFace-style residual networks, for whichever of MXNet and gluonx is installed."""

try:
    from gluonx import HybridBlock, nn
except ImportError:
    from mxnet.gluon import HybridBlock, nn


def conv(channels, kernel=3, stride=1):
    return nn.Conv2D(channels, kernel, stride, kernel // 2, use_bias=False)


def sequence(*layers):
    block = nn.HybridSequential()
    block.add(*layers)
    return block


class Unit(HybridBlock):
    """InsightFace's residual unit."""

    def __init__(self, channels, stride):
        super().__init__()
        norm = nn.BatchNorm
        self.body = sequence(
            norm(), conv(channels), norm(), nn.PReLU(in_channels=channels), conv(channels, 3, stride), norm()
        )
        self.shortcut = sequence(conv(channels, 1, stride), norm()) if stride > 1 else sequence()

    def hybrid_forward(self, F, x):
        return self.body(x) + self.shortcut(x)


def face_resnet(counts=(3, 13, 30, 3)):
    """The stem, the units, the head and the shape of one input. By default it is ResNet-100."""
    stages = zip(counts, (64, 128, 256, 512), strict=True)
    units = [Unit(channels, 1 if number else 2) for count, channels in stages for number in range(count)]
    head = sequence(nn.BatchNorm(), nn.Dropout(0.4), nn.Dense(512), nn.BatchNorm())
    return sequence(conv(64), nn.BatchNorm(), nn.PReLU(in_channels=64)), units, head, (3, 112, 112)


def thin_resnet(layers):
    """The same for a ResNet with this many convolutions of 16 channels on 32x32 maps."""
    units = [Unit(16, 1) for _ in range(layers // 2)]
    return sequence(conv(16)), units, sequence(nn.GlobalAvgPool2D(), nn.Dense(10)), (3, 32, 32)
