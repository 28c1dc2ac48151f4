import zlib

import numpy as np

from ..harness import Case, normal


def structure(name):
    """Checksums of a model's printed form, its parameters' names and their paths."""

    def run(mx, hybridize):
        net = mx.gluon.model_zoo.vision.get_model(name, prefix="net_")
        texts = {"repr": net, "names": list(net.collect_params()), "paths": list(net._collect_params_with_prefix())}
        return {key: np.array(zlib.crc32(str(text).encode()), "int64") for key, text in texts.items()}

    return Case(name, run, modes=(False,))


def scores(name, build, size):
    def run(mx, hybridize):
        net, x = build(mx.gluon.model_zoo.vision), mx.nd.array(normal(1, 3, size, size))
        net.initialize(mx.init.Zero())
        net.infer_shape(x)
        for key, parameter in net._collect_params_with_prefix().items():
            values = normal(*parameter.shape, seed=zlib.crc32(key.encode()) % 1000)
            scaled = values / np.sqrt(values[0].size) if values.ndim > 1 else 0.1 * values
            parameter.set_data(mx.nd.array(scaled + key.endswith(("var", "gamma"))))
        net.hybridize(hybridize)
        return {"scores": net(x).asnumpy()}

    return Case(f"{name}-scores", run, 1e-4, modes=(True,))


def resnet(version, block):
    def build(zoo):
        return getattr(zoo, f"ResNetV{version}")(getattr(zoo, f"{block}V{version}"), [2, 1], [8, 8, 16], classes=5)

    return scores(f"{block}V{version}", build, 16)


NAMES = ["alexnet", "inceptionv3", "squeezenet1.0", "squeezenet1.1"]
NAMES += [f"densenet{depth}" for depth in (121, 161, 169, 201)]
NAMES += [f"mobilenet{kind}{width}" for kind in ("", "v2_") for width in (1.0, 0.75, 0.5, 0.25)]
NAMES += [f"resnet{depth}_v{version}" for depth in (18, 34, 50, 101, 152) for version in (1, 2)]
NAMES += [f"vgg{depth}{kind}" for depth in (11, 13, 16, 19) for kind in ("", "_bn")]
CASES = [
    *map(structure, NAMES),
    *(resnet(version, block) for version in (1, 2) for block in ("BasicBlock", "Bottleneck")),
    scores("mobilenetv2", lambda zoo: zoo.MobileNetV2(0.25, classes=5), 32),
    scores("densenet", lambda zoo: zoo.DenseNet(8, 4, [2, 1], classes=5), 56),
]
