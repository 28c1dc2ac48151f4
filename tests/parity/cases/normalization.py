from ..harness import expression, normal, op, uniform
from ..layers import nn

IMAGES = 2 * normal(2, 4, 2, 3) + 1
AFFINE = uniform(4), normal(4)
RUNNING = normal(4, seed=1), uniform(4, seed=1)


def batch_norm(x=IMAGES, grad=(0, 1, 2), tolerance=3e-5, **options):
    return op("BatchNorm", x, *AFFINE, *RUNNING, grad=grad, tolerance=tolerance, **options)


CASES = [
    batch_norm(),
    batch_norm(fix_gamma=False, eps=0.1, cudnn_off=True),
    batch_norm(label="predict", train=False, fix_gamma=False),
    batch_norm(output_mean_var=True, grad=False),
    batch_norm(output_mean_var=True, use_global_stats=True, grad=False),
    batch_norm(IMAGES.astype("float16"), label="float16", fix_gamma=False, tolerance=5e-3),
    op("LayerNorm", IMAGES, *AFFINE, axis=1, eps=0.1),
    op("LayerNorm", normal(2, 4), *AFFINE, output_mean_var=True, grad=False),
    op("GroupNorm", IMAGES, uniform(2), normal(2), num_groups=2, eps=0.1),
    op("GroupNorm", IMAGES, uniform(2), normal(2), num_groups=2, output_mean_var=True, grad=False),
    op("InstanceNorm", IMAGES, *AFFINE),
    op("L2Normalization", IMAGES),
    op("L2Normalization", IMAGES, mode="channel", eps=0.5),
    op("L2Normalization", IMAGES, mode="spatial"),
    op("L2Normalization", normal(3), label="vector"),
    expression("L2Normalization-zeros", lambda F, x: F.L2Normalization(x, 1e-2), IMAGES[:1, :1] * 0),
    op("LRN", IMAGES, nsize=3),
    op("LRN", normal(1, 6, 1, 2), nsize=5, alpha=0.5, beta=0.6, knorm=1),
    nn("BatchNorm", x=IMAGES),
    nn("BatchNorm", x=IMAGES, train=False),
    nn("BatchNorm", -1, 0.5, 0.01, x=IMAGES),
    nn("BatchNorm", center=False, in_channels=3, x=normal(4, 3)),
    nn("BatchNorm", use_global_stats=True, x=normal(2, 2, 3)),
    nn("BatchNorm", scale=False, x=normal(2, 2, 1, 2, 2), grad=False),
    nn("InstanceNorm", x=IMAGES),
    nn("InstanceNorm", -1, scale=True, x=IMAGES, train=False),
    nn("LayerNorm", x=IMAGES),
    nn("LayerNorm", 1, 0.1, False, False, x=IMAGES, train=False),
    nn("GroupNorm", x=IMAGES),
    nn("GroupNorm", 2, scale=False, x=IMAGES, train=False),
]
