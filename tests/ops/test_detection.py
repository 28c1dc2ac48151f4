"""What the recorded cases cannot show: large inputs, what MXNet's CPU lacks, and errors."""

import jax
import numpy as np
import pytest

from gluonx import autograd, nd
from gluonx.base import MXNetError
from gluonx.ops.boxes import box_nms
from tests.parity.harness import normal, uniform


@pytest.mark.parametrize("topk", [-1, 400])
def test_suppression_needs_memory_in_proportion_to_the_boxes(topk):
    data = jax.ShapeDtypeStruct((2, 25_000, 6), "float32")
    compiled = jax.jit(lambda rows: box_nms(rows, topk=topk, id_index=0)).lower(data).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 10 * data.size * 4


def test_suppression_converts_boxes_that_start_left_of_the_image():
    result = nd.contrib.box_nms(nd.array([[0, 1, -2, 0, 4, 2]]), out_format="center")
    assert result.asnumpy().tolist() == [[0, 1, 1, 1, 6, 2]]


def test_no_boxes_give_empty_results():
    none, some = nd.array(np.zeros((0, 4))), nd.ones((3, 4))
    assert nd.contrib.box_nms(nd.array(np.zeros((2, 0, 6)))).shape == (2, 0, 6)
    rows, columns = nd.contrib.bipartite_matching(nd.contrib.box_iou(some, none), threshold=0)
    assert (rows.asnumpy().tolist(), columns.shape) == ([-1] * 3, (0,))
    for pool in (nd.ROIPooling, nd.contrib.ROIAlign):
        assert pool(nd.ones((1, 2, 4, 4)), nd.array(np.zeros((0, 5))), (2, 2), 1).shape == (0, 2, 2, 2)


def test_mining_keeps_the_least_number_of_negatives():
    anchors = nd.array([[[i, 0, i + 1, 1] for i in range(6)]])
    background = nd.array([[[0, 5, 1, 2, 4, 3], [0] * 6]])
    options = {"negative_mining_ratio": 1, "minimum_negative_samples": 3}
    classes = nd.contrib.MultiBoxTarget(anchors, nd.array([[[0, 0, 0, 1, 1]]]), background, **options)[2]
    assert classes.asnumpy().tolist() == [[1, -1, 0, 0, -1, 0]]


@pytest.mark.parametrize("sample_ratio", [-1, 2])
def test_many_regions_of_a_ramp_average_to_their_centres(sample_ratio):
    ramp = nd.array(np.add.outer(10 * np.arange(8), np.arange(8))[None, None])
    corners = np.hstack([uniform(70, 2, low=0, high=3), uniform(70, 2, low=4, high=7)])
    images = -(np.arange(70) % 9 == 0).astype(int)
    result = nd.contrib.ROIAlign(ramp, nd.array(np.column_stack([images, corners])), (1, 1), 1, sample_ratio)
    np.testing.assert_allclose(result.asnumpy().ravel(), (images == 0) * (corners @ [0.5, 5, 0.5, 5]), rtol=1e-5)


def test_a_huge_region_costs_no_more_than_the_image():
    result = nd.contrib.ROIAlign(nd.ones((1, 1, 4, 4)), nd.array([[0, 0, 0, 1e12, 1]]), (1, 1), 1)
    np.testing.assert_allclose(result.asscalar(), 4e-12, rtol=1e-5)


def test_modulated_convolution_has_the_gradient_of_finite_differences():
    values = [normal(1, 2, 3, 3), normal(1, 16, 4, 4), uniform(1, 8, 4, 4), normal(2, 2, 2, 2)]
    arrays = [nd.array(value, dtype="float64") for value in values]
    options = {"kernel": (2, 2), "pad": (1, 1), "num_filter": 2, "num_deformable_group": 2, "no_bias": True}

    def convolve(*inputs):
        return nd.contrib.ModulatedDeformableConvolution(*inputs, **options)

    for array in arrays:
        array.attach_grad()
    with autograd.record():
        result = convolve(*arrays)
    result.backward(result.detach())
    for i, array in enumerate(arrays):
        step = 1e-7 * normal(*array.shape, seed=1, dtype="float64")
        moved = convolve(*arrays[:i], nd.array(array.asnumpy() + step, dtype="float64"), *arrays[i + 1 :])
        change = (moved.asnumpy() ** 2 - result.asnumpy() ** 2).sum() / 2
        np.testing.assert_allclose((array.grad.asnumpy() * step).sum(), change, rtol=1e-4)


def test_windows_of_a_sequence():
    columns = nd.im2col(nd.array([[[1, 2, 3]]]), kernel=(2,), pad=(1,))
    assert columns.asnumpy().tolist() == [[[0, 1, 2, 3], [1, 2, 3, 0]]]
    assert nd.col2im(columns, (3,), kernel=(2,), pad=(1,)).asnumpy().tolist() == [[[2, 4, 6]]]


@pytest.mark.parametrize(
    ("call", "shapes", "options", "message"),
    [
        (nd.contrib.box_nms, [(3, 5)], {}, "rows of 5 fields cannot hold a box"),
        (nd.contrib.box_nms, [(3, 6)], {"in_format": "xywh"}, "'corner', 'center'"),
        (nd.contrib.box_iou, [(3, 5), (3, 4)], {}, "4 numbers"),
        (nd.contrib.bipartite_matching, [(3, 5)], {}, "threshold is required"),
        (nd.ROIPooling, [(1, 1, 4, 4), (3, 4)], {"pooled_size": (2, 2), "spatial_scale": 1}, r"\(regions, 5\)"),
        (nd.contrib.MultiBoxDetection, [(1, 2, 1), (1, 4), (1, 1, 4)], {"background_id": 1}, "must be 0"),
        (nd.Crop, [(1, 1, 4, 4)], {"h_w": (3, 3), "offset": (2, 0)}, "does not fit"),
        (nd.contrib.SyncBatchNorm, [(2, 1), 1, 1, 1, 1], {"ndev": 2, "key": "a"}, "Use the layer"),
        (
            nd.contrib.DeformableConvolution,
            [(1, 1, 3, 3), (1, 2, 2, 2), (1, 1, 1, 1), 1],
            {"kernel": (1, 1), "num_filter": 1},
            r"offset must have shape \(1, 2, 3, 3\)",
        ),
    ],
)
def test_bad_input_is_explained(call, shapes, options, message):
    with autograd.train_mode(), pytest.raises(MXNetError, match=message):
        call(*(nd.array(np.ones(shape)) for shape in shapes), **options)
