"""ImageNet classifiers, with MXNet's parameter names. They take RGB images ``(batch, 3, height, width)``.

Pretrained ones expect values from 0 to 1, less (0.485, 0.456, 0.406) and over (0.229, 0.224, 0.225).
"""

import os
from typing import Any

from ..._public_paths import publish as _publish
from .._hub import looks_like_source
from ..model_store import _model_sha1
from ._alexnet import AlexNet, alexnet
from ._drop_block import DropBlock as DropBlock
from ._preprocessing import Preprocessing
from ._timm import get_timm_model
from ._timm_resnet import TimmResNet as TimmResNet
from ._timm_resnet import TimmUnit as TimmUnit
from .densenet import DenseNet, densenet121, densenet161, densenet169, densenet201, get_densenet
from .inception import Inception3, inception_v3
from .mobilenet import (
    MobileNet,
    MobileNetV2,
    get_mobilenet,
    get_mobilenet_v2,
    mobilenet0_5,
    mobilenet0_25,
    mobilenet0_75,
    mobilenet1_0,
    mobilenet_v2_0_5,
    mobilenet_v2_0_25,
    mobilenet_v2_0_75,
    mobilenet_v2_1_0,
)
from .resnet import (
    BasicBlockV1,
    BasicBlockV2,
    BottleneckV1,
    BottleneckV2,
    ResNetV1,
    ResNetV2,
    get_resnet,
    resnet18_v1,
    resnet18_v2,
    resnet34_v1,
    resnet34_v2,
    resnet50_v1,
    resnet50_v2,
    resnet101_v1,
    resnet101_v2,
    resnet152_v1,
    resnet152_v2,
)
from .squeezenet import SqueezeNet, get_squeezenet, squeezenet1_0, squeezenet1_1
from .vgg import VGG, get_vgg, vgg11, vgg11_bn, vgg13, vgg13_bn, vgg16, vgg16_bn, vgg19, vgg19_bn

__all__ = [
    "AlexNet",
    "BasicBlockV1",
    "BasicBlockV2",
    "BottleneckV1",
    "BottleneckV2",
    "DenseNet",
    "Inception3",
    "MobileNet",
    "MobileNetV2",
    "Preprocessing",
    "ResNetV1",
    "ResNetV2",
    "SqueezeNet",
    "VGG",
    "alexnet",
    "densenet121",
    "densenet161",
    "densenet169",
    "densenet201",
    "get_densenet",
    "get_mobilenet",
    "get_mobilenet_v2",
    "get_model",
    "get_resnet",
    "get_squeezenet",
    "get_vgg",
    "inception_v3",
    "mobilenet0_25",
    "mobilenet0_5",
    "mobilenet0_75",
    "mobilenet1_0",
    "mobilenet_v2_0_25",
    "mobilenet_v2_0_5",
    "mobilenet_v2_0_75",
    "mobilenet_v2_1_0",
    "resnet101_v1",
    "resnet101_v2",
    "resnet152_v1",
    "resnet152_v2",
    "resnet18_v1",
    "resnet18_v2",
    "resnet34_v1",
    "resnet34_v2",
    "resnet50_v1",
    "resnet50_v2",
    "squeezenet1_0",
    "squeezenet1_1",
    "vgg11",
    "vgg11_bn",
    "vgg13",
    "vgg13_bn",
    "vgg16",
    "vgg16_bn",
    "vgg19",
    "vgg19_bn",
]


def get_model(name: str | os.PathLike[str], **kwargs: Any) -> Any:
    """The network called ``name``, such as ``"resnet18_v1"`` or ``"mobilenetv2_1.0"``, built with ``kwargs``.

    ``name`` may also be one of timm's ResNets: a repository on the Hugging Face Hub, such as
    ``"timm/resnet18.a1_in1k"``, or a folder with its ``config.json`` and ``model.safetensors``. The network then has
    a ``preprocessing``, and its weights on ``ctx`` unless ``pretrained=False``. ``root`` is the cache for downloads.
    ``classes``, if it is not the checkpoint's number, gives a newly initialized ``output`` layer.
    """
    functions = {key: key.replace(".", "_").replace("v2_", "_v2_").replace("v3", "_v3") for key in _model_sha1}
    if isinstance(name, str) and (function := functions.get(name.lower(), name.lower())) in functions.values():
        return globals()[function](**kwargs)
    if looks_like_source(name):
        return get_timm_model(name, **kwargs)
    raise ValueError(
        f"There is no model {name!r}. There are: {', '.join(sorted(functions))}. "
        "For timm's ResNets, give a folder, or a name on the Hugging Face Hub such as 'timm/resnet18.a1_in1k'."
    )


_publish(__name__, globals())
