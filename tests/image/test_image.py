import colorsys
import logging
import pickle

import jax
import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, image, nd
from gluonx.data.vision import transforms as T
from tests.common import close, leaf


def picture(*shape, dtype="uint8"):
    return nd.array(np.random.RandomState(0).randint(0, 256, shape), dtype=dtype)


def every_transform():
    colours = [T.RandomBrightness(0.2), T.RandomContrast(0.2), T.RandomSaturation(0.2), T.RandomHue(0.2)]
    return T.Compose(
        [
            T.RandomFlipLeftRight(),
            T.RandomFlipTopBottom(),
            T.RandomApply(colours, 1),
            T.RandomColorJitter(0.2, 0.2, 0.2, 0.2),
            T.RandomLighting(0.1),
            T.Cast(),
            T.CropResize(1, 1, 9, 8, 12),
            T.Resize(11, keep_ratio=True),
            T.CenterCrop(10),
            T.RandomResizedCrop(6),
            T.ToTensor(),
            T.Rotate(10),
            T.RandomRotation((0, 9)),
            T.Normalize(0.5, (1, 2, 3)),
        ]
    )


def test_a_pipeline_compiles_nothing(caplog):
    transform = pickle.loads(pickle.dumps(every_transform()))
    steps = image.CreateAugmenter((3, 5, 6), 9, True, True, True, True, True, 0.1, 0.1, 0.1, 0.1, 0.1, 0.5, 10)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        for size in range(13, 20):
            source = picture(size, 37, 3)
            assert transform(source).shape == (3, 6, 6)
            assert image.SequentialAug(steps)(image.copyMakeBorder(source, 1, 2, 3, 4)).shape == (5, 6, 3)
        assert not caplog.records
        source.sum()
        assert caplog.records


@pytest.mark.parametrize(
    "transform",
    [T.RandomFlipLeftRight(), T.RandomColorJitter(0.5, 0.5, 0.5, 0.2), T.RandomLighting(0.5), T.RandomContrast(0.5)],
    ids=lambda transform: type(transform).__name__,
)
def test_a_seed_gives_the_same_draws_on_the_host_and_compiled(transform):
    batch, runs = picture(2, 3, 4, 3, dtype="float32"), []
    for compiled in (False, True):
        transform.hybridize(compiled)
        mx.random.seed(3)
        runs.append(np.array([transform(batch).asnumpy() for _ in range(8)]))
    close(*runs, tol=1e-3)
    assert runs[0].std(axis=0).max() > 1


def test_draws_have_the_stated_distributions():
    mx.random.seed(0)
    ones, ramp = nd.array(np.ones((1, 1, 3))), nd.array([[[0], [1]]])
    calls = [(T.RandomBrightness(0.5), ones), (T.RandomFlipLeftRight(), ramp), (T.RandomLighting(0.1), ones)]
    draws = np.array([[transform(x).asnumpy()[0, 0, 0] for transform, x in calls] for _ in range(1000)])
    spreads = np.array([12**-0.5, 0.5, 0.1 * np.linalg.norm([31.47, 3.45, 0.46])])
    close((draws.mean(0) - [1, 0.5, 1]) / spreads, np.zeros(3), tol=0.1)
    close(draws.std(0) / spreads, np.ones(3), tol=0.04)


def test_hue_and_saturation_follow_their_definitions():
    source = picture(4, 5, 3, dtype="float32")
    source[0, 0] = 7
    pixels = source.asnumpy().reshape(-1, 3)
    turned = [colorsys.hsv_to_rgb((h - 0.3) % 1, s, v) for h, s, v in (colorsys.rgb_to_hsv(*rgb) for rgb in pixels)]
    close(nd.image.random_hue(source, -0.3, -0.3).asnumpy().reshape(-1, 3), turned, tol=1e-3)
    grey = pixels @ [[0.299], [0.587], [0.114]]
    close(nd.image.random_saturation(source, 0.5, 0.5).asnumpy().reshape(-1, 3), (pixels + grey) / 2)


@pytest.mark.parametrize(
    "linear",
    [
        T.Resize((5, 2), interpolation=2),
        T.Rotate(30),
        T.CenterCrop(2),
        lambda x: image.copyMakeBorder(x, 1, 0, 0, 2, 4),
    ],
)
def test_recorded_calls_agree_with_the_host_and_have_gradients(linear):
    source = leaf(picture(3, 4, 3, dtype="float32"))
    with autograd.record():
        result = linear(source)
    result.backward()
    close(result, linear(source), tol=1e-3)
    # For a linear map, each input's gradient is the sum of what that input alone gives.
    sums = [linear(nd.array(unit.reshape(source.shape))).asnumpy().sum() for unit in np.eye(source.size)]
    close(source.grad, np.reshape(sums, source.shape), tol=1e-4)


def test_colours_are_normalized_in_place_unless_they_are_integers():
    floats, integers = picture(2, 2, 3, dtype="float32"), picture(2, 2, 3)
    before = integers.asnumpy()
    expected = (before - np.array([1, 2, 3])) / 4
    assert image.color_normalize(floats, nd.array([1, 2, 3]), 4) is floats
    for result in (floats, *(image.color_normalize(source, [1, 2, 3], 4) for source in (integers, before))):
        close(result, expected)
    close(integers, before)


def test_results_keep_their_context_and_can_go_to_out():
    source, out = nd.array(np.ones((2, 2, 1)), mx.cpu(1)), nd.array(np.zeros((3, 4, 1)))
    assert T.ToTensor()(source).context == mx.cpu(1)
    assert image.imresize(source, 4, 3, out=out) is out
    close(out, np.ones((3, 4, 1)))


def test_compose_groups_hybrid_neighbours_and_takes_functions():
    transform = T.Compose([T.Resize(2), T.ToTensor(), lambda x: x.reshape(-1), T.Cast("float16")])
    assert [type(step).__name__ for step in transform] == ["HybridSequential", "Lambda", "Cast"]
    assert transform[:2](picture(3, 3, 3)).shape == (12,)


def test_augmenters_dump_their_settings():
    steps = image.SequentialAug([image.CastAug(), image.ColorNormalizeAug(np.ones(1), None)])
    expected = ['["castaug", {"type": "float32"}]', '["colornormalizeaug", {"mean": [1.0], "std": null}]']
    assert steps.dumps() == ["sequentialaug", expected]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (T.Resize(-5, True), mx.MXNetError, "positive integers"),
        (T.Resize((1, 2, 3)), mx.MXNetError, "one number or"),
        (T.Resize(2, interpolation=7), mx.MXNetError, "interp must be"),
        (T.CropResize(3, 0, 3, 2), mx.MXNetError, "inside the image"),
        (T.CropResize(-1, 0, 3, 2), mx.MXNetError, "inside the image"),
        (T.Compose([T.ToTensor(), T.RandomHue(0.1)]), mx.MXNetError, "Put ToTensor last"),
        (T.Rotate(5), TypeError, "Put ToTensor first"),
        (lambda x: T.ToTensor()(x.asnumpy()), TypeError, r"nd\.array"),
        (lambda x: image.resize_short(x.asnumpy(), 2), TypeError, r"nd\.array"),
        (lambda x: image.fixed_crop(x, 9, 0, 2, 2), mx.MXNetError, "holds nothing"),
        (lambda x: image.copyMakeBorder(x, 1, 1, 1, 1, type=9), mx.MXNetError, "type must be"),
        (lambda x: nd.image.resize(x, 2, method=1), mx.MXNetError, "no argument 'method'"),
        (lambda x: image.CreateAugmenter((3, 2, 2), rand_resize=True), AssertionError, "rand_crop"),
    ],
)
def test_bad_input_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(picture(4, 5, 3))
