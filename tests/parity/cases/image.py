import io
import random

import numpy as np

from ..harness import Case, integers, layer, op, uniform

BYTES = integers(5, 7, 3, high=256, dtype="uint8")
FLOATS = uniform(3, 4, 3, high=255)
GREY = uniform(6, 8, 1)
PLANES = uniform(2, 1, 4, 5)


def eager(name, function, data, tolerance=1e-4, calls=1):
    """A case for ``function(mx, image)`` outside ``record``, with Python's and NumPy's generators seeded."""

    def run(mx, hybridize):
        random.seed(1)
        np.random.seed(1)
        return {f"out{i}": function(mx, mx.nd.array(data, dtype=data.dtype)).asnumpy() for i in range(calls)}

    return Case(name, run, tolerance, modes=(False,))


def function(name, data, *args, **options):
    def call(mx, image):
        result = getattr(mx.image, name)(image, *args)
        return result[0] if isinstance(result, tuple) else result

    return eager(f"{name}{args}-{data.dtype}".replace(" ", ""), call, data, **options)


def augmenter(name, *args, **options):
    return eager(name, lambda mx, image: getattr(mx.image, name)(*args)(image), FLOATS, **options)


def transform(name, data, *args, **options):
    def call(mx, image):
        return getattr(mx.gluon.data.vision.transforms, name)(*args)(image)

    return eager(f"{name}{args}".replace(" ", ""), call, data, **options)


def decoded(mode, kind, **arguments):
    def call(mx, image):
        from PIL import Image

        picture, file = Image.fromarray(image.asnumpy()), io.BytesIO()
        if mode == "I;16":
            picture = Image.fromarray(image.asnumpy()[..., 0].astype("uint16") * 251)
        elif mode == "P":
            picture = picture.getchannel(0)
            picture.putpalette(integers(768, high=256, dtype="uint8").tobytes())
        else:
            picture = picture.convert(mode)
        picture.save(file, kind)
        return mx.image.imdecode(file.getvalue(), **arguments)

    return eager("-".join(["imdecode", mode, kind, *arguments]), call, BYTES[:2, :3])


def everything(mx, image):
    for step in mx.image.CreateAugmenter((3, 2, 3), 6, True, True, True, True, True, 0.3, 0.3, 0.3, 0.2, 0.1, 0.3, 1):
        image = step(image)
    return image


def pipeline(mx):
    T = mx.gluon.data.vision.transforms
    return T.Compose([T.Resize(4, True), T.CenterCrop(3), T.ToTensor(), T.Normalize((0.1, 0.2, 0.3), 2), T.Cast()])


def fixed(name, data, factor, **options):
    return op(f"image.random_{name}", data, min_factor=factor, max_factor=factor, grad=False, **options)


CASES = [
    *(decoded(mode, "PNG") for mode in ["RGB", "RGBA", "L", "LA", "P", "I;16"]),
    decoded("RGB", "PNG", to_rgb=False),
    decoded("RGB", "BMP", flag=0),
    *(function("imresize", GREY, *size, interp) for interp in range(5) for size in [(3, 4), (11, 2)]),
    *(function("imresize", BYTES, *size, interp) for interp in range(5) for size in [(3, 2), (2, 8)]),
    eager("halved", lambda mx, image: mx.image.imresize(image, 3, 2, 3), BYTES[:4, :6]),
    function("resize_short", BYTES, 3),
    function("resize_short", GREY, 4, 9),
    function("resize_short", GREY, 2, 10, calls=4),
    function("fixed_crop", BYTES, 5, 1, 4, 2),
    function("center_crop", GREY, (9, 3)),
    function("random_crop", GREY, (3, 2), calls=3),
    function("random_size_crop", GREY, (3, 2), 0.2, (0.5, 2), calls=3),
    *(function("copyMakeBorder", BYTES[:2, :3, :1], 3, 0, 1, 4, kind) for kind in range(5)),
    *(function("imrotate", PLANES[0], 25, *zoom) for zoom in [(), (True, False), (False, True)]),
    function("random_rotate", PLANES, (-170, 170), True),
    *(augmenter(f"{name}JitterAug", 0.4, tolerance=1e-3) for name in ["Brightness", "Contrast", "Saturation", "Hue"]),
    augmenter("RandomGrayAug", 1),
    augmenter("ForceResizeAug", (2, 2)),
    augmenter("ColorNormalizeAug", None, np.array([1, 2, 4])),
    eager("CreateAugmenter", everything, BYTES, calls=5),
    op("image.crop", FLOATS, x=1, y=1, width=2, height=1),
    op("image.resize", BYTES, size=(3, 2)),
    op("image.resize", GREY, size=3, keep_ratio=True, interp=2, grad=False),
    op("image.resize", uniform(2, 3, 4, 1), size=2, interp=3, grad=False),
    op("_internal._cvimresize", GREY, w=2, h=3, grad=False),
    op("_internal._cvcopyMakeBorder", BYTES[:1, :2], top=1, bot=0, left=0, right=1, values=(5.6, 300)),
    # MXNet leaves the middle of an odd number of columns unwritten.
    op("image.flip_left_right", BYTES[:2, :4]),
    op("image.flip_top_bottom", BYTES[:2, :3]),
    op("image.adjust_lighting", BYTES[:2, :3], alpha=(1, -2, 3)),
    fixed("brightness", BYTES[:2, :3], 1.5),
    fixed("contrast", FLOATS, 0.5),
    fixed("hue", FLOATS, 1.3, tolerance=1e-3),
    layer("CropResize", lambda mx: mx.gluon.data.vision.transforms.CropResize(1, 0, 4, 5, (2, 3), 1), BYTES),
    eager("Compose", lambda mx, image: pipeline(mx)(image), BYTES),
    transform("RandomResizedCrop", BYTES, 2, calls=3),
    transform("Rotate", PLANES, -100),
    transform("RandomRotation", PLANES[0], (10, 50), False, True, 0.5, calls=3),
]
