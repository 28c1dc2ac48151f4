from dataclasses import replace

import numpy as np

from ..harness import integers, layer, normal, op, uniform

MAPS = normal(2, 2, 6, 7)
# Inside, over the edge, of no size, wholly outside, and far larger than the image.
ROIS = np.array(
    [[0, 1.2, 0.7, 9.4, 8.1], [1, -5, 3, 7, 17], [1, 5, 5, 5, 5], [0, 30, 30, 40, 44], [1, -90, -70, 80, 99]], "float32"
)
BINS = {"pooled_size": (2, 3), "spatial_scale": 0.5}
IMAGE = normal(2, 4, 4, 3)
SAME = {"kernel": (3, 3), "pad": (1, 1), "num_filter": 2, "no_bias": True, "tolerance": 1e-4}
GROUPED = {"kernel": (2, 2), "stride": (2, 1), "dilate": (1, 2), "pad": (1, 0), "num_filter": 4, "tolerance": 1e-4}
GROUPED |= {"num_group": 2, "num_deformable_group": 2}
STILL = IMAGE[:1, :2], np.zeros((1, 18, 4, 3), "float32")
VECTORS = uniform(4), normal(4), normal(4, seed=1), uniform(4, seed=1)
PAIR = normal(2, 2, 5, 6), normal(2, 2, 5, 6, seed=1)
TIES = integers(1, 2, 4, 4, high=2), integers(1, 2, 4, 4, high=2, seed=1)
PARTS = {"spatial_scale": 0.5, "output_dim": 2, "group_size": 2, "pooled_size": 2}
MOVING = PARTS | {"output_dim": 4, "pooled_size": 3, "part_size": 2, "sample_per_part": 2, "trans_std": 0.1}


def contrib(name, *args, **kwargs):
    package, _, kind = name.partition(".")
    return lambda mx: getattr(getattr(mx.gluon.contrib, package), kind)(*args, **kwargs)


CASES = [
    op("contrib.ROIAlign", MAPS, ROIS, **BINS),
    op("contrib.ROIAlign", MAPS, ROIS, sample_ratio=2, **BINS),
    op("contrib.ROIAlign", MAPS, ROIS[[0, 1, 3]], aligned=True, grad=False, **BINS),
    op("contrib.ROIAlign", normal(2, 12, 4, 4), ROIS, position_sensitive=True, grad=False, **BINS),
    op("contrib.ROIAlign", normal(2, 6, 4, 4), ROIS[:2], position_sensitive=True, sample_ratio=1, aligned=True, **BINS),
    op("ROIPooling", integers(2, 2, 6, 7, low=-3, high=2), ROIS, label="ties", **BINS),
    op("contrib.PSROIPooling", normal(2, 8, 4, 4), ROIS, spatial_scale=0.5, output_dim=2, pooled_size=2),
    op("contrib.PSROIPooling", normal(2, 4, 5, 5), ROIS, spatial_scale=0.5, output_dim=1, pooled_size=4, group_size=2),
    op("contrib.DeformablePSROIPooling", normal(2, 16, 4, 5), ROIS, normal(5, 4, 2, 2), tolerance=1e-4, **MOVING),
    op("contrib.DeformablePSROIPooling", normal(2, 8, 4, 4), ROIS, 0 * uniform(5, 2, 2, 2), trans_std=1, **PARTS),
    op("contrib.DeformablePSROIPooling", normal(2, 8, 4, 4), ROIS, no_trans=True, sample_per_part=3, **PARTS),
    op("Correlation", *PAIR, kernel_size=3, max_displacement=3, stride1=2, stride2=2, pad_size=3),
    op("Correlation", *TIES, is_multiply=False, pad_size=1),
    op("contrib.DeformableConvolution", IMAGE, normal(2, 16, 3, 1), normal(4, 2, 2, 2), normal(4), **GROUPED),
    op("contrib.DeformableConvolution", *STILL, normal(2, 2, 3, 3), label="still", **SAME),
    op(
        "contrib.ModulatedDeformableConvolution",
        IMAGE,
        normal(2, 16, 3, 1),
        uniform(2, 8, 3, 1),
        normal(4, 2, 2, 2),
        normal(4),
        grad=False,  # MXNet has this gradient only on a GPU
        **GROUPED,
    ),
    op("contrib.ModulatedDeformableConvolution", *STILL, uniform(1, 9, 4, 3), normal(2, 2, 3, 3), grad=False, **SAME),
    op("BilinearSampler", IMAGE, normal(2, 2, 2, 3)),
    op("GridGenerator", normal(2, 6), transform_type="affine", target_shape=(2, 3)),
    op("GridGenerator", normal(1, 2, 3, 4), transform_type="warp"),
    op(
        "SpatialTransformer",
        IMAGE,
        normal(2, 6) / 2,
        target_shape=(3, 2),
        transform_type="affine",
        sampler_type="bilinear",
    ),
    op("Crop", IMAGE, h_w=(2, 2), offset=(2, 1)),
    op("Crop", IMAGE, normal(1, 1, 1, 2), center_crop=True),
    op("im2col", IMAGE[:1, :2], kernel=(2, 2), stride=(2, 1), dilate=(1, 2), pad=(1, 1)),
    op("col2im", normal(1, 8, 9), output_size=(4, 3), kernel=(2, 2), stride=(2, 1), dilate=(1, 2), pad=(1, 1)),
    op("contrib.SyncBatchNorm", IMAGE, *VECTORS, key="a", fix_gamma=False, grad=[0, 1, 2], tolerance=1e-4),
    op("contrib.SyncBatchNorm", IMAGE, *VECTORS, key="b", ndev=2, train=False, grad=False),
    op("contrib.SyncBatchNorm", IMAGE, *VECTORS, key="c", output_mean_var=True, grad=False),
    layer("Deformable", contrib("cnn.DeformableConvolution", 2, 2, activation="relu"), IMAGE[:1] / 4, tolerance=1e-4),
    layer(
        "ModulatedDeformable",
        contrib("cnn.ModulatedDeformableConvolution", 2, 2, padding=1, groups=2, use_bias=False),
        IMAGE[:1] / 4,
        grad=False,
        tolerance=1e-4,
    ),
    layer("PixelShuffle1D", contrib("nn.PixelShuffle1D", 2), normal(2, 4, 3)),
    layer("PixelShuffle2D", contrib("nn.PixelShuffle2D", (2, 3)), normal(1, 12, 2, 2)),
    layer("PixelShuffle3D", contrib("nn.PixelShuffle3D", (2, 3, 2)), normal(1, 24, 2, 1, 2), grad=False),
]
# These compile slowly, so the cases take turns at the two modes.
CASES = [replace(case, modes=(i % 2 == 1,)) for i, case in enumerate(CASES)]
