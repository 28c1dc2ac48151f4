import io

import numpy as np
import pytest
from PIL import Image, ImageOps

import gluonx as mx

PIXELS = np.random.RandomState(0).randint(0, 256, (24, 40, 3), "uint8")


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("orientation", range(10))
def test_photographs_are_turned_upright(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = encoded(Image.fromarray(PIXELS), "JPEG", exif=exif)
    np.testing.assert_array_equal(mx.image.imdecode(data), ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    np.testing.assert_array_equal(mx.image.imdecode(data, flag=129), Image.open(io.BytesIO(data)))


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk_becomes_rgb(kind):
    data = encoded(Image.new("CMYK", (8, 8), (0, 128, 255, 51)), kind)
    np.testing.assert_allclose(mx.image.imdecode(data).asnumpy()[0, 0], [204, 102, 0], atol=2)
    np.testing.assert_allclose(mx.image.imdecode(data, flag=0).asnumpy()[0, 0], [121], atol=2)


def test_files_buffers_and_arrays_give_the_same(tmp_path):
    data, path = encoded(Image.fromarray(PIXELS), "PNG"), tmp_path / "猫 é.JPG"
    path.write_bytes(data)
    array, out = np.frombuffer(data, "uint8"), mx.nd.zeros(PIXELS.shape, dtype="uint8")
    mx.image.imread(path, out=out)
    for image in [out, *map(mx.image.imdecode, [bytearray(data), array, mx.nd.array(array, dtype="uint8")])]:
        np.testing.assert_array_equal(image, PIXELS, strict=True)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "GIF", "WEBP"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_a_truncated_image_is_named(tmp_path, kind, kept):
    data = encoded(Image.fromarray(PIXELS), kind)
    (tmp_path / "cat.img").write_bytes(data[: int(kept * len(data))])
    with pytest.raises(mx.MXNetError, match=r"cat\.img.*(empty|damaged)"):
        mx.image.imread(tmp_path / "cat.img")


def test_other_bad_input_is_explained(tmp_path):
    with pytest.raises(mx.MXNetError, match=r"absent\.png"):
        mx.image.imread(tmp_path / "absent.png")
    with pytest.raises(mx.MXNetError, match="folder"):
        mx.image.imread(tmp_path)
    with pytest.raises(ValueError, match="use imread"):
        mx.image.imdecode("cat.jpg")
    with pytest.raises(mx.MXNetError, match="flag must be"):
        mx.image.imdecode(b"any", flag=-1)
