"""oneDNN and the plain fallback are used where they should be, and compute what XLA's own convolution does."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from gluonx import autograd, nn
from gluonx._compiler._cpu import _convolution, rewritten
from gluonx._compiler._cpu._onednn import has_bfloat16
from gluonx.ops.convolution import Convolution, Deconvolution
from tests.common import leaf, rand
from tests.compiler.programs import compilations, equations, needs_onednn

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="Only the CPU's programs are rewritten.")


@pytest.fixture(params=[pytest.param("oneDNN", marks=needs_onednn), "fallback"])
def path(request, monkeypatch):
    if request.param == "fallback":
        monkeypatch.setattr(_convolution, "plan_of", lambda text: None)
    return request.param


def whole(seed, *shape, dtype="float32"):
    """Small whole numbers, whose sums are exact in any order."""
    return jnp.asarray(np.random.default_rng(seed).integers(-2, 3, shape).astype(jnp.dtype(dtype)))


def layer(operator, space, inputs, outputs, kernel, stride=1, dilate=1, pad=0, groups=1, dtype="float32", **more):
    """A function of data and a weight, and one of each."""
    sizes = {"kernel": kernel, "stride": stride, "dilate": dilate, "pad": pad}
    sizes = {name: size if isinstance(size, tuple) else (size,) * len(space) for name, size in sizes.items()}
    function = functools.partial(operator, **sizes, num_filter=outputs, num_group=groups, no_bias=True, **more)
    channels = (outputs, inputs // groups) if operator is Convolution else (inputs, outputs // groups)
    x, w = whole(0, 2, inputs, *space, dtype=dtype), whole(1, *channels, *sizes["kernel"], dtype=dtype)
    return function, *((jnp.moveaxis(x, 1, -1), jnp.moveaxis(w, 1, -1)) if "layout" in more else (x, w))


def with_gradients(function):
    def run(*inputs):
        result, pullback = jax.vjp(function, *inputs)
        return result, *pullback(whole(2, *result.shape, dtype=result.dtype))

    return run


def same(function, *inputs, reference=None):
    """Compare the function with and without the rewrite, exactly, and give the rewritten jaxpr."""
    fast = jax.jit(rewritten(function)).trace(*inputs)
    for got, want in zip(fast.lower().compile()(*inputs), jax.jit(reference or function)(*inputs), strict=True):
        assert got.dtype == want.dtype
        np.testing.assert_array_equal(np.asarray(got, float), np.asarray(want, float))
    return fast.jaxpr


def calls(jaxpr):
    return equations(jaxpr, "ffi_call")


# The operator, space, inputs, outputs, kernel, stride, dilation, padding and groups.
LAYERS = {
    "dense": (Convolution, (9, 8), 16, 20, 3, 1, 1, 1),
    "first": (Convolution, (12, 11), 3, 16, 7, 2, 1, 3),
    "shortcut": (Convolution, (8, 8), 16, 32, 1, 2),
    "narrow shortcut": (Convolution, (16, 8), 8, 1, 1, 2),
    "dilated and strided": (Convolution, (11, 12), 4, 6, (3, 2), (2, 3), 2, (1, 0)),
    "padded beyond the kernel": (Convolution, (5, 6), 4, 6, 2, 1, 1, 3),
    "grouped": (Convolution, (7, 6), 12, 6, 3, 2, 1, 1, 3),
    "depthwise": (Convolution, (9, 8), 20, 20, 3, 2, 1, 1, 20),
    "depthwise 1-D": (Convolution, (13,), 8, 8, 3, 1, 1, 1, 8),
    "3-D": (Convolution, (4, 5, 6), 4, 8, 3, (1, 2, 2), 1, 1),
    "transposed": (Deconvolution, (5, 4), 16, 6, 4, 2, 1, 1),
    "transposed, grouped and dilated": (Deconvolution, (9,), 6, 4, 3, 3, 2, 1, 2),
    "transposed and cropped": (Deconvolution, (8, 9), 4, 6, 2, 1, 1, 3),
    "transposed depthwise": (Deconvolution, (4, 5), 8, 8, 3, 2, 1, 1, 8),
    "transposed 3-D": (Deconvolution, (2, 3, 4), 4, 2, 2, 2),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_and_its_gradients(name, path):
    function, x, w = layer(*LAYERS[name])
    jaxpr = same(with_gradients(function), x, w)
    assert len(calls(jaxpr)) == 3 * (path == "oneDNN")
    assert len(equations(jaxpr, "conv_general_dilated")) == 3 * (path == "fallback" and "depthwise" not in name)


@pytest.mark.parametrize("seed", range(8))
def test_random_layers(seed, path):
    random = np.random.default_rng(seed)
    rank, groups = 1 + seed % 3, int(random.choice([1, 3]))
    sizes = [tuple(random.integers(*span, rank).tolist()) for span in ((6, 9), (1, 4), (1, 4), (1, 3), (0, 3))]
    channels = (groups * random.integers(1, 3, 2)).tolist()
    more = {"layout": ("NWC", "NHWC", "NDHWC")[rank - 1]} if seed > 4 else {}
    if seed % 2:
        more["adj"] = tuple(step - 1 for step in sizes[2])
    function, x, w = layer(Deconvolution if seed % 2 else Convolution, sizes[0], *channels, *sizes[1:], groups, **more)
    same(with_gradients(function), x, w)


@pytest.mark.parametrize("padding", [[(-1, 1), (0, 0)], [(0, -2), (1, 1)]])
def test_negative_padding(padding, path):
    function = functools.partial(lax.conv_general_dilated, window_strides=(2, 1), padding=padding)

    def padded_first(x, w):
        x = lax.optimization_barrier(lax.pad(x, 0.0, [(0, 0, 0)] * 2 + [(*ends, 0) for ends in padding]))
        return function(x, w, padding="VALID")

    same(with_gradients(function), whole(0, 2, 3, 8, 7), whole(1, 4, 3, 2, 3), reference=with_gradients(padded_first))


@needs_onednn
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64"])
def test_other_types(dtype):
    with jax.enable_x64(dtype == "float64"):
        function, x, w = layer(*LAYERS["dense"], dtype=dtype)
        used = [eqn.invars[0].aval.dtype for eqn in calls(same(with_gradients(function), x, w))]
    assert used == ([] if dtype == "float64" else [dtype if dtype == "bfloat16" and has_bfloat16() else "float32"] * 3)


@needs_onednn
def test_a_bfloat16_gradient_on_data_narrower_than_the_kernel():
    function, x, w = layer(Convolution, (5, 1, 4), 18, 16, 3, 2, 1, 1, dtype="bfloat16")
    same(with_gradients(function), x, w)


@pytest.mark.parametrize(("dtype", "channels", "groups"), [("float32", 64, 1), ("float32", 8, 8), ("bfloat16", 6, 2)])
def test_a_nan_stays_in_its_windows(dtype, channels, groups, path):
    function, x, w = layer(Convolution, (9, 9), channels, channels, 3, 1, 1, 1, groups, dtype)
    x = np.array(x)
    x[1, channels // 2, 4, 4] = np.nan
    expected, size = np.zeros(x.shape, bool), channels // groups
    expected[1, channels // 2 // size * size :][:size, 3:6, 3:6] = True
    np.testing.assert_array_equal(np.isnan(np.asarray(jax.jit(rewritten(function))(x, w), float)), expected)


def second_order(f, x, w):
    def penalty(x, w):
        return sum((gradient**2).sum() for gradient in with_gradients(f)(x, w)[1:])

    return jax.grad(penalty, (0, 1))(x, w)


def sharded(f, x, w):
    mesh, specs = Mesh(jax.devices()[:2], "i"), (PartitionSpec("i"), PartitionSpec())
    return with_gradients(jax.shard_map(f, mesh=mesh, in_specs=specs, out_specs=specs[0]))(x, w)


def twice(f):
    return lambda x, w: lax.scan(jax.checkpoint(lambda x, _: (f(x, w), None)), x, length=2)[0]


TRANSFORMED = {
    "second order": second_order,
    "jvp": lambda f, x, w: jax.jvp(f, (x, w), (x + 1, w - 1)),
    "vmap": lambda f, x, w: jax.vmap(with_gradients(f))(jnp.stack([x, -x]), jnp.stack([w, w + 1])),
    "shard_map": sharded,
    "scan": lambda f, x, w: with_gradients(twice(f))(x, w),
    "scan in shard_map": lambda f, x, w: sharded(twice(f), x, w),
    "while": lambda f, x, w: lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, f(s[1], w)), (0, x)),
}


@needs_onednn
@pytest.mark.parametrize("name", TRANSFORMED)
def test_transformed_convolutions(name):
    function, x, w = layer(Convolution, (5, 6), 4, 4, 3, 1, 1, 1)
    jaxpr = same(functools.partial(TRANSFORMED[name], function), x, w)
    assert calls(jaxpr)
    assert not equations(jaxpr, "conv_general_dilated")


@needs_onednn
def test_a_lone_convolution_leaves_xla_no_kernel_to_compile_and_its_workspace_to_count():
    function, x, w = layer(*LAYERS["dense"])
    backward = jax.jit(rewritten(lambda x, w, y: jax.vjp(function, x, w)[1](y)))
    lowered = backward.lower(x, w, whole(2, 2, 20, 9, 8))
    assert lowered.as_text().count("stablehlo.") == lowered.as_text().count("stablehlo.custom_call") == 2
    assert lowered.compile().memory_analysis().temp_size_in_bytes >= x.nbytes + w.nbytes


@needs_onednn
def test_a_transposed_convolution_flips_no_kernel():
    function, x, w = layer(*LAYERS["transposed"])
    assert jax.jit(rewritten(function)).lower(x, w).as_text().count("stablehlo.") == 1


@needs_onednn
@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("kind", [nn.Conv2D, nn.Conv2DTranspose])
def test_a_layers_calls_use_onednn(kind, hybridize):
    # No other test has these shapes, so the operator has not been compiled for them.
    net, x = kind(13, 3, 2, in_channels=11), leaf(rand(0, 2, 11, 5, 17))
    net.initialize()
    net.hybridize(hybridize)
    with compilations() as modules:
        net(x)
        with autograd.record():
            y = net(x)
        y.backward()
    assert sum("onednn_convolution" in module for module in modules) == 3  # prediction, forward and backward
    assert not any("stablehlo.convolution" in module for module in modules)
