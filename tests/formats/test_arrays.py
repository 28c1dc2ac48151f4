import io
import os
import pickle
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from gluonx import MXNetError
from gluonx._dtypes import SUPPORTED
from gluonx.formats import read_arrays, write_arrays

LEGACY = Path(__file__).parents[3] / "shared" / "cases" / "legacy_ndarray.v0"
ONE_TWO = struct.pack("<2f", 1, 2)
ROW_SPARSE = (
    "c9fa93f9010000000200000001000000000000000200000000000000020000000200000000000000020000000000000001000000"
    "000000000000000006000000010000000100000000000000000000000000803f0100000000000000"
)
CSR = (
    "c9fa93f9020000000100000001000000000000000200000002000000000000000200000000000000010000000000000000000000"
    "06000000010000000300000000000000060000000100000001000000000000000000803f00000000000000000000000000000000"
    "01000000000000000100000000000000"
)


def written(arrays, names=()):
    stream = io.BytesIO()
    write_arrays(stream, arrays, names)
    return stream.getvalue()


def file_of(record, count=1):
    return io.BytesIO(struct.pack("<QQQ", 0x112, 0, count) + record + bytes(8))


def dense(shape, dtype=0, storage=0, mark=0xF993FAC9, device=(1, 0)):
    return struct.pack(f"<Iii{len(shape)}qiii", mark, storage, len(shape), *shape, *device, dtype)


@pytest.mark.parametrize("dtype", sorted(SUPPORTED, key=str), ids=str)
def test_round_trip(dtype, tmp_path):
    whole = np.arange(24).reshape(2, 3, 4).astype(dtype)
    arrays = [whole, whole.T, whole[:, ::2], whole[:0], whole[1, 1, 1, ...]]
    write_arrays(tmp_path / "file", arrays, ["a", "", "é", "a", "arg:x"])
    loaded, names = read_arrays(tmp_path / "file")
    assert names == ["a", "", "é", "a", "arg:x"]
    for got, want in zip(loaded, arrays, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_big_endian_arrays_are_converted():
    assert written([np.array([1, 2], ">f4")]) == file_of(dense([2]) + ONE_TWO).getvalue()


def test_a_scalar_is_written_as_mxnet_writes_it_under_numpy_shapes():
    assert written([np.array(3, "float32")])[24:-8].hex() == "cafa93f9000000000000000001000000000000000000000000004040"


# The last three were written by MXNet 1.9.1.
@pytest.mark.parametrize(
    ("record", "want"),
    [
        pytest.param(struct.pack("<IIiii", 1, 2, 1, 0, 0) + ONE_TWO, [1, 2], id="oldest"),
        pytest.param(struct.pack("<IIqiii", 0xF993FAC8, 1, 2, 1, 0, 0) + ONE_TWO, [1, 2], id="long-sizes"),
        pytest.param(struct.pack("<II", 0xF993FAC8, 0), [], id="placeholder"),
        pytest.param(dense([2], mark=0xF993FACA) + ONE_TWO, [1, 2], id="numpy-shapes"),
        pytest.param(dense([2], device=(2, 7)) + ONE_TWO, [1, 2], id="gpu"),
        pytest.param(dense([]) + ONE_TWO[:4], 1, id="scalar"),
        pytest.param("c9fa93f90000000001000000020000000000000001000000000000000c000000803f803f", [1, 1], id="bfloat16"),
        pytest.param(ROW_SPARSE, [[0, 0], [0, 1]], id="row-sparse"),
        pytest.param(CSR, [[0, 0], [0, 1]], id="csr"),
    ],
)
def test_other_layouts(record, want):
    (array,), _ = read_arrays(file_of(bytes.fromhex(record) if isinstance(record, str) else record))
    assert array.tolist() == want


@pytest.mark.skipif(not LEGACY.exists(), reason="MXNet's legacy_ndarray.v0 is not beside the checkout")
def test_oldest_file():
    arrays, names = read_arrays(LEGACY)
    assert (np.array(arrays).tolist(), names) == ([list(range(128))] * 6, [])


def test_a_pipe_can_be_read():
    source, sink = os.pipe()
    os.write(sink, written([np.ones(2)]))
    os.close(sink)
    with open(source, "rb") as stream:
        assert read_arrays(stream)[0][0].tolist() == [1, 1]


def test_every_truncation_is_refused():
    whole = written([np.ones((2, 2), "float32")], ["name"])
    for size in range(len(whole)):
        with pytest.raises(MXNetError, match="truncated" if size else "empty"):
            read_arrays(io.BytesIO(whole[:size]))


def test_any_damaged_byte_loads_or_is_refused_in_little_memory():
    whole = written([np.ones((2, 2), "float32"), np.ones(0)], ["a", "b"])
    refused = 0
    tracemalloc.start()
    try:
        for position in range(len(whole)):
            for value in (1, 2, 0x7F, 0xFF):
                try:
                    read_arrays(io.BytesIO(whole[:position] + bytes([value]) + whole[position + 1 :]))
                except MXNetError:
                    refused += 1
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert refused > len(whole)
    assert peak < 2**22


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps({"a": 1}), "pickle"),
        (b'{"nodes": []}', "JSON"),
        (b"<html>404</html>", "web page"),
        (file_of(b"", count=2**60).getvalue(), "truncated or damaged"),
        (file_of(dense([2**40, 2**40])).getvalue(), "truncated or damaged"),
        (file_of(dense([0, 2**62, 2**62])).getvalue(), "cannot be allocated"),
        (file_of(dense([-2])).getvalue(), "shape"),
        (file_of(dense([1], dtype=99)).getvalue(), "dtype code 99"),
    ],
)
def test_bad_files_are_named_with_the_cause(content, message, tmp_path):
    (tmp_path / "bad.params").write_bytes(content)
    with pytest.raises(MXNetError, match=f"bad.params.*{message}"):
        read_arrays(tmp_path / "bad.params")


def test_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent") as caught:
        read_arrays(str(tmp_path / "absent"))
    assert isinstance(caught.value, MXNetError)
