"""NumPy's files, safetensors and sparse arrays, through ``nd.load`` and ``load_parameters``."""

import io
import json
import struct
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import gluonx as mx
from gluonx import MXNetError, nd, nn
from gluonx._dtypes import SUPPORTED
from tests.common import close

from .mxnet_runs import recorded
from .test_arrays import LEGACY, file_of, written

SPARSE = [[0, 1, 0], [0, 0, 0], [2, 0, 3]]


def lists(content):
    return {key: array.asnumpy().tolist() for key, array in nd.load_frombuffer(content).items()}


def by_numpy(save, *args, **kwargs):
    stream = io.BytesIO()
    save(stream, *args, **kwargs)
    return stream.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def npy_header(shape):
    return by_numpy(np.lib.format.write_array_header_1_0, {"descr": "<f4", "fortran_order": False, "shape": shape})


def row_sparse(shape, rows):
    def sizes(*shape):
        return struct.pack(f"<i{len(shape)}q", len(shape), *shape)

    head = (
        struct.pack("<Ii", 0xF993FAC9, 1)
        + sizes(len(rows), *shape[1:])
        + sizes(*shape)
        + struct.pack("<4i", 1, 0, 0, 6)
    )
    values = np.ones((len(rows), *shape[1:]), "float32")
    return file_of(head + sizes(len(rows)) + values.tobytes() + np.array(rows, "int64").tobytes()).getvalue()


def safetensors_of(header, size=0):
    text = json.dumps(header).encode().ljust(0x112)  # this length is also the magic of MXNet's format
    return struct.pack("<Q", len(text)) + text + bytes(size)


@pytest.mark.skipif(not LEGACY.exists(), reason="MXNet's legacy_ndarray.v0 is not beside the checkout")
def test_the_oldest_file_loads():
    assert [array.asnumpy().tolist() for array in nd.load(LEGACY)] == [list(range(128))] * 6


@pytest.mark.parametrize("version", ["1.5", "1.9", "2.0"])
def test_sparse_arrays_are_read_as_dense(version):
    zeros = [[0] * 3] * 2
    want = {"csr": SPARSE, "row_sparse": SPARSE, "empty_csr": zeros, "empty_row_sparse": zeros}
    assert lists(recorded(version)["sparse"]) == want


@pytest.mark.parametrize("file", ["parameters", "exported"])
def test_a_network_from_mxnet_2_gives_its_output(file):
    net = nn.HybridSequential()
    net.add(nn.Dense(2), nn.BatchNorm())
    net.load_parameters(io.BytesIO(recorded("2.0")[file]))
    close(net(nd.ones((1, 3))), recorded("2.0")["output"])


def test_npy_and_bfloat16_from_mxnet_2():
    assert [array.asnumpy().tolist() for array in nd.load_frombuffer(recorded("2.0")["npy"])] == [SPARSE]
    half = nd.load_frombuffer(recorded("2.0")["bfloat16"])["half"].asnumpy()
    assert (half.dtype.name, half.tolist()) == ("bfloat16", [1, 2])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_what_numpy_writes(save):
    whole = np.arange(24).reshape(2, 3, 4)
    arrays = {"a/b": whole.T, "swapped": whole.astype(">f8"), "é": whole > 3, "none": whole[:0], "one": np.float16(2)}
    arrays["unsigned"] = np.array([2**40], "uint64")
    assert lists(by_numpy(save, **arrays)) == {key: array.tolist() for key, array in arrays.items()}
    assert nd.load_frombuffer(by_numpy(save)) == []


@pytest.mark.parametrize("dtype", sorted(SUPPORTED, key=str), ids=str)
def test_safetensors_round_trip(dtype, tmp_path):
    whole = np.arange(6).reshape(2, 3).astype(dtype)
    arrays = {"b": whole, "a": whole[:0], "c": whole[1, 1, ...]}
    path = tmp_path / "x.safetensors"
    nd.save(path, {key: nd.from_numpy(array) for key, array in arrays.items()})
    with safetensors.safe_open(path, "numpy") as opened:
        theirs = {key: opened.get_tensor(key) for key in arrays}
    for loaded in (nd.load(path), nd.load_frombuffer(path.read_bytes()), theirs):
        assert len(loaded) == 3
        for key, want in arrays.items():
            assert_array_equal(np.asarray(loaded[key]), want, strict=True)


def test_safetensors_from_the_library_with_mixed_dtypes_and_metadata(tmp_path):
    arrays = {"a": np.arange(3, dtype="uint8"), "b": np.zeros(0), "c": np.array([2**40]), "d": np.ones(2, "float16")}
    safetensors.numpy.save_file(arrays, tmp_path / "any-name", {"format": "pt"})
    np.testing.assert_equal({key: x.asnumpy() for key, x in nd.load(tmp_path / "any-name").items()}, arrays)
    assert lists(safetensors_of({"x": {"dtype": "I8", "shape": [1], "data_offsets": [0, 1]}}, 1)) == {"x": [0]}


def test_safetensors_needs_names_and_its_library(tmp_path, monkeypatch):
    for data in ([nd.ones(1)], {"__metadata__": nd.ones(1)}):
        with pytest.raises(ValueError, match="needs a name"):
            nd.save(tmp_path / "x.safetensors", data)
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with pytest.raises(ImportError, match=r"x.safetensors.*gluonx\[hub\]"):
        nd.save(tmp_path / "x.safetensors", {"x": nd.ones(1)})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["net.params", "net.safetensors"])
def test_shared_bfloat16_parameters_through_open_files(name, tmp_path):
    def tied():
        net, first = nn.Sequential(), nn.Dense(2, in_units=2, dtype="bfloat16")
        net.add(first, nn.Dense(2, dtype="bfloat16", params=first.params))
        return net

    net, other = tied(), tied()
    net.initialize()
    with open(tmp_path / name, "wb") as file:
        net.save_parameters(file)
    assert (b"BF16" in (tmp_path / name).read_bytes()) == name.endswith("safetensors")
    with open(tmp_path / name, "rb") as file:
        other.load_parameters(file)
    assert_array_equal(other[1].weight.data().asnumpy(), net[0].weight.data().asnumpy(), strict=True)


@pytest.mark.parametrize("key", ["weight", "fc_weight", "arg:fc_weight", "aux:weight"])
def test_key_schemes_in_an_npz(key):
    net = nn.Dense(1, use_bias=False, prefix="fc_")
    net.load_parameters(io.BytesIO(by_numpy(np.savez, **{key: np.full((1, 1), 7, "float32")})))
    assert net.weight.data().asscalar() == 7


@pytest.mark.parametrize(("names", "message"), [([], "holds no arrays"), (["other"], "no key matches")])
def test_a_file_never_loads_nothing_in_silence(names, message):
    net = nn.Dense(1)
    for load in (net.load_parameters, net.collect_params().load):
        with pytest.raises(ValueError, match=f"the stream.*\n.*{message}"):
            load(io.BytesIO(written([np.ones(1)] * len(names), names)), allow_missing=True, ignore_extra=True)


def overlapping_bomb():
    """A megabyte of zeros, which the archive's directory lists 400 times."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", by_numpy(np.save, np.zeros(2**17)))
        archive.filelist *= 400
    return stream.getvalue()


ONES = by_numpy(np.savez, weight=np.ones(4))
HUGE_SHAPE = by_numpy(np.savez, **{"x/format": 0, "x/shape": [2**20] * 2, "x/data": [], "x/indices": []})
BAD = {
    "empty": (b"", "it is empty"),
    "page": (b"\xef\xbb\xbf\r\n  <!DOCTYPE html>", "web page"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS"),
    "run": (b"GLUONXRN\1\0\0\0", "save_run"),
    "cut": (written([np.ones(2**20)], ["weight"])[:-1], "truncated"),
    "many": (file_of(bytes(2**23), count=2**21).getvalue(), "limit is 1048576"),
    "cut-zip": (ONES[:-30], "truncated or damaged zip"),
    "flipped-zip": (ONES.replace(b"\xf0?", b"\xf0>", 1), "CRC"),
    "other-zip": (zipped({"archive/data.pkl": b""}), "PyTorch"),
    "bzip2": (zipped({"x.npy": b""}, zipfile.ZIP_BZIP2), "other than by deflate"),
    "bomb": (overlapping_bomb(), "decompressing would expand"),
    "huge-member": (zipped({"x.npy": npy_header((2**31,))}), "truncated"),
    "huge-npy": (npy_header((2**40, 2**40)), "truncated"),
    "objects": (by_numpy(np.savez, x=np.array([{}])), r"dtype '\|O'"),
    "uint64": (by_numpy(np.save, np.uint64(2**63)), "uint64"),
    "huge-sparse": (row_sparse((2**30, 4), [0]), "sparse array 0.*would expand"),
    "huge-sparse-npz": (HUGE_SHAPE, "sparse array 'x'.*would expand"),
    "negative-row": (row_sparse((2, 4), [-1]), "indices"),
    "huge-header": (struct.pack("<Q", 2**31) + b"{}", "safetensors"),
    "huge-tensor": (safetensors_of({"x": {"dtype": "U8", "shape": [2**40], "data_offsets": [0, 2**40]}}), "truncated"),
    "float8": (safetensors_of({"x": {"dtype": "F8_E5M2", "shape": [1], "data_offsets": [0, 1]}}, 1), "F8_E5M2"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_with_the_cause_and_costs_and_changes_nothing(name, tmp_path):
    content, message = BAD[name]
    (tmp_path / "bad.params").write_bytes(content)
    net = nn.Dense(1, in_units=1)
    net.initialize(mx.init.One())
    tracemalloc.start()
    try:
        with pytest.raises(MXNetError, match=f"bad.params.*{message}"):
            net.load_parameters(tmp_path / "bad.params")
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()
    assert net.weight.data().asscalar() == 1


def test_the_limit_on_growth_can_be_set(monkeypatch):
    content = row_sparse((1000, 4), [5])
    monkeypatch.setenv("GLUONX_MAX_EXPANDED_BYTES", "15999")
    with pytest.raises(MXNetError, match="GLUONX_MAX_EXPANDED_BYTES"):
        nd.load_frombuffer(content)
    monkeypatch.setenv("GLUONX_MAX_EXPANDED_BYTES", "16000")
    assert nd.load_frombuffer(content)[0].asnumpy().nonzero()[0].tolist() == [5] * 4


def sharded(folder, **changes):
    safetensors.numpy.save_file({"weight": np.full((1, 2), 3, "float32")}, folder / "1.safetensors")
    safetensors.numpy.save_file({"bias": np.ones(1, "float32")}, folder / "2.safetensors")
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"weight": "1.safetensors", "bias": "2.safetensors"} | changes}))
    return index


def test_a_sharded_checkpoint_is_read_through_its_index(tmp_path):
    index, net = sharded(tmp_path), nn.Dense(1)
    assert list(nd.load(index)) == ["bias", "weight"]
    net.load_parameters(index)
    close(net(nd.ones((1, 2))), [[7]])
    with pytest.raises(MXNetError, match=r"sharded checkpoint\. Give its path"):
        nd.load(io.BytesIO(index.read_bytes()))
    index.write_bytes(index.read_bytes()[:-3])
    with pytest.raises(MXNetError, match="damaged index of shards"):
        nd.load(index)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"bias": "../2.safetensors"}, "outside"),
        ({"bias": "/2.safetensors"}, "outside"),
        ({"bias": "3.safetensors"}, "missing"),
        ({"bias": "model.safetensors.index.json"}, "not a safetensors file"),
        ({"gamma": "2.safetensors"}, "disagree about 'gamma'"),
        ({"bias": 2}, "file name"),
    ],
)
def test_an_index_that_does_not_fit_its_shards_is_refused(changes, cause, tmp_path):
    with pytest.raises(MXNetError, match=rf"index\.json': .*{cause}"):
        nd.load(sharded(tmp_path, **changes))
