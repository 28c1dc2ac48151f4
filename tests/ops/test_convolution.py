import jax
import numpy as np
import pytest

from gluonx import nd
from gluonx.base import MXNetError
from gluonx.ops.convolution import Convolution, Deconvolution

CHANNELS_LAST = {1: "NWC", 2: "NHWC", 3: "NDHWC"}


def random_problem(seed):
    """Data, weight and options of a convolution of any rank."""
    rng = np.random.default_rng(seed)
    rank, groups = seed % 3 + 1, int(rng.integers(1, 4))
    kernel, stride, dilate, pad = (tuple(rng.integers(low, 4, rank).tolist()) for low in (1, 1, 1, 0))
    space = [(k - 1) * d + int(rng.integers(1, 5)) for k, d in zip(kernel, dilate, strict=True)]
    data = rng.standard_normal((2, 2 * groups, *space), "float32")
    weight = rng.standard_normal((3 * groups, 2, *kernel), "float32")
    options = {"kernel": kernel, "stride": stride, "dilate": dilate, "pad": pad, "num_group": groups, "no_bias": True}
    return data, weight, options


def by_definition(data, weight, kernel, stride, dilate, pad, num_group, no_bias):
    padded = np.pad(data, [(0, 0), (0, 0), *((p, p) for p in pad)])
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilate, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, range(2, data.ndim))
    windows = windows[:, :, *(slice(None, None, step) for step in stride + dilate)]
    taps = list(range(-len(kernel), 0))
    pairs = zip(np.split(windows, num_group, 1), np.split(weight, num_group), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(x, w, ([1, *taps], [1, *taps])) for x, w in pairs], -1), -1, 1)


def in_both_layouts(function, data, weight, **options):
    yield function(data, weight, **options)
    moved = (np.moveaxis(array, 1, -1) for array in (data, weight))
    yield np.moveaxis(function(*moved, layout=CHANNELS_LAST[data.ndim - 2], **options), -1, 1)


@pytest.mark.parametrize("seed", range(6))
def test_convolution_follows_its_definition_in_both_layouts(seed):
    data, weight, options = random_problem(seed)
    for result in in_both_layouts(Convolution, data, weight, num_filter=len(weight), **options):
        np.testing.assert_allclose(result, by_definition(data, weight, **options), atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_deconvolution_is_the_gradient_of_convolution_in_both_layouts(seed):
    data, weight, options = random_problem(seed)
    head, pullback = jax.vjp(lambda x: Convolution(x, weight, num_filter=len(weight), **options), data)
    sizes = zip(data.shape[2:], *(options[name] for name in ("kernel", "stride", "dilate", "pad")), strict=True)
    adj = tuple((n + 2 * p - (k - 1) * d - 1) % s for n, k, s, d, p in sizes)
    for result in in_both_layouts(Deconvolution, head, weight, num_filter=data.shape[1], adj=adj, **options):
        np.testing.assert_allclose(result, pullback(head)[0], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("name", ["Convolution", "Deconvolution"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kernel": (3,)}, "must have 3 axes"),
        ({"kernel": None}, "kernel must give"),
        ({"kernel": (2, 2)}, r"weight must have shape \(2, 2, 2, 2\)"),
        ({"stride": (1, 0)}, "each size in stride"),
        ({"pad": 1}, "pad needs one size for each"),
        ({"num_group": 3}, "3 equal groups"),
        ({"num_filter": None}, "num_filter must be"),
        ({"layout": "NCW"}, "layout must be one of"),
        ({"no_bias": False}, "bias is missing"),
        ({"bias": lambda: nd.ones(2)}, "would be ignored"),
        ({"bias": lambda: nd.ones(3), "no_bias": False}, "bias must have shape"),
        ({"weight": lambda: nd.ones((2, 2, 3, 3), dtype="float16")}, "mix float32 and float16"),
    ],
)
def test_bad_arguments_are_explained(name, change, message):
    arguments = {"weight": nd.ones((2, 2, 3, 3)), "kernel": (3, 3), "num_filter": 2, "no_bias": True}
    arguments |= {key: value() if callable(value) else value for key, value in change.items()}
    with pytest.raises(MXNetError, match=message):
        getattr(nd, name)(nd.ones((1, 2, 4, 4)), **arguments)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Convolution", {"dilate": 2}, "kernel spans 5"),
        ("Deconvolution", {"adj": 1}, "smaller than the stride"),
        ("Deconvolution", {"pad": 3}, "crops away"),
        ("Deconvolution", {"target_shape": 7}, "exceeds"),
    ],
)
def test_impossible_output_sizes_are_refused(name, options, message):
    with pytest.raises(MXNetError, match=message):
        getattr(nd, name)(nd.ones((1, 1, 4)), nd.ones((1, 1, 3)), kernel=3, num_filter=1, no_bias=True, **options)
