from ..harness import integers, normal, op

IMAGES, SMALL = normal(1, 1, 5, 4), normal(1, 2, 2, 2)


def resize(*like, **arguments):
    return op("contrib.BilinearResize2D", IMAGES, *like, grad=[0], **arguments)


CASES = [
    resize(height=7, width=3),
    resize(height=7, width=3, align_corners=False),
    resize(height=1, width=4),
    resize(height=1, width=6, align_corners=False),
    resize(scale_height=0.7, scale_width=1.5),
    resize(scale_height=2, scale_width=0.5, mode="odd_scale"),
    resize(normal(2, 3, 3, 6), mode="like"),
    *(resize(mode=f"to_{parity}_{way}") for parity in ("even", "odd") for way in ("down", "up")),
    op("contrib.AdaptiveAvgPooling2D", IMAGES),
    op("contrib.AdaptiveAvgPooling2D", IMAGES, output_size=2),
    op("contrib.AdaptiveAvgPooling2D", IMAGES, output_size=(3, 7)),
    op("UpSampling", SMALL, scale=2, sample_type="nearest"),
    op("UpSampling", SMALL, normal(1, 1, 1, 1), normal(1, 1, 4, 4), scale=2, sample_type="nearest", num_args=3),
    op("UpSampling", SMALL, normal(1, 2, 1, 1), scale=2, sample_type="nearest", multi_input_mode="sum"),
    op("UpSampling", SMALL, normal(2, 1, 4, 4), scale=2, sample_type="bilinear", num_filter=2),
    op("UpSampling", SMALL, normal(2, 1, 5, 5), scale=3, sample_type="bilinear", num_filter=2),
    op("image.to_tensor", integers(2, 4, 3, high=256, dtype="uint8")),
    op("image.to_tensor", integers(2, 1, 2, 3, high=256), label="batch", grad=False),
    op("image.normalize", normal(3, 2, 2), mean=(0.1, 0.2, 0.3), std=(1, 2, 4)),
    op("image.normalize", normal(2, 1, 2, 2), mean=0.5, std=0.25),
]
