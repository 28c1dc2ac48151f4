from dataclasses import replace

import numpy as np

from ..harness import integers, normal, op, uniform


def boxes(*shape, seed=0):
    corner = uniform(*shape, 2, low=0.05, high=0.4, seed=seed)
    return np.concatenate([corner, corner + uniform(*shape, 2, low=0.25, high=0.65, seed=seed + 1)], -1)


def rows(*shape):
    """Class, score and box. Some classes are -1, and scores tie or are 0."""
    return np.concatenate([integers(*shape, 1, low=-1, high=3), integers(*shape, 1, high=6) / 5, boxes(*shape)], -1)


def floats(values):
    return np.array(values, "float32")


# The second box overlaps the first by exactly a half, and the last two have no area.
EDGES = floats([[0, 0.9, 0, 0, 2, 2], [0, 0.8, 0, 0, 2, 1], [0, 0.7, 1, 1, 1, 1], [0, 0.7, 1, 1, 1, 1]])
TIED = integers(2, 4, 5, high=5) / 4
ANCHORS = boxes(1, 12)
LABELS = np.concatenate([integers(3, 3, 1, high=3), boxes(3, 3, seed=4)], -1)
LABELS[1, 1:] = LABELS[2] = -1
TARGET = ANCHORS, LABELS, normal(3, 4, 12)
DETECT = integers(2, 3, 12, high=8) / 8, normal(2, 48), ANCHORS
RPN = {"scales": (2, 3), "ratios": (0.5, 1), "feature_stride": 4, "rpn_min_size": 3, "grad": False}


def proposal_inputs(batch):
    return uniform(batch, 8, 4, 5), normal(batch, 16, 4, 5) / 4, floats([[16, 20, 1], [13, 17, 1.5]][:batch])


CASES = [
    op("contrib.box_nms", rows(2, 10)),
    op("contrib.box_nms", rows(2, 1, 12), id_index=0, overlap_thresh=0.3, valid_thresh=0.2, topk=6),
    op("contrib.box_nms", rows(12), id_index=0, background_id=1, force_suppress=True, grad=False),
    op("contrib.box_nms", rows(8)[:, [2, 3, 4, 5, 1]], coord_start=0, score_index=4, out_format="center", grad=False),
    op("contrib.box_nms", rows(8), in_format="center", topk=20, grad=False),
    op("contrib.box_nms", rows(3), valid_thresh=2, label="empty"),
    op("contrib.box_nms", rows(3), topk=0),
    op("contrib.box_non_maximum_suppression", EDGES, grad=False),
    op("contrib.box_iou", boxes(2, 2), boxes(3, seed=3)),
    op("contrib.box_iou", EDGES[:, 2:], EDGES[:, 2:], label="edges", grad=False),
    op("contrib.box_iou", boxes(3), boxes(1, 2), format="center", grad=False),
    op("contrib.bipartite_matching", TIED, threshold=0.5, grad=False),
    op("contrib.bipartite_matching", TIED[0].T, threshold=0.6, is_ascend=True, grad=False),
    op("contrib.bipartite_matching", TIED, threshold=1e-12, topk=1, grad=False),
    op("contrib.bipartite_matching", TIED, threshold=1, label="empty", grad=False),
    op(
        "contrib.box_encode",
        floats([[1, 0, -1], [1, 1, 0]]),
        floats([[1, -1, 0], [0, 1, 1]]),
        boxes(2, 3),
        boxes(2, 2),
        normal(4),
        uniform(4),
        grad=False,
    ),
    op("contrib.box_decode", normal(2, 3, 4), boxes(1, 3)),
    op("contrib.box_decode", normal(2, 3, 4), boxes(1, 3), std0=0.1, std3=2, clip=0.3, format="corner", grad=False),
    op("contrib.MultiBoxPrior", normal(1, 1, 2, 3), sizes=(0.75, 0.5), ratios=(2, 1, 0.5), grad=False),
    op("contrib.MultiBoxPrior", normal(1, 1, 3, 2), clip=True, steps=(0.2, 0.4), offsets=(0.1, 0.7), grad=False),
    op("contrib.MultiBoxTarget", *TARGET, grad=False),
    op("contrib.MultiBoxTarget", *TARGET, overlap_threshold=0, negative_mining_ratio=1.5, ignore_label=-2, grad=False),
    op("contrib.MultiBoxDetection", *DETECT, threshold=0.5, grad=False),
    op("contrib.MultiBoxDetection", *DETECT, threshold=0.4, nms_topk=5, force_suppress=True, clip=False, grad=False),
    op("contrib.MultiBoxDetection", *DETECT, threshold=0.6, nms_threshold=0, variances=(1, 2, 1, 1), grad=False),
    op("contrib.MultiBoxDetection", *DETECT, threshold=1, label="empty", grad=False),
    op("contrib.Proposal", *proposal_inputs(1), rpn_pre_nms_top_n=20, rpn_post_nms_top_n=16, threshold=0.3, **RPN),
    op("contrib.Proposal", *proposal_inputs(1), rpn_post_nms_top_n=4, iou_loss=True, **RPN),
    op("contrib.MultiProposal", *proposal_inputs(2), rpn_post_nms_top_n=8, output_score=True, **RPN),
]
# Loops compile slowly, and a lone operator is the same program in both modes, so the cases take turns.
CASES = [replace(case, modes=(i % 2 == 0,)) for i, case in enumerate(CASES)]
