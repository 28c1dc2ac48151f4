import gzip
import struct

import pytest

from gluonx import MXNetError
from gluonx.io import CSVIter, MNISTIter


def read_csv(path, **options):
    batches = CSVIter(**{"data_csv": path, "data_shape": (2,), "batch_size": 1} | options)
    return [batch.data[0].asnumpy()[0].tolist() for batch in batches]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_csv_file_as_a_spreadsheet_saves_it(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes('1, 2.5,\r\n\r\n,,\r\n"3",-4e1'.encode(encoding))
    assert read_csv(tmp_path / "a.csv") == [[1, 2.5], [3, -40]]


@pytest.mark.parametrize(
    ("data", "labels"), [("1,1\n,\n3,3", "1\n\n3\n\n"), ("1,1\n\n3,3\n\n", "1\n3"), ("1,1\n3,3\n,\n,", "1\n3")]
)
def test_empty_rows_that_shift_no_label_are_skipped(tmp_path, data, labels):
    (tmp_path / "x.csv").write_text(data)
    (tmp_path / "y.csv").write_text(labels)
    batch = CSVIter(data_csv=tmp_path / "x.csv", data_shape=(2,), label_csv=tmp_path / "y.csv", batch_size=2).next()
    assert batch.data[0].asnumpy()[:, 0].tolist() == batch.label[0].asnumpy().tolist() == [1, 3]


def test_a_folder_of_csv_files_with_large_integers_and_options_as_text(tmp_path):
    for name, text in {"b": f"{2**62 + 1},2.9", "a": f"{2**53 + 1},1\n", "_SUCCESS": ""}.items():
        (tmp_path / name).write_text(text)
    rows = read_csv(tmp_path, dtype="int64", data_shape="(2,)", batch_size="1", round_batch="False")
    assert rows == [[2**53 + 1, 1], [2**62 + 1, 2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "empty"),
        ("x,y\n1,2", "line 1 .* no header"),
        ("1,2\n\n3", "line 3 is not 2 values"),
        ("1,2\n,4", "line 2 .* gap"),
        ("1;2", "commas"),
        ("<!DOCTYPE html>", "web page"),
        ("1" * 9999, "shorter than"),
    ],
    ids=lambda text: text[:9],
)
def test_a_bad_csv_file_is_named(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(MXNetError, match=rf"a\.csv.*{cause}"):
        read_csv(tmp_path / "a.csv")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_text_that_is_not_utf_8_is_named(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes("1,2\n3,\xa04".encode(encoding))
    with pytest.raises(MXNetError, match=r"a\.csv.*Save it as UTF-8"):
        read_csv(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        ("1,1\n2,2", "1", r"y\.csv.*1 rows"),
        ("1,1\n2,2", "0\n1\n2", r"y\.csv.*3 rows.*header"),
        ("1,1\n,\n3,3", "1\n2\n3", r"3 rows.*x\.csv"),
        ("1,1\n,\n3,3\n4,4", "1\n2\n\n4", r"y\.csv.*empty rows"),
        ("1,1\n\n3,3", "1\n2\n\n", r"y\.csv.*x\.csv.*empty rows"),
        ("1,1\n2,2\n,", "\n2\n3", r"y\.csv.*x\.csv.*empty rows"),
        ("1,1\n,\n3,3", "1\n2", r"y\.csv.*x\.csv.*empty rows"),
        ("1,1\n\n\n4,4", "1\n\n3\n\n", r"y\.csv.*x\.csv.*empty rows"),
        ("0,1\n1.0,1.5", "0\n1", r"x\.csv.*header=False"),
    ],
)
def test_rows_that_may_not_pair_up_are_refused(tmp_path, data, labels, message):
    (tmp_path / "x.csv").write_text(data)
    (tmp_path / "y.csv").write_text(labels)
    with pytest.raises(MXNetError, match=message):
        read_csv(tmp_path / "x.csv", label_csv=tmp_path / "y.csv")


def test_a_first_row_may_count_up_and_one_file_may_be_double_spaced(tmp_path):
    (tmp_path / "x.csv").write_text("0,1\n2,3\n")
    (tmp_path / "y.csv").write_bytes(b"0\r\r\n1\r\r\n")
    assert read_csv(tmp_path / "x.csv", label_csv=tmp_path / "y.csv") == [[0, 1], [2, 3]]


@pytest.fixture
def mnist(tmp_path):
    (tmp_path / "x.gz").write_bytes(gzip.compress(struct.pack(">4I", 0x803, 20, 1, 1) + bytes(range(20))))
    (tmp_path / "y").write_bytes(struct.pack(">2I", 0x801, 20) + bytes(range(20)))
    return {"image": tmp_path / "x.gz", "label": tmp_path / "y", "batch_size": 20}


def test_mnist_is_shuffled_once_by_its_seed(mnist):
    iterator = MNISTIter(**mnist)
    [first] = iterator
    order = first.label[0].asnumpy().tolist()
    assert order != sorted(order) == [*range(20)] and (256 * first.data[0].asnumpy()).ravel().tolist() == order
    iterator.reset()
    assert iterator.iter_next() and iterator.getlabel().asnumpy().tolist() == order and not iterator.iter_next()
    assert MNISTIter(**mnist, seed=1).next().label[0].asnumpy().tolist() != order


def test_bad_mnist_options_and_an_absurd_size(mnist):
    for options in ({"batch_size": 21}, {"input_shape": (784,)}, {"dtype": "uint8"}):
        with pytest.raises(MXNetError, match=next(iter(options))):
            MNISTIter(**mnist | options)
    mnist["image"].write_bytes(struct.pack(">4I", 0x803, *[2**32 - 1] * 3))
    with pytest.raises(MXNetError, match=r"x\.gz.*declares"):
        MNISTIter(**mnist)


def test_pandas_headers_on_both_files_of_whole_numbers_are_refused(tmp_path):
    (tmp_path / "data.csv").write_text("0,1,2\n7,7,7\n8,8,8\n")
    (tmp_path / "labels.csv").write_text("0\n1\n1\n")
    files = {"data_csv": str(tmp_path / "data.csv"), "label_csv": str(tmp_path / "labels.csv")}
    with pytest.raises(ValueError, match="header=False"):
        CSVIter(**files, data_shape=(3,), batch_size=1)
