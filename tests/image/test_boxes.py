"""tests/parity/cases/iterators.py compares ImageDetIter's batches with MXNet's."""

import random

import numpy as np
import pytest
from PIL import Image

import gluonx as mx
from gluonx.image import detection

BOX = [1, 0.25, 0.5, 0.75, 1]


@pytest.fixture
def boxes(tmp_path):
    Image.new("RGB", (8, 8), (200, 0, 0)).save(tmp_path / "a.png")

    def iterator(*labels, **options):
        (tmp_path / "a.lst").write_text("".join("\t".join(map(str, [i, *x, "a.png\n"])) for i, x in enumerate(labels)))
        return detection.ImageDetIter(1, (3, 8, 8), path_imglist=tmp_path / "a.lst", path_root=tmp_path, **options)

    return iterator


def test_a_box_stays_on_its_object():
    pixels = np.zeros((40, 60, 3), "uint8")
    pixels[10:20, 12:30] = 255
    steps = [mx.image.DetRandomCropAug(), mx.image.DetHorizontalFlipAug(0.5), mx.image.DetRandomPadAug(pad_val=9)]
    random.seed(0)
    for _ in range(10):
        image, label = mx.nd.array(pixels, dtype="uint8"), np.array([[0, 0.2, 0.25, 0.5, 0.5]])
        for step in steps:
            image, label = step(image, label)
        rows, columns = np.nonzero(image.asnumpy()[..., 2] == 255)
        found = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(label[0, 1:] * (image.shape[1::-1] * 2), found, atol=1e-6)


def test_two_iterators_agree_on_a_label_shape(boxes):
    small, large = boxes([2, 5, *BOX]), boxes([2, 5, *BOX, *BOX])
    assert large.sync_label_shape(small) is small and small.provide_label == [("label", (1, 2, 5))]
    assert small.next().label[0].asnumpy().tolist() == [[BOX, [-1] * 5]]
    with pytest.raises(ValueError, match="2 or more"):
        small.reshape(label_shape=(1, 5))


def test_boxes_are_drawn_on_the_restored_image(boxes):
    halved = {"std": np.full(3, 2.0)}
    [drawn] = boxes([2, 5, *BOX], **halved).draw_next((0, 255, 0), 1, **halved)
    assert [drawn[at].tolist() for at in [(0, 0), (4, 2), (5, 3)]] == [[0, 0, 200], [0, 255, 0], [0, 0, 200]]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([BOX], {}, r"a\.png.* has 5 numbers.*header's length"),
        ([[2, 5, 1, 0.5, 0.5, 0.2, 0.2]], {}, r"a\.png.* no box with an area"),
        ([[2, 5, *BOX], [2, 6, *BOX, 0]], {}, r"lengths \[5, 6\]"),
        ([[2, 5, *BOX]], {"aug_list": [], "rand_crop": 1}, "cannot use rand_crop"),
        ([[2, 5, *BOX]], {"rand_pad": 1, "area_range": (0.1, 1)}, "area_range .* above 1"),
        ([[2, 5, *BOX]], {"aug_list": [lambda x, y: (x, np.vstack([y, y]))]}, r"call reshape\(\)"),
    ],
)
def test_bad_labels_and_options_are_explained(boxes, labels, options, message):
    with pytest.raises(ValueError, match=message):
        boxes(*labels, **options).next()
