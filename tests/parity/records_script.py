"""Runs on MXNet and on gluonx: ``write FOLDER`` makes record files, and ``read FOLDER OUT`` saves what they hold."""

import struct
import sys
import zlib

import mxnet as mx
import numpy as np

MAGIC = b"\x0a\x23\xd7\xce"


def png(pixels):
    """A format that every build of MXNet decodes."""
    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 8, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)), b"IEND"
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def write(folder):
    generator = np.random.RandomState(0)
    writer = mx.recordio.MXIndexedRecordIO(f"{folder}/raw.idx", f"{folder}/raw.rec", "w")
    for key in generator.permutation(200):
        pieces = [[MAGIC, b"word", b"x", MAGIC[:2]][i] for i in generator.randint(4, size=generator.randint(9))]
        writer.write_idx(key, mx.recordio.pack((0, [key, 0.5][: key % 3] or 7, key, 1), b"".join(pieces)))
    writer.close()
    writer = mx.recordio.MXIndexedRecordIO(f"{folder}/images.idx", f"{folder}/images.rec", "w")
    can_encode = getattr(mx.recordio, "cv2", True) is not None  # MXNet's pack_img needs OpenCV's Python package
    for key in range(6):
        pixels = generator.randint(256, size=(20 + key, 30 - key, 3)).astype("uint8")
        if can_encode:
            record = mx.recordio.pack_img((0, [key, 1], key, 0), pixels, 9, ".png" if key % 2 else ".jpg")
        else:
            record = mx.recordio.pack((0, [key, 1], key, 0), png(pixels))
        writer.write_idx(key, record)
    writer.close()


def read(folder, out):
    results = {}
    reader = mx.recordio.MXRecordIO(f"{folder}/raw.rec", "r")
    for number, record in enumerate(mx.gluon.data.RecordFileDataset(f"{folder}/raw.rec")):
        header, rest = mx.recordio.unpack(record)
        results[f"raw{number}"] = np.hstack([*header, list(rest), record == reader.read()])
    for number, (image, label) in enumerate(mx.gluon.data.vision.ImageRecordDataset(f"{folder}/images.rec")):
        results[f"image{number}"], results[f"label{number}"] = image.asnumpy(), label
    options = {"batch_size": 6, "data_shape": (3, 16, 16), "label_width": 2, "resize": 18, "inter_method": 1}
    for kind in (mx.io.ImageRecordIter, mx.image.ImageIter):
        [batch] = kind(path_imgrec=f"{folder}/images.rec", path_imgidx=f"{folder}/images.idx", **options)
        results[kind.__name__], results[f"{kind.__name__} labels"] = batch.data[0].asnumpy(), batch.label[0].asnumpy()
    np.savez(out, **results)


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[1]](*sys.argv[2:])
