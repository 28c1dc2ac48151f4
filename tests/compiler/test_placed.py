"""An operand decides the device even if only its shape is used."""

import jax
import jax.numpy as jnp
import numpy as np

from gluonx._compiler import PlacedJit


def test_an_unused_operand_decides_the_device():
    device = jax.devices("cpu")[1]
    ones = PlacedJit(jnp.ones_like, jnp.ones_like)(jax.device_put(np.zeros(3, "float32"), device))
    assert ones.committed and ones.device == device
    assert ones.tolist() == [1, 1, 1]


def test_it_can_be_differentiated():
    assert jax.grad(PlacedJit(jnp.square, jnp.square))(3.0) == 6
