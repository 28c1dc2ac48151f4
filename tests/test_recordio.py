"""RecordIO files, against bytes that MXNet 1.9.1 wrote."""

import io
import itertools
import pickle
import random
import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gluonx.gluon.data import DataLoader, RecordFileDataset, vision

from gluonx import MXNetError, recordio
from gluonx.recordio import IRHeader, MXIndexedRecordIO, MXRecordIO
from tests.common import interrupted

MAGIC = b"\x0a\x23\xd7\xce"
RECORDS = [b"abc", MAGIC + b"abcd" + MAGIC + MAGIC + b"x" + MAGIC, b"", MAGIC]
MXNET_REC = bytes.fromhex(
    "0a23d7ce03000000616263000a23d7ce000000200a23d7ce04000040616263640a23d7ce000000400a23d7ce05000060"
    "780a23d7ce0000000a23d7ce000000000a23d7ce000000200a23d7ce00000060"
)
MXNET_IDX = b"0\t0\n1\t12\n2\t56\n3\t64\n"


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "a.idx").write_bytes(MXNET_IDX)
    (tmp_path / "a.rec").write_bytes(MXNET_REC)
    return tmp_path / "a.idx", tmp_path / "a.rec"


def test_writing_gives_mxnets_bytes_even_before_closing(tmp_path):
    with MXIndexedRecordIO(tmp_path / "b.idx", tmp_path / "b.rec", "w") as writer:
        for key, record in enumerate(RECORDS):
            writer.write_idx(key, record)
        assert ((tmp_path / "b.idx").read_bytes(), (tmp_path / "b.rec").read_bytes()) == (MXNET_IDX, MXNET_REC)
        with pytest.raises(TypeError, match="Close"):
            pickle.dumps(writer)
        with pytest.raises(AssertionError, match="needs 'r'"):
            writer.read()
        with pytest.raises(TypeError, match="not a str"):
            writer.write("text")


def test_reading(paths):
    reader = MXRecordIO(paths[1], "r")
    assert [reader.read() for _ in range(5)] == [*RECORDS, None]
    reader.reset()
    assert reader.read() == b"abc"
    indexed = pickle.loads(pickle.dumps(MXIndexedRecordIO(*paths, "r", key_type=str)))
    assert (indexed.keys, indexed.read_idx("1"), indexed.read()) == (list("0123"), RECORDS[1], b"")
    indexed.seek("3")
    assert indexed.read() == MAGIC
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(indexed.read_idx, "0123" * 200)) == RECORDS * 200
    with pytest.raises(KeyError, match=r"a\.rec"):
        indexed.read_idx(9)


def test_swapped_paths_do_not_empty_the_files(paths):
    with pytest.raises(ValueError, match=r"\.idx file first"):
        MXIndexedRecordIO(paths[1], paths[0], "w")
    assert paths[1].read_bytes() == MXNET_REC


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_reformatted_index(paths, encoding):
    paths[0].write_bytes("\r\n0 0\r\n\r\n  1   12 \r\n2\t56\t\r\n3\t64".encode(encoding))
    assert list(RecordFileDataset(paths[1])) == RECORDS


def test_an_index_may_choose_records_and_a_shared_key_names_none(paths):
    paths[0].write_text("7\t56\n7\t0\n")
    assert list(RecordFileDataset(paths[1])) == [RECORDS[2], RECORDS[0]]
    with pytest.raises(MXNetError, match=r"a\.idx.*key 7"):
        MXIndexedRecordIO(*paths, "r").read_idx(7)


@pytest.mark.parametrize("full", ["_file", "fidx"])
def test_a_write_that_fails_leaves_no_trace(paths, full):
    class Full(io.FileIO):
        def write(self, data):
            super().write(data[:2])
            raise OSError("No space left on device")

    with MXIndexedRecordIO(*paths, "w") as writer:
        file = getattr(writer, full)
        for key, record in enumerate(RECORDS):
            setattr(writer, full, Full(file.fileno(), "w", closefd=False))
            with pytest.raises(OSError, match="No space"):
                writer.write_idx(9, b"lost")
            setattr(writer, full, file)
            writer.write_idx(key, record)
    assert [path.read_bytes() for path in paths] == [MXNET_IDX, MXNET_REC]


def test_an_interrupt_anywhere_in_a_write_leaves_each_key_its_record(paths):
    for line in itertools.count(1):
        with MXIndexedRecordIO(*paths, "w") as writer:
            writer.write_idx(0, b"0")
            came = interrupted(lambda: writer.write_idx(1, b"1" * 2), ("recordio.py", "_records.py"), line)
            writer.write_idx(2, b"2" * 3)
        reader = MXIndexedRecordIO(*paths, "r")
        assert reader.keys in ([0, 2], [0, 1, 2])
        assert [reader.read_idx(key) for key in reader.keys] == [b"%d" % key * (key + 1) for key in reader.keys]
        if not came:
            break
    assert line > 10


@pytest.mark.parametrize("stuck", ["_file", "fidx"])
def test_a_writer_that_cannot_take_a_write_back_stops(paths, stuck):
    class Stuck(io.FileIO):
        def write(self, data):
            super().write(data)
            raise OSError("Input/output error")

        def truncate(self, size):
            raise OSError("Input/output error")

    with MXIndexedRecordIO(*paths, "w") as writer:
        writer.write_idx(0, b"0")
        file = getattr(writer, stuck)
        setattr(writer, stuck, Stuck(file.fileno(), "w", closefd=False))
        with pytest.raises(OSError, match="Input/output"):
            writer.write_idx(1, b"1")
        setattr(writer, stuck, file)
        with pytest.raises(OSError, match=r"a\.rec.*taken back"):
            writer.write_idx(2, b"2")
    reader = MXIndexedRecordIO(*paths, "r")
    assert reader.keys and all(reader.read_idx(key) == b"%d" % key for key in reader.keys)


def test_an_offset_that_has_lost_digits_is_refused(paths):
    with MXIndexedRecordIO(*paths, "w") as writer:
        for key in range(11):
            writer.write_idx(key, b"abcd")
    paths[0].write_bytes(paths[0].read_bytes()[:-2])  # 120 becomes 12
    with pytest.raises(MXNetError, match=r"a\.idx.*line 11 was cut short"):
        MXIndexedRecordIO(*paths, "r")


def test_a_missing_index_is_rebuilt(paths):
    paths[0].unlink()
    assert MXIndexedRecordIO(*paths, "r").idx == {0: 0, 1: 12, 2: 56, 3: 64}
    assert list(paths[1].parent.iterdir()) == [paths[1]]  # so the folder may be read-only
    with MXRecordIO(paths[1], "w") as writer:
        for number in (1, 2, 0):
            writer.write(recordio.pack((0, 0, number, 0), b"data"))
    assert MXIndexedRecordIO(*paths, "r").keys == [1, 2, 0]


@pytest.mark.parametrize(
    ("which", "content", "cause"),
    [
        *[(which, b"", "empty") for which in (0, 1)],
        *[(which, b"<!DOCTYPE html>\n<html>", "web page") for which in (0, 1)],
        *[(which, b"version https://git-lfs.github.com/spec/v1\n", "Git LFS") for which in (0, 1)],
        (0, b"0\t-4\n", "line 1"),
        (0, "Müller\t0\nMöller\t12\n".encode("cp1252"), "not UTF-8"),
        (0, MXNET_IDX + b"4\t0\n", "twice"),
        (0, b"0\t0\n1\t12\n", "ends after 2 records"),
        (0, b"0\t0\n1\t" + b"4" * 30, "truncated"),
        (0, b"0\t0\n1\t20\n", "damaged"),
        (0, b"3\t64\n1\t4", "damaged"),
        (0, b"0" * 5000, "shorter than 4096"),
        (1, MXNET_REC[:-3], "truncated"),
        (1, MXNET_REC[:64] + MAGIC + struct.pack("<I", 2**29 - 1), "truncated"),
    ],
    ids=lambda value: len(value) if isinstance(value, bytes) else value,
)
def test_bad_files_are_refused_on_opening(paths, which, content, cause):
    paths[which].write_bytes(content)
    with pytest.raises(MXNetError, match=cause) as caught:
        RecordFileDataset(paths[1])
    assert paths[which].name in str(caught.value)


def test_fuzzed_files_load_or_are_named_and_allocate_little(paths):
    generator, refused = random.Random(0), 0
    tracemalloc.start()
    try:
        for _ in range(600):
            contents = [bytearray(MXNET_IDX), bytearray(MXNET_REC)]
            victim = generator.choice(contents)
            start = generator.randrange(len(victim))
            size = generator.choice([1, 4])
            victim[start : start + generator.choice([0, size, size, 99])] = generator.randbytes(size)
            for path, content in zip(paths, contents, strict=True):
                path.write_bytes(content)
            if generator.random() < 0.3:
                paths[0].unlink()
            try:
                assert sum(map(len, RecordFileDataset(paths[1]))) < 4 * len(MXNET_REC)
            except MXNetError as error:
                assert "a.rec" in str(error) or "a.idx" in str(error)
                refused += 1
        assert tracemalloc.get_traced_memory()[1] < 2**24 and refused > 300
    finally:
        tracemalloc.stop()


def test_a_false_length_inside_a_large_file_allocates_nothing(paths):
    with paths[1].open("wb") as file:
        file.write(MAGIC + struct.pack("<I", 2**28))
        file.truncate(2**28 + 99)
    tracemalloc.start()
    try:
        with pytest.raises(MXNetError, match=r"a\.rec.*no record ends"):
            MXRecordIO(paths[1], "r").read()
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_any_payload_comes_back_in_threads_and_without_its_index(paths):
    generator = random.Random(0)
    records = [b"".join(generator.choices([MAGIC, b"x", b"word"], k=generator.randrange(6))) for _ in range(300)]
    records[7:7] = [bytes(2**20) + MAGIC + bytes(2**20 + 1)]
    with MXRecordIO(paths[1], "w") as writer:
        for record in records:
            writer.write(record)
    paths[0].unlink()
    loader = DataLoader(RecordFileDataset(paths[1]), 7, batchify_fn=list, num_workers=3, thread_pool=True)
    assert [record for batch in loader for record in batch] == records


def test_headers():
    packed = recordio.pack((0, [1], 7, 8), b"ab")
    assert packed.hex() == "0100000000000000070000000000000008000000000000000000803f6162"
    header, rest = recordio.unpack(packed)
    assert (header.flag, header.label.tolist(), rest) == (1, [1], b"ab")
    assert recordio.unpack(recordio.pack(IRHeader(3, 2, 7, 8), b"ab")) == ((0, 2.0, 7, 8), b"ab")
    for damaged in (b"", packed[:25], b"\xff" * 40):
        with pytest.raises(MXNetError, match="Cannot unpack"):
            recordio.unpack(damaged)


@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 3), (4, 5, 4)])
def test_a_png_comes_back_as_stored(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, "uint8")
    packed = recordio.pack_img((0, 1, 2, 3), pixels, img_fmt=".png")
    np.testing.assert_array_equal(recordio.unpack_img(packed)[1], pixels, strict=True)
    assert [recordio.unpack_img(packed, colour)[1].shape for colour in (0, 1)] == [(4, 5), (4, 5, 3)]


def test_images_are_packed_as_bgr_and_loaded_by_workers_as_rgb(paths):
    with MXIndexedRecordIO(*paths, "w") as writer:
        for key in range(2):
            writer.write_idx(key, recordio.pack_img((0, [key, 5], key, 0), np.full((8, 8, 3), (200, 100, 0))))
        writer.write_idx(7, recordio.pack((0, 0, 7, 0), b"no image"))
    batches = iter(DataLoader(vision.ImageRecordDataset(paths[1]), 2, num_workers=1))
    images, labels = next(batches)
    np.testing.assert_allclose(images.asnumpy(), np.full((2, 8, 8, 3), (0, 100, 200)), atol=2)
    assert labels.asnumpy().tolist() == [[0, 5], [1, 5]]
    with pytest.raises(MXNetError, match=r"record 7 of .*a\.rec.*sample 2"):
        next(batches)
