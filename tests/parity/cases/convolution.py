from ..harness import normal, op
from ..layers import nn

ROWS, IMAGES, VOLUMES = normal(2, 2, 6), normal(1, 4, 4, 5), normal(1, 2, 3, 4, 3)
PADDED_BY_REACH = {"kernel": (3, 2), "stride": (2, 2), "pad": (1, 1), "num_filter": 2}


def deconvolution(**arguments):
    return op("Deconvolution", normal(1, 2, 2, 3), normal(2, 1, 3, 2), kernel=(3, 2), num_filter=1, **arguments)


CASES = [
    op("FullyConnected", normal(2, 3, 2), normal(4, 6), normal(4), num_hidden=4),
    op("FullyConnected", normal(2, 3, 2), normal(4, 2), num_hidden=4, no_bias=True, flatten=False),
    op("FullyConnected", normal(3), normal(2, 1), normal(2), num_hidden=2),
    op("FullyConnected", *(normal(*s, dtype="float64") for s in [(2, 3), (1, 3), (1,)]), num_hidden=1, tolerance=1e-12),
    op("Convolution", IMAGES, normal(2, 4, 3, 2), normal(2), kernel=(3, 2), num_filter=2),
    op("Convolution", ROWS, normal(4, 1, 2), kernel="(2,)", stride=2, pad=3, num_filter=4, num_group=2, no_bias=True),
    # Passed straight to XLA, this one's gradient aborts the process, as does the first target_shape below.
    op("Convolution", normal(1, 1, 4, 4), normal(2, 1, 3, 2), normal(2), **PADDED_BY_REACH),
    deconvolution(),
    deconvolution(stride=(2, 3), pad=(1, 2), adj=(1, 2)),
    deconvolution(stride=(2, 2), pad=(5, 5), target_shape=(4, 4)),
    # MXNet's plain CPU kernel is wrong when one axis has both a stride and a dilation.
    deconvolution(stride=(1, 2), dilate=(2, 1), target_shape=(4, 5)),
    deconvolution(pad=(1, 0), target_shape=(0, 0)),
    nn("Dense", 3, x=normal(2, 2, 2)),
    nn("Dense", 3, "tanh", False, False, x=normal(2, 2, 2)),
    nn("Conv1D", 3, 2, strides=2, padding=1, dilation=2, x=ROWS),
    nn("Conv2D", 2, 3, activation="relu", x=IMAGES),
    nn("Conv2D", 6, (2, 3), (2, 1), (1, 0), (1, 2), 2, use_bias=False, x=IMAGES),
    nn("Conv2D", 4, 3, padding=1, groups=4, in_channels=4, x=IMAGES),
    nn("Conv3D", 2, (2, 3, 1), (1, 2, 2), (0, 1, 1), groups=2, x=VOLUMES),
    nn("Conv1DTranspose", 3, 3, 2, 1, 1, x=ROWS),
    nn("Conv1DTranspose", 2, 2, dilation=3, activation="sigmoid", x=ROWS),
    nn("Conv2DTranspose", 6, (2, 3), (2, 1), (0, 1), (1, 0), groups=2, in_channels=4, x=normal(1, 4, 2, 3)),
    nn("Conv2DTranspose", 1, 2, 3, use_bias=False, x=normal(1, 2, 2, 2)),
]
