"""Attention products, densities, positions and other small families."""

import dataclasses

import numpy as np

from ..harness import expression, integers, normal, op, uniform


def floats(*values):
    return np.array(values, "float32")


def histogram(name, function, *inputs):
    return expression(name, function, *inputs, grad=False, modes=(False, True), operator="_internal._count_in_bins")


A, B, COUNTS = uniform(2), uniform(2, seed=1), integers(2, 3, high=4)
VALUES = floats(-1, 0, 1, 2, 2.5, 4, 5)

CASES = [
    op("contrib.interleaved_matmul_selfatt_qk", normal(2, 2, 12), heads=2),
    op("contrib.interleaved_matmul_selfatt_valatt", normal(2, 2, 12), normal(4, 2, 2), heads=2),
    op("contrib.interleaved_matmul_encdec_qk", normal(1, 2, 4), normal(3, 2, 8), heads=2),
    op("contrib.interleaved_matmul_encdec_valatt", normal(3, 2, 8), normal(4, 2, 3), heads=2),
    op("random_pdf_uniform", uniform(2, 3), A, A + B),
    op("random_pdf_normal", normal(2, 3), A, B + 1),
    op("random_pdf_gamma", uniform(2, 3), A, B, is_log=True, grad=[0, 1]),
    op("random_pdf_exponential", uniform(2, 3), A),
    op("random_pdf_poisson", COUNTS, A, grad=[1]),
    op("random_pdf_negative_binomial", COUNTS, floats(1, 3), B, grad=[2]),
    op("random_pdf_generalized_negative_binomial", COUNTS, A, B, is_log=True, grad=[1]),
    op("random_pdf_dirichlet", np.stack([uniform(2, 3), 1 - uniform(2, 3)], -1), uniform(2, 2), grad=False),
    op("ravel_multi_index", floats([3, 6, 6], [4, 5, 1]), shape=(7, 6), grad=False),
    op("unravel_index", np.array([22, 41, 37, 0], "int32"), shape=(-1, 3, 2), grad=False),
    op("contrib.index_array", normal(2, 1, 2), grad=False),
    op("contrib.index_array", normal(2, 3), axes=(-1,), grad=False),
    op("contrib.index_copy", normal(3, 2), np.array([2, 0], "int32"), normal(2, 2)),
    op("fill_element_0index", normal(2, 3), A, floats(2, 0), grad=False),
    op("im2col", normal(1, 2, 3, 4), kernel=(2, 2), stride=(2, 1), dilate=(1, 2), pad=(1, 0)),
    op("col2im", normal(1, 4, 5), output_size=(2, 4), kernel=(2, 2), stride=(1, 1), pad=(0, 1)),
    op("Crop", normal(1, 1, 3, 4), h_w=(2, 2), offset=(1, 0), num_args=1),
    op("Crop", normal(1, 1, 3, 4), normal(1, 1, 1, 1), center_crop=True, num_args=2, grad=[0]),
    op("contrib.quadratic", normal(3), a=1, b=2, c=3),
    op("contrib.allclose", A, A + 0.01, grad=False),
    op("contrib.allclose", A, A + 0.01, atol=0.1, grad=False),
    op("cast_storage", A, stype="default"),
    dataclasses.replace(op("all_finite", floats(1, np.inf), grad=False), operator="_internal._all_finite"),
    op("multi_all_finite", A, B, num_arrays=2, grad=False),
    histogram("histogram-range", lambda F, x: F.histogram(x, 2, (0, 4)), VALUES),
    histogram("histogram-edges", lambda F, x, bins: F.histogram(x, bins), VALUES, floats(0, 1, 4)),
    expression("histogram-count", lambda F, x: F.histogram(x, 3), VALUES, grad=False, modes=(False,)),
    dataclasses.replace(op("contrib.boolean_mask", normal(3, 2), floats(1, 0, 2), grad=[0]), modes=(False,)),
    expression("onehot_encode", lambda F, x: F.onehot_encode(x, F.ones((2, 3))), floats(2, 0), grad=False),
    expression(
        "slice_assign",
        lambda F, x: F.zeros((3, 2)).slice_assign(x, (0, 1), (3, 2), (2, None)),
        normal(2, 1),
        grad=False,
    ),
    expression(
        "slice_assign_scalar", lambda F: F.zeros((3, 2)).slice_assign_scalar(2, (1,), (None,), (None,)), grad=False
    ),
]
