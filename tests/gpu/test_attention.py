import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from benchmarks.cudnn import pretending_cudnn
from benchmarks.h100 import compiled, h100s
from gluonx import nd
from gluonx.contrib.nn import TransformerBlock
from gluonx.ops.attention import dot_product_attention

from .programs import compiled_block

LONG = jax.ShapeDtypeStruct((8, 4096, 1024), "bfloat16")
SHORT = jax.ShapeDtypeStruct((2, 256, 1024), "bfloat16")
# The arrays, the options, and whether cuDNN is to be used.
CASES = {
    "plain": ({}, {}, True),
    "causal": ({}, {"causal": True}, True),
    "padded": ({"valid_length": jax.ShapeDtypeStruct((8,), "int32")}, {"causal": True}, True),
    "masked": ({"mask": jax.ShapeDtypeStruct((8, 4096, 4096), "bool")}, {}, False),
    "dropout": ({}, {"causal": True, "dropout": 0.1}, False),
}


def attend(queries, keys, values, **options):
    return dot_product_attention(queries, keys, values, num_heads=16, key=jax.random.key(0), training=True, **options)


def gradient(x):
    return jax.grad(lambda x: jnp.square(attend(x, x, x, causal=True)).sum())(x)


def uses_cudnn(program):
    return "__cudnn$fmha" in program.as_text()


@pytest.mark.parametrize("cudnn", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_memory_is_linear(name, cudnn):
    arrays, options, suits = CASES[name]

    def both_ways(inputs, arrays, head):
        output, backward = jax.vjp(lambda *inputs: attend(*inputs, **arrays, **options), *inputs)
        return output, backward(head)

    with pretending_cudnn() if cudnn else contextlib.nullcontext():
        program = compiled(both_ways, [LONG] * 3, arrays, LONG)
    gibibytes = program.memory_analysis().temp_size_in_bytes / 2**30
    print(f"{name}, {cudnn=}: {gibibytes:.2f} GiB")
    assert uses_cudnn(program) == (cudnn and suits)
    assert gibibytes < 2


@pytest.mark.parametrize(
    ("function", "cudnn"),
    [
        pytest.param(lambda x: jax.vmap(gradient)(jnp.stack([x, -x])), True, id="vmap"),
        pytest.param(jax.grad(jax.checkpoint(lambda x: attend(x, x, x).sum())), True, id="checkpoint"),
        pytest.param(lambda x: jax.jvp(lambda x: attend(x, x, x), (x,), (x,))[1], False, id="forward mode"),
        pytest.param(lambda x: jax.grad(lambda x: gradient(x).sum())(x), None, id="second order"),
    ],
)
def test_transformations_compile_beside_cudnn(function, cudnn):
    with pretending_cudnn():
        program = compiled(function, SHORT)
    assert program.out_info.shape[-3:] == SHORT.shape
    assert cudnn in (None, uses_cudnn(program))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_hybridized_block_with_shared_heads_uses_cudnn(dtype):
    block, x = TransformerBlock(128, 4, num_kv_heads=2, causal=True, dtype=dtype), nd.ones((2, 128, 128), dtype=dtype)
    block.initialize()
    block.hybridize()
    with pretending_cudnn():
        block(x)
        assert "__cudnn$fmhaSoftmaxBackward" in compiled_block(block, [x.asnumpy()]).as_text()


@pytest.mark.parametrize("check_vma", [False, True])
def test_each_device_of_a_shard_map_uses_cudnn(check_vma):
    mesh, spec = Mesh(np.array(h100s(2)), ("data",)), PartitionSpec("data")
    mapped = jax.shard_map(gradient, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=check_vma)
    with pretending_cudnn():
        assert uses_cudnn(jax.jit(mapped).lower(SHORT.update(sharding=NamedSharding(mesh, spec))).compile())


def test_a_split_sequence_does_without_cudnn():
    sharding = NamedSharding(Mesh(np.array(h100s(2)), ("length",)), PartitionSpec(None, "length"))
    with pretending_cudnn():
        assert not uses_cudnn(jax.jit(gradient).lower(SHORT.update(sharding=sharding)).compile())


def test_an_export_does_without_cudnn():
    with pretending_cudnn():
        exported = jax.export.export(jax.jit(gradient), platforms=["cpu", "cuda"])(SHORT)
    assert "fmha" not in exported.mlir_module()
