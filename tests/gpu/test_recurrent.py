import re

import jax
import pytest

from gluonx import rnn

from .programs import compiled_block


@pytest.mark.parametrize(("dtype", "short"), [("float16", "f16"), ("bfloat16", "bf16")])
@pytest.mark.parametrize("kind", [rnn.LSTM, rnn.GRU])
def test_a_16_bit_layer_multiplies_in_16_bits(kind, dtype, short):
    layer = kind(256, input_size=128, dtype=dtype)
    layer.initialize()
    text = compiled_block(layer, [jax.ShapeDtypeStruct((35, 32, 128), dtype)]).as_text()
    products = [line for line in text.splitlines() if " dot(" in line or "__cublas" in line]
    assert products and all(f"dot_{short}_{short}_f32" in line.lower() for line in products)
    weight = rf"\[(256,{layer.l0_h2h_weight.shape[0]}|{layer.l0_h2h_weight.shape[0]},256)\]"
    assert not re.search(rf" {short}{weight}\S* convert\(.*while/body", text), "each step narrows the weight"
