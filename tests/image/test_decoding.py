import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import gluonx as mx

PIXELS = np.random.RandomState(0).randint(0, 256, (24, 40, 3), "uint8")


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def segment(kind, content):
    return struct.pack(">BBH", 255, kind, len(content) + 2) + content


def chunk(kind, content, damage=0):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content) ^ damage)


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags.tobytes()


def turned(picture, orientation):
    picture = picture.copy()
    picture.getexif()[274] = orientation
    return np.asarray(ImageOps.exif_transpose(picture))


def record(data):
    return mx.recordio.pack((0, 0, 0, 0), data)


JPEG, PNG = (encoded(Image.fromarray(PIXELS), kind) for kind in ("JPEG", "PNG"))
STORED, JFIF = Image.open(io.BytesIO(JPEG)), JPEG[2:20]
XMP = b'<rdf:Description tiff:Orientation="6"/>'
XMP_SEGMENT = segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + XMP)


def jpeg(*segments):
    return b"".join([JPEG[:2], *segments, JPEG[20:]])


@pytest.mark.parametrize("orientation", range(10))
def test_images_are_turned_where_mxnet_turns_them(tmp_path, orientation):
    """Which turn each reader makes is as MXNet 1.9.1 showed, and for unpack_img OpenCV."""
    tag, upright = segment(0xE1, exif(orientation)), turned(STORED, orientation)
    for data, wanted in [
        (jpeg(tag), upright),
        (jpeg(segment(0xFE, b"a comment"), JFIF, tag), upright),
        (jpeg(JFIF, tag), STORED),
        (jpeg(XMP_SEGMENT, tag), STORED),
        (encoded(Image.fromarray(PIXELS), "PNG", exif=exif(orientation)), PIXELS),
    ]:
        np.testing.assert_array_equal(mx.image.imdecode(data), wanted)
    np.testing.assert_array_equal(mx.image.imdecode(jpeg(tag), flag=129), STORED)
    np.testing.assert_array_equal(mx.recordio.unpack_img(record(jpeg(tag)))[1][..., ::-1], STORED)
    np.testing.assert_array_equal(mx.recordio.unpack_img(record(jpeg(JFIF, tag)), 1)[1][..., ::-1], upright)
    with mx.recordio.MXRecordIO(tmp_path / "a.rec", "w") as writer:
        writer.write(record(jpeg(JFIF, tag)))
    [batch] = mx.io.ImageRecordIter(path_imgrec=tmp_path / "a.rec", data_shape=(3, *upright.shape[:2]), batch_size=1)
    np.testing.assert_array_equal(batch.data[0].asnumpy()[0].transpose(1, 2, 0), upright)
    if 1 <= orientation <= 8:
        tiff = encoded(Image.fromarray(PIXELS), "TIFF", tiffinfo={274: orientation})
        flipped = turned(Image.fromarray(PIXELS), (orientation - 1) % 4 + 1)
        np.testing.assert_array_equal(mx.image.imdecode(tiff), flipped)


def test_metadata_does_not_spoil_the_pixels():
    for extra in [
        chunk(b"eXIf", b"II*\0"),
        chunk(b"tEXt", b"Comment\0text", damage=1),
        chunk(b"zTXt", b"Comment\0\0" + zlib.compress(b"a" * 2**21)),
        chunk(b"iCCP", b"profile\0\0" + zlib.compress(bytes(2**21))),
        chunk(b"pHYs", b"\1"),
    ]:
        for place in (33, -12):
            data = PNG[:place] + extra + PNG[place:]
            np.testing.assert_array_equal(mx.image.imdecode(data), PIXELS)
            np.testing.assert_array_equal(mx.recordio.unpack_img(record(data))[1][..., ::-1], PIXELS)
    for kind, content in [(0xE0, b"JFIF\0"), (0xE1, exif(6)[:16]), (0xE2, b"ICC_PROFILE\0"), (0xEE, b"Adobe")]:
        np.testing.assert_array_equal(mx.image.imdecode(jpeg(segment(kind, content))), STORED)
    tiff = encoded(Image.fromarray(PIXELS), "TIFF", tiffinfo={700: XMP})
    np.testing.assert_array_equal(mx.image.imdecode(tiff), PIXELS)
    np.testing.assert_array_equal(mx.recordio.unpack_img(record(tiff))[1][..., ::-1], PIXELS)


def deep_png(pixels):
    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    return PNG[:8] + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def test_unpack_img_keeps_the_stored_depth_or_refuses():
    deep = np.random.RandomState(0).randint(0, 2**16, (3, 5, 4), "uint16")
    grey, fractions = deep[..., 0], deep[..., 0] / np.float32(2**16)
    for data, wanted in [
        (deep_png(deep[..., :3]), deep[..., [2, 1, 0]]),
        (deep_png(deep), deep[..., [2, 1, 0, 3]]),
        *[(encoded(Image.fromarray(grey), kind), grey) for kind in ("PNG", "TIFF", "JPEG2000")],
        (encoded(Image.frombytes("I;16B", (5, 3), grey.astype(">u2").tobytes()), "TIFF"), grey),
        (encoded(Image.fromarray(fractions), "TIFF"), fractions),
        (encoded(Image.fromarray(PIXELS), "JPEG2000"), PIXELS[..., ::-1]),
        (b"P5 # ten bits\n5 3 1023\n" + (grey >> 6).astype(">u2").tobytes(), grey >> 6),
        (b"P6 5 3 65535\n" + deep[..., :3].astype(">u2").tobytes(), deep[..., [2, 1, 0]]),
    ]:
        np.testing.assert_array_equal(mx.recordio.unpack_img(record(data))[1], wanted, strict=True)
    for data in (deep_png(deep[..., :2]), b"P3 1 1 65535\n1 2 3\n"):
        with pytest.raises(mx.MXNetError, match="16 bits"):
            mx.recordio.unpack_img(record(data))
    with pytest.raises(mx.MXNetError, match="floats"):
        mx.image.imdecode(encoded(Image.fromarray(fractions), "TIFF"))
    for pixels, extension in [(grey, ".jpg"), (grey.astype("int32"), ".png"), (grey.astype("float32"), ".png")]:
        with pytest.raises(ValueError, match="8 bits hold"):
            mx.recordio.pack_img((0, 0, 0, 0), pixels, img_fmt=extension)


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
