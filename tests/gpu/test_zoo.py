import re

import jax
import pytest

from gluonx import init, nd
from gluonx.model_zoo import vision

from .programs import compiled_block

NAMES = "alexnet densenet121 inceptionv3 mobilenet1.0 mobilenetv2_1.0 resnet18_v2 resnet50_v1 squeezenet1.1 vgg11_bn"


@pytest.mark.parametrize("name", NAMES.split())
def test_a_network_compiles_with_its_gradients_and_convolves_by_cudnn(name):
    net, side = vision.get_model(name), 299 if name == "inceptionv3" else 224
    net.initialize(init.Zero())
    net.infer_shape(nd.zeros((1, 3, side, side)))
    text = compiled_block(net, [jax.ShapeDtypeStruct((32, 3, side, side), "float32")]).as_text()
    assert re.search(r"__cudnn\$conv(BiasActivation)?Forward", text) and "__cudnn$convBackwardFilter" in text
    assert "onednn" not in text.lower()
