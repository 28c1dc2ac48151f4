import importlib
import random
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np

from ..harness import Case, integers, uniform


def epochs(iterator, count, index=False):
    """All batches of some epochs. MXNet reuses a batch's memory, so each is copied at once."""
    described = [(each[0], tuple(each[1])) for each in iterator.provide_data + iterator.provide_label]
    results = {str(described): np.array(iterator.batch_size)}
    for epoch in range(count):
        if epoch:  # MXNet may abort if an iterator is dropped just after a reset
            iterator.reset()
        batches = [
            [*(x.asnumpy() for x in batch.data + batch.label), np.array(batch.pad), *[batch.index][:index]]
            for batch in iterator
        ]
        results |= {f"{epoch}.{number}": np.stack(field) for number, field in enumerate(zip(*batches, strict=True))}
    return results


def case(name, build, count=1, tolerance=1e-5, index=False):
    def run(mx, hybridize):
        np.random.seed(0)
        random.seed(0)
        with tempfile.TemporaryDirectory() as folder:
            return epochs(build(mx, Path(folder)), count, index)

    return Case(name, run, tolerance, modes=(False,))


def arrays(mx, count=7, batch_size=3, **options):
    return mx.io.NDArrayIter(np.arange(2 * count).reshape(-1, 2), np.arange(count), batch_size, **options)


def from_arrays(name, **options):
    return case(f"arrays-{name}", lambda mx, _: arrays(mx, **options), 4)


def from_csv(name, count=2, labels=True, **options):
    def build(mx, folder):
        (folder / "x.csv").write_text("".join(f"{i},{i}.5,-{i},1{i}\n" for i in range(5)))
        (folder / "y.csv").write_text("".join(f"{9 - i}\n" for i in range(5)))
        files = {"data_csv": str(folder / "x.csv")} | ({"label_csv": str(folder / "y.csv")} if labels else {})
        return mx.io.CSVIter(**files, **{"data_shape": (2, 2), "batch_size": 3} | options)

    return case(f"csv-{name}", build, count, index=True)


def from_libsvm(name, **options):
    def build(mx, folder):
        (folder / "x").write_text("1 0:0.5 2:1.2\n-2\n3 qid:4 0:0.6 1:2.4 # a comment\n4 2:-1e1\n+5 1:1\n")
        (folder / "y").write_text("0 1:1\n0\n0 0:2 1:3\n0 0:4\n0\n")
        labels = {"label_libsvm": str(folder / "y")} if "label_shape" in options else {}
        return mx.io.LibSVMIter(data_libsvm=str(folder / "x"), data_shape=(3,), **labels, **options)

    return case(f"libsvm-{name}", build, 3, index=True)


def from_mnist(name, **options):
    def build(mx, folder):
        (folder / "x").write_bytes(struct.pack(">4I", 0x803, 7, 2, 2) + bytes(range(228, 256)))
        (folder / "y").write_bytes(struct.pack(">2I", 0x801, 7) + bytes(range(7)))
        files = {"image": str(folder / "x"), "label": str(folder / "y")}
        return mx.io.MNISTIter(**files, batch_size=3, shuffle=False, silent=True, **options)

    return case(f"mnist-{name}", build, 2)


def png(pixels):
    """Uncompressed, so that its size is the same everywhere, and without Pillow, which MXNet's environment lacks."""
    height, width, channels = pixels.shape
    header = struct.pack(">2I5B", width, height, 8, {3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels), 0)
    chunks = b"IHDR" + header, b"IDAT" + rows, b"IEND"
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def write_images(mx, folder, count, channels=3, width=1):
    """PNG files of several sizes as records and in the folder, and a list that gives them other labels."""
    writer, lines = mx.recordio.MXIndexedRecordIO(str(folder / "a.idx"), str(folder / "a.rec"), "w"), []
    for key in range(count):
        pixels = integers(*[(7, 10), (9, 6), (3, 5)][key % 3], channels, high=256, seed=key, dtype="uint8")
        (folder / f"{key}.png").write_bytes(png(pixels))
        header = (0, key if width == 1 else [key, -key], key + 10, 0)
        writer.write_idx(key + 10, mx.recordio.pack(header, (folder / f"{key}.png").read_bytes()))
        lines.append(f"{key + 10}\t{key}.5\t{2 * key}\t{key}.png\n")
    writer.close()
    (folder / "a.lst").write_text("".join(lines))


def with_paths(folder, options):
    return {name: str(folder / value) if name.startswith(("path_", "mean_i")) else value for name, value in options}


def from_records(name, count=1, images=3, width=1, tolerance=1e-5, **options):
    options = {"path_imgrec": "a.rec", "data_shape": (3, 4, 5), "batch_size": 3, "verbose": False} | options

    def build(mx, folder):
        write_images(mx, folder, images, max(options["data_shape"][0], 3), width)
        mx.nd.save(str(folder / "mean.bin"), {"mean_img": mx.nd.array(integers(3, 4, 5, high=256))})
        return mx.io.ImageRecordIter(**with_paths(folder, options.items()))

    return case(f"records-{name}", build, count, tolerance)


def from_images(name, count=3, **options):
    def build(mx, folder):
        write_images(mx, folder, 7)
        return mx.image.ImageIter(3, (3, 1, 2), **with_paths(folder, options.items()))

    return case(f"images-{name}", build, count)


def from_boxes(name, count=2, **options):
    """The second image has no class, so it is skipped, and the third has a box with no area."""

    def build(mx, folder):
        writer = mx.recordio.MXIndexedRecordIO(str(folder / "a.idx"), str(folder / "a.rec"), "w")
        for key in range(6):
            corners, kinds = uniform(key % 3 + 1, 2, low=0, high=0.5, seed=key), np.full((key % 3 + 1, 1), key)
            objects = np.hstack([kinds * (-1 if key == 1 else 1), corners, corners + 0.4, kinds + 0.5])
            objects[0, 3] *= key != 2
            pixels = integers(20 + key, 30 - 2 * key, 3, high=256, dtype="uint8")
            writer.write_idx(key, mx.recordio.pack((0, [3, 6, 99, *objects.flat], key, 0), png(pixels)))
        writer.close()
        return mx.image.ImageDetIter(2, (3, 2, 3), **with_paths(folder, (INDEXED | options).items()), inter_method=1)

    return case(f"boxes-{name}", build, count)


def from_loader(mx, folder):
    pairs = mx.gluon.data.ArrayDataset(np.arange(12, dtype="int32").reshape(6, 2), np.arange(6, dtype="int32"))
    return importlib.import_module(f"{mx.__name__}.contrib.io").DataLoaderIter(mx.gluon.data.DataLoader(pairs, 3), "x")


TINY = {"images": 7, "data_shape": (3, 1, 1)}
INDEXED = {"path_imgrec": "a.rec", "path_imgidx": "a.idx"}
HANDLES = ("pad", "discard", "roll_over")
CASES = [
    *[
        from_arrays(f"{handle}-{shuffle}", last_batch_handle=handle, shuffle=shuffle)
        for handle in HANDLES
        for shuffle in (False, True)
    ],
    from_arrays("few", count=2, batch_size=7),
    case("arrays-list", lambda mx, _: mx.io.NDArrayIter([np.ones(3), mx.nd.arange(3, dtype="int32")], None, 2)),
    case("arrays-dict", lambda mx, _: mx.io.NDArrayIter({"b": np.ones(3), "a": np.eye(3)}, {"y": np.arange(3)}, 2)),
    case("arrays-cast", lambda mx, _: mx.io.NDArrayIter(mx.nd.arange(3, dtype="uint8"), shuffle=True)),
    case("resize", lambda mx, _: mx.io.ResizeIter(arrays(mx), 4), 2),
    case("resize-on", lambda mx, _: mx.io.ResizeIter(arrays(mx), 2, reset_internal=False), 3),
    case(
        "prefetch", lambda mx, _: mx.io.PrefetchingIter([arrays(mx)] + [arrays(mx)], [{"data": "a"}, {"data": "b"}]), 2
    ),
    from_csv("round", 4),
    from_csv("no-round", round_batch=False),
    from_csv("no-labels", labels=False, data_shape=(4,)),
    from_csv("int32", dtype="int32"),
    from_csv("few", batch_size=7),
    from_libsvm("round", batch_size=3),
    from_libsvm("labels", batch_size=2, label_shape=(2,)),
    case("loader", from_loader, 2),
    from_mnist("plain"),
    from_mnist("flat-part", flat=True, num_parts=2, part_index=1, data_shape=(4,)),
    from_records("crop"),
    from_records("round", 3, **TINY),
    from_records("indexed", 3, **TINY, **INDEXED),
    *[from_records(f"part-{i}", **TINY, batch_size=1, num_parts=3, part_index=i) for i in range(3)],
    *[from_records(f"indexed-part-{i}", **TINY, **INDEXED, batch_size=1, num_parts=3, part_index=i) for i in range(3)],
    from_records("labels", **TINY, width=2, label_width=2, data_name="x", label_name="y"),
    from_records("list", **TINY, path_imglist="a.lst", label_width=2),
    from_records("normalize", mean_r=123.68, mean_g=116.78, mean_b=103.94, std_r=58, std_b=57, scale=0.5, mirror=True),
    from_records("new-mean-image", mean_img="new.bin", tolerance=1e-4),
    from_records("mean-image", mean_img="mean.bin", mirror=True, std_g=2, scale=0.5),
    from_records("resize", resize=5),
    from_records("resize-nearest", resize=8, inter_method=0),
    from_records("pad", pad=2, fill_value=7, data_shape=(3, 7, 9), images=1, batch_size=1),
    from_records("crop-size", min_crop_size=3, max_crop_size=3),
    from_records("rotate", rotate=30),
    from_records("rotate-list", rotate_list="100", inter_method=3, fill_value=0),
    from_records("scale", min_random_scale=1.3, max_random_scale=1.3),
    from_records("aspect", min_aspect_ratio=1.5, max_aspect_ratio=1.5, max_img_size=8),
    from_records("uint8", dtype="uint8"),
    from_records("int8", dtype="int8", mean_r=100.5, mean_g=200),
    from_records("alpha", data_shape=(4, 2, 2), mean_a=3, std_a=2),
    *[from_images(handle, **INDEXED, last_batch_handle=handle) for handle in HANDLES],
    *[from_images(f"shuffled-{handle}", **INDEXED, last_batch_handle=handle, shuffle=True) for handle in HANDLES[:2]],
    from_images("sequential", path_imgrec="a.rec", rand_crop=True, rand_mirror=True, mean=True, std=True),
    from_images("part", **INDEXED, num_parts=3, part_index=1),
    from_images("list", path_imglist="a.lst", path_root=".", label_width=2, dtype="float64"),
    from_images("relabelled", **INDEXED, path_imglist="a.lst", label_width=2),
    from_images("in-memory", imglist=[[3, "0.png"], [np.array([4]), "1.png"]], path_root="."),
    from_boxes("roll_over", last_batch_handle="roll_over"),
    from_boxes("moved", 3, shuffle=True, rand_crop=0.8, rand_pad=0.6, rand_mirror=True, last_batch_handle="discard"),
    from_boxes("crops", rand_crop=1, min_object_covered=[0.1, 0.9], area_range=[(0.1, 0.4), (0.3, 1)], mean=True),
]
