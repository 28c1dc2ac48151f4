"""Exchanging whole models: ``python -m tests.parity.exchange_models LIBRARY export|check FOLDER``.

``check`` prints each model's largest difference, relative to its largest output.
"""

import importlib
import json
import sys

import numpy as np

from .graphs import save_face_network

VISION = "alexnet densenet121 inceptionv3 mobilenet0.25 mobilenetv2_0.25 resnet18_v1 resnet50_v2 squeezenet1.1 vgg11_bn"
SIZES = dict.fromkeys(VISION.split(), 224) | {"inceptionv3": 299, "faces": 112}


def image(mx, name):
    scale = 255 if name == "faces" else 1
    return mx.nd.array(scale * np.random.RandomState(0).random_sample((2, 3, SIZES[name], SIZES[name])))


def imported(mx, prefix):
    return mx.gluon.SymbolBlock.imports(f"{prefix}-symbol.json", ["data"], f"{prefix}-0000.params")


def export(mx, name, prefix):
    x = image(mx, name)
    if name == "faces":
        save_face_network(mx, prefix, x.shape, units=(2, 2, 2, 2), width=64, embedding=512)
        net = imported(mx, prefix)
    else:
        net = mx.gluon.model_zoo.vision.get_model(name)
        # This scale keeps the signal from fading, so that the output depends on every layer.
        net.initialize(mx.init.Xavier("uniform", "in", 6))
    net.hybridize()
    np.save(f"{prefix}.npy", net(x).asnumpy())
    net.export(prefix)


def check(mx, name, prefix):
    expected = np.load(f"{prefix}.npy")
    return float(np.abs(imported(mx, prefix)(image(mx, name)).asnumpy() - expected).max() / np.abs(expected).max())


if __name__ == "__main__":
    library, action, folder = sys.argv[1:]
    mx = importlib.import_module(library)
    print(json.dumps({name: globals()[action](mx, name, f"{folder}/{name}") for name in SIZES}))
