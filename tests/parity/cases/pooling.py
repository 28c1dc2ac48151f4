from ..harness import integers, normal, op
from ..layers import nn

ROWS, IMAGES, VOLUMES = normal(1, 2, 7), normal(1, 2, 4, 5), normal(1, 2, 3, 4, 3)
TIED, LONG_TIED = integers(1, 1, 5, 6, high=2), integers(1, 1, 3, 14, high=3)
OVERHANGING = {"kernel": (2, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"}

CASES = [
    op("Pooling", TIED, kernel=(3, 3), stride=(2, 2), pad=(1, 1)),
    op("Pooling", TIED, kernel=(2, 2)),
    op("Pooling", TIED, global_pool=True),
    op("Pooling", LONG_TIED, kernel=(2, 9), stride=(1, 2), pad=(0, 4), pooling_convention="full"),
    op("Pooling", LONG_TIED, kernel=(3, 9), stride=(1, 2), pad=(0, 4), pool_type="avg"),
    op("Pooling", normal(1, 1, 3, 4), **OVERHANGING),
    op("Pooling", normal(1, 1, 3, 4), pool_type="avg", **OVERHANGING),
    op("Pooling", normal(1, 1, 3, 4), pool_type="avg", count_include_pad=False, **OVERHANGING),
    op("Pooling", ROWS, kernel=2, stride=3, pool_type="sum"),
    op("Pooling", ROWS, kernel=4, stride=2, pad=(0, 0, 0), pooling_convention="same"),
    *(op("Pooling", ROWS, kernel=3, stride=2, pool_type="lp", p_value=p, tolerance=1e-4) for p in (1, 2, 3)),
    op("Pooling", ROWS * 0, label="zeros", kernel=3, pool_type="lp", p_value=2),
    op("Pooling", IMAGES, kernel=(9, 9), pad=(1, 1), global_pool=True, pool_type="sum"),
    nn("MaxPool1D", x=ROWS),
    nn("MaxPool1D", 3, 2, 1, "NWC", True, x=normal(1, 6, 2)),
    nn("MaxPool2D", x=IMAGES),
    nn("MaxPool2D", 3, 2, layout="NHWC", ceil_mode=True, x=normal(1, 4, 5, 2)),
    nn("MaxPool3D", (2, 3, 2), (1, 2, 1), (0, 1, 0), x=VOLUMES),
    nn("AvgPool1D", 3, 2, 1, count_include_pad=False, x=ROWS),
    nn("AvgPool2D", 3, 2, 1, True, x=IMAGES),
    nn("AvgPool3D", ceil_mode=True, layout="NDHWC", x=normal(1, 3, 2, 3, 2)),
    *(
        nn(f"Global{kind}Pool{x.ndim - 2}D", x=x, **layout)
        for kind in ("Max", "Avg")
        for x, layout in [(ROWS, {}), (IMAGES, {}), (IMAGES, {"layout": "NHWC"}), (VOLUMES, {})]
    ),
]
